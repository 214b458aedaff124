//! Short lists of tools for one kind of user, since assistants choose badly among more than about thirty.

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Audience {
    Employee,
    Agent,
}

const EVERYONE: [&str; 16] = [
    "whoami",
    "my_work",
    "get_ticket",
    "list_incidents",
    "create_incident",
    "update_ticket",
    "search_knowledge",
    "get_knowledge_article",
    "search_catalog",
    "get_catalog_item",
    "order_catalog_item",
    "decide_approval",
    "list_attachments",
    "read_attachment",
    "upload_attachment",
    "lookup_user",
];
const EMPLOYEES: [&str; 2] = ["list_service_requests", "list_approvals"];
const AGENTS: [&str; 13] = [
    "list_tickets",
    "list_change_requests",
    "list_approvals",
    "create_ticket",
    "assess_change_risk",
    "get_incident_context",
    "find_similar_incidents",
    "suggest_assignment",
    "get_incident_trends",
    "get_configuration_item",
    "find_configuration_items",
    "get_ci_impact",
    "lookup_group",
];

impl Audience {
    pub fn named(name: &str) -> Option<Self> {
        [("employee", Self::Employee), ("agent", Self::Agent)]
            .into_iter()
            .find(|(known, _)| *known == name)
            .map(|(_, audience)| audience)
    }

    pub fn includes(self, tool: &str) -> bool {
        let own: &[&str] = if self == Self::Employee { &EMPLOYEES } else { &AGENTS };
        EVERYONE.contains(&tool) || own.contains(&tool)
    }
}
