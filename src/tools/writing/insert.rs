//! Creating a record, once: a repeat is recognised, and simultaneous twins collide on their sys_id.

use http::Method;
use serde_json::{Value, json};
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Row, Select};
use servicenow::schema::{self, Schema, Type};
use servicenow::session::Session;
use servicenow::upstream::Request;
use servicenow::value::{clock, journal};
use servicenow::write::{Writer, outcome_unknown};

use super::assignment::{caveats, resolve, subcategories, unchecked};
use super::{Assignment, Given, REPEAT_WINDOW, body, target};
use crate::Object;
use crate::present::Layout;

#[derive(Debug)]
pub struct Insert {
    pub table: String,
    pub assignments: Vec<Assignment>,
    /// The record that an earlier, equal call made.
    pub earlier: Option<Row>,
    sys_id: String,
    /// Finds this record, or an equal one, even where the instance ignores our sys_id.
    twins: Select,
    allow_duplicate: bool,
    layout: Layout,
    pub scope: Option<String>,
    route: Option<String>,
    unchecked: Vec<String>,
}

impl Insert {
    /// Resolves names and looks for an earlier twin, in one round trip. The result will show `layout` and what was written.
    pub async fn prepare(session: &Session, table: &str, mut given: Given, layout: Layout) -> Result<Self> {
        let (identity, schema) = futures::try_join!(session.identity(), schema::of(session, table))?;
        // A field may have been given by its label, and must not then get a default as well.
        given
            .values
            .iter_mut()
            .for_each(|(typed, _)| *typed = schema.field(typed).map_or(typed.clone(), |(name, _)| name.into()));
        given.complete(session.site(), table, |field| schema.has(field))?;
        let typed = given.fields(&schema)?;
        if given.route.is_none() {
            require_mandatory(&schema, &typed)?;
        }
        let layout =
            layout.with(typed.iter().filter(|one| !one.is_journal()).map(|one| (one.field.as_str(), &one.column)));

        let content = Digest::of_json(json!([table, body(&typed), given.scope, given.route]));
        let window = session.now().as_second() / REPEAT_WINDOW.as_secs();
        let id_in = |window: i64| Digest::of([&identity.key.0[..], &content.0, &window.to_be_bytes()]).hex(16);
        // The next window too, since another replica's clock may run ahead.
        let ids = [window - 1, window, window + 1].map(id_in);
        let sys_id = if given.allow_duplicate { servicenow::digest::random_id() } else { id_in(window) };

        let mut twins = Query::from(Term::one_of("sys_id", ids.iter().chain([&sys_id])));
        if let Some(me) =
            identity.user.as_ref().filter(|_| schema.has("sys_created_by") && schema.has("sys_created_on"))
        {
            let mine = Query::from(Term::eq("sys_created_by", &me.user_name)).and(Term::time(
                "sys_created_on",
                Op::Ge,
                session.now() - REPEAT_WINDOW,
            ));
            let is_title = |one: &&Assignment| matches!(one.field.as_str(), "short_description" | "name");
            let title = typed.iter().find(is_title).map(|one| Term::eq(&one.field, &one.to.value));
            let title = title.filter(|term| Query::from(term.clone()).encode().is_ok());
            twins = twins.or_query(title.into_iter().fold(mine, Query::and));
        }
        let twins = layout.select(table, twins).also(typed.iter().map(|one| &one.field)).also(["sys_created_on"]);

        let (assignments, subcategories, found) = futures::try_join!(
            resolve(session, &typed),
            subcategories(session, table, &typed),
            find_twins(session, &twins)
        )?;
        let default_category = schema.get("category").map_or("", |column| &column.default);
        let unchecked = unchecked(&schema, &assignments, &subcategories, default_category)?;
        let Given { allow_duplicate, scope, route, .. } = given;
        let mut insert = Self {
            table: table.into(),
            assignments,
            earlier: None,
            sys_id,
            twins,
            allow_duplicate,
            layout,
            scope,
            route,
            unchecked,
        };
        let recent =
            |row: &Row| clock::stored(row.value("sys_created_on")).is_none_or(|at| at >= session.now() - REPEAT_WINDOW);
        let is_twin = |row: &Row| ids.iter().any(|id| id == row.sys_id()) || insert.missing_from(row).next().is_none();
        let earlier = found.into_iter().find(|row| !allow_duplicate && recent(row) && is_twin(row));
        insert.earlier = earlier;
        Ok(insert)
    }

    pub fn preview(&self) -> Object {
        let values: Object =
            self.assignments.iter().map(|one| (one.field.clone(), one.to.label.as_str().into())).collect();
        let mut shown =
            Object::from_iter([("create".into(), self.table.as_str().into()), ("values".into(), values.into())]);
        caveats(&mut shown, &self.table, &self.assignments, &self.unchecked);
        shown
    }

    /// The records that names were resolved to. A relative time moves with the clock, so times are left out.
    pub fn basis(&self) -> Value {
        let mut values = body(&self.assignments);
        values.retain(|field, _| {
            self.assignments.iter().any(|one| one.field == *field && one.column.kind != Type::DateTime)
        });
        values.into()
    }

