//! One stored record.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, OnceLock},
};

use crate::query::Postings;

/// Field values by name.
pub type Values = BTreeMap<String, String>;

pub fn values<const N: usize>(pairs: [(&str, &str); N]) -> Values {
    pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The order of a table's columns. A table's layout starts with its parent's, so one slot serves a whole family.
#[derive(Debug, PartialEq)]
pub struct Layout {
    pub table: String,
    pub names: Vec<String>,
    slots: HashMap<String, usize>,
}

impl Layout {
    pub fn new(table: &str, names: Vec<String>) -> Self {
        let slots = names.iter().cloned().zip(0..).collect();
        Self { table: table.to_owned(), names, slots }
    }

    pub fn slot(&self, name: &str) -> Option<usize> {
        self.slots.get(name).copied()
    }
}

/// All values lie end to end in one string, which keeps hundreds of thousands of wide rows small.
#[derive(Debug, Clone)]
pub struct Row {
    pub layout: Arc<Layout>,
    /// Rises with each row stored. It orders rows made within the same second.
    pub serial: u64,
    /// The row's part of the text index, made when it is first searched.
    pub postings: OnceLock<Arc<Postings>>,
    text: Box<str>,
    ends: Box<[u32]>,
}

impl Row {
    /// Names that the layout lacks are left out, and the last value for a name counts.
    pub fn new<'a>(layout: &Arc<Layout>, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::pack(layout, vec![""; layout.names.len()], pairs)
    }

    #[must_use]
    pub fn with<'a>(&'a self, changes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self::pack(&self.layout, (0..self.ends.len()).map(|slot| self.at(slot)).collect(), changes)
    }

    fn pack<'a>(
        layout: &Arc<Layout>,
        mut cells: Vec<&'a str>,
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        for (name, value) in pairs {
            if let Some(slot) = layout.slot(name) {
                cells[slot] = value;
            }
        }
        let mut end = 0;
        let ends = cells.iter().map(|cell| {
            end += cell.len() as u32;
            end
        });
        Self {
            layout: layout.clone(),
            serial: 0,
            postings: OnceLock::new(),
            ends: ends.collect(),
            text: cells.concat().into(),
        }
    }

    pub fn at(&self, slot: usize) -> &str {
        let start = if slot == 0 { 0 } else { self.ends[slot - 1] };
        &self.text[start as usize..self.ends[slot] as usize]
    }

    /// Empty for a field that the table lacks.
    pub fn get(&self, name: &str) -> &str {
        self.layout.slot(name).map_or("", |slot| self.at(slot))
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name) == "true"
    }

    pub fn id(&self) -> &str {
        self.at(0)
    }

    /// The table that the row belongs to, which may extend the one it was found through.
    pub fn class(&self) -> &str {
        &self.layout.table
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.layout.names.iter().enumerate().map(|(slot, name)| (name.as_str(), self.at(slot)))
    }
}

pub fn pairs(values: &Values) -> impl Iterator<Item = (&str, &str)> {
    values.iter().map(|(name, value)| (name.as_str(), value.as_str()))
}
