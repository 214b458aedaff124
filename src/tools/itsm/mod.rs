//! The `itsm` toolset: incidents, changes, requests, the CMDB, knowledge and people.

mod people;

use super::Tool;

pub(super) fn tools() -> Vec<Tool> {
    vec![people::whoami()]
}
