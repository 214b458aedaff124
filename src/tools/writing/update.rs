//! Changing a record: only what differs is sent, a repeated note is recognised, and each field is checked afterwards.

use std::sync::Arc;

use futures::future::BoxFuture;
use http::Method;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::query::Term;
use servicenow::read::{self, Row, Select};
use servicenow::schema::{self, Type};
use servicenow::session::{Identity, Session};
use servicenow::text::brief;
use servicenow::upstream::Request;
use servicenow::value::journal;
use servicenow::value::secrets::is_secret_property;
use servicenow::write::{Writer, outcome_unknown};

use super::assignment::{caveats, resolve, subcategories, unchecked, unwritable_journal};
use super::{Assignment, Given, REPEAT_WINDOW, body, target};
use crate::Object;
use crate::present::Layout;

#[derive(Debug)]
pub struct Update {
    pub table: String,
    pub before: Row,
    /// Only what would change. Empty where the record is already as asked.
    pub assignments: Vec<Assignment>,
    /// A note was left out because the same user has just added it.
    repeats_note: bool,
    fields: Vec<String>,
    layout: Layout,
    identity: Arc<Identity>,
    pub scope: Option<String>,
    unchecked: Vec<String>,
}

impl Update {
    /// Reads the record and resolves names, in one round trip. The result will show `layout`.
    pub async fn prepare(session: &Session, table: &str, record: &str, given: Given, layout: Layout) -> Result<Self> {
        given.require_some()?;
        let (identity, schema) = futures::try_join!(session.identity(), schema::of(session, table))?;
        let typed = match given.fields(&schema) {
            Err(error) if error.rests_on_schema && schema.has("sys_class_name") => {
                let row = read::find(session, table, record, &["sys_class_name".into()]).await?;
                return Self::in_own_table(session, table, &row, given, layout).await.unwrap_or(Err(error));
            }
            typed => typed?,
        };
        let mut fields = layout.names();
        fields.extend(typed.iter().map(|one| one.field.clone()));
        let context = ["sys_mod_count", "sys_class_name", "category", "sys_scope", "name", "type"]
            .into_iter()
            .filter(|field| schema.has(field));
        fields.extend(context.chain(journal::CONTEXT).map(String::from));

        let (before, assignments, subcategories) = futures::join!(
            read::find(session, table, record, &fields),
            resolve(session, &typed),
            subcategories(session, table, &typed)
        );
        let before = before?;
        if let Some(own) = Self::in_own_table(session, table, &before, given.clone(), layout.clone()).await {
            return own;
        }
        let (mut assignments, subcategories) = (assignments?, subcategories?);
        if is_secret_property(&before) && assignments.iter().any(|one| one.field == "value") {
            return Err(Error::invalid(
                "This property is a secret, which must not pass through a conversation. Set it on its form.",
            ));
        }
        if let Some(closed) = assignments.iter().find(|one| one.is_journal() && before.get(&one.field).is_none()) {
            return Err(unwritable_journal(&closed.field));
        }
        let unchecked = unchecked(&schema, &assignments, &subcategories, before.value("category"))?;
        let clock = identity.clock.informed_by(&before);
        let just_added = |one: &Assignment| {
            let times = journal::times_of(&before, &one.field, author(&identity), &one.to.value);
            let ages =
                times.into_iter().flat_map(|shown| clock.readings(shown)).map(|at| session.now().duration_since(at));
            one.is_journal() && !given.allow_duplicate && { ages }.any(|age| age.abs() <= REPEAT_WINDOW)
        };
        // Without it the write would run in whichever application the user last chose.
        let scope = given
            .scope
            .clone()
            .or_else(|| Some(before.value("sys_scope").to_owned()).filter(|scope| !scope.is_empty()));
        let repeats_note = assignments.iter().any(just_added);
        assignments.retain(|one| if one.is_journal() { !just_added(one) } else { !one.is_in(&before) });
        Ok(Self { table: table.into(), before, assignments, repeats_note, fields, layout, identity, scope, unchecked })
    }

