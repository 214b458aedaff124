//! Counting through the Aggregate API, which may count rows that the user cannot open and never shows a dropped term.

use serde::Deserialize;
use serde_json::Value;

use super::empty::confirm_empty;
use super::paging::scan;
use super::table::rows;
use super::{Row, Select, escape, within_length};
use crate::error::{Code, Error, Result};
use crate::names::table_name;
use crate::query::{Query, field_name};
use crate::schema::{self, Column, Type};
use crate::session::Session;

/// Read in sys_id order, which spreads them over the whole result.
const SAMPLE_ROWS: usize = 100;
/// The most rows that we count ourselves.
pub const MOST_COUNTED: usize = 10_000;

/// One of `sum`, `avg`, `min` or `max`, of one field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Measure {
    pub function: &'static str,
    pub field: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub value: String,
    pub label: String,
}

#[derive(Debug, Clone, Default)]
pub struct Group {
    /// One for each field grouped by.
    pub keys: Vec<Key>,
    pub count: u64,
    /// One for each measure, as stored text. Empty where no row has a value.
    pub measures: Vec<String>,
}

/// What a page of real rows says about trusting the Aggregate API with the same query.
pub struct Sample {
    /// Matching rows, hidden ones included, where the instance says.
    pub total: Option<u64>,
    pub shows_hidden: bool,
    /// The sample held every matching row.
    pub is_whole: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Replied {
    Grouped(Vec<RepliedGroup>),
    Whole(RepliedGroup),
}

#[derive(Deserialize)]
struct RepliedGroup {
    stats: Value,
    #[serde(default)]
    groupby_fields: Vec<Row>,
}

/// Counts hidden rows too.
pub(crate) async fn count(session: &Session, table: &str, query: &Query) -> Result<u64> {
    Ok(stats(session, table, query, &[], &[]).await?.iter().map(|group| group.count).sum())
}

/// Also proves that the instance applies the query, as the rows are checked against it.
pub async fn sample(session: &Session, select: &Select) -> Result<Sample> {
    let mut select = select.clone();
    select.query.order.clear();
    let page = rows(session, select.clone(), SAMPLE_ROWS).await?;
    if page.rows.is_empty() && !page.hidden {
        confirm_empty(session, &select.table, &select.query).await?;
    }
    let withheld = page.rows.iter().any(|row| select.fields.iter().any(|field| row.get(field).is_none()));
    // With no count in the reply, a short page may be all there is or may hide rows.
    let unsure = page.total.is_none() && !page.capped;
    Ok(Sample { total: page.total, shows_hidden: page.hidden || withheld || unsure, is_whole: !page.capped })
}

/// Asks the Aggregate API as it is. Read a [`sample`] beside it.
pub async fn stats(
    session: &Session,
    table: &str,
    query: &Query,
    group_by: &[String],
    measures: &[Measure],
) -> Result<Vec<Group>> {
    let mut query = query.clone();
    query.order.clear();
    let mut target = format!(
        "/api/now/stats/{}?sysparm_count=true&sysparm_display_value={}&sysparm_query={}",
        table_name(table)?,
        // Whether a displayed minimum or sum is localised is not established, so measures are read as stored.
        if measures.is_empty() { "all" } else { "false" },
        escape(&query.encode()?)
    );
    let mut list = |parameter: &str, fields: Vec<&String>| {
        let fields = fields.into_iter().map(|field| field_name(field)).collect::<Result<Vec<_>>>()?;
        if !fields.is_empty() {
            target.extend(["&sysparm_", parameter, "=", &fields.join(",")]);
        }
        Ok::<_, Error>(())
    };
    list("group_by", group_by.iter().collect())?;
    for function in ["sum", "avg", "min", "max"] {
        let fields = measures.iter().filter(|measure| measure.function == function).map(|measure| &measure.field);
        list(&format!("{function}_fields"), fields.collect())?;
    }
    let groups = match session.get(within_length(target)?).await? {
        Replied::Grouped(groups) => groups,
        Replied::Whole(group) => vec![group],
    };
    groups.into_iter().map(|group| group.read(group_by, measures)).collect()
}

/// Passes the fields that may be grouped by. Any other would show the text of rows that the user cannot open.
pub async fn groupable(session: &Session, table: &str, fields: &[String]) -> Result<Vec<String>> {
    let one = async |typed: &String| match schema::column(session, table, typed).await? {
        (name, column) if !column.choices.is_empty() => Ok(name),
        (name, Column { kind: Type::Boolean | Type::Reference(_) | Type::Class, .. }) => Ok(name),
        (name, _) => Err(Error::not_in_schema(format!("{name} is not a choice, true/false or reference field."))),
    };
    futures::future::try_join_all(fields.iter().map(one)).await.map_err(|error| error.about("group_by"))
}

/// Takes the Aggregate API's answer if the sample bears it out, and otherwise counts the readable rows.
pub async fn trust_or_tally(
    session: &Session,
    select: &Select,
    group_by: &[String],
    measures: &[Measure],
    sample: Sample,
    stats: Result<Vec<Group>>,
) -> Result<(Vec<Group>, Counted)> {
    // Rows come and go between the two requests, so a large count may differ a little.
    let agrees = |groups: &[Group]| {
        sample.total.is_none_or(|total| total.abs_diff(groups.iter().map(|group| group.count).sum()) <= total / 200)
    };
    match stats {
        Ok(groups) if !sample.shows_hidden && agrees(&groups) => Ok((groups, Counted::ByInstance(sample))),
        Err(error) if !error.is_denial() && error.code != Code::QueryIgnored => Err(error),
        _ => tally(session, select, group_by, measures).await.map(|(groups, all)| (groups, Counted::ByReading(all))),
    }
}

/// Groups the rows that the user can open, by reading them. The flag says whether all were read.
async fn tally(
    session: &Session,
    select: &Select,
    group_by: &[String],
    measures: &[Measure],
) -> Result<(Vec<Group>, bool)> {
    let mut select = select.clone();
    select.query.order.clear();
    let (rows, all) = scan(session, &select, MOST_COUNTED).await?;
    let mut groups: indexmap::IndexMap<Vec<Key>, Vec<&Row>> = indexmap::IndexMap::new();
    if group_by.is_empty() {
        groups.entry(Vec::new()).or_default();
    }
    for row in &rows {
        let key = |field: &String| match row.get(field) {
            Some(cell) => Key { value: cell.value.into(), label: cell.label().into() },
            None => Key { value: "(hidden)".into(), label: "(hidden)".into() },
        };
        groups.entry(group_by.iter().map(key).collect()).or_default().push(row);
    }
    let group = |(keys, rows): (Vec<Key>, Vec<&Row>)| Group {
        keys,
        count: rows.len() as u64,
        measures: measures.iter().map(|measure| measure.over(&rows)).collect(),
    };
    Ok((groups.into_iter().map(group).collect(), all))
}

/// How counts were obtained, which every result that has them must say.
pub enum Counted {
    ByInstance(Sample),
    /// The flag says whether all readable rows were read.
    ByReading(bool),
}

impl Measure {
    fn over(&self, rows: &[&Row]) -> String {
        let values: Vec<_> = rows.iter().map(|row| row.value(&self.field)).filter(|value| !value.is_empty()).collect();
        let number = |value: &&str| value.parse::<f64>().unwrap_or(0.0);
        let order = |a: &&&str, b: &&&str| number(a).total_cmp(&number(b)).then(a.cmp(b));
        let sum = || values.iter().map(number).sum::<f64>();
        match self.function {
            _ if values.is_empty() => String::new(),
            "sum" => sum().to_string(),
            "avg" => format!("{:.4}", sum() / values.len() as f64),
            "min" => values.iter().min_by(order).map(|value| (*value).to_owned()).unwrap_or_default(),
            _ => values.iter().max_by(order).map(|value| (*value).to_owned()).unwrap_or_default(),
        }
    }
}

impl RepliedGroup {
    fn read(self, group_by: &[String], measures: &[Measure]) -> Result<Group> {
        let ignored = |what: &str| Code::QueryIgnored.error(format!("The instance left {what} out of its counts."));
        let text =
            |value: &Value| value.as_str().map(String::from).or_else(|| value.is_number().then(|| value.to_string()));
        let key = |field: &String| {
            let entry =
                self.groupby_fields.iter().find(|entry| entry.value("field") == field).ok_or_else(|| ignored(field))?;
            let (value, label) = (entry.value("value"), entry.value("display_value"));
            Ok(Key {
                value: value.into(),
                label: if label.is_empty() || value.is_empty() { value } else { label }.into(),
            })
        };
        let count =
            text(&self.stats["count"]).and_then(|count| count.parse().ok()).ok_or_else(|| ignored("the count"))?;
        let measure = |measure: &Measure| match self.stats[measure.function].get(&measure.field) {
            None if count > 0 => Err(ignored(&measure.field)),
            value => Ok(value.and_then(text).unwrap_or_default()),
        };
        Ok(Group {
            keys: group_by.iter().map(key).collect::<Result<_>>()?,
            measures: measures.iter().map(measure).collect::<Result<_>>()?,
            count,
        })
    }
}
