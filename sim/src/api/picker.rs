//! The pickers for the current application and update set.

use serde_json::json;

use super::Call;
use crate::{
    http::{Answer, Reply},
    write::capture,
};

pub fn route(call: &Call, picker: &str) -> Answer {
    if !call.user.is_admin() {
        return Err(Reply::unauthorized());
    }
    let (db, user) = (&mut *call.instance.db.write(), call.user);
    let chosen = |key: &str| call.request.json().map(|body| body[key].as_str().unwrap_or_default().to_owned());
    match (call.request.method.as_str(), picker) {
        ("PUT", "application") if call.switches.picker_saves_application => {
            capture::prefer(db, user, "apps.current_app", &chosen("app_id")?)
        }
        // The choice lasts only as long as the session.
        ("PUT", "application") => {}
        ("PUT", "updateset") => capture::choose_set(db, user, &chosen("sysId")?),
        ("GET", "application") => return Ok(Reply::result(200, json!({"current": capture::current_scope(db, user)}))),
        ("GET", "updateset") => {
            let set = capture::current_set(db, user, &capture::current_scope(db, user));
            return Ok(Reply::result(200, json!({"current": {"sysId": set.id(), "name": set.get("name")}})));
        }
        _ => return Err(Reply::no_resource()),
    }
    Ok(Reply::result(200, json!({"success": true})))
}
