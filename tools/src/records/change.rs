//! Creating, changing and deleting the records of any table.

use std::collections::BTreeMap;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::error::{Code, Error, Result};
use servicenow::read::{self, Row};
use servicenow::schema::{self, Schema};
use servicenow::session::Session;
use servicenow::text::{quoted, same};
use servicenow::write::{Delete, Given, Update};

use super::cascade::{cascades, goes_with};
use super::fetch::{read_whole, summary};
use crate::dev::checks::{check_change, check_new, context_fields};
use crate::present::{Gaps, Layout, object};
use crate::shared::many::{self, Entry, MOST_RECORDS, Many};
use crate::shared::{
    Filters, GetArgs, Outsider, Relations, Touched, classes_of, insert_plan, prepare_update, update_plan,
};
use crate::update_sets::destination::Destinations;
use crate::{Action, Class, Context, Effect, Plan, Target, Tool};

pub const ANY_RECORD: &[Class] = &[Class::Write, Class::Code, Class::Rights];

/// What developers call the commonest artifacts, which is not always their table's label.
const ARTIFACTS: [(&str, &str); 8] = [
    ("script include", "sys_script_include"),
    ("business rule", "sys_script"),
    ("client script", "sys_script_client"),
    ("ui action", "sys_ui_action"),
    ("ui script", "sys_ui_script"),
    ("fix script", "sys_script_fix"),
    ("scheduled job", "sysauto_script"),
    ("widget", "sp_widget"),
];

/// The table that a developer means, by its name, its label or the everyday word.
pub async fn artifact_table(session: &Session, typed: &str) -> Result<String> {
    let known = ARTIFACTS.iter().find(|(words, _)| same(words, &typed.replace('_', " ")));
    schema::table_named(session, known.map_or(typed, |(_, table)| table)).await
}

async fn create(session: &Session, table: &str, mut given: Given, scope: Option<&str>) -> Result<Plan> {
    let schema = schema::of(session, table).await?;
    // The field alone does not put a record in a scope: the transaction must run there.
    let in_values = given.values.iter().find(|(field, _)| same(field, "sys_scope")).map(|(_, value)| value.clone());
    if let Some(typed) = scope.or(in_values.as_deref()) {
        let id = read::find(session, "sys_scope", typed, &[])
            .await
            .map_err(|error| error.about("scope"))?
            .sys_id()
            .to_owned();
        given.set("sys_scope", (in_values.is_none() && schema.has("sys_scope")).then(|| id.clone()));
        given.scope = Some(id);
    }
    let mut unchecked = check_new(session, table, &mut given).await?;
    if given.scope.is_none() && session.is_browser() && schema.has("sys_update_name") {
        // Another program's bridge would put it in Global, whatever the preview has shown.
        match Destinations::new(session).current_application().await {
            Err(error) if error.is_denial() => unchecked.push("which application it goes into".into()),
            current => given.scope = Some(current?.into()),
        }
    }
    unchecked.into_iter().for_each(|what| session.note(format!("Not checked: {what}.")));
    insert_plan(session, table, given, summary(&schema)).await
}

pub fn create_record() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        table: String,
        /// By field name. References and choices may be given by name or label
        values: BTreeMap<String, String>,
        /// The application to create it in
        scope: Option<String>,
        /// Write even if it repeats the last ten minutes
        allow_duplicate: Option<bool>,
    }
    async fn plan(cx: Context, args: Args) -> Result<Plan> {
        create(
            &cx,
            &schema::table_named(&cx, &args.table).await?,
            Given::new(args.values, args.allow_duplicate),
            args.scope.as_deref(),
        )
        .await
    }
    let text = "Create a record in any table. Previews until confirm is true.";
    Tool::write("create_record", text, Effect::Add(ANY_RECORD), plan)
}

