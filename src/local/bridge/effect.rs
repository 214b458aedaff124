//! What a command does, which decides the tab's gate and the card that a reviewer sees.

use serde_json::{Value, json};
use servicenow::upstream::PageAction;

use super::order::Order;
use super::permissions::TabGate;

/// A write of one record through the Table API.
pub(super) struct TableWrite<'a> {
    pub gate: TabGate,
    pub table: &'a str,
    /// Empty for an insert.
    pub sys_id: &'a str,
    pub query: &'a str,
    pub fields: &'a Value,
}

impl<'a> TableWrite<'a> {
    /// Reads the parameters of a `rest_request`.
    pub fn of(params: &'a Value) -> Option<Self> {
        let endpoint = params["endpoint"].as_str()?;
        let (path, query) = endpoint.split_once('?').unwrap_or((endpoint, ""));
        let path = path.strip_prefix("/api/now/")?;
        let path = ["v1/", "v2/"]
            .iter()
            .find_map(|version| path.strip_prefix(version))
            .unwrap_or(path)
            .strip_prefix("table/")?;
        let (table, sys_id) = path.split_once('/').unwrap_or((path, ""));
        let gate = match (params["method"].as_str()?, sys_id) {
            ("POST", "") => TabGate::Create,
            ("PATCH" | "PUT", id) if is_name(id) => TabGate::Update,
            ("DELETE", id) if is_name(id) => TabGate::Delete,
            _ => return None,
        };
        is_name(table).then_some(Self { gate, table, sys_id, query, fields: &params["body"] })
    }

    /// The same write as one of the Agent API's record commands.
    pub fn order(&self) -> Order {
        let Self { table, sys_id, fields, .. } = self;
        match self.gate {
            TabGate::Create => Order::new("create_record", json!({"table": table, "fields": fields})),
            TabGate::Update => {
                Order::new("update_record_batch", json!({"table": table, "sys_id": sys_id, "fields": fields}))
            }
            _ => Order::new("delete_record", json!({"table": table, "sys_id": sys_id})),
        }
    }
}

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The tab's gate for a command, if it has one.
pub(super) fn gate(order: &Order) -> Option<TabGate> {
    let text = |key: &str| order.params[key].as_str().unwrap_or_default();
    Some(match order.command.as_str() {
        "run_background_script" => TabGate::Scripts,
        "delete_record" => TabGate::Delete,
        "create_record" | "create_artifact" | "upload_attachment" => TabGate::Create,
        "run_ui_action" if PageAction::deletes(text("uiAction")) => TabGate::Delete,
        "update_record" | "update_record_batch" | "run_ui_action" => TabGate::Update,
        "rest_request" => match text("method").to_ascii_uppercase().as_str() {
            "" | "GET" => return None,
            "DELETE" => TabGate::Delete,
            // Our record tools travel as REST, so that they keep their query parameters.
            _ => {
                TableWrite::of(&order.params).filter(|_| order.own.is_some()).map_or(TabGate::Rest, |write| write.gate)
            }
        },
        _ => return None,
    })
}

/// The part of a `reviewRequest` that says what will run.
pub(super) fn card(order: &Order) -> Value {
    let as_record = TableWrite::of(&order.params).filter(|_| order.own.is_some()).map(|write| write.order());
    let Order { command, params, .. } = as_record.as_ref().unwrap_or(order);
    let (risk, kind) = match (gate(order), command.as_str()) {
        (Some(TabGate::Scripts), _) => ("execute", Some("background_script")),
        (Some(TabGate::Delete), "rest_request") => ("delete", Some("rest_delete")),
        (Some(TabGate::Delete), "run_ui_action") => ("delete", Some("ui_action")),
        (Some(TabGate::Delete), _) => ("delete", Some("record_delete")),
        _ => ("write", None),
    };
    let mut card = json!({"command": command, "params": params, "risk": risk});
    if let Some(kind) = kind {
        card["reviewKind"] = kind.into();
    }
    card
}
