//! A spreadsheet's rows as records: one column is the key by which a row finds its record, or is new.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use servicenow::digest::Digest;
use servicenow::error::{Code, Error, Result};
use servicenow::mask;
use servicenow::query::{self, Query, Term};
use servicenow::read::{self, Row, Rows, Select};
use servicenow::schema::{self, Schema, Type};
use servicenow::session::Session;
use servicenow::text::{fold, quoted, same};
use servicenow::value;
use servicenow::write::{AUTOMATIC, Given, Insert};

use super::columns::{self, Dates, Mapping, bare};
use super::report::Verb;
use super::sheet::{self, Sheet, SheetRow};
use super::{BATCH, Files, Item, Source, restorable, updates};
use crate::present::{Layout, lean};
use crate::tools::dev::checks::check_new;
use crate::tools::records::change::ANY_RECORD;
use crate::tools::shared::many::Entry;
use crate::tools::shared::plan_of_insert;
use crate::tools::update_sets::destination::Destinations;
use crate::tools::{Context, Effect, Plan, Tool, Toolset};

/// Outweighs any number of other fields in a header's score.
const HAS_KEY: usize = 10_000;

pub static IMPORT: LazyLock<Tool> = LazyLock::new(|| {
    let text = "Create and change records from a spreadsheet, and keep an undo file.";
    Tool::write("import", text, Effect::Change(ANY_RECORD), plan).listed_in(Toolset::Records)
});

#[derive(Deserialize, JsonSchema)]
struct Args {
    file: PathBuf,
    table: String,
    key: String,
    sheet: Option<String>,
    encoding: Option<String>,
    dates: Option<Dates>,
    map: Option<BTreeMap<String, String>>,
    skip: Option<Vec<String>>,
    clear_empty: Option<bool>,
    undo_file: PathBuf,
    report: Option<PathBuf>,
}

struct Import {
    schema: Arc<Schema>,
    layout: Layout,
    rows: Vec<SheetRow>,
    headers: Vec<String>,
    /// The field of each column.
    fields: Vec<Option<String>>,
    key: String,
    key_column: usize,
    /// For a key that stands in several rows, the first two of them.
    repeated: HashMap<String, [usize; 2]>,
    dates: Option<Dates>,
    clears: bool,
}