pub fn create_artifact() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        /// e.g. sys_script_include, or business rule
        table: String,
        name: String,
        /// The application's name or scope; global for Global. Default: the user's current one
        scope: Option<String>,
        /// Stored byte for byte
        script: Option<String>,
        /// Other fields, e.g. collection and when for a business rule
        values: Option<BTreeMap<String, String>>,
        allow_duplicate: Option<bool>,
    }
    async fn plan(cx: Context, args: Args) -> Result<Plan> {
        let table = artifact_table(&cx, &args.table).await?;
        let schema = schema::of(&cx, &table).await?;
        let mut given = Given::new(args.values.unwrap_or_default(), args.allow_duplicate);
        given.set(if schema.has("name") { "name" } else { "short_description" }, Some(args.name.trim()));
        // A business rule's form shows its script only when this is set.
        given.set(
            "advanced",
            (args.script.is_some() && schema.has("advanced") && !given.has("advanced")).then_some("true"),
        );
        given.set("script", args.script);
        let mut plan = create(&cx, &table, given, args.scope.as_deref()).await?;
        plan.classes.push(Class::Code);
        Ok(plan)
    }
    let text = "Create a script include, business rule or other application file in a scope. The preview shows the \
        update set.";
    Tool::write("create_artifact", text, Effect::Add(&[Class::Code]), plan)
}

#[derive(Deserialize, JsonSchema)]
struct Change {
    table: String,
    /// sys_id, number, name or link
    id: Option<String>,
    /// In place of id: every record that this encoded query matches, up to 200
    query: Option<String>,
    /// By field name
    values: Option<BTreeMap<String, String>>,
    /// Fields to empty
    clear: Option<Vec<String>>,
    /// Text that stands exactly once in a long field
    find: Option<String>,
    /// What to put in its place
    replace: Option<String>,
    /// The field for find; default script
    field: Option<String>,
    /// sys_mod_count as last read
    expected_version: Option<u32>,
    /// Add a note even if it repeats the last ten minutes
    allow_duplicate: Option<bool>,
}

pub fn update_record() -> Tool {
    async fn plan(cx: Context, args: Change) -> Result<Plan> {
        let table = schema::table_named(&cx, &args.table).await?;
        let mut given = Given::new(args.values.unwrap_or_default(), args.allow_duplicate);
        args.clear.iter().flatten().for_each(|field| given.set(field, Some("")));
        let id = match (args.id, args.query) {
            (Some(id), None) => id,
            (None, Some(query)) if args.find.is_none() && args.replace.is_none() && args.expected_version.is_none() => {
                return update_matching(&cx, &table, &query, given).await;
            }
            _ => return Err(Error::invalid("Give id or query. Only id goes with find and expected_version.")),
        };
        let mut edited_version = None;
        match (&args.find, &args.replace) {
            (Some(find), Some(replace)) => {
                let only =
                    GetArgs { fields: Some(vec![args.field.unwrap_or("script".into()), "sys_mod_count".into()]) };
                let (_, layout, row) = read_whole(&cx, &table, &id, &only).await?;
                let field = layout.shown().next().unwrap_or_default();
                given.set(field, Some(replaced(&row, field, find, replace)?));
                given.as_stored.push(field.into());
                edited_version = row.value("sys_mod_count").parse().ok();
            }
            (None, None) => {}
            _ => {
                return Err(Error::invalid(
                    "Give both find and replace. To remove text, include a neighbouring word in both.",
                ));
            }
        }
        let schema = schema::of(&cx, &table).await?;
        let layout = summary(&schema).and(Layout::standard(&table, &["sys_mod_count"]));
        let mut update = prepare_update(&cx, &table, &id, given, &with_context(&layout, &schema)).await?;
        check_change(&cx, &mut update).await?;
        Relations::read(&cx, &[&update]).await?.check(&mut update, Outsider::Stays)?;
        update.expect_version(args.expected_version)?;
        update.expect_version(edited_version)?;
        update_plan(&cx, update, layout).await
    }
    let text =
        "Change records in any table, or find and replace inside one long field. Previews until confirm is true.";
    Tool::write("update_record", text, Effect::Change(ANY_RECORD), plan)
}

/// `layout`, and what the checks of configuration need.
fn with_context(layout: &Layout, schema: &Schema) -> Layout {
    layout.clone().with(context_fields(schema).iter().filter_map(|name| Some((name.as_str(), schema.get(name)?))))
}

async fn update_matching(cx: &Context, table: &str, query: &str, given: Given) -> Result<Plan> {
    given.require_some()?;
    let query = Filters::default().checked(cx, table, None, Some(query)).await?;
    let (rows, selection) = many::matching(cx, table, query, MOST_RECORDS).await?;
    let rows: Vec<_> = rows.into_iter().map(|row| (row, given.clone())).collect();
    let layout = summary(&*schema::of(cx, table).await?);
    let updates = checked_updates(cx, table, &rows, &layout).await?;
    let destinations = Destinations::new(cx);
    let entries =
        rows.into_iter().zip(updates).map(|((row, _), update)| Entry::of_update(&destinations, row, update, &layout));
    Many::new(join_all(entries).await).selected_by(selection).plan(cx).await
}

