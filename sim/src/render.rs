//! Rows as the Table API shows them.

use serde_json::{Map, Value};

use crate::{
    clock,
    context::Context,
    http::Request,
    query::Path,
    store::{Column, Kind, Row, Table},
};

/// The setting of `sysparm_display_value`.
#[derive(Clone, Copy, PartialEq)]
pub enum Display {
    Stored,
    Shown,
    Both,
}

impl Display {
    pub fn of(request: &Request) -> Self {
        match request.param("sysparm_display_value").map(str::to_ascii_lowercase).as_deref() {
            Some("true") => Self::Shown,
            Some("all") => Self::Both,
            _ => Self::Stored,
        }
    }
}

pub struct Shape {
    fields: Vec<(String, Path)>,
    display: Display,
    /// The start of each reference's link, unless links are left out.
    links: Option<String>,
    pub journals: bool,
}

impl Shape {
    /// `table_api` is the Table API's address, in the version that the request used.
    pub fn new(cx: &Context, table: &Table, request: &Request, table_api: String) -> Self {
        let mut names = request.list("sysparm_fields");
        if names.is_empty() {
            names = table.layout.names.iter().map(String::as_str).collect();
        }
        let fields = names.into_iter().filter_map(|name| Some((name.to_owned(), Path::resolve(cx.db, table, name)?)));
        let links = (!request.flag("sysparm_exclude_reference_link")).then_some(table_api);
        Self { fields: fields.collect(), display: Display::of(request), links, journals: true }
    }

    /// Fields that the user may not read are left out, with no notice.
    pub fn record(&self, cx: &Context, row: &Row) -> Map<String, Value> {
        let readable = self.fields.iter().filter(|(_, path)| path.readable(cx, row));
        readable.map(|(name, path)| (name.clone(), self.field(cx, path, row))).collect()
    }

    fn field(&self, cx: &Context, path: &Path, row: &Row) -> Value {
        let value = path.value(cx.db, row);
        let shown = || match path.end(cx.db, row) {
            Some(end) if self.journals || path.column.kind != Kind::Journal => cx.shown(end, path.column.slot).into(),
            _ => Value::from(""),
        };
        let link = self.links.as_ref().filter(|_| path.column.kind == Kind::Reference && !value.is_empty());
        let link = link.map(|api| ("link", format!("{api}/{}/{value}", path.column.reference).into()));
        let (with_shown, with_value) = match (self.display, &link) {
            (Display::Stored, None) => return value.into(),
            (Display::Shown, None) => return shown(),
            (display, _) => (display != Display::Stored, display != Display::Shown),
        };
        let shown = with_shown.then(shown);
        let shown =
            shown.filter(|shown| !cx.switches.no_empty_display_value || !shown.as_str().unwrap_or("").is_empty());
        let parts = [shown.map(|shown| ("display_value", shown)), link, with_value.then(|| ("value", value.into()))];
        parts.into_iter().flatten().collect()
    }
}

impl Context<'_> {
    /// A field's display value, by the choices of the row's own table. Most empty choices have none.
    pub fn shown(&self, row: &Row, slot: usize) -> Option<String> {
        let column = &self.db.class_of(row).columns[slot];
        match row.at(slot) {
            _ if column.kind == Kind::Journal => Some(self.history(row, column)),
            "" if column.internal_type == "due_date" => Some("UNKNOWN".into()),
            "" if !column.choices.is_empty() && column.name != "hold_reason" => None,
            value => Some(self.label(column, value)),
        }
    }

    /// How a value of this column is shown.
    pub fn label(&self, column: &Column, value: &str) -> String {
        let title = |id| self.db.referenced(column, id).map(|target| self.db.title(target));
        match column.kind {
            _ if value.is_empty() => String::new(),
            Kind::Reference if column.internal_type == "domain_id" => value.to_owned(),
            Kind::Reference => title(value).unwrap_or_default().to_owned(),
            Kind::List => value.split(',').map(|id| title(id).unwrap_or(id)).collect::<Vec<_>>().join(", "),
            Kind::DateTime => clock::shown(value, self.user),
            Kind::Date => {
                clock::parse(value).map(|day| day.strftime(&self.user.date_format).to_string()).unwrap_or_default()
            }
            Kind::Duration => clock::shown_duration(value),
            Kind::ClassName => self.db.table(value).map_or(value, |table| &table.label).to_owned(),
            Kind::Password => "********".into(),
            _ => match column.choices_in(&self.user.language).find(|choice| choice.value == value) {
                Some(choice) => choice.label.clone(),
                None if column.internal_type == "integer" && column.choices.is_empty() => with_separators(value),
                None => value.to_owned(),
            },
        }
    }

    /// A journal's entries, newest first. Their text is not escaped, so it can imitate an entry's heading.
    fn history(&self, row: &Row, column: &Column) -> String {
        let table = self.db.class_of(row);
        let merged = column.internal_type == "journal_list";
        let entries = self.db.journal(row.id());
        let entries = entries.iter().rev().filter_map(|entry| {
            let source = table.column(entry.get("element"))?;
            let wanted = if merged { source.internal_type == "journal_input" } else { source.name == column.name };
            (wanted && self.can_field("read", row, &source.name)).then(|| {
                let author = self.db.first("sys_user", "user_name", entry.get("sys_created_by"));
                let author = author.as_ref().map_or(entry.get("sys_created_by"), |author| author.get("name"));
                let time = clock::shown(entry.get("sys_created_on"), self.user);
                format!("{time} - {author} ({})\n{}\n\n", source.label(&self.user.language), entry.get("value"))
            })
        });
        entries.collect()
    }
}

fn with_separators(number: &str) -> String {
    let mut text = number.to_owned();
    let (sign, digits) = (usize::from(number.starts_with('-')), number.len());
    if number.parse::<i64>().is_ok() {
        (sign + 1..digits).rev().filter(|at| (digits - at) % 3 == 0).for_each(|at| text.insert(at, ','));
    }
    text
}
