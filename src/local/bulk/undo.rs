//! Putting back what an undo file holds: earlier values are restored, and created records are deleted.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::{Code, Error, Result};
use servicenow::query::Term;
use servicenow::read::{self, Row, Select};
use servicenow::schema::{self, Schema};
use servicenow::session::Session;
use servicenow::value::{self, Stored};
use servicenow::write::{self, Comparison, Delete, Given, Steps, Update};

use super::report::Verb;
use super::undo_file::{Change, History, version};
use super::{BATCH, Files, Item, Source};
use crate::Object;
use crate::gates::Class;
use crate::present::{Layout, object};
use crate::tools::records::change::deleting;
use crate::tools::shared::many::{self, Entry};
use crate::tools::shared::{Outsider, Relations, Touched, classes_of};
use crate::tools::transfer::stored::refuse_expression;
use crate::tools::update_sets::destination::Destinations;
use crate::tools::{Action, Context, Effect, Plan, Target, Tool, Toolset};

const CASCADE: &str = "With a deleted record go its attachments, and whatever the instance deletes along with it.";

pub static UNDO: LazyLock<Tool> = LazyLock::new(|| {
    let effect = Effect::Change(&[Class::Write, Class::Code, Class::Rights, Class::Delete]);
    Tool::write("undo", "Take back a write to many records.", effect, plan).listed_in(Toolset::Records)
});

#[derive(Deserialize, JsonSchema)]
struct Args {
    file: PathBuf,
    by_field: Option<bool>,
    report: Option<PathBuf>,
}

struct Undo {
    /// The latest is first.
    changes: Vec<Change>,
    /// A record that has changed since is restored too, if the fields that were written have not.
    by_field: bool,
}

async fn plan(cx: Context, args: Args) -> Result<Plan> {
    let History { instance, changes, .. } = History::read(&args.file)?;
    if instance != cx.instance().as_str() {
        return Err(Error::invalid(format!("The file is of {instance}, and this is {}.", cx.instance())));
    }
    let undo = Undo { changes: changes.into_values().rev().collect(), by_field: args.by_field == Some(true) };
    let preview = object([("undo", args.file.display().to_string().into())]);
    super::plan(cx, undo, preview, Files { undo: None, report: args.report }).await
}

#[async_trait]
impl Source for Undo {
    fn len(&self) -> usize {
        self.changes.len()
    }

    async fn items(&self, session: &Session, range: Range<usize>) -> Result<Vec<Item>> {
        let changes = &self.changes[range];
        let mut items = HashMap::new();
        for table in changes.iter().map(|change| &change.table).collect::<BTreeSet<_>>() {
            let of_table: Vec<_> = changes.iter().filter(|change| change.table == *table).collect();
            items.extend(self.of_table(session, &schema::table_named(session, table).await?, &of_table).await?);
        }
        Ok(changes.iter().filter_map(|change| items.remove(&change.sys_id)).collect())
    }
}

impl Undo {
    /// The items by sys_id.
    async fn of_table(&self, session: &Session, table: &str, changes: &[&Change]) -> Result<Vec<(String, Item)>> {
        let schema = schema::of(session, table).await?;
        let own = changes.iter().flat_map(|change| change.written.keys()).map(String::as_str);
        let fields = own.chain(["sys_mod_count", "sys_updated_by", "sys_scope", "sys_class_name"]);
        let fields =
            Vec::from_iter(fields.filter(|field| schema.has(field)).map(String::from).collect::<BTreeSet<_>>());
        let ids = Term::one_of("sys_id", changes.iter().map(|change| &change.sys_id));
        let found = read::rows(session, Select::new(table, ids, &fields), BATCH).await?;

        let (mut items, mut restored, mut rows) = (Vec::new(), Vec::new(), Vec::new());
        for change in changes {
            let item = match found.rows.iter().find(|row| row.sys_id() == change.sys_id) {
                None if change.created && !found.hidden => left_alone(change),
                None => Item::refused(&change.name, Code::NotFound.error("It is deleted, or hidden from you.")),
                Some(row) if change.created => match self.require_unchanged(&schema, change, row) {
                    Ok(()) => delete(session, change, row).await?,
                    Err(error) => Item::refused(&change.name, error),
                },
                Some(row) if change.earlier.is_empty() => lacking(left_alone(change), change.lost_at(version(row))),
                Some(row) => {
                    // What the rules changed is theirs to work out again on a record that has moved on.
                    let is_due = |field: &str| change.ends_at(version(row)) || change.written.contains_key(field);
                    let values = change.earlier.clone().into_iter().filter(|(field, _)| is_due(field));
                    let as_stored = change.earlier.keys().cloned().collect();
                    rows.push((row.clone(), Given { as_stored, may_be_empty: true, ..Given::new(values, None) }));
                    restored.push(change);
                    continue;
                }
            };
            items.push((change.sys_id.clone(), item));
        }
        let updates = many::prepare_updates(session, table, &rows, &fields).await?;
        let relations = Relations::read(session, &Vec::from_iter(updates.iter().flatten())).await?;
        let destinations = Destinations::new(session);
        for ((change, (row, _)), update) in restored.into_iter().zip(rows).zip(updates) {
            let update = update.and_then(|update| self.checked(change, update, &relations));
            let lost = change.lost_at(version(&row));
            let mut item = Item::of_update(&destinations, row, update, &Layout::default()).await;
            item.entry.name.clone_from(&change.name);
            items.push((change.sys_id.clone(), lacking(item, lost)));
        }
        Ok(items)
    }

