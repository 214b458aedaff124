//! Several records, choices or words in one field. A write replaces the whole value, so a caller adds with `+name`,
//! removes with `-name`, and cannot drop a member by leaving it out.

use std::borrow::Cow;
use std::collections::BTreeSet;

use async_trait::async_trait;
use futures::future::try_join_all;

use super::reference::{resolve, to_filter_by};
use crate::error::{Code, Error, Result};
use crate::names::is_sys_id;
use crate::query::{Clause, Op, Term};
use crate::read::Among;
use crate::read::Cell;
use crate::text::{quoted, same};
use crate::value::clock::Clock;
use crate::value::field_type::not;
use crate::value::{Field, FieldType, Stored};

const MOST_ITEMS: usize = 50;

#[derive(Debug)]
pub struct List {
    pub shows_labels: bool,
}

impl List {
    /// Each member's label is known only if the display value splits into as many parts.
    fn members(&self, field: Field<'_>, cell: Cell<'_>) -> Vec<Stored> {
        let values: Vec<_> = cell.value.split(',').map(str::trim).filter(|value| !value.is_empty()).collect();
        let labels: Vec<_> = cell.display.split(", ").collect();
        let member = |(index, value): (usize, &&str)| {
            let by_choice = field.column.choices.iter().find(|choice| choice.value == *value);
            let by_place = labels.get(index).copied().filter(|_| self.shows_labels && labels.len() == values.len());
            Stored::labelled(*value, by_choice.map(|choice| choice.label.as_str()).or(by_place).unwrap_or(value))
        };
        values.iter().enumerate().map(member).collect()
    }
}

#[async_trait]
impl FieldType for List {
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        if self.shows_labels { cell.label().into() } else { cell.value.into() }
    }

    async fn read(&self, field: Field<'_>, typed: &str, current: Option<Cell<'_>>) -> Result<Stored> {
        let members = self.members(field, current.unwrap_or_default());
        let items = items(field, typed)?;
        let is_edit = items.iter().any(|item| item.starts_with(['+', '-']));
        if is_edit && !items.iter().all(|item| item.starts_with(['+', '-'])) {
            return Err(Error::invalid("give either the whole list, or only +name to add and -name to remove."));
        }
        let resolved = try_join_all(items.iter().map(async |item| {
            let name = if is_edit { item[1..].trim() } else { item };
            let mut known = members.iter().filter(|member| same(&member.label, name) || same(&member.value, name));
            match (known.next(), known.next()) {
                (Some(member), None) => Ok(member.clone()),
                _ => resolve_item(field, name, if item.starts_with('-') { Among::All } else { Among::Active }).await,
            }
        }))
        .await?;

        let is_listed = |member: &Stored| resolved.iter().any(|one| one.value == member.value);
        let dropped: Vec<_> =
            members.iter().filter(|member| !is_listed(member)).map(|member| &member.label[..]).collect();
        if !is_edit && !dropped.is_empty() {
            return Err(Error::invalid(format!(
                "this would remove {} from the list. Write +name to add someone, and -name to remove them.",
                dropped.join(", ")
            )));
        }
        let mut list = members;
        for (item, one) in items.iter().zip(resolved) {
            if item.starts_with('-') {
                list.retain(|member| member.value != one.value);
            } else if list.iter().all(|member| member.value != one.value) {
                list.push(one);
            }
        }
        let (values, labels): (Vec<_>, Vec<_>) = list.into_iter().map(|member| (member.value, member.label)).unzip();
        Ok(Stored::labelled(values.join(","), labels.join(", ")))
    }

    fn builds_on_current(&self) -> bool {
        true
    }

    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        let members = |list: &str| list.split(',').map(|member| member.trim().to_owned()).collect::<BTreeSet<_>>();
        members(sent) == members(stored.value)
    }

    /// `=` and `LIKE` mean that the list has all these members, and `IN` that it has any of them.
    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if !term.op.is_equality() && !matches!(term.op, Op::Like | Op::NotLike) {
            return Err(Error::invalid("this is a list. Use LIKE with one of its members."));
        }
        let names = items(field, &term.values.join(", "))?;
        let value = async |name: &String| match field.column.reference() {
            Some(_) if !is_address(name) => to_filter_by(field, name).await,
            _ => Ok(resolve_item(field, name, Among::All).await?.value),
        };
        let mut tests = Vec::new();
        for (name, value) in names.iter().zip(try_join_all(names.iter().map(value)).await?) {
            // A user's address may be on the list as it is, beside or instead of their sys_id.
            let also = (is_address(name) && *name != value).then(|| name.clone());
            tests.push([value].into_iter().chain(also).collect::<Vec<_>>());
        }
        let has = |values: &Vec<String>| values.iter().flat_map(|value| has_member(field, value)).collect::<Clause>();
        match term.op {
            Op::Eq | Op::Like => Ok(tests.iter().map(has).collect()),
            Op::In => Ok(vec![tests.iter().flat_map(has).collect()]),
            _ => tests.iter().flatten().map(|value| lacks_member(field, value)).collect(),
        }
    }
}

