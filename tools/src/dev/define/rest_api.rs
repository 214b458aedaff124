//! A scripted REST API with a resource.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Select};
use servicenow::text::quoted;
use servicenow::write::Given;

use super::family::{Family, Member};
use super::{application, slug};
use crate::dev::checks::check_new;
use crate::present::lean;
use crate::records::rest::Verb;
use crate::shared::subject::MOST_ROWS;
use crate::update_sets::destination::Destinations;
use crate::{Context, Plan};

const APIS: &str = "sys_ws_definition";
const RESOURCES: &str = "sys_ws_operation";

#[derive(Deserialize, JsonSchema)]
pub struct Args {
    /// The API's name
    name: String,
    /// GET (default), POST, PUT, PATCH or DELETE
    method: Option<Verb>,
    /// Below the API, such as /loans/{id}. Default: /
    path: Option<String>,
    /// (function process(request, response) { … })(request, response);
    script: String,
    /// The application. Default: the current one
    scope: Option<String>,
}

pub async fn create_rest_api(cx: Context, args: Args) -> Result<Plan> {
    let destinations = Destinations::new(&cx);
    let (name, service_id) = (args.name.trim(), slug(&args.name));
    let method = json!(args.method.unwrap_or_default()).as_str().unwrap_or_default().to_owned();
    let path = format!("/{}", args.path.as_deref().unwrap_or_default().trim().trim_matches('/'));
    if !path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/_-.{}".contains(&byte)) {
        return Err(Error::invalid(format!("{} is not a path such as /loans/{{id}}.", quoted(&path))));
    }
    if service_id.is_empty() {
        return Err(Error::invalid("name needs a Latin letter or a digit, from which the API's address is made."));
    }
    let application = application(&destinations, args.scope.as_deref(), &[APIS, RESOURCES]).await?;
    let scope = application.sys_id();
    let mut script = Given::new([("operation_script".into(), args.script.clone())], None);
    script.scope = Some(scope.into());
    let named = [Term::eq("name", name), Term::eq("service_id", &service_id)];
    let api = Select::new(APIS, Query::from(Term::eq("sys_scope", scope)).and_any(named), ["base_uri"]);
    let (_, mut apis) = futures::try_join!(check_new(&cx, RESOURCES, &mut script), read::rows(&cx, api, 2))?;
    if apis.rows.len() > 1 {
        return Err(Code::MultipleMatches.error(format!("Several APIs in this application match {}.", quoted(name))));
    }
    let existing = apis.rows.pop();

    let mut is_there = false;
    if let Some(api) = &existing {
        let same_route = Query::from(Term::eq("web_service_definition", api.sys_id()))
            .and(Term::eq("http_method", &method))
            .and(Term::eq("relative_path", &path));
        let found = read::rows(&cx, Select::new(RESOURCES, same_route, ["operation_script"]), MOST_ROWS).await?.rows;
        if let Some(other) = found.iter().find(|row| row.value("operation_script") != args.script) {
            return Err(Code::Conflict.error(format!(
                "{name} has {method} {path} already, with another script. Change {RESOURCES} {} instead.",
                other.sys_id()
            )));
        }
        is_there = !found.is_empty();
    }
    let route = format!("{method} {path}");
    let shown = lean(json!({"api": name, "resource": route, "script": args.script}));
    let resource = Member {
        label: format!("resource {route}"),
        table: RESOURCES,
        values: vec![
            ("name", servicenow::text::head(&route, 40).into()),
            ("http_method", method),
            ("relative_path", path),
            ("operation_script", args.script),
            ("requires_authentication", "true".into()),
            ("requires_acl_authorization", "true".into()),
        ],
        link: Some("web_service_definition"),
    };
    let members = if is_there { Vec::new() } else { vec![resource] };
    let values = vec![("name", name.into()), ("service_id", service_id)];
    Family { existing, members, ..Family::new(APIS, scope, values, shown) }.plan(&destinations).await
}