    fn checked(&self, change: &Change, mut update: Update, relations: &Relations) -> Result<Update> {
        if !update.assignments.is_empty() {
            self.require_unchanged(update.schema(), change, &update.before)?;
        }
        relations.check(&mut update, Outsider::Stays)?;
        for one in &mut update.assignments {
            refuse_expression(one)?;
            if let Some(choice) = one.column.choices.iter().find(|choice| choice.value == one.to.value) {
                one.to = Stored::labelled(&choice.value, &choice.label);
            }
        }
        Ok(update)
    }

    fn require_unchanged(&self, schema: &Schema, change: &Change, row: &Row) -> Result<()> {
        let holds = |(field, sent): (&String, &String)| {
            let column = schema.get(field).filter(|_| row.get(field).is_some());
            column.is_some_and(|column| value::is_stored_as(column, sent, row.value(field)))
        };
        let holds_all = change.written.iter().all(holds);
        // Without the instance's answer, the one later version may be somebody else's.
        let is_known = change.is_confirmed && change.version_after.is_some();
        if (change.ends_at(version(row)) && (is_known || holds_all)) || (self.by_field && holds_all) {
            return Ok(());
        }
        let by = Some(row.value("sys_updated_by")).filter(|by| !by.is_empty()).unwrap_or("somebody");
        let way = if holds_all { " It still has what was written, so --by-field would undo it." } else { "" };
        Err(Code::Conflict.error(format!("It has changed since, last by {by}.{way}")))
    }
}

fn item(change: &Change, plan: Plan) -> Item {
    let entry = Entry::new(&change.name, Ok(plan));
    Item { entry, verb: Verb::Delete, row: None, sys_id: change.sys_id.clone(), written: Vec::new() }
}

/// A record is not reported as restored while these fields cannot be.
fn lacking(mut item: Item, lost: Vec<String>) -> Item {
    const WHY: &str = "its earlier value was hidden from you, and so cannot be restored";
    if lost.is_empty() {
        return item;
    }
    item.entry.plan = item.entry.plan.and_then(|mut plan| {
        let said = format!("{}: {WHY}.", lost.join(", "));
        if matches!(plan.action, Action::AlreadyDone(_)) {
            return Err(Code::Acl.error(said));
        }
        plan.warn(said);
        let restore = plan.action;
        plan.action = Action::steps(restore.claim(), async move |writer| {
            let mut steps = Steps::default();
            let shown = steps.main(restore.carry_out(writer).await?);
            lost.iter().for_each(|field| steps.skip(field, WHY));
            steps.finish(shown)
        });
        Ok(plan)
    });
    item
}

fn left_alone(change: &Change) -> Item {
    let action = Action::AlreadyDone(write::found_earlier(Comparison::default(), Object::new(), ""));
    let (classes, target, preview) = Default::default();
    item(change, Plan { classes, target, preview, basis: Value::Null, action })
}

async fn delete(session: &Session, change: &Change, row: &Row) -> Result<Item> {
    let (table, sys_id) = (row.class().unwrap_or(&change.table).to_owned(), change.sys_id.clone());
    let scope = Some(row.value("sys_scope").to_owned()).filter(|scope| !scope.is_empty());
    let plan = Plan {
        classes: deleting(classes_of(session, &table, Touched::NO_FIELD).await?),
        target: Target { table: table.clone(), record: sys_id.clone(), fields: Vec::new() },
        preview: object([("version", row.value("sys_mod_count").into()), ("warnings", CASCADE.into())]),
        basis: Value::Null,
        action: Action::new(Delete { table, sys_id, scope }, |_, _| Object::new()),
    };
    Ok(item(change, plan))
}
