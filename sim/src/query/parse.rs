//! The syntax of an encoded query. Nothing is an error here: what makes no sense becomes a term with no operator.

/// Each operator stands before any other that it starts with.
const OPERATORS: [&str; 37] = [
    "ISEMPTYSTRING",
    "ISNOTEMPTY",
    "ISEMPTY",
    "INSTANCEOF",
    "IN_HIERARCHY",
    "IN",
    "NOT IN",
    "NOT LIKE",
    "NOTON",
    "LIKE",
    "STARTSWITH",
    "ENDSWITH",
    "ANYTHING",
    "BETWEEN",
    "SAMEAS",
    "NSAMEAS",
    "GT_FIELD",
    "LT_FIELD",
    "GT_OR_EQUALS_FIELD",
    "LT_OR_EQUALS_FIELD",
    "ON",
    "DATEPART",
    "MORETHAN",
    "LESSTHAN",
    "RELATIVE",
    "DYNAMIC",
    "VALCHANGES",
    "CHANGESFROM",
    "CHANGESTO",
    "CONTAINS",
    "!=",
    "<>",
    "<=",
    ">=",
    "=",
    "<",
    ">",
];

pub const TEXT_FIELDS: [&str; 4] = ["123TEXTQUERY321", "IR_AND_OR_QUERY", "IR_AND_QUERY", "IR_OR_QUERY"];
pub const RELATED: &str = "RLQUERY";

#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub field: String,
    /// Empty if none was recognised.
    pub operator: &'static str,
    pub value: String,
}

/// Terms joined by `^OR`.
pub type Group<T> = Vec<T>;
/// Groups joined by `^`. Parts are joined by `^NQ`.
pub type Part<T> = Vec<Group<T>>;

#[derive(Debug, Default)]
pub struct Parsed {
    pub parts: Vec<Part<Term>>,
    /// Each field, and whether it descends.
    pub order: Vec<(String, bool)>,
}

pub fn parse(query: &str) -> Parsed {
    let mut parsed = Parsed::default();
    let mut part = Part::new();
    let mut pieces = split(query).into_iter();
    while let Some(piece) = pieces.next() {
        let mut piece = piece.trim();
        if let Some(rest) = piece.strip_prefix("NQ") {
            parsed.parts.push(std::mem::take(&mut part));
            piece = rest;
        }
        if piece.is_empty() || piece == "EQ" || piece.starts_with("GROUPBY") {
            continue;
        }
        if let Some(key) = piece.strip_prefix("ORDERBY") {
            parsed.order.push((key.strip_prefix("DESC").unwrap_or(key).to_owned(), key.starts_with("DESC")));
        } else if let Some(head) = piece.strip_prefix(RELATED) {
            let inner = pieces.by_ref().take_while(|piece| piece != "ENDRLQUERY").map(|piece| piece.replace('^', "^^"));
            let value = inner.collect::<Vec<_>>().join("^");
            part.push(vec![Term { field: head.to_owned(), operator: RELATED, value }]);
        } else {
            match (piece.strip_prefix("OR"), part.last_mut()) {
                (Some(rest), Some(group)) => group.push(term(rest)),
                (rest, _) => part.push(vec![term(rest.unwrap_or(piece))]),
            }
        }
    }
    parsed.parts.push(part);
    parsed
}

/// Splits at each `^`, where `^^` is a caret.
fn split(query: &str) -> Vec<String> {
    let (mut pieces, mut piece) = (Vec::new(), String::new());
    let mut characters = query.chars().peekable();
    while let Some(character) = characters.next() {
        if character != '^' || characters.next_if_eq(&'^').is_some() {
            piece.push(character);
        } else {
            pieces.push(std::mem::take(&mut piece));
        }
    }
    pieces.push(piece);
    pieces
}

fn term(text: &str) -> Term {
    let in_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_' || c == '.';
    let special = TEXT_FIELDS.iter().find(|name| text.starts_with(**name)).map(|name| name.len());
    let (field, rest) = text.split_at(special.or_else(|| text.find(|c| !in_name(c))).unwrap_or(text.len()));
    let rest = rest.trim_start();
    let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator)).unwrap_or_default();
    Term { field: field.to_owned(), operator, value: rest[operator.len()..].trim().to_owned() }
}
