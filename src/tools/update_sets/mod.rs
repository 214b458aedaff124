//! The `update_sets` toolset: capturing changes, and moving them between instances.

mod deploy;
mod records;
mod sets;

use super::{Class, Effect, Tool, Toolset::UpdateSets};

const CODE: Effect = Effect::Change(&[Class::Code]);
const DEPLOY: Effect = Effect::Change(&[Class::Deploy]);

pub(super) fn tools() -> Vec<Tool> {
    vec![
        Tool::read(UpdateSets, "list_update_sets", "List local update sets, or those retrieved from other instances, newest first.", sets::list_update_sets),
        Tool::read(UpdateSets, "get_update_set_changes", "List what an update set changes. For a retrieved set, also its preview problems.", sets::get_update_set_changes),
        Tool::write(
            UpdateSets,
            "set_current_update_set",
            "Make an update set and its application the user's current ones, in all of their clients and browsers.",
            CODE,
            sets::set_current_update_set,
        ),
        Tool::write(
            UpdateSets,
            "migrate_update_set",
            "Move a complete update set or batch from source to this instance and preview it there, and with commit \
             also commit it if there are no problems. Confirming needs the preview_id.",
            DEPLOY,
            deploy::migrate_update_set,
        )
        .between_instances(),
        Tool::write(
            UpdateSets,
            "resolve_preview_problems",
            "Decide a retrieved update set's preview problems by id. Ask the user about each: accepting a collision overwrites the local change.",
            CODE,
            deploy::resolve_preview_problems,
        ),
        Tool::write(
            UpdateSets,
            "commit_update_set",
            "Commit a retrieved update set or batch. Refused while it has open problems. Confirming needs the preview_id.",
            DEPLOY,
            deploy::commit_update_set,
        ),
        Tool::write(
            UpdateSets,
            "back_out_update_set",
            "Undo a complete local update set and its children, which can lose data. Confirming needs the preview_id.",
            DEPLOY,
            deploy::back_out_update_set,
        ),
        Tool::read(UpdateSets, "compare_records", "Compare a table's records on this instance and another, by sys_id and field by field.", records::compare_records)
            .between_instances(),
        Tool::write(
            UpdateSets,
            "copy_records",
            "Copy up to 200 records from source to this instance, keeping their sys_ids. Confirming needs the preview_id.",
            DEPLOY,
            records::copy_records,
        )
        .between_instances(),
    ]
}