    /// A record of a child table has fields and choices of its own, so it is prepared again there.
    fn in_own_table<'a>(
        session: &'a Session,
        table: &'a str,
        row: &'a Row,
        given: Given,
        layout: Layout,
    ) -> BoxFuture<'a, Option<Result<Self>>> {
        Box::pin(async move {
            let own = row.class().filter(|own| *own != table)?;
            Some(Self::prepare(session, own, row.sys_id(), given, layout).await)
        })
    }

    /// Refuses a record that has changed since the caller read it. The check narrows the race but cannot close it.
    pub fn expect_version(&self, expected: Option<u32>) -> Result<()> {
        let now = self.before.value("sys_mod_count");
        match expected.filter(|expected| !self.assignments.is_empty() && expected.to_string() != now) {
            Some(expected) => Err(Code::Conflict.error(format!(
                "The record has changed since it was read: its sys_mod_count is '{now}', not {expected}. Nothing was \
                 written. Read it again."
            ))),
            None => Ok(()),
        }
    }

    pub fn preview(&self) -> Object {
        let mut shown = Object::from_iter([("update".into(), format!("{} {}", self.table, self.before.name()).into())]);
        if let Some(title) = Some(self.before.value("short_description")).filter(|title| !title.is_empty()) {
            shown.insert("short_description".into(), title.into());
        }
        shown.insert("changes".into(), self.changes(&self.assignments, None).into());
        caveats(&mut shown, &self.table, &self.assignments, &self.unchecked);
        shown
    }

    /// What was read. A relative time moves with the clock, so the times to be written are left out.
    pub fn basis(&self) -> Value {
        let values = self
            .assignments
            .iter()
            .filter(|one| one.column.kind != Type::DateTime)
            .map(|one| [&one.field, &one.to.value]);
        json!([self.before.sys_id(), self.before.value("sys_mod_count"), values.collect::<Vec<_>>()])
    }

    /// The result where there is nothing to write.
    pub async fn repeated(&self, session: &Session) -> Result<Value> {
        let mut result =
            super::written(session, "already_done", &self.table, &self.layout, &self.before, Object::new()).await?;
        let why = match self.repeats_note {
            true => {
                "You added this text within the last ten minutes, so nothing was written. To add it again, set allow_duplicate."
            }
            false => "The record already has these values, so nothing was written.",
        };
        result.insert("why".into(), why.into());
        Ok(result.into())
    }

    pub async fn run(self, writer: Writer) -> Result<Value> {
        let address = target(&self.table, Some(self.before.sys_id()), &self.fields, self.scope.as_deref())?;
        let request = Request::new(Method::PATCH, address).json(&body(&self.assignments).into());
        let after = match writer.submit::<Row>(request).await {
            // Not every instance shows a new journal entry in its echo.
            Ok(echo) if self.assignments.iter().any(|one| one.is_journal() && !self.took(one, &echo)) => {
                self.read_back(&writer).await.map_err(|error| outcome_unknown(&error))?
            }
            Ok(echo) => echo,
            // The record was there a moment ago, so a 404 may mean that the write itself has hidden it.
            Err(failure) if failure.may_have_run || failure.error.code == Code::NotFound => {
                let now = self.read_back(&writer).await.ok();
                let changed = now.filter(|now| self.assignments.iter().any(|one| self.took(one, now)));
                changed.ok_or_else(|| outcome_unknown(&failure.error))?
            }
            Err(failure) => return Err(super::with_missing_fields(&writer, &self.table, failure.error).await),
        };
        let (applied, skipped): (Vec<_>, Vec<_>) =
            self.assignments.iter().cloned().partition(|one| self.took(one, &after));
        if let ([], [only]) = (&applied[..], &skipped[..])
            && only.is_journal()
            && after.get(&only.field).is_some()
            && after.value("sys_mod_count") == self.before.value("sys_mod_count")
        {
            return Err(unwritable_journal(&only.field));
        }
        let not_applied = skipped.iter().map(|one| one.shortfall(&after, &self.identity.clock)).collect();
        let shown = if after.sys_id().is_empty() { &self.before } else { &after };
        let mut result = super::written(&writer, "done", &self.table, &self.layout, shown, not_applied).await?;
        result.insert("changes".into(), self.changes(&applied, Some(&after)).into());
        caveats(&mut result, &self.table, &[], &self.unchecked);
        Ok(result.into())
    }

    fn took(&self, one: &Assignment, after: &Row) -> bool {
        let count = |row: &Row| journal::times_of(row, &one.field, "", &one.to.value).len();
        if one.is_journal() { count(after) > count(&self.before) } else { one.is_in(after) }
    }

    async fn read_back(&self, session: &Session) -> Result<Row> {
        let select = Select::new(&self.table, Term::eq("sys_id", self.before.sys_id()), &self.fields);
        read::rows(session, select, 1)
            .await?
            .rows
            .pop()
            .ok_or_else(|| Code::NotFound.error("The record is no longer visible to you."))
    }

    /// Before and after: in full for a preview, and briefly from the `stored` record for a result.
    fn changes(&self, assignments: &[Assignment], stored: Option<&Row>) -> Object {
        let (clock, bytes) = (&self.identity.clock, if stored.is_some() { 200 } else { usize::MAX });
        let change = |one: &Assignment| {
            let before = one.shown_in(&self.before, clock);
            let after = &stored
                .filter(|_| !one.is_journal())
                .map_or_else(|| one.to.label.clone(), |row| one.shown_in(row, clock));
            match one.column.kind {
                Type::Journal => json!({"add": brief(after, bytes)}),
                _ if before.contains('\n') && after.contains('\n') => {
                    json!({"diff": brief(&diff(&before, after), bytes.saturating_mul(10))})
                }
                _ => json!({"before": brief(&before, bytes), "after": brief(after, bytes)}),
            }
        };
        assignments.iter().map(|one| (one.field.clone(), change(one))).collect()
    }
}

fn author(identity: &Identity) -> &str {
    identity.user.as_ref().map_or("", |user| &user.name)
}

/// A unified diff, by lines.
pub fn diff(before: &str, after: &str) -> String {
    let diff = similar::TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(before, after);
    diff.unified_diff().context_radius(2).missing_newline_hint(false).to_string()
}
