//! Turns each of the Agent API's commands into an action for the tab, and the tab's reply into its result.
//!
//! Frames are built key by key: the tab acts on some keys wherever it finds them, and takes an action that it does not
//! know for a save if it comes with an instance.

use serde_json::{Value, json};

use super::Job;
use crate::local::bridge::effect::is_name;
use crate::local::bridge::{BridgeError, Order};

pub(super) const NAMES: [&str; 23] = [
    "check_connection",
    "list_instances",
    "get_capabilities",
    "get_review_result",
    "yield",
    "rest_request",
    "query_records",
    "get_record",
    "get_table_metadata",
    "create_record",
    "create_artifact",
    "update_record",
    "update_record_batch",
    "delete_record",
    "run_background_script",
    "code_search",
    "upload_attachment",
    "download_attachment",
    "get_form_state",
    "set_field",
    "run_ui_action",
    "navigate",
    "take_screenshot",
];
const MAX_DOWNLOAD_BYTES: usize = 50 << 20;

struct Params<'a>(&'a Value);

impl Params<'_> {
    fn text(&self, key: &str) -> Result<&str, BridgeError> {
        self.0[key]
            .as_str()
            .filter(|text| !text.is_empty())
            .ok_or_else(|| BridgeError::invalid(format!("{key} is missing")))
    }

    /// Text that is safe in a path.
    fn name(&self, key: &str) -> Result<&str, BridgeError> {
        Some(self.text(key)?)
            .filter(|name| is_name(name))
            .ok_or_else(|| BridgeError::invalid(format!("{key} is not a name or a sys_id")))
    }

    /// `object` with those of `keys` that were given.
    fn copy(&self, keys: &[&str], mut object: Value) -> Value {
        keys.iter().filter(|key| !self.0[key].is_null()).for_each(|key| object[key] = self.0[key].clone());
        object
    }
}

pub(super) async fn action(job: &Job, debugger: bool) -> Result<Value, BridgeError> {
    let Job { order, tab, session, .. } = job;
    let params = Params(&order.params);
    let too_old = || {
        BridgeError::new(
            "E_DISABLED",
            format!("This version of the helper tab cannot do {}. Update SN Utils", order.command),
        )
    };
    let pattern = order.params["url"].as_str().map_or_else(|| format!("{}/*", session.url), String::from);
    let on_page = |action: &str, keys: &[&str]| match tab.is_legacy() {
        true => Err(too_old()),
        false => Ok(params.copy(keys, params.copy(&["tabId"], json!({"action": action, "url": pattern})))),
    };
    match order.command.as_str() {
        "run_background_script" => params.text("script").map(|_| Value::Null),
        "get_form_state" => on_page("agentGetFormState", &["fields"]),
        "set_field" => on_page("agentSetField", &["field", "value", "displayValue"]),
        "run_ui_action" => on_page("agentRunUiAction", &["uiAction", "suppressDialogs"]),
        "navigate" => {
            let mut action = on_page("agentNavigate", &["newTab", "waitForLoad", "discardUnsaved"])?;
            // Left to itself, the tab would take the first page of any instance.
            if let Some(within) = order.params["within"].as_str() {
                match browser_tab(job, within).await {
                    Ok(id) => (action["tabId"], action["newTab"]) = (id, false.into()),
                    Err(_) => action["newTab"] = true.into(),
                }
            }
            Ok(action)
        }
        "take_screenshot" => {
            let mut action = params.copy(
                &["tabId", "exactUrl"],
                json!({"action": "takeScreenshot", "url": pattern, "allowDebugger": debugger}),
            );
            // Left to itself, an older tab may load the address over a page with unsaved edits.
            if order.own.is_some() {
                action["tabId"] = browser_tab(job, &pattern).await?;
            }
            Ok(action)
        }
        "code_search" if tab.about()["proFeatures"] != true => {
            Err(BridgeError::new("E_PRO_REQUIRED", "Code search needs an SN Utils Pro licence"))
        }
        "code_search" => {
            let options = params.copy(&["activeOnly", "limit", "tables"], json!({"activeOnly": false, "limit": 50}));
            Ok(json!({
                "action": "agentCodeSearch",
                "searchTerm": params.text("term")?,
                "options": options,
                "instance": session,
            }))
        }
        "upload_attachment" => {
            let (table, sys_id) = (params.name("table")?, params.name("sys_id")?);
            let action =
                json!({"action": "uploadAttachment", "tableName": table, "recordSysId": sys_id, "instance": session});
            params.text("fileName").and(params.text("imageData"))?;
            Ok(params.copy(&["fileName", "imageData", "contentType"], action))
        }
        "download_attachment" if !tab.can("attachmentDownload") => Err(too_old()),
        "download_attachment" => Ok(json!({
            "action": "agentDownloadAttachment",
            "sysId": params.name("sys_id")?,
            "maxBytes": MAX_DOWNLOAD_BYTES,
            "instance": session,
        })),
        _ => {
            let mut action = rest(job).await?;
            (action["action"], action["instance"]) = ("agentRestApi".into(), json!(session));
            Ok(action)
        }
    }
}

/// The id of the browser's first page that matches.
async fn browser_tab(job: &Job, pattern: &str) -> Result<Value, BridgeError> {
    let found = job.tab.request(json!({"action": "activateTab", "url": pattern}), job.order.timeout()).await;
    let missing = |fault: BridgeError| {
        if fault.code == "E_COMMAND_FAILED" { BridgeError::new("E_NO_TAB", fault.message) } else { fault }
    };
    Ok(found.map_err(missing)?["tabId"].take())
}

