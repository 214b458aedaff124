//! One typical call of each tool.

use serde_json::{Value, json};
use snowgate_sim::Sim;

pub struct Call {
    pub tool: &'static str,
    pub user: &'static str,
    /// Gets a number that differs each time, for a write that must not be a repeat. It may plant what the call needs.
    pub arguments: fn(&Sim, u32) -> Value,
}

/// On a generated instance, an incident with a planted cause.
fn incident(sim: &Sim) -> &str {
    sim.planted().first().map_or("INC0010001", |planted| &planted.incident)
}

fn fresh_incident(sim: &Sim) -> String {
    sim.insert("incident", json!({"short_description": "Planted", "caller_id": "employee"}))
}

pub fn all() -> Vec<Call> {
    let agent = |tool, arguments| Call { tool, user: "agent", arguments };
    let admin = |tool, arguments| Call { tool, user: "admin", arguments };
    vec![
        agent("list_incidents", |_, _| json!({"state": "open"})),
        agent("get_incident", |sim, _| json!({"number": incident(sim)})),
        agent("get_incident_context", |sim, _| json!({"number": incident(sim)})),
        agent("correlate_changes_to_incident", |sim, _| json!({"number": incident(sim)})),
        agent("find_similar_incidents", |sim, _| json!({"number": incident(sim)})),
        agent("get_incident_trends", |_, _| json!({"group_by": "category"})),
        agent(
            "create_incident",
            |_, n| json!({"short_description": format!("Fan {n}"), "ci": "db-01", "confirm": true}),
        ),
        agent(
            "update_incident",
            |sim, _| json!({"number": fresh_incident(sim), "assigned_to": "pat.lee", "confirm": true}),
        ),
        agent("add_work_note", |sim, _| json!({"number": fresh_incident(sim), "note": "Called back", "confirm": true})),
        agent("get_change_request", |_, _| json!({"number": "CHG0030001"})),
        agent("list_change_requests", |_, _| json!({})),
        agent("get_service_request", |_, _| json!({"number": "REQ0010001"})),
        agent("list_service_requests", |_, _| json!({})),
        agent("get_configuration_item", |sim, _| json!({"ci": sim.hub().unwrap_or("orders-db")})),
        agent("find_configuration_items", |_, _| json!({"text": "db"})),
        agent("get_ci_impact", |sim, _| json!({"ci": sim.hub().unwrap_or("db-01")})),
        agent("search_knowledge", |_, _| json!({"text": "vpn"})),
        agent("get_knowledge_article", |_, _| json!({"number": "KB0010001"})),
        agent("lookup_user", |_, _| json!({"name": "pat.lee"})),
        agent("lookup_group", |_, _| json!({"name": "Network"})),
        agent("whoami", |_, _| json!({})),
        agent("my_work", |_, _| json!({})),
        agent("get_ticket", |_, _| json!({"number": "PRB0040001"})),
        agent("list_tickets", |_, _| json!({"state": "open"})),
        agent("update_ticket", |sim, _| json!({"number": fresh_incident(sim), "note": "Called back", "confirm": true})),
        agent(
            "create_ticket",
            |_, n| json!({"kind": "problem", "short_description": format!("Fan {n}"), "confirm": true}),
        ),
        agent("assess_change_risk", |_, _| json!({"number": "CHG0030004"})),
        admin("describe_table", |_, _| json!({"table": "incident"})),
        admin("query_records", |_, _| json!({"table": "incident", "query": "active=true", "limit": 100})),
        admin("get_record", |sim, _| json!({"table": "incident", "id": incident(sim)})),
        admin("aggregate", |_, _| json!({"table": "incident", "group_by": "priority"})),
        admin(
            "create_record",
            |_, n| json!({"table": "problem", "values": {"short_description": format!("Fan {n}")}, "confirm": true}),
        ),
        admin(
            "update_record",
            |sim, _| json!({"table": "incident", "id": fresh_incident(sim), "values": {"urgency": 1}, "confirm": true}),
        ),
        admin("delete_record", |sim, _| json!({"table": "incident", "id": fresh_incident(sim), "confirm": true})),
        admin(
            "create_artifact",
            |_, n| json!({"table": "sys_script_include", "name": format!("A{n}"), "script": "var a;", "confirm": true}),
        ),
        admin("rest_request", |_, _| json!({"path": "/api/now/ui/user/current_user"})),
        admin("ui_link", |sim, _| json!({"table": "incident", "id": incident(sim)})),
    ]
}
