//! Turns a query in the caller's words into one in the instance's: real fields, stored values, times in UTC.

use futures::future::try_join_all;
use jiff::Timestamp;

use super::script::{self, Evaluated};
use super::{ALL_WORDS, Clause, Op, Query, Scale, Sort, Term, expand};
use crate::error::{Code, Error, Result};
use crate::names::is_sys_id;
use crate::read;
use crate::schema::{self, Column, Type};
use crate::session::Session;
use crate::text::quoted;
use crate::value::{self, clock};

/// Each name may cost a request.
const MOST_NAMES: usize = 20;

/// Refuses whatever the instance would drop or misread.
pub async fn check(session: &Session, table: &str, query: Query) -> Result<Query> {
    let query = if expand::is_needed(&query) { expand::expand(session, table, query).await? } else { query };
    let clause = async |clause: Clause| {
        let checked = try_join_all(clause.into_iter().map(|term| check_term(session, table, term))).await?;
        let is_described = schema::of(session, table).await?.source == schema::Source::Instance;
        Ok::<_, Error>(checked.into_iter().flatten().map(|term| Term { from_caller: is_described, ..term }).collect())
    };
    let parts = query.parts.into_iter().map(|part| try_join_all(part.into_iter().map(clause)));
    let order = query.order.into_iter().map(|sort| check_sort(session, table, sort));
    let (parts, order) = futures::try_join!(try_join_all(parts), try_join_all(order))?;
    Ok(Query { parts, order, list: None })
}

async fn check_sort(session: &Session, table: &str, sort: Sort) -> Result<Sort> {
    let (field, column) = searchable(session, table, &sort.field).await?;
    let scale = match column.kind {
        _ if field.contains('.') => Scale::Unknown,
        _ if field == "number" || field == "sys_id" => Scale::Characters,
        Type::Number => Scale::Number,
        Type::DateTime | Type::Date => Scale::Characters,
        _ => Scale::Unknown,
    };
    Ok(Sort { field, scale, ..sort })
}

async fn searchable(session: &Session, table: &str, typed: &str) -> Result<(String, Column)> {
    let (field, column) = schema::column(session, table, typed).await?;
    match column.kind {
        Type::Journal => {
            Err(Error::invalid(format!("{field} cannot be filtered or sorted by itself. Search with text.")))
        }
        _ if value::secrets::is_secret(&field, &column) => {
            Err(Code::Disabled.error(format!("{field} is a secret, and cannot be filtered or sorted.")))
        }
        _ if column.unsearchable => Err(Code::Acl.error(format!("The instance does not let you filter by {field}."))),
        _ => Ok((field, column)),
    }
}

async fn check_term(session: &Session, table: &str, term: Term) -> Result<Clause> {
    if term.is_search() {
        if !read::is_text_indexed(session, table).await? {
            return Err(Error::invalid(format!(
                "{table} has no text index, so {ALL_WORDS} would be ignored. Use LIKE."
            )));
        }
        return Ok(vec![term]);
    }
    let (field, column) = searchable(session, table, &term.field).await?;
    let term = Term { field, ..term };
    if table == "task" && term.field == "state" {
        session.note(
            "Each kind of task gives its states other meanings. Query the kind's own table to filter by them.".into(),
        );
    }
    let checked = match (term.op, &column.kind) {
        (Op::Empty | Op::NotEmpty | Op::Other("ANYTHING"), _) => Ok(vec![term.clone()]),
        (Op::Other("ISEMPTYSTRING" | "EMPTYSTRING"), _) => Ok(vec![Term::empty(&term.field)]),
        (Op::Other("ON" | "NOTON" | "RELATIVEGT" | "RELATIVEGE" | "RELATIVELT" | "RELATIVELE"), _) => {
            Box::pin(check_time(session, &term, &column)).await
        }
        (Op::Other(_), _) => Box::pin(check_other(session, table, &term, &column)).await.map(|term| vec![term]),
        (_, Type::DateTime | Type::Date) => Box::pin(check_time(session, &term, &column)).await,
        _ => check_values(session, &term, &column).await.map(|term| vec![term]),
    };
    let mut clause = checked.map_err(|error| error.about(&term.field))?;
    // The instance leaves empty fields out of a negation, which nobody means.
    if matches!(term.op, Op::Ne | Op::NotIn | Op::NotLike | Op::Other("NOTON")) && column.kind != Type::Boolean {
        clause.push(Term::empty(&term.field));
    }
    Ok(clause)
}

