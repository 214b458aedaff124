//! A field, or a dot-walk to one.

use std::sync::Arc;

use crate::{
    context::Context,
    store::{Column, Db, Kind, Row, Table},
};

enum Step {
    Follow(Arc<Column>),
    /// `ref_<table>`: goes on only with rows of that table.
    Narrow(String),
}

pub struct Path {
    steps: Vec<Step>,
    pub column: Arc<Column>,
    /// Each table on the way, with the field used on it.
    uses: Vec<(String, String)>,
}

impl Path {
    pub fn resolve<'a>(db: &'a Db, mut table: &'a Table, text: &str) -> Option<Self> {
        let (walk, last) = text.rsplit_once('.').unwrap_or(("", text));
        let (mut steps, mut uses) = (Vec::new(), Vec::new());
        for name in walk.split('.').filter(|_| text.contains('.')) {
            if let Some(child) = name.strip_prefix("ref_").and_then(|child| db.table(child)) {
                table = child.is_a(&table.name).then_some(child)?;
                steps.push(Step::Narrow(child.name.clone()));
            } else {
                let column = table.column(name).filter(|column| column.kind == Kind::Reference)?;
                uses.push((table.name.clone(), name.to_owned()));
                steps.push(Step::Follow(column.clone()));
                table = db.table(&column.reference)?;
            }
        }
        uses.push((table.name.clone(), last.to_owned()));
        Some(Self { steps, column: table.column(last)?.clone(), uses })
    }

    pub fn is_direct(&self) -> bool {
        self.steps.is_empty()
    }

    /// The row that holds the last field, unless a reference on the way is empty.
    pub fn end<'a>(&self, db: &'a Db, row: &'a Row) -> Option<&'a Row> {
        self.steps.iter().try_fold(row, |row, step| step.take(db, row))
    }

    pub fn value<'a>(&self, db: &'a Db, row: &'a Row) -> &'a str {
        self.end(db, row).map_or("", |row| row.at(self.column.slot))
    }

    /// For a reference, the display value of its target.
    pub fn text<'a>(&self, db: &'a Db, row: &'a Row) -> &'a str {
        let value = self.value(db, row);
        match self.column.kind {
            Kind::Reference => db.referenced(&self.column, value).map_or("", |target| db.title(target)),
            _ => value,
        }
    }

    /// Whether the user may read each field and each further row on the way.
    pub fn readable<'a>(&self, cx: &Context<'a>, mut row: &'a Row) -> bool {
        for step in &self.steps {
            if matches!(step, Step::Follow(column) if !cx.can_field("read", row, &column.name)) {
                return false;
            }
            match step.take(cx.db, row) {
                Some(next) if cx.can("read", next) => row = next,
                next => return next.is_none(),
            }
        }
        cx.can_field("read", row, &self.column.name)
    }

    pub fn queryable(&self, cx: &Context, operation: &str) -> bool {
        self.uses.iter().enumerate().all(|(step, (table, field))| {
            let table = &cx.db.schema[table];
            (step == 0 || cx.could("read", table, None)) && cx.can_query(operation, table, field)
        })
    }
}

impl Step {
    fn take<'a>(&self, db: &'a Db, row: &'a Row) -> Option<&'a Row> {
        match self {
            Self::Follow(column) => db.referenced(column, row.at(column.slot)).map(Arc::as_ref),
            Self::Narrow(table) => db.class_of(row).is_a(table).then_some(row),
        }
    }
}