async fn plan(cx: Context, args: Args) -> Result<Plan> {
    let schema = schema::of(&cx, &schema::table_named(&cx, &args.table).await?).await?;
    let (renamed, skipped) = (args.map.unwrap_or_default(), args.skip.unwrap_or_default());
    let mapping = Mapping { schema: &schema, renamed: &renamed, skipped: &skipped };
    let key = mapping.field(&args.key).map_err(|error| error.about("--key"))?;
    // Rows are matched by filtering, which would tell what a masked or secret field holds.
    query::check(&cx, &schema.table, Term::not_empty(key).into()).await.map_err(|error| error.about("--key"))?;
    // A header has the key. Failing that, the row that names the most fields tells best what is wrong.
    let score = |cells: &[String]| {
        let fields: Vec<_> = cells.iter().filter_map(|cell| mapping.field(cell).ok()).collect();
        fields.len() + if fields.contains(&key) { HAS_KEY } else { 0 }
    };
    let sheets = sheet::read(&args.file, args.encoding.as_deref(), &score)?;
    let mut sheet = choose(sheets, args.sheet.as_deref(), |sheet| sheet.header(&score).1 > HAS_KEY)?;
    let above = sheet.header(&score).0;
    let headers =
        sheet.rows.drain(..sheet.rows.len().min(above + 1)).next_back().map(|row| row.cells).unwrap_or_default();
    // Files that were joined, or printed in pages, repeat their header.
    let bare_headers: Vec<_> = headers.iter().map(|header| bare(header)).collect();
    sheet.rows.retain(|row| row.cells.iter().map(|cell| bare(cell)).ne(bare_headers.iter().map(String::as_str)));
    if sheet.rows.is_empty() {
        return Err(Error::invalid(format!("{} has no rows below a header.", args.file.display())));
    }
    let fields = mapping.fields(&headers)?;
    let no_key = || Error::invalid(format!("No column is {key}. The headers are: {}.", headers.join(", ")));
    let key_column = fields.iter().position(|field| field.as_deref() == Some(key)).ok_or_else(no_key)?;

    let is_date =
        |field: &str| schema.get(field).is_some_and(|column| matches!(column.kind, Type::Date | Type::DateTime));
    let cells = sheet.rows.iter().flat_map(|row| row.cells.iter().zip(&fields));
    let dates = cells.filter(|(_, field)| field.as_deref().is_some_and(is_date)).map(|(cell, _)| cell.as_str());
    let dates = args.dates.or_else(|| Dates::proven_by(dates));
    let (ignored, written): (Vec<_>, Vec<_>) =
        fields.iter().flatten().partition(|field| AUTOMATIC.contains(&&***field));
    let preview = lean(json!({
        "import": args.file.display().to_string(),
        "sheet": sheet.name,
        "encoding": sheet.encoding.map(|name| format!("{name}, by a guess. If letters look wrong, give --encoding.")),
        "dates": dates,
        "into": schema.table,
        "key": key,
        "fields": written,
        "never_written": ignored,
    }));
    let mut import = Import {
        layout: restorable(&schema),
        key: key.into(),
        schema,
        rows: sheet.rows,
        headers,
        fields,
        key_column,
        repeated: HashMap::new(),
        dates,
        clears: args.clear_empty == Some(true),
    };
    import.repeated = import.repeated_keys();
    super::plan(cx, import, preview, Files { undo: Some(args.undo_file), report: args.report }).await
}

/// The named sheet, or else the only one that `fits`.
fn choose(mut sheets: Vec<Sheet>, named: Option<&str>, fits: impl Fn(&Sheet) -> bool) -> Result<Sheet> {
    let names: Vec<_> = sheets.iter().filter_map(|sheet| sheet.name.as_deref().map(quoted)).collect();
    match named {
        Some(named) => sheets.retain(|sheet| sheet.name.as_deref().is_none_or(|name| same(name, named))),
        None if sheets.len() > 1 => sheets.retain(fits),
        None => {}
    }
    let unclear = || Error::invalid(format!("Choose a sheet with --sheet: {}.", names.join(", ")));
    sheets.pop().filter(|_| sheets.is_empty()).ok_or_else(unclear)
}

/// A row that could be read.
struct Draft {
    /// In its stored form.
    key: String,
    /// The numbers that the key may be short for, as INC10002 is for INC0010002.
    in_full: Vec<String>,
    /// What its record gets if it is new. A second run thus cannot create it again, even while the first is under way.
    sys_id: String,
    given: Given,
}

#[async_trait]
impl Source for Import {
    fn len(&self) -> usize {
        self.rows.len()
    }

    async fn items(&self, session: &Session, range: Range<usize>) -> Result<Vec<Item>> {
        let (rows, table) = (&self.rows[range], &self.schema.table);
        let drafts = join_all(rows.iter().map(|row| self.draft(session, row))).await;
        let known = self.look_up(session, &drafts.iter().flatten().collect::<Vec<_>>()).await?;
        let (mut placed, mut old, mut new) = (Vec::new(), (Vec::new(), Vec::new()), (Vec::new(), Vec::new()));
        for (place, draft) in drafts.into_iter().enumerate() {
            match self.decide(session, &rows[place], draft, known.as_deref()).await {
                Ok((Some(record), draft)) => old.extend([(place, (record, draft.given))]),
                Ok((None, draft)) => new.extend([(place, (draft.sys_id, draft.given))]),
                Err(error) => placed.push((place, Item::refused("", error))),
            }
        }
        placed.extend(old.0.into_iter().zip(updates(session, table, old.1, &self.layout).await?));
        placed.extend(new.0.into_iter().zip(self.inserts(session, new.1).await?));
        placed.sort_by_key(|(place, _)| *place);
        let named = |(place, mut item): (usize, Item)| {
            item.row = Some(rows[place].number);
            item.entry.name = self.typed_key(&rows[place]).into();
            item
        };
        Ok(placed.into_iter().map(named).collect())
    }
}

