//! Any REST path on the instance.

use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::{Error, Result};
use servicenow::read;
use servicenow::session::Session;

use super::change::deleting;
use super::rest_call::RestCall;
use super::rest_write::{RestWrite, answer};
use crate::present::object;
use crate::tools::shared::classes_of;
use crate::tools::{Action, Class, Context, Effect, Plan, Step, Target, Tool};

#[derive(Deserialize, JsonSchema, Default)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    #[default]
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// GET (default), POST, PUT, PATCH or DELETE
    method: Option<Verb>,
    /// Starts with /api/, and may have a query string
    path: String,
    /// JSON
    #[schemars(extend("contentMediaType" = "application/json"))]
    body: Option<String>,
}

pub fn rest_request() -> Tool {
    let text = "Call any REST API of the instance. Prefer the other tools, which check what the instance did. Anything \
        but GET previews until confirm is true.";
    Tool::write("rest_request", text, Effect::ReadOrChange(&[Class::Raw]), run)
}

async fn run(cx: Context, args: Args) -> Result<Step> {
    let method = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE]
        [args.method.unwrap_or_default() as usize]
        .clone();
    let call = RestCall::new(&cx, method, &args.path, args.body.as_deref())?.check(&cx).await?;
    if call.method == Method::GET {
        let reply = cx.read(call.target()).await?;
        if reply.total_count.is_some() {
            cx.note(
                "Rows that you may not read are removed after the limit, so a short page may not be the last.".into(),
            );
        }
        return Ok(Step::Answer(answer(&call, &reply)?.into()));
    }
    let fields = call.body.iter().filter_map(Value::as_object).flat_map(|body| body.keys().cloned()).collect();
    Ok(Step::from(Plan {
        classes: classes(&cx, &call).await?,
        target: Target {
            table: format!("{} /api/{}", call.method, call.route().join("/")),
            record: String::new(),
            fields,
        },
        preview: object([
            ("request", format!("{} {}", call.method, call.target()).into()),
            ("body", call.body.clone().into()),
        ]),
        basis: Value::Null,
        action: Action::new(RestWrite::prepare(&cx, call).await?, |_, answered| answered.shown),
    }))
}

/// `raw`, and the gate of whatever else the request can be seen to do.
async fn classes(session: &Session, call: &RestCall) -> Result<Vec<Class>> {
    let route = call.route();
    let route: Vec<_> = route.iter().map(String::as_str).collect();
    let mut classes = match route[..] {
        ["now", "table", ..]
            if call.body.as_ref().is_some_and(|body| body.to_string().to_lowercase().contains("sys_class_name")) =>
        {
            return Err(Error::invalid(
                "sys_class_name cannot be written. Send the request to the record's own table.",
            ));
        }
        ["now", "table", table, id, ..] => {
            let row = read::find(session, table, id, &["sys_class_name".into()]).await?;
            classes_of(session, row.class().unwrap_or(table)).await?
        }
        ["now", "table" | "import", table, ..] => classes_of(session, table).await?,
        ["now", "graphql", ..] if call.body.as_ref().is_some_and(|body| body.to_string().contains("mutation")) => {
            Class::ALL.into()
        }
        ["sn_cicd", "testsuite" | "tests", ..]
        | ["now", "ui", "concoursepicker", ..]
        | ["sn_cicd", "update_set", "create"] => vec![Class::Code],
        ["sn_cicd" | "sn_devstudio" | "fluent", ..] => vec![Class::Code, Class::Deploy],
        _ => vec![Class::Write],
    };
    if call.method == Method::DELETE {
        classes = deleting(classes);
    }
    classes.push(Class::Raw);
    Ok(classes)
}
