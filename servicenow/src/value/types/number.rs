//! Whole and decimal numbers, which the instance would round or cut without a word.

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::query::{Clause, Term};
use crate::read::Cell;
use crate::text::quoted;
use crate::value::field_type::{not, only, refuse_partial};
use crate::value::{Field, FieldType, Measures, Stored};

#[derive(Debug)]
pub struct Number;

#[async_trait]
impl FieldType for Number {
    async fn read(&self, field: Field<'_>, typed: &str, _: Option<Cell<'_>>) -> Result<Stored> {
        let internal = field.column.internal_type.as_str();
        let number = read_number(typed, internal)?;
        let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        let fits = match internal {
            "integer" | "order_index" => number.parse::<i32>().is_ok(),
            _ if is_whole(internal) => number.parse::<i64>().is_ok(),
            "decimal" | "percent_complete" => decimals <= 2,
            "float" => decimals <= 7,
            _ => true,
        };
        match internal {
            _ if fits => Ok(Stored::plain(number)),
            _ if is_whole(internal) => Err(not(typed, "a whole number that this field can hold")),
            _ => Err(Error::invalid(format!("{} has more decimals than this field keeps.", quoted(typed)))),
        }
    }

    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        canonical(sent).is_some_and(|sent| Some(sent) == canonical(stored.value))
    }

    /// A bound need not be a number that the field could hold.
    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        refuse_partial(term)?;
        let numbers = term.values.iter().map(|typed| read_number(typed, &field.column.internal_type));
        Ok(only(Term::many(&term.field, term.op, numbers.collect::<Result<Vec<_>>>()?)))
    }

    fn measures(&self) -> Measures {
        Measures::All
    }
}

fn is_whole(internal_type: &str) -> bool {
    matches!(internal_type, "integer" | "order_index" | "long" | "longint" | "week_of_month")
}

fn read_number(typed: &str, internal_type: &str) -> Result<String> {
    let bare = if internal_type == "percent_complete" { typed.trim().trim_end_matches('%') } else { typed };
    read_decimal(bare, is_whole(internal_type))
}

/// Reads a number with any country's separators. `1,500` is ambiguous, unless a fraction that long is out of the
/// question.
pub(super) fn read_decimal(typed: &str, has_no_thousandths: bool) -> Result<String> {
    let refuse = || not(typed, "a number such as 1500 or 2.5");
    let text = typed.trim().replace('\u{2212}', "-");
    let is_separator = |c: char| matches!(c, ',' | '.' | '\'' | '’') || c.is_whitespace();
    let separators: Vec<_> = text.chars().filter(|c| is_separator(*c)).collect();
    let mut groups: Vec<_> = text.split(is_separator).collect();
    let leading = groups[0].trim_start_matches(['-', '+']);
    let could_be_thousands = groups[groups.len() - 1].len() == 3 && (1..=3).contains(&leading.len()) && leading != "0";
    let has_fraction = match separators[..] {
        [','] if could_be_thousands && !has_no_thousandths => {
            let (thousands, fraction) = (groups.concat(), groups.join("."));
            return Err(Error::invalid(format!("{} is ambiguous. Write {thousands} or {fraction}.", quoted(typed))));
        }
        [','] => !could_be_thousands,
        [.., before, last] => before != last && matches!(last, ',' | '.'),
        [last] => last == '.',
        [] => false,
    };
    let fraction = if has_fraction { groups.pop().unwrap_or_default() } else { "" };
    if groups[1..].iter().any(|group| group.len() != 3) {
        return Err(refuse());
    }
    canonical(&format!("{}.{fraction}", groups.concat())).ok_or_else(refuse)
}

/// Plain digits without needless zeros. It is not rounded, as a long number would be by way of a float.
fn canonical(number: &str) -> Option<String> {
    let digits = number.strip_prefix(['-', '+']).unwrap_or(number);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let all = [whole, fraction].concat();
    if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let fraction = fraction.trim_end_matches('0');
    let sign = if number.starts_with('-') && (whole, fraction) != ("0", "") { "-" } else { "" };
    Some(format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}
