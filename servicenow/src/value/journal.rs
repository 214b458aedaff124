//! Work notes and comments. Only an administrator can read their table, so they come from the record's display value.
//!
//! Each entry is `<time> - <name> (<label>)\n<text>\n\n`, newest first, and the text is not escaped. A line that looks
//! like a header counts as one only after a blank line, with the journal's own label, and before the newest entry.

use jiff::{SignedDuration, Timestamp};

use super::clock::{self, Clock};
use crate::read::Row;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Absent where the reader's zone or date format cannot be told.
    pub at: Option<Timestamp>,
    /// The time as displayed.
    pub shown: &'a str,
    pub by: &'a str,
    pub text: &'a str,
    /// It is out of order with its neighbour, so one of the two headers was typed into an entry's text.
    pub doubtful: bool,
}

/// What a read of a journal should also ask for, so that its times can be understood.
pub const CONTEXT: [&str; 2] = ["sys_created_on", "sys_updated_on"];

pub fn entries<'a>(row: &'a Row, field: &str, clock: &Clock) -> Vec<Entry<'a>> {
    let history = row.get(field).map_or("", |cell| cell.display);
    if history.is_empty() {
        return Vec::new();
    }
    let slack = SignedDuration::from_hours(24);
    let latest = clock::stored(row.value("sys_updated_on")).and_then(|at| at.checked_add(slack).ok());
    parse(history, &clock.informed_by(row), latest.unwrap_or(Timestamp::MAX), field == "comments_and_work_notes")
}

struct Header<'a> {
    start: usize,
    end: usize,
    shown: &'a str,
    by: &'a str,
    label: &'a str,
}

fn parse<'a>(history: &'a str, clock: &Clock, latest: Timestamp, mixed: bool) -> Vec<Entry<'a>> {
    let starts = std::iter::once(0)
        .chain(history.match_indices('\n').map(|(at, _)| at + 1).filter(|at| history[..*at].ends_with("\n\n")));
    let mut headers: Vec<_> = starts.filter_map(|start| header(history, start)).collect();
    let Some(label) = headers.first().filter(|first| first.start == 0).map(|first| first.label) else {
        return vec![Entry { at: None, shown: "", by: "", text: history.trim(), doubtful: false }];
    };
    headers.retain(|header| mixed || header.label == label);

    // The first header is surely real, so one that claims to be later is part of its text.
    let newest = headers.first().and_then(|first| clock.readings(first.shown).into_iter().find(|at| *at <= latest));
    let mut entries: Vec<Entry<'_>> = Vec::with_capacity(headers.len());
    let mut text_start = 0;
    for header in headers {
        let readings = clock.readings(header.shown);
        let not_after =
            |limit: Option<Timestamp>| readings.iter().copied().find(|at| limit.is_none_or(|limit| *at <= limit));
        let in_order = not_after(entries.last().map_or(newest, |newer| newer.at));
        let at = in_order.or(not_after(newest));
        if at.is_none() && !readings.is_empty() {
            continue;
        }
        let doubtful = at != in_order;
        if let Some(newer) = entries.last_mut() {
            newer.text = history[text_start..header.start].trim();
            newer.doubtful |= doubtful;
        }
        text_start = header.end;
        entries.push(Entry { at, shown: header.shown, by: header.by, text: "", doubtful });
    }
    if let Some(oldest) = entries.last_mut() {
        oldest.text = history[text_start..].trim();
    }
    entries
}

fn header(history: &str, start: usize) -> Option<Header<'_>> {
    let line = history[start..].split('\n').next()?;
    let (shown, rest) = line.split_once(" - ").filter(|(shown, _)| is_time(shown))?;
    let (by, label) = split_label(rest.trim_end())?;
    Some(Header { start, end: start + line.len(), shown, by, label })
}

/// Whether text is a date with a time of day, even in a language whose months we cannot read.
fn is_time(text: &str) -> bool {
    let numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty());
    let words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    clock::looks_displayed(text)
        || (text.len() <= 48 && numbers.count() >= 4 && words.count() <= 5 && text.contains(':'))
}

/// Splits `Name (label)`, where either may have brackets of its own.
fn split_label(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let mut depth = 1;
    let mut opens = |c: char| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    };
    let (start, _) = inner.char_indices().rev().find(|(_, c)| opens(*c))?;
    Some((inner[..start].trim_end(), &inner[start + 1..]))
}

/// The displayed time of each entry that is exactly `text` by `author`, whatever header-like lines the text holds.
pub fn times_of<'a>(row: &'a Row, field: &str, author: &str, text: &str) -> Vec<&'a str> {
    let history = row.get(field).map_or("", |cell| cell.display);
    let lines = |text: &str| text.trim().lines().map(str::trim_end).map(String::from).collect::<Vec<_>>();
    let wanted = lines(text);
    let starts = std::iter::once(0).chain(history.match_indices("\n\n").map(|(at, _)| at + 2));
    // A run of blank lines is passed once, however many starts it holds.
    let mut passed = None;
    let starts = starts.filter_map(|start| {
        let is_new = passed.is_none_or(|passed| start > passed);
        is_new.then(|| *passed.insert(history.len() - history[start..].trim_start().len()))
    });
    let is_it = |header: &Header<'_>| {
        let mut rest = history[header.end..].trim_start().lines().map(str::trim_end);
        let same_text = wanted.iter().all(|line| rest.next() == Some(line));
        let ends = rest.find(|line| !line.is_empty()).is_none_or(|line| self::header(line, 0).is_some());
        (author.is_empty() || header.by == author) && same_text && ends
    };
    starts.filter_map(|start| header(history, start)).filter(is_it).map(|header| header.shown).collect()
}

/// How many entries are exactly `text`, whether or not their headers can be read.
pub fn count(row: &Row, field: &str, text: &str) -> usize {
    let history = row.get(field).map_or("", |cell| cell.display);
    if header(history, 0).is_some() {
        return times_of(row, field, "", text).len();
    }
    // An entry is then one line of header, the text, and a blank line.
    let plain = |text: &str| text.trim().lines().map(str::trim_end).collect::<Vec<_>>().join("\n");
    let history = format!("\n\n{}\n\n", plain(history));
    let entry = format!("\n{}\n", plain(text));
    let is_whole_entry = |(at, _): &(usize, &str)| {
        let before_header = history[..*at].rsplit_once('\n').map_or("", |(before, _)| before);
        before_header.ends_with('\n') && history[at + entry.len()..].starts_with('\n')
    };
    history.match_indices(&entry).filter(is_whole_entry).count()
}

/// `[code]…[/code]` wraps HTML, which is turned into text.
pub fn readable(text: &str) -> String {
    let mut pieces = text.split("[code]");
    let mut out = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (html, rest) = piece.split_once("[/code]").unwrap_or((piece, ""));
        out.extend([super::html::to_markdown(html).as_str(), rest]);
    }
    out
}
