//! A record cannot go under itself, however many others stand between. The instance's rules would copy each comment
//! and state round the circle.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures::future::try_join_all;
use servicenow::error::{Code, Error, Result, none_if_denied};
use servicenow::query::Query;
use servicenow::read::{self, IDS_PER_QUERY, Select};
use servicenow::session::Session;
use servicenow::write::Update;

/// The fields that put a record under another of its kind.
const FIELDS: [&str; 3] = ["parent", "parent_incident", "duplicate_of"];
const MOST_LEVELS: usize = 20;

/// A field that leads upwards, and the table to which it refers.
type Link = (&'static str, String);

/// For each record above the new parents, the parent that it has and the one that it is to get.
pub(super) struct Ancestors(BTreeMap<Link, Parents>);

type Parents = HashMap<String, Vec<String>>;

fn new_parents(update: &Update) -> impl Iterator<Item = (Link, &str)> {
    FIELDS.into_iter().filter_map(|field| {
        let parent = update.sent(field).filter(|parent| !parent.is_empty())?;
        let table = update.schema().get(field)?.reference()?;
        (table == update.table || table == "task").then(|| ((field, table.to_owned()), parent))
    })
}

impl Ancestors {
    pub async fn read(session: &Session, updates: &[&Update]) -> Result<Self> {
        let mut planned = BTreeMap::<Link, Parents>::new();
        for update in updates {
            for (link, parent) in new_parents(update) {
                planned.entry(link).or_default().insert(update.before.sys_id().into(), vec![parent.into()]);
            }
        }
        let links = planned.into_iter().map(|(link, parents)| with_stored_parents(session, link, parents));
        Ok(Self(try_join_all(links).await?.into_iter().collect()))
    }

    pub fn refuse_circle(&self, update: &Update) -> Result<()> {
        let own = update.before.sys_id();
        for (link, parent) in new_parents(update) {
            let field = link.0;
            if parent == own {
                return Err(Error::invalid(format!("{field}: a record cannot be its own parent.")));
            }
            if self.0.get(&link).is_some_and(|parents| leads_to(parents, parent, own)) {
                let why = format!("{field}: that record is already under this one. Empty its {field} first.");
                return Err(Code::Conflict.error(why));
            }
        }
        Ok(())
    }
}

fn leads_to(parents: &Parents, from: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::from([from]);
    let mut open = vec![from];
    while let Some(record) = open.pop() {
        let above = parents.get(record).into_iter().flatten().map(String::as_str);
        open.extend(above.filter(|parent| seen.insert(parent)));
    }
    seen.contains(goal)
}

/// Reads upwards a level at a time. A line ends at a record that has no parent or that the user cannot read.
async fn with_stored_parents(session: &Session, link: Link, mut parents: Parents) -> Result<(Link, Parents)> {
    let (field, table) = &link;
    let mut level: BTreeSet<String> = parents.values().flatten().cloned().collect();
    let mut seen = level.clone();
    for _ in 0..MOST_LEVELS {
        let ids: Vec<_> = level.iter().map(String::as_str).collect();
        let select = Select::new(table, Query::default(), [*field]);
        let rows = none_if_denied(read::rows_for(session, select, "sys_id", &ids, IDS_PER_QUERY).await)?.rows;
        level.clear();
        for row in rows.iter().filter(|row| !row.value(field).is_empty()) {
            let parent = row.value(field).to_owned();
            parents.entry(row.sys_id().into()).or_default().push(parent.clone());
            if seen.insert(parent.clone()) {
                level.insert(parent);
            }
        }
        if level.is_empty() {
            return Ok((link, parents));
        }
    }
    Err(Code::TooLarge.error(format!("{field}: that record is over {MOST_LEVELS} levels deep.")))
}
