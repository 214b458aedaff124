//! The path and query of a request. It is built from literals and checked names, so no text can change its route.

use std::fmt::{self, Display, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::names::{FieldName, SysId, TableName};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b',').remove(b':');

pub fn escape(value: &str) -> impl Display {
    utf8_percent_encode(value, ESCAPED)
}

/// Below the instance's address, and percent-encoded. The path is completed before any parameter is added.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Route(String);

/// What may be one step of a path.
pub struct Segment<'a>(&'a str);

impl From<&'static str> for Segment<'_> {
    fn from(literal: &'static str) -> Self {
        Self(literal)
    }
}

impl<'a> From<TableName<'a>> for Segment<'a> {
    fn from(table: TableName<'a>) -> Self {
        Self(table.as_str())
    }
}

impl<'a> From<SysId<'a>> for Segment<'a> {
    fn from(sys_id: SysId<'a>) -> Self {
        Self(sys_id.as_str())
    }
}

impl From<&'static str> for Route {
    fn from(literal: &'static str) -> Self {
        Self(literal.into())
    }
}

impl Route {
    /// The Table API's route for this table.
    pub fn table(table: TableName<'_>) -> Self {
        Self::from("/api/now/table").join(table)
    }

    /// A route of the caller's own choice, written anew from the parts that were checked.
    pub fn of_parts(segments: &[String], parameters: &[(String, String)]) -> Self {
        let path = Self(segments.iter().map(|segment| format!("/{}", escape(segment))).collect());
        parameters.iter().fold(path, |target, (name, value)| target.with(name, value))
    }

    pub fn join<'a>(mut self, segment: impl Into<Segment<'a>>) -> Self {
        write!(self.0, "/{}", escape(segment.into().0)).ok();
        self
    }

    pub fn with(self, name: &str, value: &str) -> Self {
        self.append(format_args!("{}={}", escape(name), escape(value)))
    }

    pub fn with_number(self, name: &'static str, number: u64) -> Self {
        self.append(format_args!("{name}={number}"))
    }

    pub(crate) fn with_fields(self, name: &str, fields: &[FieldName<'_>]) -> Self {
        self.with(name, &fields.iter().map(|field| field.as_str()).collect::<Vec<_>>().join(","))
    }

    /// Adds parameters that are already encoded, such as `a=1&b=2`.
    pub fn with_options(self, options: &'static str) -> Self {
        self.append(format_args!("{options}"))
    }

    fn append(mut self, parameter: fmt::Arguments<'_>) -> Self {
        let separator = if self.0.contains('?') { '&' } else { '?' };
        write!(self.0, "{separator}{parameter}").ok();
        self
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<Route> for String {
    fn from(target: Route) -> Self {
        target.0
    }
}
