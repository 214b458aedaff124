//! Reads a caller's encoded query. What the instance would silently drop is an error here.

use super::{ALL_WORDS, BEST_WORDS, Op, Query, Scale, Term, is_field_byte, script};
use crate::error::{Code, Error, Result};
use crate::text::quoted;

/// An instance refuses addresses of about 8,200 characters.
const LONGEST_QUERY: usize = 8_000;

/// An operator stands before any that it starts with.
const OPERATORS: [Op; 38] = [
    Op::Ne,
    Op::Le,
    Op::Ge,
    Op::Lt,
    Op::Gt,
    Op::Eq,
    Op::Between,
    Op::Like,
    Op::NotLike,
    Op::StartsWith,
    Op::EndsWith,
    Op::Other("INSTANCEOF"),
    Op::Other("IN_HIERARCHY"),
    Op::In,
    Op::NotIn,
    Op::Other("ISEMPTYSTRING"),
    Op::Other("EMPTYSTRING"),
    Op::Empty,
    Op::NotEmpty,
    Op::Other("ANYTHING"),
    Op::Other("SAMEAS"),
    Op::Other("NSAMEAS"),
    Op::Other("GT_FIELD"),
    Op::Other("LT_FIELD"),
    Op::Other("GT_OR_EQUALS_FIELD"),
    Op::Other("LT_OR_EQUALS_FIELD"),
    Op::Other("ON"),
    Op::Other("NOTON"),
    Op::Other("MORETHAN"),
    Op::Other("LESSTHAN"),
    Op::Other("RELATIVEGT"),
    Op::Other("RELATIVEGE"),
    Op::Other("RELATIVELT"),
    Op::Other("RELATIVELE"),
    Op::Other("DYNAMIC"),
    Op::Other("VALCHANGES"),
    Op::Other("CHANGESFROM"),
    Op::Other("CHANGESTO"),
];

impl Query {
    /// The result still has the caller's words in it, and must go through `Session::check`.
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > LONGEST_QUERY {
            return Err(Code::TooLarge.error(format!("A query can have at most {LONGEST_QUERY} characters.")));
        }
        // A query that was copied from an address.
        let copied = !text.contains(['=', '^', '<', '>', ' ']) && text.to_ascii_uppercase().contains("%3D");
        let text = if copied { percent_encoding::percent_decode_str(text).decode_utf8_lossy() } else { text.into() };
        let mut query = Self::default();
        for piece in split(&text) {
            let piece = piece.trim();
            if let Some(field) = piece.strip_prefix("ORDERBY") {
                let descending = field.strip_prefix("DESC");
                query = query.sorted(descending.unwrap_or(field).trim(), descending.is_some(), Scale::Unknown);
                continue;
            }
            let (new_part, piece) = piece.strip_prefix("NQ").map_or((false, piece), |rest| (true, rest));
            if new_part {
                query.parts.push(Vec::new());
            }
            if matches!(piece, "" | "EQ") {
                continue;
            }
            let alternative = piece.strip_prefix("OR");
            let term = term(alternative.unwrap_or(piece).trim_start())?;
            let Some(part) = query.parts.last_mut() else { continue };
            match part.last_mut().filter(|_| alternative.is_some()) {
                Some(clause) if term.is_search() || clause.iter().any(Term::is_search) => {
                    return Err(Error::invalid("A text search matches nothing when joined by ^OR. Use ^NQ."));
                }
                Some(clause) => clause.push(term),
                None => part.push(vec![term]),
            }
        }
        query.parts.retain(|part| !part.is_empty());
        if query.parts.is_empty() {
            query.parts.push(Vec::new());
        }
        Ok(query)
    }

    /// Reads a sort order: `opened_at`, `-opened_at`, `opened_at desc` or `ORDERBYDESCopened_at`, or a comma list.
    pub fn parse_order(text: &str) -> Self {
        text.split([',', '^']).map(str::trim).filter(|key| !key.is_empty()).fold(Self::default(), |query, key| {
            let key = key.strip_prefix("ORDERBY").unwrap_or(key);
            let lower = key.strip_prefix("DESC").map_or_else(|| key.to_lowercase(), |field| format!("-{field}"));
            let (field, descending) = match lower.rsplit_once([' ', ':']) {
                Some((field, "desc" | "descending")) => (field, true),
                Some((field, "asc" | "ascending")) => (field, false),
                _ => (lower.trim_start_matches(['-', '+']), lower.starts_with('-')),
            };
            query.sorted(field.trim(), descending, Scale::Unknown)
        })
    }
}

