//! The live pages in the user's browser: their forms, and which links only show something.

use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use servicenow::error::{Code, Error, Result, none_if_denied};
use servicenow::names::table_name;
use servicenow::query::Term;
use servicenow::read::{self, Row, Select};
use servicenow::schema;
use servicenow::session::Session;
use servicenow::upstream::PageAction;

/// Pages that are no table's, and only show something.
const PLAIN_PAGES: [&str; 6] = ["home", "navpage", "nav_to", "$flow-designer", "kb_view", "$pa_dashboard"];
/// Parameters that choose what a page shows. `sys_action` and `sysparm_processor`, among others, do more.
const PLAIN_PARAMETERS: [&str; 15] = [
    "id",
    "number",
    "sys_id",
    "sys_kb_id",
    "sysparm_article",
    "sysparm_filter_only",
    "sysparm_first_row",
    "sysparm_nostack",
    "sysparm_query",
    "sysparm_record_target",
    "sysparm_stack",
    "sysparm_view",
    "sysparm_view_forced",
    "table",
    "view",
];
const FRAME: &str = "/now/nav/ui/classic/params/target/";
const MOST_FRAMES: usize = 3;

/// An open form, with the edits that nobody has saved.
pub struct Form {
    pub table: String,
    pub sys_id: String,
    pub is_new: bool,
    pub fields: IndexMap<String, FormField>,
}

#[derive(Clone)]
pub struct FormField {
    /// As the form holds it, so a time is in the user's own zone and format.
    pub value: String,
    pub label: String,
    pub mandatory: bool,
    pub read_only: bool,
}

impl FormField {
    pub fn of(state: &Value) -> Self {
        let text = |key: &str| match &state[key] {
            Value::Null => String::new(),
            value => value.as_str().map_or_else(|| value.to_string(), String::from),
        };
        let flag = |key: &str| text(key) == "true";
        Self {
            value: text("value"),
            label: text("displayValue"),
            mandatory: flag("mandatory"),
            read_only: flag("readOnly"),
        }
    }

    /// Whether `row` holds what the form does. A field that the row lacks cannot be compared.
    pub fn is_stored(&self, name: &str, row: &Row) -> bool {
        let equal = |stored: &str| stored.lines().eq(self.value.lines());
        row.get(name).is_none_or(|cell| equal(cell.value) || (!cell.value.is_empty() && equal(cell.display)))
    }
}

/// A page action that changes nothing.
pub async fn look(session: &Session, action: PageAction) -> Result<Value> {
    if action.changes() {
        return Err(Code::Internal.error("A reading tool tried to change a page."));
    }
    session.upstream().page(action, false, session.time_left()).await.map_err(|failure| failure.error)
}

pub async fn form(session: &Session, page: Option<&str>) -> Result<Form> {
    let mut state = look(session, PageAction::ReadForm { page: page.map(String::from) }).await?;
    let table = state["table"].as_str().unwrap_or_default().to_owned();
    if let Some(fields) = state.get_mut("fields") {
        servicenow::mask::record(session, table_name(&table)?.as_str(), fields).await?;
    }
    let text = |key: &str| state[key].as_str().unwrap_or_default();
    let fields =
        state["fields"].as_object().into_iter().flatten().map(|(name, field)| (name.clone(), FormField::of(field)));
    Ok(Form {
        table: table_name(text("table"))?.as_str().into(),
        sys_id: text("sysId").into(),
        is_new: state["isNewRecord"] == true,
        fields: fields.collect(),
    })
}

/// The stored record behind a form, if there is one and the API shows it.
pub async fn behind(session: &Session, form: &Form) -> Result<Option<Row>> {
    if form.is_new {
        return Ok(None);
    }
    let schema = schema::of(session, &form.table).await?;
    let fields = form.fields.keys().map(String::as_str).filter(|name| schema.has(name));
    let select = Select::new(&form.table, Term::eq("sys_id", &form.sys_id), fields).also(["sys_id", "sys_mod_count"]);
    Ok(none_if_denied(read::rows(session, select, 1).await)?.rows.pop())
}

/// The path below the instance's address that a typed or pasted link means.
pub fn page_target(session: &Session, typed: &str) -> Result<String> {
    let home = format!("{}/", session.instance());
    let typed = typed.trim().strip_prefix(&format!("{}/", session.instance().for_people())).unwrap_or(typed.trim());
    let resolved = url::Url::parse(&home).and_then(|home| home.join(typed.trim_start_matches('/')));
    let target = resolved.ok().and_then(|url| url.as_str().strip_prefix(&home).map(|rest| format!("/{rest}")));
    target.ok_or_else(|| {
        Error::invalid(format!("That link is not to {}. Only its own pages can be opened.", session.instance()))
    })
}

/// Whether opening `target` can do more than show something. An API's or a credential table's page is refused.
pub async fn link_acts(session: &Session, target: &str) -> Result<bool> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let plain = (0..=MOST_FRAMES).fold(target.to_owned(), |text, _| decode(&text)).to_lowercase();
    for word in plain.split(|c: char| !c.is_ascii_alphanumeric() && c != '_') {
        table_name(word).err().filter(|error| error.code == Code::Disabled).map_or(Ok(()), Err)?;
    }
    if plain.starts_with("/api/") || plain.contains("api/now/") || plain.contains("sys.scripts") {
        return Err(Error::invalid("That link is to an API or the script runner. Use rest_request or run_script."));
    }
    let mut target = target.to_owned();
    for _ in 0..MOST_FRAMES {
        // The navigation frame loads the page that its address names.
        let framed = target.strip_prefix(FRAME).or(target.strip_prefix("/nav_to.do?uri="));
        let Some(inner) = framed else { break };
        target = page_target(session, &decode(inner))?;
    }
    let (path, query) = target.split('#').next().map(|it| it.split_once('?').unwrap_or((it, ""))).unwrap_or_default();
    let mut names = url::form_urlencoded::parse(query.as_bytes()).map(|(name, _)| name);
    if plain.contains("javascript:")
        || path.contains(['%', ';'])
        || !names.all(|name| PLAIN_PARAMETERS.contains(&&*name))
    {
        return Ok(true);
    }
    match path.trim_start_matches('/').strip_suffix(".do") {
        Some(page) if PLAIN_PAGES.contains(&page) => Ok(false),
        Some(page) => is_described(session, page.strip_suffix("_list").unwrap_or(page)).await.map(|table| !table),
        None => Ok(!["/", "/sp", "/esc", "/kb"].contains(&path) && (!path.starts_with("/now/") || path.contains('.'))),
    }
}

/// Whether `name` is certainly a table. A page such as `cache.do` looks just like a table's form.
async fn is_described(session: &Session, name: &str) -> Result<bool> {
    match schema::of(session, name).await {
        Err(error) if error.is_denial() => Ok(false),
        schema => Ok(schema?.source == servicenow::schema::Source::Instance),
    }
}