/// A JSON array, or text with commas or semicolons. Only an array can hold a name with a comma, unless it is a choice.
fn items(field: Field<'_>, typed: &str) -> Result<Vec<String>> {
    let mut items: Vec<String> = serde_json::from_str(typed).unwrap_or_else(|_| {
        let separator = if typed.contains(';') { ';' } else { ',' };
        let mut items: Vec<String> = Vec::new();
        for part in typed.split(separator) {
            let is_choice =
                |text: &str| field.column.choice(field.name, text.trim().trim_start_matches(['+', '-'])).is_ok();
            match items.last_mut() {
                Some(last) if is_choice(&format!("{last},{part}")) => *last = format!("{last},{part}"),
                _ => items.push(part.into()),
            }
        }
        items
    });
    items.iter_mut().for_each(|item| *item = item.trim().into());
    items.retain(|item| !item.is_empty());
    if items.len() > MOST_ITEMS {
        return Err(Code::TooLarge.error(format!("give at most {MOST_ITEMS} entries, or use +name and -name.")));
    }
    Ok(items)
}

async fn resolve_item(field: Field<'_>, typed: &str, among: Among) -> Result<Stored> {
    match field.column.reference() {
        Some("sys_user") if is_address(typed) => match resolve(field, typed, Among::All).await {
            Err(error) if error.code == Code::NotFound => Ok(Stored::plain(typed)),
            Ok(_) if among == Among::Active => resolve(field, typed, among).await,
            found => found,
        },
        Some(_) => resolve(field, typed, among).await,
        None if field.column.choices.is_empty() && typed.contains(',') => Err(not(typed, "one entry: it has a comma")),
        None if field.column.choices.is_empty() => Ok(Stored::plain(typed)),
        None => field.column.choice(field.name, typed).map(|choice| Stored::labelled(&choice.value, &choice.label)),
    }
}

fn is_address(text: &str) -> bool {
    let parts = text.split_once('@').filter(|_| !text.contains(|c: char| c.is_whitespace() || ",;<>".contains(c)));
    parts.is_some_and(|(user, domain)| !user.is_empty() && domain.contains('.') && !domain.contains('@'))
}

/// Whether a list that contains this text surely has it as a member.
fn is_distinctive(field: Field<'_>, value: &str) -> bool {
    let choices = &field.column.choices;
    is_sys_id(value)
        || (!choices.is_empty() && choices.iter().filter(|choice| choice.value.contains(value)).count() == 1)
}

fn has_member(field: Field<'_>, value: &str) -> Clause {
    let name = field.name;
    if is_distinctive(field, value) {
        return vec![Term::contains(name, value).pointing_to(field.column.reference().unwrap_or_default())];
    }
    vec![
        Term::eq(name, value),
        Term::new(name, Op::StartsWith, format!("{value},")),
        Term::new(name, Op::EndsWith, format!(",{value}")),
        Term::contains(name, format!(",{value},")),
    ]
}

fn lacks_member(field: Field<'_>, value: &str) -> Result<Clause> {
    if !is_distinctive(field, value) && !is_address(value) {
        return Err(Error::invalid(format!(
            "the instance cannot tell {} from a part of another member.",
            quoted(value)
        )));
    }
    Ok(vec![Term::new(field.name, Op::NotLike, value)])
}
