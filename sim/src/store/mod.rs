//! The rows of every table, with no rules and no ACLs.

mod row;
mod schema;

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap},
    ops::Bound,
    sync::Arc,
};

use parking_lot::Mutex;
pub use row::{Layout, Row, Values, pairs, values};
pub use schema::{Column, Kind, SOURCES, Schema, Table, compile};

/// Text as the database compares it.
pub fn fold(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        text.to_lowercase().into()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

type Work = Arc<dyn Fn(&mut Db) + Send + Sync>;
type Index = HashMap<String, Vec<Arc<Row>>>;

/// The rows of one table, without those of tables that extend it.
#[derive(Default)]
struct Shelf {
    rows: BTreeMap<String, Arc<Row>>,
    /// By slot. An index is built when it is first used, and kept up to date from then on.
    indexes: Mutex<HashMap<usize, Index>>,
}

impl Clone for Shelf {
    fn clone(&self) -> Self {
        Self { rows: self.rows.clone(), indexes: Mutex::default() }
    }
}

impl Shelf {
    fn find(&self, slot: usize, value: &str) -> Vec<Arc<Row>> {
        if slot == 0 {
            return self.rows.get(value).cloned().into_iter().collect();
        }
        let mut indexes = self.indexes.lock();
        let index = indexes.entry(slot).or_insert_with(|| {
            let mut index = Index::new();
            self.rows.values().for_each(|row| add_to(&mut index, slot, row));
            index
        });
        index.get(value).cloned().unwrap_or_default()
    }

    fn replace(&mut self, id: &str, row: Option<&Arc<Row>>) {
        let old = match row {
            Some(row) => self.rows.insert(fold(id).into_owned(), row.clone()),
            None => self.rows.remove(&*fold(id)),
        };
        for (slot, index) in self.indexes.get_mut() {
            if let Some(old) = &old
                && let Some(rows) = index.get_mut(&*fold(old.at(*slot)))
            {
                rows.retain(|other| !Arc::ptr_eq(other, old));
            }
            row.into_iter().for_each(|row| add_to(index, *slot, row));
        }
    }
}

fn add_to(index: &mut Index, slot: usize, row: &Arc<Row>) {
    if !row.at(slot).is_empty() {
        index.entry(fold(row.at(slot)).into_owned()).or_default().push(row.clone());
    }
}

/// A copy shares each table with the original until one of them changes it, so a new instance costs next to nothing.
#[derive(Clone)]
pub struct Db {
    pub schema: Arc<Schema>,
    shelves: HashMap<String, Arc<Shelf>>,
    serial: u64,
    /// The last number given out, by prefix.
    pub counters: HashMap<String, u64>,
    pub random: fastrand::Rng,
    /// The content of each attachment, by its sys_id.
    pub files: HashMap<String, bytes::Bytes>,
    backlog: Vec<Work>,
}

impl Db {
    /// A database that holds `dictionary`, the rows of the schema's [`SOURCES`].
    pub fn new(dictionary: Vec<Arc<Row>>, random: fastrand::Rng) -> Self {
        let schema = Arc::new(compile(&dictionary));
        let mut db = Self {
            schema,
            shelves: HashMap::new(),
            serial: 0,
            counters: HashMap::new(),
            files: HashMap::new(),
            backlog: Vec::new(),
            random,
        };
        for row in dictionary {
            let layout = db.schema[row.class()].layout.clone();
            db.shelve(Row::new(&layout, row.fields()));
        }
        db
    }

    pub fn table(&self, name: &str) -> Option<&Arc<Table>> {
        self.schema.get(name)
    }

    pub fn class_of(&self, row: &Row) -> &Arc<Table> {
        &self.schema[row.class()]
    }

    pub fn new_id(&mut self) -> String {
        format!("{:032x}", self.random.u128(..))
    }

    fn shelves(&self, table: &str) -> impl Iterator<Item = &Arc<Shelf>> {
        self.table(table).into_iter().flat_map(|table| &table.family).filter_map(|name| self.shelves.get(name))
    }

    pub fn get(&self, table: &str, id: &str) -> Option<&Arc<Row>> {
        let id = fold(id);
        self.shelves(table).find_map(|shelf| shelf.rows.get(&*id))
    }

    /// The rows of a table and of those that extend it.
    pub fn rows(&self, table: &str) -> impl Iterator<Item = &Arc<Row>> {
        self.shelves(table).flat_map(|shelf| shelf.rows.values())
    }

    /// For each table of a family, its rows from this sys_id on, in that order.
    pub fn runs_from<'a>(&'a self, table: &str, id: &str) -> Vec<impl Iterator<Item = &'a Arc<Row>> + use<'a>> {
        let range = (Bound::Included(id), Bound::Unbounded);
        self.shelves(table).map(|shelf| shelf.rows.range::<str, _>(range).map(|(_, row)| row)).collect()
    }

    /// The rows whose field has this value, which is not empty, oldest first.
    pub fn find(&self, table: &str, field: &str, value: &str) -> Vec<Arc<Row>> {
        let Some(slot) = self.table(table).and_then(|table| table.layout.slot(field)) else { return Vec::new() };
        let value = fold(value);
        let mut rows: Vec<_> = self.shelves(table).flat_map(|shelf| shelf.find(slot, &value)).collect();
        rows.sort_by_key(|row| row.serial);
        rows
    }

    pub fn first(&self, table: &str, field: &str, value: &str) -> Option<Arc<Row>> {
        self.find(table, field, value).into_iter().next()
    }

    /// The row that a reference points at.
    pub fn referenced(&self, column: &Column, value: &str) -> Option<&Arc<Row>> {
        if column.reference_key.is_empty() {
            return self.get(&column.reference, value);
        }
        self.get(&column.reference, self.first(&column.reference, &column.reference_key, value)?.id())
    }

    /// The value that stands for a row, such as its number or name.
    pub fn title<'a>(&'a self, row: &'a Row) -> &'a str {
        let class = self.class_of(row);
        let (column, value) = (&class.columns[class.display], row.at(class.display));
        // One step only, since a table may refer to itself.
        let target = (column.kind == Kind::Reference).then(|| self.referenced(column, value)).flatten();
        target.map_or(value, |target| target.at(self.class_of(target).display))
    }

    /// Leaves work for the background, which gets to it before the next request is served.
    pub fn later(&mut self, work: impl Fn(&mut Db) + Send + Sync + 'static) {
        self.backlog.push(Arc::new(work));
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn work_off_backlog(&mut self) {
        while self.has_backlog() {
            for work in std::mem::take(&mut self.backlog) {
                work(self);
            }
        }
    }

    pub fn property(&self, name: &str) -> String {
        self.first("sys_properties", "name", name).map(|row| row.get("value").to_owned()).unwrap_or_default()
    }

    /// A record's journal entries, oldest first.
    pub fn journal(&self, id: &str) -> Vec<Arc<Row>> {
        let mut entries = self.find("sys_journal_field", "element_id", id);
        entries.sort_by(|a, b| a.get("sys_created_on").cmp(b.get("sys_created_on")));
        entries
    }

    /// Stores a row, in place of any with the same sys_id.
    pub fn put(&mut self, row: Row) -> Arc<Row> {
        let row = self.shelve(row);
        self.follow_dictionary(&row);
        row
    }

    pub fn remove(&mut self, row: &Row) {
        self.shelf(row.class()).replace(row.id(), None);
        self.follow_dictionary(row);
    }

    /// The tables whose rows differ from those of `earlier`, of which this database is a copy.
    pub fn tables_changed_since(&self, earlier: &Self) -> Vec<String> {
        let same =
            |name: &str, shelf: &Arc<Shelf>| earlier.shelves.get(name).is_some_and(|old| Arc::ptr_eq(old, shelf));
        let changed = self.shelves.iter().filter(|(name, shelf)| !same(name, shelf));
        let mut names: Vec<_> = changed.map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    fn shelf(&mut self, table: &str) -> &mut Shelf {
        Arc::make_mut(self.shelves.entry(table.to_owned()).or_default())
    }

    fn shelve(&mut self, mut row: Row) -> Arc<Row> {
        self.serial += 1;
        let serial = self.serial;
        let shelf = self.shelf(row.class());
        row.serial = shelf.rows.get(&*fold(row.id())).map_or(serial, |old| old.serial);
        let row = Arc::new(row);
        shelf.replace(row.id(), Some(&row));
        row
    }

    /// Works the schema out again if `changed` is part of it, and moves rows whose columns have changed.
    fn follow_dictionary(&mut self, changed: &Row) {
        if !SOURCES.contains(&changed.class()) {
            return;
        }
        let mut rows: Vec<_> = SOURCES.iter().flat_map(|source| self.rows(source)).cloned().collect();
        rows.sort_by_key(|row| row.serial);
        let old = std::mem::replace(&mut self.schema, Arc::new(compile(&rows)));
        self.shelves.retain(|name, _| self.schema.contains_key(name));
        for (name, shelf) in &mut self.shelves {
            let layout = &self.schema[name].layout;
            if old[name].layout != *layout {
                let moved = shelf.rows.iter().map(|(id, row)| {
                    let mut moved = Row::new(layout, row.fields());
                    moved.serial = row.serial;
                    (id.clone(), Arc::new(moved))
                });
                *shelf = Arc::new(Shelf { rows: moved.collect(), indexes: Mutex::default() });
            }
        }
    }
}
