//! The actions that reach an instance: REST, scripts, attachments and code search.

use axum::body::to_bytes;
use base64::prelude::*;
use bytes::Bytes;
use serde_json::{Value, json};

use super::{Shared, pages, review};
use crate::{Sim, http::Request, server};

const LEGACY_ACTIONS: [&str; 6] =
    ["agentRestApi", "executeBackgroundScript", "uploadAttachment", "takeScreenshot", "activateTab", "runSlashCommand"];
const SIGN_IN_PAGE: &str = "<!DOCTYPE html><html><body>Log in</body></html>";

pub fn failure(code: &str, message: &str) -> Value {
    json!({"success": false, "code": code, "error": message})
}

/// The frames that answer one from the host.
pub async fn answer(browser: &Shared, frame: &Value) -> Vec<Value> {
    let (action, switches) = (frame["action"].as_str().unwrap_or_default(), browser.lock().switches.clone());
    let reply = match action {
        _ if switches.legacy && !LEGACY_ACTIONS.contains(&action) => unknown(browser, action, frame),
        "cancelReview" => browser.lock().reviews.remove(&frame["reviewId"].to_string()).and(None),
        _ if switches.paused && !frame["agentRequestId"].is_null() => Some(failure("E_PAUSED", "Agents are paused.")),
        "reviewRequest" => return review::decide(browser, frame),
        "executeApproved" => review::execute(browser, frame).await,
        _ => act(browser, action, frame).await,
    };
    let Some(mut reply) = reply else { return Vec::new() };
    if reply["action"].is_null() {
        (reply["action"], reply["agentRequestId"]) =
            (format!("{action}Response").into(), frame["agentRequestId"].clone());
    }
    if let Some(fields) = reply.as_object_mut().filter(|fields| switches.legacy && fields.contains_key("error")) {
        fields.retain(|key, _| !["status", "code", "detail"].contains(&key.as_str()));
    }
    vec![reply]
}

fn unknown(browser: &Shared, action: &str, frame: &Value) -> Option<Value> {
    if !frame["instance"].is_null() {
        browser.lock().misread.push(action.into());
    }
    None
}

/// `None` where the tab would say nothing.
pub async fn act(browser: &Shared, action: &str, frame: &Value) -> Option<Value> {
    let text = |key: &str| frame[key].as_str().unwrap_or_default();
    let legacy = browser.lock().switches.legacy;
    if pages::ACTIONS.contains(&action) {
        return Some(pages::act(browser, action, frame).await.unwrap_or_else(|failure| failure));
    }
    let fetch = || Fetch::at(browser, frame["instance"]["url"].as_str()?, frame["instance"]["g_ck"].as_str());
    Some(match action {
        "agentRestApi" => {
            let mut target = text("endpoint").to_owned();
            for (name, value) in frame["queryParams"].as_object().into_iter().flatten() {
                let pair = form(&[(name, &value.as_str().map_or_else(|| value.to_string(), String::from))]);
                target = format!("{target}{}{pair}", if target.contains('?') { '&' } else { '?' });
            }
            let mut reply = fetch()?.json(text("method"), &target, &frame["body"]).await;
            reply.as_object_mut()?.retain(|key, _| !legacy || key != "pagination");
            reply
        }
        "agentRunBackgroundScript" => match fetch()?.script(text("script")).await {
            Some(output) => json!({"success": true, "output": output}),
            None => report(None),
        },
        "executeBackgroundScript" => {
            json!({"action": "responseFromBackgroundScript", "instance": frame["instance"], "data": fetch()?.script(text("content")).await?})
        }
        "uploadAttachment" => {
            let query = form(&[
                ("table_name", text("tableName")),
                ("table_sys_id", text("recordSysId")),
                ("file_name", text("fileName")),
            ]);
            let (bytes, kind) =
                (BASE64_STANDARD.decode(text("imageData")).ok()?, frame["contentType"].as_str().unwrap_or("image/png"));
            let mut reply =
                report(fetch()?.send("POST", &format!("/api/now/attachment/file?{query}"), kind, bytes.into()).await);
            reply["attachment"] = reply["data"]["result"].take();
            reply
        }
        "agentDownloadAttachment" => {
            let target = format!("/api/now/attachment/{}/file", text("sysId"));
            match fetch()?.send("GET", &target, "", Bytes::new()).await {
                Some(file) if file.status() == 200 => {
                    let (kind, bytes) = (header(&file, "content-type"), file.body());
                    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
                    let digest: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
                    json!({"success": true, "dataBase64": BASE64_STANDARD.encode(bytes), "sizeBytes": bytes.len(), "sha256": digest, "contentType": kind})
                }
                refused => report(refused),
            }
        }
        "agentCodeSearch" if browser.lock().switches.free_tier => failure("E_PRO_REQUIRED", "Code search needs Pro."),
        "agentCodeSearch" => search(&fetch()?, text("searchTerm"), &frame["options"]).await,
        _ => return unknown(browser, action, frame),
    })
}

