//! The `desk` toolset: the rest of a service desk's day.

mod approvals;
mod attachments;
mod catalog;
mod create;
mod risk;
mod tickets;
mod work;

use super::Tool;

pub(super) fn tools() -> Vec<Tool> {
    let tickets = vec![
        work::my_work(),
        tickets::get_ticket(),
        tickets::list_tickets(),
        tickets::update_ticket(),
        create::create_ticket(),
        risk::assess_change_risk(),
    ];
    [tickets, catalog::tools(), approvals::tools(), attachments::tools()].into_iter().flatten().collect()
}