/// Prepares an update of each row, in their order, and checks it against other records and as configuration.
pub async fn checked_updates(
    session: &Session,
    table: &str,
    rows: &[(Row, Given)],
    layout: &Layout,
) -> Result<Vec<Result<Update>>> {
    let read = with_context(layout, &*schema::of(session, table).await?).names();
    let updates = many::prepare_updates(session, table, rows, &read).await?;
    let relations = Relations::read(session, &Vec::from_iter(updates.iter().flatten())).await?;
    let check = async |update: Result<Update>| {
        let mut update = update?;
        relations.check(&mut update, Outsider::Stays)?;
        check_change(session, &mut update).await?;
        Ok(update)
    };
    Ok(join_all(updates.into_iter().map(check)).await)
}

fn replaced(row: &Row, field: &str, find: &str, replace: &str) -> Result<String> {
    let text = row.value(field);
    // Scripts saved from a browser end their lines with CRLF, which a model leaves out when it quotes them.
    let as_stored = |typed: &str| {
        if text.contains("\r\n") && !typed.contains('\r') { typed.replace('\n', "\r\n") } else { typed.into() }
    };
    let (find, replace) = if text.contains(find) && find.contains('\n') {
        (find.into(), replace.into())
    } else {
        (as_stored(find), as_stored(replace))
    };
    match text.matches(&find).count() {
        1 => Ok(text.replacen(&find, &replace, 1)),
        0 => Err(Code::NotFound
            .error(format!("{} is not in {field}. Read the field again, and copy the text exactly.", quoted(&find)))),
        count => Err(Code::MultipleMatches
            .error(format!("{} stands {count} times in {field}. Include more of its surroundings.", quoted(&find)))),
    }
}

pub fn delete_record() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        table: String,
        /// sys_id, number, name or link
        id: String,
    }
    async fn plan(cx: Context, args: Args) -> Result<Plan> {
        let (named, all) = (schema::table_named(&cx, &args.table).await?, GetArgs::default());
        let (read, rules) = futures::join!(read_whole(&cx, &named, &args.id, &all), cascades(&cx, &named));
        let (table, _, row) = read?;
        let rules = if table == named { rules } else { cascades(&cx, &table).await };
        let scope = Some(row.value("sys_scope").to_owned()).filter(|scope| !scope.is_empty());
        let destinations = Destinations::new(&cx);
        let (schema, identity, (along, unchecked), place) = futures::try_join!(
            schema::of(&cx, &table),
            cx.identity(),
            goes_with(&cx, row.sys_id(), rules),
            destinations.place(&table, scope.as_deref()),
        )?;
        let mut preview = object([
            ("delete", format!("{table} {}", row.name()).into()),
            ("record", summary(&schema).listed(&row, &identity.clock, &mut Gaps::default()).into()),
            ("also_deleted", along.into()),
            ("unchecked", unchecked.into()),
        ]);
        place.describe(&mut preview);
        let deleted = object([
            ("deleted", format!("{table} {}", row.name()).into()),
            ("record", json!({"sys_id": row.sys_id()})),
        ]);
        Ok(Plan {
            classes: deleting(classes_of(&cx, &table, Touched::NO_FIELD).await?),
            target: Target { table: table.clone(), record: row.sys_id().into(), fields: Vec::new() },
            preview,
            basis: row.value("sys_mod_count").into(),
            action: Action::new(Delete { table, sys_id: row.sys_id().into(), scope }, |_, _| deleted),
        })
    }
    let text = "Delete a record. The preview shows what would go with it.";
    Tool::write("delete_record", text, Effect::Change(&[Class::Delete]), plan)
}

/// The gates of a delete from a table whose writes pass `classes`. Removing a job runs no script.
pub fn deleting(mut classes: Vec<Class>) -> Vec<Class> {
    classes.retain(|class| matches!(class, Class::Code | Class::Rights | Class::Deploy));
    classes.push(Class::Delete);
    classes
}
