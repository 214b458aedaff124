//! Formatted text, which is stored as HTML and shown as Markdown. A caller may write either.

use std::borrow::Cow;

use async_trait::async_trait;

use super::text::Text;
use crate::error::{Error, Result};
use crate::query::{Clause, Op, Term};
use crate::read::Cell;
use crate::value::clock::Clock;
use crate::value::html;
use crate::value::{Field, FieldType, Stored};

/// A line this long that a caller shares with the stored text shows that they are editing it, and not replacing it.
const TELLING_LINE: usize = 20;

#[derive(Debug)]
pub struct Html;

#[async_trait]
impl FieldType for Html {
    /// The display value is the same HTML or, for a translated field, that of the user's language.
    fn show<'a>(&self, cell: Cell<'a>, _: &Clock) -> Cow<'a, str> {
        html::to_markdown(cell.label()).into()
    }

    async fn read(&self, _: Field<'_>, typed: &str, current: Option<Cell<'_>>) -> Result<Stored> {
        if html::is_html(typed) {
            return Ok(Stored::plain(typed));
        }
        let stored = current.unwrap_or_default().label();
        let shown = html::to_markdown(stored);
        let is_edit = shown.lines().any(|line| line.len() >= TELLING_LINE && typed.contains(line));
        let loses_markup =
            is_edit && stored.contains('<') && !html::has_same_look(stored, &html::from_markdown(&shown));
        if loses_markup || typed.contains(html::EMBEDDED) {
            return Err(Error::invalid(
                "it has pictures or formatting that Markdown does not show, and this would remove them. Use find and \
                 replace, or read and write it as HTML with stored: true.",
            ));
        }
        Ok(Stored::labelled(html::from_markdown(typed), typed))
    }

    fn builds_on_current(&self) -> bool {
        true
    }

    fn is_stored_as(&self, sent: &str, stored: Cell<'_>) -> bool {
        html::is_same_when_tidied(sent, stored.value) || html::is_same_when_tidied(sent, stored.label())
    }

    async fn filter(&self, field: Field<'_>, term: &Term) -> Result<Vec<Clause>> {
        if !matches!(term.op, Op::Like | Op::NotLike) && !term.values.iter().all(|value| html::is_html(value)) {
            return Err(Error::invalid(
                "this is stored as HTML, with markup between its words. Use LIKE with a few of them.",
            ));
        }
        Text.filter(field, term).await
    }
}