/// Splits at each `^`, where `^^` is a caret in a value.
fn split(text: &str) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c == '^' && chars.next_if_eq(&'^').is_none() {
            pieces.push(std::mem::take(&mut piece));
        } else {
            piece.push(c);
        }
    }
    pieces.push(piece);
    pieces
}

fn term(text: &str) -> Result<Term> {
    for search in [ALL_WORDS, BEST_WORDS] {
        if let Some(words) = text.strip_prefix(search).and_then(|rest| rest.strip_prefix('=')) {
            return Ok(Term::eq(search, words));
        }
    }
    let refuse = |why: &str| Err(Error::invalid(format!("Cannot read the term {}: {why}.", quoted(text))));
    let (field, rest) = text.split_at(text.bytes().take_while(|byte| is_field_byte(*byte)).count());
    let rest = rest.trim_start();
    let found = OPERATORS.iter().find_map(|op| Some((*op, rest.strip_prefix(op.as_str())?.trim())));
    let (op, value) = match found {
        _ if ["GROUPBY", "RLQUERY", "ENDRLQUERY"].iter().any(|word| text.starts_with(word)) => {
            return refuse("grouping and related-list conditions are not supported");
        }
        _ if field.is_empty() => return refuse("it must start with a field's name in lower case"),
        _ if rest.starts_with("<>") || rest.starts_with("==") => return refuse("write = or !="),
        Some(found) => found,
        None => {
            return refuse(
                "write field, operator and value, as in state=2 or short_descriptionLIKEvpn, joined by ^ (and) or ^OR. \
                 Operators: =, !=, <, <=, >, >=, LIKE, NOT LIKE, STARTSWITH, ENDSWITH, IN, NOT IN, BETWEEN, ISEMPTY, ISNOTEMPTY",
            );
        }
    };
    let takes_none = matches!(op, Op::Empty | Op::NotEmpty | Op::Other("ANYTHING" | "ISEMPTYSTRING" | "EMPTYSTRING"));
    let values: Vec<&str> = match op {
        Op::Other("VALCHANGES" | "CHANGESFROM" | "CHANGESTO") => return refuse("that operator works only in triggers"),
        _ if takes_none && !value.is_empty() => return refuse("that operator takes no value"),
        _ if takes_none => Vec::new(),
        Op::Eq if value == "NULL" => return Ok(Term::empty(field)),
        Op::Ne if value == "NULL" => return Ok(Term::not_empty(field)),
        _ if value.is_empty() => return refuse("it has no value; to find empty fields use ISEMPTY"),
        Op::In | Op::NotIn if !script::is_script(value) => value.split(',').collect(),
        Op::Between => value.split('@').collect(),
        Op::Other(_) => value.trim_start_matches('@').split('@').collect(),
        _ => vec![value],
    };
    let values: Vec<_> = values.into_iter().map(str::trim).filter(|value| !value.is_empty()).collect();
    if (op == Op::Between && values.len() != 2) || (!takes_none && values.is_empty()) {
        return refuse("a value is missing, as in priorityBETWEEN1@3 or stateIN1,2");
    }
    let scripted = values.iter().any(|value| script::is_script(value));
    Ok(Term { scripted, ..Term::many(field, op, values) })
}
