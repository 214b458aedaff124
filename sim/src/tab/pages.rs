//! The browser's open pages. A page at `/<table>.do?sys_id=…` is a form, which holds edits until it is saved.

use base64::prelude::*;
use serde_json::{Map, Value, json};

use super::{
    Shared,
    actions::{Fetch, failure},
};

pub const ACTIONS: [&str; 7] = [
    "agentGetFormState",
    "agentSetField",
    "agentRunUiAction",
    "agentNavigate",
    "takeScreenshot",
    "activateTab",
    "runSlashCommand",
];
/// One grey pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==";

#[derive(Clone)]
pub struct Page {
    pub url: String,
    /// `{value, displayValue}` by field.
    pub edits: Map<String, Value>,
}

impl Page {
    pub fn at(url: &str) -> Self {
        Self { url: url.into(), edits: Map::new() }
    }

    /// The origin, table and sys_id.
    fn form(&self) -> Option<(String, String, String)> {
        let url = url::Url::parse(&self.url).ok()?;
        let table = url.path().strip_prefix('/')?.strip_suffix(".do")?;
        let (_, id) = url.query_pairs().find(|(key, _)| key == "sys_id")?;
        Some((url.origin().ascii_serialization(), table.into(), id.into()))
    }
}

fn fits(url: &str, pattern: &str) -> bool {
    let mut parts = pattern.split('*');
    let rest = parts.next().and_then(|start| url.strip_prefix(start));
    let rest = parts.fold(rest, |rest, part| Some(rest?.split_once(part)?.1));
    rest.is_some_and(|rest| rest.is_empty() || pattern.ends_with('*'))
}

pub async fn act(shared: &Shared, action: &str, frame: &Value) -> Result<Value, Value> {
    let (index, page) = {
        let mut browser = shared.lock();
        let url = frame["url"].as_str().unwrap_or("*");
        // With no tab named, a navigation takes the first page of any instance.
        let pattern = if action == "agentNavigate" { "*" } else { url };
        let found = frame["tabId"]
            .as_u64()
            .map(|id| id as usize)
            .or_else(|| browser.pages.iter().position(|page| fits(&page.url, pattern)));
        match (action, found.filter(|index| *index < browser.pages.len())) {
            ("runSlashCommand", _) => {
                browser.sites.iter().flat_map(|site| browser.news(site)).for_each(|frame| browser.say(&frame));
                return Ok(json!({"success": true, "command": frame["command"]}));
            }
            ("agentNavigate", found) => {
                let index = found.filter(|_| frame["newTab"] != true).unwrap_or(browser.pages.len());
                match browser.pages.get_mut(index) {
                    Some(page) if !page.edits.is_empty() && frame["discardUnsaved"] == false => {}
                    Some(page) => *page = Page::at(url),
                    None => browser.pages.push(Page::at(url)),
                }
                return Ok(
                    json!({"success": true, "tabId": index, "url": browser.pages[index].url, "title": "ServiceNow"}),
                );
            }
            (_, Some(index)) => (index, browser.pages[index].clone()),
            (_, None) => return Err(failure("E_NO_TAB", "No matching tab is open.")),
        }
    };
    let switches = shared.lock().switches.clone();
    match action {
        "activateTab" => Ok(json!({"success": true, "tabId": index, "url": page.url})),
        "takeScreenshot" if switches.screenshots_forbidden => {
            Err(failure("E_SCREENSHOT_PERMISSION", "The page may not be captured."))
        }
        "takeScreenshot" => {
            let mut image = BASE64_STANDARD.decode(PNG).unwrap_or_default();
            image.resize(image.len().max(switches.screenshot_bytes), 0);
            Ok(
                json!({"imageData": BASE64_STANDARD.encode(image), "url": frame["url"], "tabUrl": page.url, "tabTitle": "ServiceNow"}),
            )
        }
        _ => on_form(shared, index, page, action, frame).await,
    }
}

async fn on_form(shared: &Shared, index: usize, mut page: Page, action: &str, frame: &Value) -> Result<Value, Value> {
    let no_form = || failure("E_NO_FORM", "The page has no form.");
    let (origin, table, id) = page.form().ok_or_else(no_form)?;
    let fetch = Fetch::at(shared, &origin, None).ok_or_else(no_form)?;
    let (is_new, list) = (id == "-1", format!("/api/now/table/{table}"));
    let record = format!("{list}/{id}");
    let columns =
        fetch.json("GET", &format!("/api/now/ui/meta/{table}"), &Value::Null).await["data"]["result"]["columns"]
            .clone();
    let stored =
        fetch.json("GET", &format!("{record}?sysparm_display_value=all"), &Value::Null).await["data"]["result"].clone();
    let on_form = |name: &str| !name.starts_with("sys_") && !if is_new { &columns } else { &stored }[name].is_null();
    let mut reply = match action {
        _ if !is_new && stored.is_null() => return Err(no_form()),
        "agentGetFormState" => {
            let names = if is_new { &columns } else { &stored }.as_object().into_iter().flatten().map(|(name, _)| name);
            let field = |name: &String| {
                let text = |key: &str| stored[name][key].as_str().unwrap_or_default();
                let mut field = page
                    .edits
                    .get(name)
                    .cloned()
                    .unwrap_or(json!({"value": text("value"), "displayValue": text("display_value")}));
                (field["mandatory"], field["readOnly"]) =
                    (columns[name]["mandatory"].clone(), columns[name]["read_only"].clone());
                (name.clone(), field)
            };
            let fields: Map<_, _> = names.filter(|name| on_form(name)).map(field).collect();
            json!({"table": table, "sysId": id, "isNewRecord": is_new, "fields": fields})
        }
        "agentSetField" => {
            let name = frame["field"]
                .as_str()
                .filter(|name| on_form(name))
                .ok_or_else(|| failure("E_NOT_FOUND", "The form has no such field."))?;
            let edit =
                json!({"value": frame["value"], "displayValue": frame.get("displayValue").unwrap_or(&frame["value"])});
            page.edits.insert(name.into(), edit.clone());
            edit
        }
        // The reply says only that the action was dispatched.
        _ => {
            let values: Value = page.edits.iter().map(|(name, edit)| (name, edit["value"].clone())).collect();
            let outcome = match frame["uiAction"].as_str().unwrap_or_default() {
                "sysverb_delete" if frame["suppressDialogs"] == false => Value::Null,
                "sysverb_delete" => fetch.json("DELETE", &record, &Value::Null).await,
                _ if is_new => fetch.json("POST", &list, &values).await,
                _ => fetch.json("PATCH", &record, &values).await,
            };
            if let Some(id) = outcome["data"]["result"]["sys_id"].as_str() {
                page = Page::at(&format!("{origin}/{table}.do?sys_id={id}"));
            }
            json!({"uiAction": frame["uiAction"], "dialogsSuppressed": frame["suppressDialogs"] != false})
        }
    };
    if action != "agentGetFormState" {
        shared.lock().pages[index] = page;
    }
    reply["success"] = true.into();
    Ok(reply)
}
