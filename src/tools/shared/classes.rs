//! Which gates a write to a table must pass.

use servicenow::error::Result;
use servicenow::schema::{self, Source, standard};
use servicenow::session::Session;

use crate::tools::Class;

/// The gates of a write to this table, which must be the record's own and not a parent.
pub async fn classes_of(session: &Session, table: &str) -> Result<Vec<Class>> {
    let schema = schema::of(session, table).await?;
    let is_data = matches!(table, "sysapproval_approver" | "sys_attachment");
    let scripted = schema.columns.values().any(|column| column.internal_type.contains("script"));
    let unknown = schema.source == Source::Assumed && !standard(table).has("opened_at");
    let code = !is_data && (table.starts_with("sys") || scripted || unknown || schema.has("sys_update_name"));
    // A scheduled job runs its script without anybody asking again.
    let schedules = table == "sys_trigger" || table.starts_with("sysauto") || (scripted && schema.has("run_type"));
    let imports =
        matches!(table, "sys_remote_update_set" | "sys_update_xml") || table.starts_with("sys_update_preview");
    let also = [(schedules, Class::Script), (imports, Class::Deploy)]
        .into_iter()
        .filter_map(|(applies, class)| applies.then_some(class));
    Ok([if code { Class::Code } else { Class::Write }].into_iter().chain(also).collect())
}
