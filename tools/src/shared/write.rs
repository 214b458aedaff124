//! From the creation or change of one record to a plan: its gates, its preview, its audit entry and its result.

use servicenow::error::Result;
use servicenow::read::Row;
use servicenow::session::Session;
use servicenow::value::clock::Clock;
use servicenow::value::secrets;
use servicenow::write::{Assignment, Given, Insert, Update};

use super::{Touched, classes_of, preview};
use crate::Object;
use crate::cmdb::create::refuse_duplicate;
use crate::present::{Gaps, Layout, identify};
use crate::tickets::effects::EFFECT_FIELDS;
use crate::update_sets::capture::{Saved, Tracked};
use crate::update_sets::destination::Destinations;
use crate::{Action, Plan, Target};

/// The result shows `layout` and what was written.
pub async fn insert_plan(session: &Session, table: &str, given: Given, layout: Layout) -> Result<Plan> {
    let (allows_duplicate, scope, shown) = (given.allow_duplicate, given.scope.clone(), layout.names());
    let destinations = Destinations::new(session);
    let (insert, _) =
        futures::join!(Insert::prepare(session, table, given, &shown), destinations.place(table, scope.as_deref()));
    plan_of_insert(&destinations, insert?, allows_duplicate, layout).await
}

/// With `allows_namesake`, a CI may be created although another has its name.
pub async fn plan_of_insert(
    destinations: &Destinations<'_>,
    mut insert: Insert,
    allows_namesake: bool,
    layout: Layout,
) -> Result<Plan> {
    let session = destinations.session;
    let table = &insert.table.clone();
    refuse_secrets(&insert.assignments)?;
    Box::pin(refuse_duplicate(session, &mut insert, allows_namesake)).await?;
    let written = insert.assignments.iter().filter(|one| !one.is_journal());
    let layout = layout.with(written.map(|one| (one.field.as_str(), &one.column)));
    let mut preview = preview::of_insert(&insert);
    let target = target(table, "", &insert.assignments);
    let basis = insert.content().hex(16).into();
    let place = destinations.place(table, insert.scope.as_deref()).await?;
    place.describe(&mut preview);
    let write = Tracked::new(insert, table, &place);
    let view = View::new(session, table, layout).await?;
    let action = Action::new(write, move |_, saved| view.show(&saved));
    let classes = classes_of(session, table, Touched::fields(&target.fields)).await?;
    Ok(Plan { classes, target, preview, basis, action })
}

/// Reads the record for [`update_plan`] with the same `layout`.
pub async fn prepare_update(
    session: &Session,
    table: &str,
    record: &str,
    given: Given,
    layout: &Layout,
) -> Result<Update> {
    let fields = [layout.names(), EFFECT_FIELDS.map(String::from).into()].concat();
    Update::prepare(session, table, record, given, &fields).await
}

pub async fn update_plan(session: &Session, update: Update, layout: Layout) -> Result<Plan> {
    update_plan_in(&Destinations::new(session), update, layout).await
}

/// For one of many records, which share their destinations.
pub(super) async fn update_plan_in(destinations: &Destinations<'_>, update: Update, layout: Layout) -> Result<Plan> {
    let session = destinations.session;
    refuse_secrets(&update.assignments)?;
    let table = update.table.clone();
    let view = View::new(session, &table, layout).await?;
    let mut preview = preview::of_update(&update, &view.clock);
    let target = target(&table, update.before.sys_id(), &update.assignments);
    let basis = update.content().hex(16).into();
    let warnings = update.warnings.clone();
    let place = destinations.place(&table, update.scope.as_deref()).await?;
    place.describe(&mut preview);
    let write = Tracked::new(update, &table, &place);
    let action = Action::new(write, move |Tracked { write: update, .. }, saved| {
        let mut shown = view.show(&saved);
        if !update.assignments.is_empty() {
            shown.shift_insert(1, "changes".into(), preview::changes(update, Some(&saved.row), &view.clock).into());
        }
        shown
    });
    let classes = classes_of(session, &table, Touched::fields(&target.fields).of(&target.record)).await?;
    let mut plan = Plan { classes, target, preview, basis, action };
    warnings.into_iter().for_each(|warning| plan.warn(warning));
    Ok(plan)
}

/// Refuses what a result would mask. Emptying a secret passes none through a conversation.
fn refuse_secrets(assignments: &[Assignment]) -> Result<()> {
    let value_of = |field: &str| assignments.iter().find(|one| one.field == field).map_or("", |one| &one.to.value);
    let is_secret = |one: &&Assignment| {
        secrets::is_secret(&one.field, &one.column)
            || (one.field == "value" && secrets::names_secret(value_of("type"), value_of("name")))
    };
    match assignments.iter().filter(|one| !one.to.value.is_empty()).find(is_secret) {
        Some(one) => Err(secrets::not_writable(&one.field)),
        None => Ok(()),
    }
}

fn target(table: &str, record: &str, assignments: &[Assignment]) -> Target {
    let fields = assignments.iter().map(|one| one.field.clone()).collect();
    Target { table: table.into(), record: record.into(), fields }
}

/// How a result shows the stored record.
struct View {
    session: Session,
    table: String,
    layout: Layout,
    clock: Clock,
}

impl View {
    async fn new(session: &Session, table: &str, layout: Layout) -> Result<Self> {
        let clock = session.identity().await?.clock.clone();
        Ok(Self { session: session.clone(), table: table.into(), layout, clock })
    }

    fn record(&self, row: &Row) -> Object {
        let mut record = self.layout.listed(row, &self.clock, &mut Gaps::default());
        identify(&self.session, &mut record, &self.table, row);
        record
    }

    fn show(&self, saved: &Saved) -> Object {
        let mut shown = Object::from_iter([("record".into(), self.record(&saved.row).into())]);
        shown.extend(saved.place());
        shown
    }
}
