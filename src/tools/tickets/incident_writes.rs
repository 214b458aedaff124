//! Creating and updating incidents, and adding notes.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::Result;
use servicenow::session::Session;
use servicenow::write::Given;

use super::kinds::INCIDENT;
use crate::present::Layout;
use crate::tools::shared::{insert_plan, prepare_update, sketch, update_plan};
use crate::tools::{Class, Context, Effect, Plan, Tool};

const WRITE: &[Class] = &[Class::Write];

#[derive(Deserialize, JsonSchema)]
struct Fields {
    description: Option<String>,
    /// Name, e-mail or me
    caller: Option<String>,
    /// 1 high to 3 low; with urgency it sets priority
    impact: Option<String>,
    /// 1 high to 3 low
    urgency: Option<String>,
    category: Option<String>,
    assignment_group: Option<String>,
    assigned_to: Option<String>,
    /// The affected configuration item's name
    ci: Option<String>,
    /// Any other fields by name
    values: Option<BTreeMap<String, String>>,
    /// Write even if it repeats the last ten minutes
    allow_duplicate: Option<bool>,
}

impl Fields {
    fn given(self, short_description: Option<String>) -> Given {
        let mut given = Given::new([], self.allow_duplicate);
        for (field, value) in [
            ("short_description", short_description.map(|title| title.trim().into())),
            ("description", self.description),
            ("caller_id", self.caller),
            ("impact", self.impact),
            ("urgency", self.urgency),
            ("category", self.category),
            ("assignment_group", self.assignment_group),
            ("assigned_to", self.assigned_to),
            ("cmdb_ci", self.ci),
        ] {
            given.set(field, value);
        }
        given.values.extend(self.values.into_iter().flatten());
        given
    }
}

#[derive(Deserialize, JsonSchema)]
struct Create {
    /// A one-line title
    short_description: String,
    #[serde(flatten)]
    fields: Fields,
}

impl Create {
    fn given(self) -> Given {
        let mut given = self.fields.given(Some(self.short_description));
        given.set("caller_id", (!given.has("caller_id") && !given.has("caller")).then_some("me"));
        given
    }
}

pub fn create_incident() -> Tool {
    async fn plan(cx: Context, args: Create) -> Result<Plan> {
        insert_plan(&cx, INCIDENT.table, args.given(), INCIDENT.written()).await
    }
    async fn hints(session: Session, args: Create) -> Result<Value> {
        super::hints::for_new_incident(&session, &args.given()).await
    }
    let text = "Create an incident; the caller defaults to me. Previews until confirm is true.";
    Tool::write("create_incident", text, Effect::Add(WRITE), plan).hinted(hints).about(&["incident"]).sketched(
        |args: Create, site| {
            let mut given = args.given();
            given.complete(site, INCIDENT.table, |_| true)?;
            Ok(sketch(INCIDENT.table, None, &given))
        },
    )
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    number: String,
    short_description: Option<String>,
    /// Resolving needs close_code and close_notes
    state: Option<String>,
    close_code: Option<String>,
    close_notes: Option<String>,
    #[serde(flatten)]
    fields: Fields,
    /// Fields to empty
    clear: Option<Vec<String>>,
    /// sys_mod_count as last read
    expected_version: Option<u32>,
}

impl Change {
    fn parts(self) -> Result<(String, Given)> {
        let mut given = self.fields.given(self.short_description);
        for (field, value) in
            [("state", self.state), ("close_code", self.close_code), ("close_notes", self.close_notes)]
        {
            given.set(field, value);
        }
        for name in self.clear.into_iter().flatten() {
            let own = [("caller", "caller_id"), ("ci", "cmdb_ci")].into_iter().find(|(argument, _)| *argument == name);
            given.set(own.map_or(&name, |(_, field)| field), Some(""));
        }
        given.require_some()?;
        Ok((self.number, given))
    }
}

pub fn update_incident() -> Tool {
    async fn plan(cx: Context, args: Change) -> Result<Plan> {
        let expected = args.expected_version;
        let (number, given) = args.parts()?;
        let layout = INCIDENT.written();
        let update = prepare_update(&cx, INCIDENT.table, &number, given, &layout).await?;
        update.expect_version(expected)?;
        update_plan(&cx, update, layout).await
    }
    let text = "Change an incident's fields: assign, hold, resolve. Previews until confirm is true.";
    Tool::write("update_incident", text, Effect::Change(WRITE), plan)
        .sketched(|args: Change, _| args.parts().map(|(number, given)| sketch(INCIDENT.table, Some(&number), &given)))
}

#[derive(Deserialize, JsonSchema)]
struct Note {
    number: String,
    note: String,
    /// true posts a comment that the caller sees
    customer_visible: Option<bool>,
    /// Write even if it repeats the last ten minutes
    allow_duplicate: Option<bool>,
}

impl Note {
    fn given(&self) -> Given {
        let field = if self.customer_visible == Some(true) { "comments" } else { "work_notes" };
        Given::new([(field.into(), self.note.trim().into())], self.allow_duplicate)
    }
}

pub fn add_work_note() -> Tool {
    async fn plan(cx: Context, args: Note) -> Result<Plan> {
        let layout = Layout::standard(INCIDENT.table, &["number", "short_description", "state", "sys_mod_count"]);
        let update = prepare_update(&cx, INCIDENT.table, &args.number, args.given(), &layout).await?;
        update_plan(&cx, update, layout).await
    }
    let text = "Add an internal work note, or a comment, to an incident. Previews until confirm is true.";
    Tool::write("add_work_note", text, Effect::Add(WRITE), plan)
        .sketched(|args: Note, _| Ok(sketch(INCIDENT.table, Some(&args.number), &args.given())))
}