    /// The result for a record that an earlier call made.
    pub async fn repeated(&self, session: &Session, earlier: &Row) -> Result<Value> {
        let mut result =
            super::written(session, "already_done", &self.table, &self.layout, earlier, Object::new()).await?;
        let why =
            "You created this within the last ten minutes, so nothing was written. For another, set allow_duplicate.";
        result.insert("why".into(), why.into());
        let identity = session.identity().await?;
        let differs: Object = self.missing_from(earlier).map(|one| one.shortfall(earlier, &identity.clock)).collect();
        result.extend((!differs.is_empty()).then(|| ("not_applied".into(), differs.into())));
        Ok(result.into())
    }

    pub async fn run(self, writer: Writer) -> Result<Value> {
        let mut values = body(&self.assignments);
        values.extend(self.route.is_none().then(|| ("sys_id".into(), self.sys_id.as_str().into())));
        let address = self
            .route
            .clone()
            .map_or_else(|| target(&self.table, None, &self.twins.fields, self.scope.as_deref()), Ok)?;
        let request = Request::new(Method::POST, address);
        let mut row = match writer.submit::<Row>(request.json(&values.into())).await {
            Ok(row) => row,
            Err(failure) if failure.may_have_run => {
                self.read_back(&writer).await.ok_or_else(|| outcome_unknown(&failure.error))?
            }
            // A twin that got there first looks like any other failed insert.
            Err(failure) if failure.error.code == Code::Refused && failure.error.message.contains("Error during") => {
                let twin = self.read_back(&writer).await.ok_or(failure.error)?;
                return self.repeated(&writer, &twin).await;
            }
            Err(failure) => return Err(super::with_missing_fields(&writer, &self.table, failure.error).await),
        };
        if row.sys_id().is_empty() {
            let hidden = Code::Acl.error("The instance accepted the record, but does not let you read it back.");
            return Err(outcome_unknown(&hidden));
        }
        // Not every instance shows a new journal entry in its echo.
        if self.missing_from(&row).any(Assignment::is_journal) {
            let again = Select { query: Term::eq("sys_id", row.sys_id()).into(), ..self.twins.clone() };
            row = read::rows(&writer, again, 1).await.ok().and_then(|mut found| found.rows.pop()).unwrap_or(row);
        }
        let identity = writer.identity().await?;
        let not_applied = self.missing_from(&row).map(|one| one.shortfall(&row, &identity.clock)).collect();
        let mut result = super::written(&writer, "done", &self.table, &self.layout, &row, not_applied).await?;
        caveats(&mut result, &self.table, &[], &self.unchecked);
        Ok(result.into())
    }

    fn missing_from<'a>(&'a self, row: &'a Row) -> impl Iterator<Item = &'a Assignment> {
        let noted = |one: &Assignment| !journal::times_of(row, &one.field, "", &one.to.value).is_empty();
        self.assignments.iter().filter(move |one| if one.is_journal() { !noted(one) } else { !one.is_in(row) })
    }

    /// The record that this insert made, if it can be found.
    async fn read_back(&self, session: &Session) -> Option<Row> {
        let found = find_twins(session, &self.twins).await.ok()?;
        let by_id = found.iter().find(|row| row.sys_id() == self.sys_id);
        // With duplicates allowed, an equal record proves nothing about this one.
        let recent = |row: &&Row| {
            clock::stored(row.value("sys_created_on")).is_some_and(|at| at >= session.now() - REPEAT_WINDOW)
        };
        let equal =
            || found.iter().filter(recent).find(|row| !self.allow_duplicate && self.missing_from(row).next().is_none());
        by_id.or_else(equal).cloned()
    }
}

/// A user may be allowed to create records and yet not to search them, and then only the sys_id guards against twins.
async fn find_twins(session: &Session, twins: &Select) -> Result<Vec<Row>> {
    match read::rows(session, twins.clone(), 100).await {
        Err(error) if matches!(error.code, Code::Acl | Code::QueryIgnored) => {
            let ids = twins.query.terms().next().cloned().unwrap_or_else(|| Term::empty("sys_id"));
            match read::rows(session, Select { query: ids.into(), ..twins.clone() }, 10).await {
                Err(error) if error.code == Code::Acl => Ok(Vec::new()),
                found => Ok(found?.rows),
            }
        }
        found => Ok(found?.rows),
    }
}

/// The instance enforces mandatory fields only on its forms.
fn require_mandatory(schema: &Schema, given: &[Assignment]) -> Result<()> {
    let needed =
        schema.columns.iter().filter(|(_, column)| column.mandatory && !column.read_only && column.default.is_empty());
    let missing = needed.filter(|(name, column)| {
        !name.starts_with("sys_")
            && column.kind != Type::Boolean
            && !given.iter().any(|one| one.field == **name && !one.to.value.is_empty())
    });
    let described: Vec<_> = missing
        .map(|(name, column)| {
            let choices: Vec<_> = column.choices.iter().take(20).map(|choice| choice.label.as_str()).collect();
            let choices = if choices.is_empty() { String::new() } else { format!(": {}", choices.join(", ")) };
            format!("{name} ({}{choices})", column.label)
        })
        .collect();
    if described.is_empty() {
        return Ok(());
    }
    Err(Error::not_in_schema(format!("This instance requires {}. Give it in values.", described.join(" and "))))
}
