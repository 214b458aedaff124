//! One record and those that belong to it, as one plan.

use futures::future::join_all;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::read::Row;
use servicenow::session::Session;
use servicenow::write::{self, Claim, Comparison, Given, Insert, Outcome, Steps, Update, Write, Writer};

use crate::Object;
use crate::dev::checks::check_new;
use crate::present::{identify, object};
use crate::shared::{Touched, classes_of};
use crate::update_sets::capture::Tracked;
use crate::update_sets::destination::Destinations;
use crate::{Action, Class, Plan, Target};

pub struct Family {
    pub table: &'static str,
    pub values: Vec<(&'static str, String)>,
    /// The sys_id of the application to write in.
    pub scope: String,
    /// The record, if an earlier call has made it.
    pub existing: Option<Row>,
    /// Only those that are missing.
    pub members: Vec<Member>,
    /// It is made inactive, and switched on only once all its members stand.
    pub activates_last: bool,
    /// What the preview and the result say of it.
    pub shown: Object,
}

pub struct Member {
    /// Such as `role itil`.
    pub label: String,
    pub table: &'static str,
    pub values: Vec<(&'static str, String)>,
    /// The field that takes the sys_id of the family's record.
    pub link: Option<&'static str>,
}

enum Head {
    New(Box<Tracked<Insert>>),
    Existing(Row),
}

impl Family {
    pub fn new(table: &'static str, scope: &str, values: Vec<(&'static str, String)>, shown: Object) -> Self {
        Self { table, values, scope: scope.into(), existing: None, members: Vec::new(), activates_last: false, shown }
    }

    pub async fn plan(mut self, destinations: &Destinations<'_>) -> Result<Plan> {
        let session = destinations.session;
        let fields: Vec<_> = self.values.iter().map(|(field, _)| (*field).to_owned()).collect();
        let existing = self.existing.take();
        let place = || destinations.place(self.table, Some(&self.scope));
        let head = async {
            let Some(row) = existing else {
                let (insert, place) = futures::try_join!(self.prepare_head(session), place())?;
                return Ok(Head::New(Box::new(Tracked::new(insert, self.table, &place))));
            };
            Ok(Head::Existing(row))
        };
        let (mut classes, place, head) =
            futures::try_join!(classes_of(session, self.table, Touched::fields(&fields)), place(), head)?;
        classes.extend((!classes.contains(&Class::Rights)).then_some(Class::Code));
        let mut preview = self.shown.clone();
        place.describe(&mut preview);
        let adds: Vec<_> = self.members.iter().map(|member| member.label.as_str()).collect();
        preview.extend(object([("adds", adds.into())]));
        let target = Target { table: self.table.into(), record: String::new(), fields };
        let action = match head {
            Head::Existing(row) if self.members.is_empty() => {
                let why = "It exists already, so nothing was written.";
                Action::AlreadyDone(write::found_earlier(Comparison::default(), self.result(session, &row), why))
            }
            Head::Existing(ref row) => {
                let claim = Claim { content: None, record: Some(row.sys_id().into()) };
                Action::steps(claim, move |writer| self.run(writer, head))
            }
            Head::New(ref insert) => Action::steps(insert.claim(), move |writer| self.run(writer, head)),
        };
        Ok(Plan { classes, target, preview, basis: Value::Null, action })
    }

    async fn prepare_head(&self, session: &Session) -> Result<Insert> {
        let mut given = self.given(&self.values);
        given.set("active", self.activates_last.then_some("false"));
        let unchecked = check_new(session, self.table, &mut given).await?;
        let mut insert = Insert::prepare(session, self.table, given, &[]).await?;
        insert.unchecked.extend(unchecked);
        Ok(insert)
    }

    fn given(&self, values: &[(&str, String)]) -> Given {
        let filled = values.iter().filter(|(_, value)| !value.is_empty());
        let values = filled.map(|(field, value)| ((*field).to_owned(), value.clone()));
        Given { scope: Some(self.scope.clone()), ..Given::new(values, None) }
    }

    async fn run(self, writer: Writer, head: Head) -> Result<Outcome<Object>> {
        let mut steps = Steps::default();
        let (row, place) = match head {
            Head::Existing(row) => (row, Object::new()),
            Head::New(insert) => {
                let saved = steps.main(write::run(&writer, &*insert).await?);
                (saved.row.clone(), saved.place())
            }
        };
        let prepare = |member: &Member| {
            let mut given = self.given(&member.values);
            member.link.iter().for_each(|link| given.set(link, Some(row.sys_id())));
            Insert::prepare(&writer, member.table, given, &[])
        };
        writer.restart_deadline();
        let inserts = join_all(self.members.iter().map(prepare)).await;
        // One at a time, since each choice of a field rewrites the same entry of the update set.
        let mut is_whole = true;
        for (member, insert) in self.members.iter().zip(inserts) {
            writer.restart_deadline();
            let written = async { write::run(&writer, &insert?).await }.await;
            is_whole &= written.as_ref().is_ok_and(|outcome| outcome.comparison().not_applied.is_empty());
            steps.add(&member.label, written);
        }
        if self.activates_last && is_whole {
            let given = self.given(&[("active", "true".into())]);
            let activate = async {
                write::run(&writer, &Update::prepare(&writer, self.table, row.sys_id(), given, &[]).await?).await
            };
            steps.add("activation", activate.await);
        } else if self.activates_last {
            steps.skip("activation", "it stays inactive while a part is missing; repeat the call");
        }
        let mut result = self.result(&writer, &row);
        result.extend(place);
        steps.finish(result)
    }

    fn result(&self, session: &Session, row: &Row) -> Object {
        let mut record = self.shown.clone();
        record.retain(|key, _| !matches!(key.as_str(), "script" | "warnings"));
        identify(session, &mut record, self.table, row);
        object([("record", record.into())])
    }
}