async fn check_other(session: &Session, table: &str, term: &Term, column: &Column) -> Result<Term> {
    let with = |values: Vec<String>| Ok(Term::many(&term.field, term.op, values));
    match (term.op.as_str(), &term.values[..]) {
        ("INSTANCEOF", [class]) if column.kind == Type::Class => with(vec![schema::table_named(session, class).await?]),
        ("DYNAMIC" | "IN_HIERARCHY", [id]) if is_sys_id(id) => with(vec![id.clone()]),
        ("DATEPART", [_, call]) if matches!(column.kind, Type::DateTime | Type::Date) => {
            Ok(Term { scripted: true, ..Term::many(&term.field, term.op, ["Part".into(), script::date_part(call)?]) })
        }
        (op, [other]) if op.ends_with("SAMEAS") || op.ends_with("_FIELD") => {
            with(vec![searchable(session, table, other).await?.0])
        }
        ("MORETHAN" | "LESSTHAN", [other, unit, side, count])
            if matches!(unit.as_str(), "hour" | "day" | "week" | "month" | "quarter" | "year")
                && matches!(side.as_str(), "before" | "after")
                && count.parse::<u32>().is_ok() =>
        {
            with(vec![searchable(session, table, other).await?.0, unit.clone(), side.clone(), count.clone()])
        }
        (op, _) => Err(Error::invalid(format!("{} does not suit {op} on this field.", quoted(&term.values.join("@"))))),
    }
}

async fn check_values(session: &Session, term: &Term, column: &Column) -> Result<Term> {
    let partial = matches!(term.op, Op::Like | Op::NotLike | Op::StartsWith | Op::EndsWith);
    let mut op = term.op;
    let is_id = !partial && matches!(column.internal_type.as_str(), "GUID" | "document_id");
    if partial && !column.choices.is_empty() && column.kind != Type::Class {
        return matching_choices(term, column);
    }
    match column.kind {
        _ if is_id
            && term.values.iter().any(|value| {
                !is_sys_id(value) && !script::is_script(value) && value.contains(|c: char| c == ' ' || c.is_uppercase())
            }) =>
        {
            return Err(Error::invalid(
                "this holds a sys_id, not a number or name. Filter on number or name, or look the sys_id up first.",
            ));
        }
        Type::Number | Type::Boolean if partial => {
            return Err(Error::invalid("this is not text. Use =, <, > or IN."));
        }
        Type::Text | Type::Html if column.choices.is_empty() => {
            term.values.iter().try_for_each(|value| reject_sql(value, partial))?
        }
        // A list holds several sys_ids in one value.
        Type::List(_) if matches!(op, Op::Eq | Op::Ne) => op = if op == Op::Eq { Op::Like } else { Op::NotLike },
        Type::List(_) if !matches!(op, Op::Like | Op::NotLike) => {
            return Err(Error::invalid("this is a list. Use LIKE."));
        }
        _ => {}
    }
    let listed = matches!(op, Op::In | Op::NotIn) && term.values.len() > 1;
    let names = term.values.iter().filter(|value| !is_sys_id(value)).count();
    if matches!(column.kind, Type::Reference(_)) && names > MOST_NAMES {
        return Err(Code::TooLarge.error(format!("give at most {MOST_NAMES} names, or give sys_ids.")));
    }
    let value = async |typed: &String| {
        if term.scripted && script::is_script(typed) {
            return match script::evaluate(typed, &*session.identity().await?, session.now())? {
                Evaluated::Text(text) => Ok((text, false)),
                Evaluated::Script(code) if !listed => Ok((code, true)),
                _ => Err(Error::invalid(format!("{} does not suit this field.", quoted(typed)))),
            };
        }
        let stored = match &column.kind {
            Type::List(_) | Type::Reference(_) if is_sys_id(typed) => typed.to_lowercase(),
            Type::List(table) if !typed.contains('@') => read::find_named(session, table, column, typed).await?.sys_id,
            Type::List(_) => typed.clone(),
            _ if partial => typed.clone(),
            Type::Number if !matches!(op, Op::Eq | Op::Ne | Op::In | Op::NotIn) && typed.parse::<i64>().is_ok() => {
                typed.clone()
            }
            _ => value::stored_value(session, &term.field, column, typed).await?.value,
        };
        Ok((stored, false))
    };
    let values = try_join_all(term.values.iter().map(value)).await?;
    let scripted = values.iter().any(|(_, scripted)| *scripted);
    if scripted && values.len() > 1 {
        return Err(Error::invalid("a script cannot be one of several values."));
    }
    let target = match &column.kind {
        Type::List(table) | Type::Reference(table) if names < term.values.len() => Some(table.clone()),
        _ => None,
    };
    Ok(Term { scripted, target, ..Term::many(&term.field, op, values.into_iter().map(|(value, _)| value)) })
}

