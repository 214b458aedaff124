//! One record as the instance sent it, whichever of its many shapes the values came in.
//! See docs/reference/servicenow.md#values.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// All text lives in one buffer, since a list call reads hundreds of values.
#[derive(Clone, Default)]
pub struct Row {
    text: String,
    slots: Vec<Slot>,
}

/// A reply is far smaller than 4 GiB.
type Span = (u32, u32);

#[derive(Clone, Copy, Default)]
struct Slot {
    name: Span,
    value: Span,
    display: Span,
    link: Span,
}

/// A field that the caller may read. A hidden or unknown field has no cell at all.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cell<'a> {
    /// As stored: a sys_id, a choice's value, a time in UTC.
    pub value: &'a str,
    /// As the user's form shows it. Empty if the instance sent none.
    pub display: &'a str,
    /// A reference's address, if links were asked for.
    pub link: &'a str,
}

impl<'a> Cell<'a> {
    pub fn label(&self) -> &'a str {
        if self.display.is_empty() { self.value } else { self.display }
    }
}

impl Row {
    pub fn get(&self, field: &str) -> Option<Cell<'_>> {
        let named = |slot: &&Slot| {
            let (start, end) = (slot.name.0 as usize, slot.name.1 as usize);
            end - start == field.len() && self.text.as_bytes().get(start..end) == Some(field.as_bytes())
        };
        self.slots.iter().find(named).map(|slot| self.cell(slot))
    }

    /// Whether the instance left out a field that was asked for. A dot-walk through an empty reference is just empty.
    pub fn is_withheld(&self, field: &str) -> bool {
        let is_empty = |(dot, _): (usize, &str)| self.get(&field[..dot]).is_some_and(|cell| cell.value.is_empty());
        // A variable is also left out of each record whose form lacks it.
        let is_variable = field.starts_with(crate::schema::variable::PREFIX);
        !is_variable && self.get(field).is_none() && !field.match_indices('.').any(is_empty)
    }

    /// The stored value, or nothing if the field is empty or hidden.
    pub fn value(&self, field: &str) -> &str {
        self.get(field).map_or("", |cell| cell.value)
    }

    /// The displayed value, or nothing if the field is empty or hidden.
    pub fn label(&self, field: &str) -> &str {
        self.get(field).map_or("", |cell| cell.label())
    }

    pub fn sys_id(&self) -> &str {
        self.value("sys_id")
    }

    /// The record's own table, where it was read and the table has children.
    pub fn class(&self) -> Option<&str> {
        Some(self.value("sys_class_name")).filter(|class| !class.is_empty())
    }

    /// The number or name by which people know the record, if either was read.
    pub fn name(&self) -> &str {
        ["number", "name", "sys_id"]
            .into_iter()
            .map(|field| self.value(field))
            .find(|name| !name.is_empty())
            .unwrap_or_default()
    }

    pub fn time(&self, field: &str) -> Option<jiff::Timestamp> {
        crate::value::clock::stored(self.value(field))
    }

    pub fn cells(&self) -> impl Iterator<Item = (&str, Cell<'_>)> {
        self.slots.iter().map(|slot| (self.span(slot.name), self.cell(slot)))
    }

    /// The dot-walked fields below `reference`, as the row of the record that it points to.
    pub fn through(&self, reference: &str) -> Self {
        let below = |slot: &Slot| {
            let rest = self.span(slot.name).strip_prefix(reference)?.strip_prefix('.')?;
            Some(Slot { name: (slot.name.1 - rest.len() as u32, slot.name.1), ..*slot })
        };
        Self { text: self.text.clone(), slots: self.slots.iter().filter_map(below).collect() }
    }

    fn span(&self, (start, end): Span) -> &str {
        self.text.get(start as usize..end as usize).unwrap_or_default()
    }

    fn cell(&self, slot: &Slot) -> Cell<'_> {
        Cell { value: self.span(slot.value), display: self.span(slot.display), link: self.span(slot.link) }
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.cells()).finish()
    }
}

impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RowVisitor)
    }
}

struct RowVisitor;

impl<'de> Visitor<'de> for RowVisitor {
    type Value = Row;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Row, A::Error> {
        let mut row = Row { text: String::with_capacity(512), slots: Vec::with_capacity(10) };
        while let Some(key) = map.next_key_seed(Append(&mut row.text))? {
            let slot = map.next_value_seed(Append(&mut row.text))?;
            row.slots.push(Slot { name: key.value, ..slot });
        }
        Ok(row)
    }
}

#[derive(serde::Deserialize)]
#[serde(field_identifier, rename_all = "snake_case")]
enum Part {
    Value,
    DisplayValue,
    Link,
    #[serde(other)]
    Other,
}

/// Appends one JSON value's text to the row's buffer.
struct Append<'a>(&'a mut String);

impl Append<'_> {
    fn push<E>(self, text: &str) -> Result<Slot, E> {
        let start = self.0.len() as u32;
        self.0.push_str(text);
        Ok(Slot { value: (start, self.0.len() as u32), ..Slot::default() })
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = Slot;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Slot, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = Slot;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a field's value")
    }

    fn visit_str<E>(self, text: &str) -> Result<Slot, E> {
        self.push(text)
    }

    fn visit_unit<E>(self) -> Result<Slot, E> {
        self.push("")
    }

    fn visit_bool<E>(self, value: bool) -> Result<Slot, E> {
        self.push(&value.to_string())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Slot, E> {
        self.push(&value.to_string())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Slot, E> {
        self.push(&value.to_string())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Slot, E> {
        self.push(&value.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Slot, A::Error> {
        let list = serde_json::Value::deserialize(serde::de::value::SeqAccessDeserializer::new(items))?;
        self.push(&list.to_string())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Slot, A::Error> {
        let mut slot = Slot::default();
        while let Some(part) = map.next_key()? {
            let span = match part {
                Part::Value => &mut slot.value,
                Part::DisplayValue => &mut slot.display,
                Part::Link => &mut slot.link,
                Part::Other => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            *span = map.next_value_seed(Append(self.0))?.value;
        }
        Ok(slot)
    }
}