/// The real tab keeps an index. This one looks through the `script` of a few tables.
async fn search(fetch: &Fetch, term: &str, options: &Value) -> Value {
    let tables: Vec<_> =
        options["tables"].as_str().unwrap_or("sys_script_include,sys_script,sys_script_client").split(',').collect();
    let mut results = Vec::new();
    for table in &tables {
        let rows = fetch
            .json(
                "GET",
                &format!("/api/now/table/{table}?sysparm_fields=sys_id,sys_class_name,name,active,script"),
                &Value::Null,
            )
            .await;
        let hit = |row: &Value| {
            let lines = row["script"]
                .as_str()?
                .lines()
                .zip(1..)
                .filter(|(line, _)| line.to_lowercase().contains(&term.to_lowercase()));
            let lines: Vec<_> =
                lines.map(|(line, number)| json!({"lineNumber": number, "content": line, "isMatch": true})).collect();
            let matches =
                json!([{"field": "script", "fieldLabel": "Script", "matchingWords": [term], "lineMatches": lines}]);
            (!lines.is_empty()).then(|| json!({"sysId": row["sys_id"], "name": row["name"], "sysClassName": row["sys_class_name"], "active": row["active"] == "true", "matches": matches}))
        };
        let limit = options["limit"].as_u64().unwrap_or(50) as usize;
        let hits: Vec<_> =
            rows["data"]["result"].as_array().into_iter().flatten().filter_map(hit).take(limit).collect();
        results.extend((!hits.is_empty()).then(|| json!({"tableName": table, "rowCount": hits.len(), "hits": hits})));
    }
    json!({"success": true, "searchTerm": term, "words": [term], "stats": {"searchedTables": tables}, "results": results})
}

fn form(pairs: &[(&str, &str)]) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

type Response = axum::http::Response<Bytes>;

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The browser's way to one instance.
pub struct Fetch {
    sim: Sim,
    session: String,
    token: String,
    signed_out: bool,
}

impl Fetch {
    /// `None` unless `origin` is, letter for letter, an instance that the user allowed. A page knows its own `token`.
    pub fn at(browser: &Shared, origin: &str, token: Option<&str>) -> Option<Self> {
        let browser = browser.lock();
        let site = browser.sites.iter().find(|site| site.sim.url() == origin)?;
        let own = || Some(site.sim.instance.sessions.lock().get(&site.session)?.token.clone());
        let token = token.map(String::from).or_else(own)?;
        Some(Self {
            sim: site.sim.clone(),
            session: site.session.clone(),
            token,
            signed_out: browser.switches.signed_out,
        })
    }

    /// `None` for a network error. Redirects are followed, which ends at the sign-in page.
    async fn send(&self, method: &str, target: &str, content_type: &str, body: Bytes) -> Option<Response> {
        let sign_in =
            || axum::http::Response::builder().header("content-type", "text/html").body(SIGN_IN_PAGE.into()).ok();
        if self.signed_out {
            return sign_in();
        }
        let cookie = format!("JSESSIONID={}", self.session);
        let headers = [
            ("accept", "application/json"),
            ("content-type", content_type),
            ("x-usertoken", &self.token),
            ("cookie", &cookie),
        ];
        let request =
            Request::new(method, target, headers.map(|(name, value)| (name.into(), value.into())).into(), body);
        let (head, body) = server::handle(self.sim.instance.clone(), request).await.into_parts();
        if head.status.is_redirection() {
            sign_in()
        } else {
            Some(Response::from_parts(head, to_bytes(body, usize::MAX).await.ok()?))
        }
    }

    pub async fn json(&self, method: &str, target: &str, body: &Value) -> Value {
        let sent = ["POST", "PUT", "PATCH"].contains(&method) && !body.is_null();
        report(
            self.send(method, target, "application/json", if sent { body.to_string().into() } else { Bytes::new() })
                .await,
        )
    }

    async fn script(&self, source: &str) -> Option<String> {
        let fields =
            [("script", source), ("runscript", "Run script"), ("sysparm_ck", &self.token), ("sys_scope", "global")];
        let page =
            self.send("POST", "/sys.scripts.do", "application/x-www-form-urlencoded", form(&fields).into()).await?;
        Some(String::from_utf8_lossy(page.body()).into())
    }
}

fn report(response: Option<Response>) -> Value {
    let Some(response) = response else { return json!({"success": false, "error": "Failed to fetch"}) };
    let (status, text) = (response.status().as_u16(), String::from_utf8_lossy(response.body()));
    let data = match header(&response, "content-type").is_some_and(|kind| kind.contains("application/json")) {
        true => serde_json::from_str(&text),
        false => Ok(Value::from(text.as_ref())),
    };
    let Ok(data) = data else { return json!({"success": false, "error": "Unexpected end of JSON input"}) };
    if response.status().is_success() {
        let pagination = json!({"link": header(&response, "link"), "totalCount": header(&response, "x-total-count")});
        return json!({"success": true, "status": status, "data": data, "pagination": pagination});
    }
    let said = [&data["error"]["message"], &data["error"]["detail"], &data]
        .into_iter()
        .find_map(|it| it.as_str().filter(|it| !it.is_empty()));
    json!({"success": false, "status": status, "error": said.map_or(format!("HTTP {status}"), String::from), "detail": data["error"]["detail"]})
}
