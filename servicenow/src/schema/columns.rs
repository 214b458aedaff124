//! A table's columns by name. Two users' views of a table often differ in a few columns, and share the rest.

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use moka::sync::Cache;

use super::{Choice, Column};

type Named = Arc<(String, Column)>;

#[derive(Debug, Clone, Default)]
pub struct Columns {
    entries: IndexSet<Entry>,
    /// Of the columns that no earlier schema had.
    own_bytes: usize,
}

/// Known by its name.
#[derive(Debug, Clone)]
struct Entry(Named);

impl Hash for Entry {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.0.hash(state);
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

impl Eq for Entry {}

impl Borrow<str> for Entry {
    fn borrow(&self) -> &str {
        &self.0.0
    }
}

impl Columns {
    pub fn get_key_value(&self, name: &str) -> Option<(&String, &Column)> {
        self.entries.get(name).map(|Entry(named)| (&named.0, &named.1))
    }

    pub fn get(&self, name: &str) -> Option<&Column> {
        self.get_key_value(name).map(|(_, column)| column)
    }

    pub fn contains_key(&self, name: &str) -> bool {
        self.entries.contains(name)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&String, &Column)> + Clone {
        self.entries.iter().map(|Entry(named)| (&named.0, &named.1))
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> + Clone {
        self.iter().map(|(name, _)| name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Column> {
        self.iter().map(|(_, column)| column)
    }

    /// A copy to build another schema from.
    pub(super) fn to_map(&self) -> IndexMap<String, Column> {
        self.iter().map(|(name, column)| (name.clone(), column.clone())).collect()
    }

    /// What keeping these adds to the memory in use.
    pub(crate) fn bytes(&self) -> usize {
        self.own_bytes + self.entries.len() * 32
    }
}

impl From<IndexMap<String, Column>> for Columns {
    fn from(columns: IndexMap<String, Column>) -> Self {
        Self { entries: columns.into_iter().map(|named| Entry(Arc::new(named))).collect(), own_bytes: 0 }
    }
}

/// The columns that schemas have lately held.
pub(crate) struct KnownColumns(Cache<Named, Named>);

impl KnownColumns {
    pub fn new(most_bytes: u64) -> Self {
        // The cache's own record of an entry is as large as a column.
        let weigh = |named: &Named, _: &Named| (256 + size(named)).try_into().unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(most_bytes).weigher(weigh).build())
    }

    /// The same columns, with each that is already known in place of its copy.
    pub fn share(&self, columns: Columns) -> Columns {
        let mut own_bytes = 0;
        let share = |Entry(named): Entry| {
            let known = self.0.entry(named.clone()).or_insert(named);
            own_bytes += if known.is_fresh() { size(known.value()) } else { 0 };
            Entry(known.into_value())
        };
        let entries = columns.entries.into_iter().map(share).collect();
        Columns { entries, own_bytes }
    }
}

fn size(named: &Named) -> usize {
    let (name, column) = &**named;
    let choice = |choice: &Choice| size_of::<Choice>() + 16 + choice.value.len() + choice.label.len();
    let texts = name.len() + column.label.len() + column.default.len();
    size_of::<(String, Column)>() + 64 + texts + column.choices.iter().map(choice).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_view_of_a_table_costs_only_the_column_that_differs() {
        let view = |read_only: usize| {
            let column = |index| (format!("u_{index}"), Column { read_only: index == read_only, ..Column::default() });
            Columns::from((0..100).map(column).collect::<IndexMap<_, _>>())
        };
        let known = KnownColumns::new(1 << 20);
        let (first, second) = (known.share(view(100)), known.share(view(7)));
        assert!(second.bytes() * 5 < first.bytes());
        assert!(second.get("u_7").is_some_and(|column| column.read_only));
        assert!(first.values().all(|column| !column.read_only));
    }
}
