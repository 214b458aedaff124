//! The records that are not on the target what the developer took them to be. The platform's own preview objects only
//! to a change that is newer than the set's, and so lets a later edit wipe out an earlier hotfix.

use serde_json::{Value, json};
use servicenow::error::Result;
use servicenow::mask::MASK;
use servicenow::query::Term;
use servicenow::read::{Row, Select};
use servicenow::session::Session;

use super::baseline::{self, is_of, starting_version};
use super::rows_named;
use crate::dev::payload::Payload;
use crate::dev::versions::{self, VERSIONS, order};
use crate::present::{Gaps, lean};
use crate::shared::subject::distinct;
use crate::update_sets::local::{CHANGES, title};

/// Of each record, when looking for the one that the target has.
const MOST_VERSIONS: usize = 50;
const DIFF_BYTES: usize = 8_000;

/// One change, and what the target has in its place.
struct Pair<'a> {
    change: &'a Row,
    version: &'a Row,
    there: Payload,
}

impl Pair<'_> {
    fn name(&self) -> &str {
        self.change.value("name")
    }

    fn is_deleted(&self) -> bool {
        self.version.value("action") == "DELETE"
    }

    fn seems_to_have(&self, version: &Row, payload: &Payload) -> bool {
        let deletes = version.value("action") == "DELETE";
        if deletes || self.is_deleted() { deletes == self.is_deleted() } else { self.there.has_same_values(payload) }
    }

    fn is_masked(&self) -> bool {
        !self.is_deleted() && self.there.fields.values().any(|value| value.contains(MASK))
    }

    fn has(&self, version: &Row, payload: &Payload) -> bool {
        !self.is_masked() && self.seems_to_have(version, payload)
    }
}

/// `changes` have their payloads. A record that the target has never changed has no version there, and does not differ.
pub async fn on_target(source: &Session, target: &Session, sets: &[Row], changes: &[Row]) -> Result<Vec<Value>> {
    let fields = ["action", "payload", "sys_created_by", "sys_created_on", "sys_recorded_at"];
    let current = Select::new(VERSIONS, Term::eq("state", "current"), fields);
    let current = rows_named(target, current, "name", &distinct(changes, "name")).await?;
    let mut pairs = Vec::new();
    for change in changes {
        let own = current.iter().filter(|version| version.value("name") == change.value("name"));
        let Some(version) = own.max_by_key(|version| order(version)) else { continue };
        let pair = Pair { change, version, there: Payload::parse(version.value("payload")).unwrap_or_default() };
        if !pair.has(change, &Payload::parse(change.value("payload")).unwrap_or_default()) {
            pairs.push(pair);
        }
    }

    let history = baseline::history(source, &pairs.iter().map(Pair::name).collect::<Vec<_>>()).await?;
    let start = |pair: &Pair| starting_version(&history, sets, pair.name());
    let starts = baseline::payloads(source, &pairs.iter().filter_map(start).collect::<Vec<_>>()).await?;
    let started_with = |pair: &Pair| start(pair).and_then(|version| Some((version, starts.get(version.sys_id())?)));
    pairs.retain(|pair| started_with(pair).is_none_or(|(version, payload)| !pair.has(version, payload)));

    let recent = |pair: &Pair| -> Vec<&Row> {
        history.iter().rev().filter(|version| version.value("name") == pair.name()).take(MOST_VERSIONS).collect()
    };
    let payloads = baseline::payloads(source, &pairs.iter().flat_map(recent).collect::<Vec<_>>()).await?;
    let describe = |pair: &Pair| {
        let is_there =
            |version: &&Row| payloads.get(version.sys_id()).is_some_and(|own| pair.seems_to_have(version, own));
        let why = match recent(pair).into_iter().find(is_there) {
            Some(_) if pair.is_masked() => "it may have been changed there, in what this site masks",
            Some(version) if is_of(sets, version) => return None,
            Some(version) if start(pair).is_some_and(|start| order(version) < order(start)) => {
                "it has an older version than the set started from, so the set also brings other sets' edits"
            }
            Some(_) => "it has a later version from the source, which the set would take back",
            None if pair.is_deleted() => "it was deleted there, and the set would bring it back",
            None => "it was changed there, and the set would overwrite that",
        };
        let incoming = Payload::parse(pair.change.value("payload"));
        let before = started_with(pair).map(|(_, payload)| payload).or(incoming.as_ref());
        let fields = versions::changes(before, &pair.there, None, DIFF_BYTES / pairs.len(), &mut Gaps::default());
        let by = pair.version.value("sys_created_by");
        Some(lean(json!({"change": title(pair.change), "why": why, "by": by, "target_has": fields})).into())
    };
    Ok(pairs.iter().filter_map(describe).collect())
}

/// Without the source at hand: those of a retrieved set's `changes` whose record was last saved by hand on this
/// instance, and not by a commit.
pub async fn changed_here(session: &Session, changes: &[&Row]) -> Result<Vec<Value>> {
    let fields = ["update_set", "update_set.remote_sys_id", "sys_updated_by", "sys_updated_on", "sys_recorded_at"];
    let local = Select::new(CHANGES, Term::not_empty("update_set"), fields);
    let local = rows_named(session, local, "name", &distinct(changes.iter().copied(), "name")).await?;
    let describe = |change: &&Row| {
        let own = local.iter().filter(|row| row.value("name") == change.value("name"));
        let last = own.max_by_key(|row| (row.value("sys_updated_on"), row.value("sys_recorded_at")))?;
        let (by, set) = (last.value("sys_updated_by"), last.label("update_set"));
        last.value("update_set.remote_sys_id").is_empty().then(|| json!({"change": title(change), "by": by, "in": set}))
    };
    Ok(changes.iter().filter_map(describe).collect())
}