async fn check_time(session: &Session, term: &Term, column: &Column) -> Result<Clause> {
    let identity = session.identity().await?;
    let day_only = match column.kind {
        Type::Date => true,
        Type::DateTime => false,
        _ => return Err(Error::invalid(format!("{} needs a date or time field.", term.op.as_str()))),
    };
    let literal = |at: Timestamp| {
        if day_only { identity.clock.zone.to_datetime(at).date().to_string() } else { clock::to_stored(at) }
    };
    // The first and last second that a value stands for. They differ for a date.
    let edges = |typed: &String| {
        if !(term.scripted && script::is_script(typed)) {
            return value::read_time(session, &identity, typed).map(|when| [when.first, when.last].map(literal));
        }
        match script::evaluate(typed, &identity, session.now())? {
            Evaluated::Time(at) => Ok([at, at].map(literal)),
            Evaluated::Script(code) => Ok([code.clone(), code]),
            Evaluated::Text(_) => Err(Error::invalid(format!("{} is not a time.", quoted(typed)))),
        }
    };
    let with = |op: Op, values: &[&String]| {
        let scripted = values.iter().any(|value| script::is_script(value));
        Term { scripted, ..Term::many(&term.field, op, values.iter().copied()) }
    };
    let (op, from, to) = match (term.op, &term.values[..]) {
        (Op::Other(name), [unit, side, count]) if name.starts_with("RELATIVE") => {
            let sign = [("ago", -1), ("ahead", 1)].into_iter().find(|(word, _)| word == side).map(|(_, sign)| sign);
            let count = sign.zip(count.parse::<i32>().ok()).map(|(sign, count)| sign * i64::from(count));
            let now = session.now().to_zoned_datetime(identity.clock.zone.clone());
            let at = count.and_then(|count| script::shifted(&now, unit.trim_end_matches('s'), count, ""));
            let at = at.ok_or_else(|| Error::invalid("write a relative time as RELATIVEGT@hour@ago@24."))?;
            let ops = [("RELATIVEGT", Op::Gt), ("RELATIVEGE", Op::Ge), ("RELATIVELT", Op::Lt)];
            let op = ops.into_iter().find(|(known, _)| *known == name).map_or(Op::Le, |(_, op)| op);
            return Ok(vec![with(op, &[&literal(at.timestamp())])]);
        }
        (Op::Other("ON"), [_, from, to]) | (Op::Between, [from, to]) => (Op::Eq, from, to),
        (Op::Other("NOTON"), [_, from, to]) => (Op::Ne, from, to),
        (Op::Other("ON"), [day]) => (Op::Eq, day, day),
        (Op::Other("NOTON"), [day]) => (Op::Ne, day, day),
        (op @ (Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge), [value]) => (op, value, value),
        _ => return Err(Error::invalid("compare a time with =, <, > or BETWEEN, as in opened_at>=2026-04-03.")),
    };
    let ([first, _], [_, last]) = (edges(from)?, edges(to)?);
    Ok(match op {
        Op::Eq => vec![with(Op::Between, &[&first, &last])],
        Op::Ne => vec![with(Op::Lt, &[&first]), with(Op::Gt, &[&last])],
        Op::Lt | Op::Ge => vec![with(op, &[&first])],
        _ => vec![with(op, &[&last])],
    })
}

/// Habits from SQL, which the instance would take as part of the text and so match nothing.
fn reject_sql(value: &str, partial: bool) -> Result<()> {
    let wrapped = |mark: char| value.len() > 2 && value.starts_with(mark) && value.ends_with(mark);
    let goes_on =
        |joint: &str| value.split(joint).skip(1).any(|rest| rest.contains(['=', '<', '>']) || rest.contains("LIKE"));
    let why = match value {
        _ if wrapped('\'') || wrapped('"') => "values take no quotes",
        _ if wrapped('%') || (partial && value.len() > 1 && (value.starts_with('*') || value.ends_with('*'))) => {
            "there are no wildcards, and LIKE already means contains"
        }
        _ if [" AND ", " OR ", "&&", "||"].into_iter().any(goes_on) => "join terms with ^ for and, and ^OR for or",
        _ => return Ok(()),
    };
    Err(Error::invalid(format!("{} would be searched for just as it stands: {why}.", quoted(value))))
}

/// The instance would look for the text in a choice's stored value, but people mean its label too.
fn matching_choices(term: &Term, column: &Column) -> Result<Term> {
    let typed = term.values.concat().to_lowercase();
    let fits = |text: &String| match term.op {
        Op::StartsWith => text.to_lowercase().starts_with(&typed),
        Op::EndsWith => text.to_lowercase().ends_with(&typed),
        _ => text.to_lowercase().contains(&typed),
    };
    let mut values: Vec<_> =
        column.choices.iter().filter(|c| fits(&c.label) || fits(&c.value)).map(|c| &c.value).collect();
    if values.is_empty() {
        values.push(&column.choice(&term.field, &typed)?.value);
    }
    Ok(Term::many(&term.field, if term.op == Op::NotLike { Op::NotIn } else { Op::In }, values))
}