impl Import {
    fn typed_key<'a>(&self, row: &'a SheetRow) -> &'a str {
        row.cells.get(self.key_column).map_or("", |cell| cell.trim())
    }

    fn repeated_keys(&self) -> HashMap<String, [usize; 2]> {
        let (mut seen, mut repeated) = (HashMap::new(), HashMap::new());
        for row in &self.rows {
            let key = fold(self.typed_key(row));
            if let Some(earlier) = seen.insert(key.clone(), row.number) {
                repeated.entry(key).or_insert([earlier, row.number]);
            }
        }
        repeated
    }

    async fn draft(&self, session: &Session, row: &SheetRow) -> Result<Draft> {
        let Self { schema, key, .. } = self;
        if self.typed_key(row).is_empty() {
            return Err(Error::invalid(format!("It has no {key}.")));
        }
        if let Some([first, second]) = self.repeated.get(&fold(self.typed_key(row))) {
            return Err(Error::invalid(format!("Rows {first} and {second} have the same {key}.")));
        }
        let has_header = |place: usize| self.headers.get(place).is_some_and(|header| !header.trim().is_empty());
        if let Some((_, stray)) =
            row.cells.iter().enumerate().find(|(at, cell)| !has_header(*at) && !cell.trim().is_empty())
        {
            return Err(Error::invalid(format!("{} stands in a column without a header.", quoted(stray))));
        }
        let mut given = Given { may_be_empty: true, ..Given::default() };
        for (place, field) in self.fields.iter().enumerate() {
            let Some((field, column)) = field.as_ref().and_then(|field| Some((field, schema.get(field)?))) else {
                continue;
            };
            let cell = row.cells.get(place).map_or("", String::as_str);
            if field == key || !AUTOMATIC.contains(&field.as_str()) || field == "sys_class_name" {
                given.set(field, Some(columns::value(cell, column, self.dates).map_err(|error| error.about(field))?));
            }
        }
        let stored = value::stored_value(session, key, schema.field(key)?.1, given.get(key).unwrap_or_default()).await;
        let stored = stored.map_err(|error| error.about(key))?.value;
        if session.site().masks.text(&stored) != stored {
            return Err(mask::not_searchable().about(key));
        }
        let sys_id = Digest::of(["import", &schema.table, key, &fold(&stored)]).hex(16);
        let mut in_full = if key == "number" { read::locator(session, &stored)?.term(key).values } else { Vec::new() };
        in_full.retain(|number| *number != stored);
        Ok(Draft { key: stored, in_full, sys_id, given })
    }

    async fn find(&self, session: &Session, drafts: &[&Draft]) -> Result<Rows> {
        let fields = [&self.key, "sys_class_name"].into_iter().filter(|field| self.schema.has(field));
        let select = |term: Term| Select::new(&self.schema.table, term, fields.clone());
        let by_key = Term::one_of(&self.key, drafts.iter().map(|draft| &draft.key)).for_caller();
        let by_id = Term::one_of("sys_id", drafts.iter().map(|draft| &draft.sys_id));
        let in_full: Vec<_> = drafts.iter().flat_map(|draft| &draft.in_full).map(String::as_str).collect();
        let any = Select::new(&self.schema.table, Query::default(), fields.clone());
        let (mut found, more, spelt_out) = futures::try_join!(
            read::rows(session, select(by_key), 4 * BATCH),
            read::rows(session, select(by_id), BATCH),
            read::rows_for(session, any, &self.key, &in_full, 4 * BATCH)
        )?;
        found.extend(more);
        found.extend(spelt_out);
        found.rows.sort_by(|a, b| a.sys_id().cmp(b.sys_id()));
        found.rows.dedup_by(|a, b| a.sys_id() == b.sys_id());
        Ok(found)
    }

    /// Every record of these rows, or `None` where each row must be asked for by itself.
    async fn look_up(&self, session: &Session, drafts: &[&Draft]) -> Result<Option<Vec<Row>>> {
        match self.find(session, drafts).await {
            Ok(found) => Ok((!found.hidden && !found.capped).then_some(found.rows)),
            Err(error) if matches!(error.code, Code::TooLarge | Code::InvalidParams) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The row's record if it has one, and its values as they are to be written.
    async fn decide(
        &self,
        session: &Session,
        row: &SheetRow,
        draft: Result<Draft>,
        known: Option<&[Row]>,
    ) -> Result<(Option<Row>, Draft)> {
        let (mut draft, key, table) = (draft?, &self.key, &self.schema.table);
        let mut own = Rows::default();
        if known.is_none() {
            session.restart_deadline();
            own = self.find(session, &[&draft]).await?;
        }
        if own.hidden {
            return Err(Code::Acl.error(format!("A record that is hidden from you has this {key}.")));
        }
        let (records, wanted) = (known.unwrap_or(&own.rows), fold(&draft.key));
        let matches: Vec<_> = records.iter().filter(|record| fold(record.value(key).trim()) == wanted).collect();
        let class = draft.given.take("sys_class_name").filter(|class| !class.is_empty());
        let is_note = |field: &str| self.schema.get(field).is_some_and(|column| column.kind == Type::Journal);
        let clears = self.clears && !matches.is_empty();
        draft.given.values.retain(|(field, value)| !value.is_empty() || (clears && !is_note(field)));
        let is_in_full = |number: &&str| draft.in_full.iter().any(|full| same(full, number));
        match matches[..] {
            [record] => {
                // The key may differ in case, and is not what is to change.
                draft.given.take(key);
                Ok((Some(record.clone()), draft))
            }
            [_, ..] => Err(Code::MultipleMatches.error(format!("{} records have this {key}.", matches.len()))),
            [] if AUTOMATIC.contains(&key.as_str()) => Err(Code::NotFound.error(format!("No record has this {key}."))),
            [] if let Some(record) = records.iter().find(|record| record.sys_id() == draft.sys_id) => {
                let (typed, now) = (quoted(self.typed_key(row)), quoted(record.value(key)));
                Err(Code::Conflict.error(format!("An earlier import made {typed}, and its {key} is now {now}.")))
            }
            [] if let Some(number) = records.iter().map(|record| record.value(key)).find(is_in_full) => {
                Err(Code::Conflict.error(format!("It may be short for {number}. Write the number in full.")))
            }
            [] => match class {
                Some(class) if schema::table_named(session, &class).await? != *table => {
                    Err(Error::invalid(format!("It is a new {class}, so import it into that table.")))
                }
                _ => {
                    check_new(session, table, &mut draft.given).await?;
                    Ok((None, draft))
                }
            },
        }
    }

    async fn inserts(&self, session: &Session, new: Vec<(String, Given)>) -> Result<Vec<Item>> {
        let layout = Layout::default().with(self.schema.get("sys_mod_count").map(|column| ("sys_mod_count", column)));
        let ids: Vec<_> = new.iter().map(|(sys_id, _)| sys_id.clone()).collect();
        let destinations = Destinations::new(session);
        let item = async |(sys_id, insert): (String, Result<Insert>)| {
            let written = insert.as_ref().map(|insert| insert.assignments.clone()).unwrap_or_default();
            let plan = async { plan_of_insert(&destinations, insert?, true, layout.clone()).await }.await;
            Item { entry: Entry::new("", plan), verb: Verb::Create, row: None, sys_id, written }
        };
        let inserts = Insert::prepare_each(session, &self.schema.table, new, &layout.names()).await?;
        Ok(join_all(ids.into_iter().zip(inserts).map(item)).await)
    }
}