async fn rest(job: &Job) -> Result<Value, BridgeError> {
    let (order, given) = (&job.order, &job.order.params);
    let params = Params(given);
    let table = || Ok::<_, BridgeError>(format!("/api/now/table/{}", params.name("table")?));
    let record = || Ok::<_, BridgeError>(format!("{}/{}", table()?, params.name("sys_id")?));
    let fields =
        || given["fields"].as_object().cloned().ok_or_else(|| BridgeError::invalid("fields must be an object"));
    let chosen = json!({"sysparm_fields": given["fields"].as_str().unwrap_or_default()});
    Ok(match order.command.as_str() {
        "rest_request" => {
            let method = given["method"].as_str().unwrap_or("GET").to_ascii_uppercase();
            params.copy(
                &["body", "queryParams"],
                json!({"method": method, "endpoint": endpoint(order, params.text("endpoint")?)?}),
            )
        }
        "get_table_metadata" => {
            json!({"method": "GET", "endpoint": format!("/api/now/ui/meta/{}", params.name("table")?)})
        }
        "query_records" => {
            let terms: Vec<_> = ["query", "orderBy"].iter().filter_map(|key| params.text(key).ok()).collect();
            let mut query = chosen;
            (query["sysparm_query"], query["sysparm_limit"]) =
                (terms.join("^").into(), given["limit"].as_u64().unwrap_or(10).into());
            json!({"method": "GET", "endpoint": table()?, "queryParams": query})
        }
        "get_record" => json!({"method": "GET", "endpoint": record()?, "queryParams": chosen}),
        "delete_record" => json!({"method": "DELETE", "endpoint": record()?}),
        "update_record_batch" => json!({"method": "PATCH", "endpoint": record()?, "body": fields()?}),
        "update_record" if given["content"].is_null() => return Err(BridgeError::invalid("content is missing")),
        "update_record" => {
            json!({"method": "PATCH", "endpoint": record()?, "body": {params.name("field")?: given["content"]}})
        }
        "create_record" | "create_artifact" => {
            let (mut body, mut query) = (fields()?, json!({"sysparm_exclude_reference_link": "true"}));
            if !given["scope"].is_null() {
                query["sysparm_transaction_scope"] = scope_id(job, params.name("scope")?).await?;
                body.insert("sys_scope".into(), query["sysparm_transaction_scope"].clone());
            }
            json!({"method": "POST", "endpoint": table()?, "queryParams": query, "body": body})
        }
        other => {
            return Err(BridgeError::new(
                "E_UNKNOWN_COMMAND",
                format!("There is no command {}", servicenow::text::quoted(other)),
            ));
        }
    })
}

/// A GET passes no gate, and a GET of a page can run a script. Our own tools' reads of pages are fixed ones.
fn endpoint<'a>(order: &Order, endpoint: &'a str) -> Result<&'a str, BridgeError> {
    let resolved = url::Url::parse(&format!("http://instance{endpoint}")).ok().filter(|_| endpoint.starts_with('/'));
    let path = resolved.map(|url| percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase());
    let plain = |path: &String| !path.contains("sys.scripts") && !path.contains("/..") && !path.starts_with("//");
    match path.filter(plain).is_some_and(|path| path.starts_with("/api/") || order.own.is_some()) {
        true => Ok(endpoint),
        false => Err(BridgeError::invalid("The endpoint must be a path below /api/")),
    }
}

async fn scope_id(job: &Job, scope: &str) -> Result<Value, BridgeError> {
    let endpoint =
        format!("/api/now/table/sys_scope?sysparm_fields=sys_id,scope&sysparm_query=scope={scope}^ORsys_id={scope}");
    let action = json!({"action": "agentRestApi", "method": "GET", "endpoint": endpoint, "instance": job.session});
    let reply = job.tab.request(action, job.order.timeout()).await.map_err(BridgeError::not_started)?;
    let rows = reply["data"]["result"].as_array().into_iter().flatten();
    // Many applications have the scope `global`, whose own sys_id is that word.
    let found =
        rows.filter(|row| row["scope"] == scope || row["sys_id"] == scope).max_by_key(|row| row["sys_id"] == scope);
    found.map(|row| row["sys_id"].clone()).ok_or_else(|| BridgeError::invalid(format!("There is no scope {scope}")))
}

pub(super) fn result(order: &Order, mut reply: Value) -> Result<Value, BridgeError> {
    let (table, command) = (&order.params["table"], order.command.as_str());
    let mut data = || {
        // The tab follows a redirect to the sign-in page, and calls that a success.
        let data = reply.pointer_mut("/data/result").map(Value::take);
        data.ok_or_else(|| BridgeError::new("E_TOKEN_EXPIRED", "The instance sent a page instead of data"))
    };
    Ok(match command {
        "query_records" => {
            data().map(|rows| json!({"table": table, "count": rows.as_array().map(Vec::len), "records": rows}))?
        }
        "get_table_metadata" => data()?,
        "get_record" | "create_record" | "create_artifact" | "update_record" | "update_record_batch" => {
            let record = data()?;
            let mut result =
                json!({"table": table, "sys_id": record["sys_id"], "name": record["name"], "record": record});
            if let Some((verb @ ("create" | "update"), _)) = command.split_once('_') {
                result[format!("{verb}d")] = true.into();
            }
            result
        }
        "delete_record" => json!({"deleted": true, "table": table, "sys_id": order.params["sys_id"]}),
        _ => bare(reply),
    })
}

/// A reply without its envelope.
pub(super) fn bare(mut reply: Value) -> Value {
    if let Some(fields) = reply.as_object_mut() {
        fields.retain(|key, _| !["action", "agentRequestId", "success"].contains(&key.as_str()));
    }
    reply
}
