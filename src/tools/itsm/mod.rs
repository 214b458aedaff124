//! The `itsm` toolset: incidents, changes, requests, the CMDB, knowledge and people.

mod cmdb;
mod context;
mod correlation;
mod impact;
mod incident_writes;
mod knowledge;
mod people;
mod similar;
mod tickets;
mod trends;
mod words;

use super::Tool;

pub(super) fn tools() -> Vec<Tool> {
    vec![
        tickets::get_incident(),
        tickets::list_incidents(),
        context::get_incident_context(),
        correlation::correlate_changes_to_incident(),
        similar::find_similar_incidents(),
        trends::get_incident_trends(),
        incident_writes::create_incident(),
        incident_writes::update_incident(),
        incident_writes::add_work_note(),
        tickets::get_change_request(),
        tickets::list_change_requests(),
        tickets::get_service_request(),
        tickets::list_service_requests(),
        cmdb::get_configuration_item(),
        cmdb::find_configuration_items(),
        impact::get_ci_impact(),
        knowledge::search_knowledge(),
        knowledge::get_knowledge_article(),
        people::lookup_user(),
        people::lookup_group(),
        people::whoami(),
    ]
}
