//! What the catalog and attachment tools assume.

use serde_json::Value;
use servicenow::digest::sha256;
use servicenow::names::SysId;
use servicenow::read::Row;
use servicenow::upstream::Route;

use super::check::{Check, REPORT, untested};
use super::probe::Probe;
use crate::tools::Toolset;
use crate::tools::attachments::api::{attachment, attachment_content};
use crate::tools::catalog::item::search_catalog;

/// The most that a check downloads.
const SMALL_FILE: u64 = 200_000;

pub fn checks() -> Vec<Check> {
    let checks = [
        Check::new(
            "catalog_api",
            "The catalog API finds an item by its name, and describes its variables",
            "Without it nothing can be ordered. Allow the API in the instance's REST API access policies and the OAuth \
             application's scopes, and check that sc_cat_item has a text index.",
            async |p: Probe| {
                let items = search_catalog(&p, "", 1).await?;
                let item = items.first().ok_or_else(|| untested("it needs a catalog item that this user may order"))?;
                let listed = item.listed();
                let by_name = search_catalog(&p, listed["name"].as_str().unwrap_or_default(), 1).await?;
                let whole: Value =
                    p.get(Route::from("/api/sn_sc/servicecatalog/items").join(SysId::new(item.sys_id())?)).await?;
                let typed = whole["variables"]
                    .as_array()
                    .is_some_and(|all| all.iter().all(|one| one["type"].is_u64() || one["type"] == "sc_multi_row"));
                Ok(typed && by_name.iter().any(|found| found.sys_id() == item.sys_id()))
            },
        ),
        Check::new(
            "approval_subject",
            "An approval shows the fields of the item that it is for",
            REPORT,
            async |p: Probe| {
                let fields = "sysapproval.number,sysapproval.ref_sc_req_item.quantity";
                let (rows, _) = p.list("sysapproval_approver", "source_table=sc_req_item", fields, 20).await?;
                let open = rows.iter().find(|row| !row.value("sysapproval.number").is_empty());
                Ok(!open
                    .ok_or_else(|| untested("it needs an approval of a requested item"))?
                    .value("sysapproval.ref_sc_req_item.quantity")
                    .is_empty())
            },
        ),
        Check::new(
            "attachment_hash",
            "An attachment downloads whole, and its hash is the SHA-256 of its content",
            &format!("A repeated upload would not be recognised. {REPORT}"),
            async |p: Probe| {
                let files: Vec<Row> =
                    p.get("/api/now/attachment?sysparm_limit=50&sysparm_query=table_name%3Dincident").await?;
                let is_small = |file: &&Row| file.value("size_bytes").parse().is_ok_and(|size: u64| size <= SMALL_FILE);
                let file = files.iter().filter(is_small).find(|file| !file.value("hash").is_empty());
                let file = file.ok_or_else(|| untested("it needs a small attachment on an incident"))?;
                Ok(sha256(&attachment_content(&p, &attachment(&p, file.sys_id(), None).await?).await?)
                    == file.value("hash"))
            },
        ),
    ];
    checks.into_iter().map(|check| check.optional().only(Toolset::Desk)).collect()
}
