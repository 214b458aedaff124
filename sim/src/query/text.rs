//! Full-text search, after ServiceNow's documentation of its Zing index: whole words, stemmed, and scored by how often,
//! where and in what order they occur.

use std::{
    cell::{Cell, OnceCell},
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use rust_stemmers::{Algorithm, Stemmer};

use crate::store::{Db, Row};

/// The stock list is not published. This one is short, which leaves a client more words that match nearly everything.
const STOP_WORDS: [&str; 24] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "how", "i", "in", "is", "it", "my", "of", "on",
    "or", "the", "this", "to", "was", "with",
];
const WEIGHTS: [(&str, u32); 11] = [
    ("number", 50),
    ("short_description", 10),
    ("name", 10),
    ("meta", 10),
    ("description", 1),
    ("close_notes", 1),
    ("text", 1),
    ("wiki", 1),
    ("workaround", 1),
    ("user_name", 1),
    ("email", 1),
];
/// Product numbers, host names, addresses and names with these marks stay whole.
const JOINERS: [char; 5] = ['-', '&', '+', '.', '_'];
const INDEXED_ATTRIBUTES: [&str; 3] = ["href=", "title=", "alt="];
/// Only on this table does a rare word count for more.
const WEIGHS_RARITY: &str = "kb_knowledge";

/// Where each stem stands in one row, and the weight of the field that it stands in.
#[derive(Debug, Default)]
pub struct Postings(BTreeMap<String, Vec<(u32, u32)>>);

impl Postings {
    fn of(row: &Row) -> &Self {
        row.postings.get_or_init(|| {
            let is_entry = row.class() == "sys_journal_field";
            let fields: &[_] = if is_entry { &[("value", 1)] } else { &WEIGHTS };
            let mut postings = Self::default();
            let mut stems = HashMap::new();
            let mut place = 0;
            for (field, weight) in fields {
                let text = if *field == "text" { without_tags(row.get(field)) } else { row.get(field).to_owned() };
                for word in words(&text.to_lowercase(), &[]) {
                    let stem = stems.entry(word.to_owned()).or_insert_with(|| stem(word));
                    postings.0.entry(stem.clone()).or_default().push((place, *weight));
                    place += 1;
                }
                // No phrase runs from one field into the next.
                place += 1;
            }
            Arc::new(postings)
        })
    }

    fn places(&self, word: &str) -> Vec<(u32, u32)> {
        if !word.contains(['*', '%']) {
            return self.0.get(word).cloned().unwrap_or_default();
        }
        let pattern: Vec<_> = word.chars().collect();
        let matching = self.0.iter().filter(|(stem, _)| fits(&pattern, &stem.chars().collect::<Vec<_>>()));
        let mut places: Vec<_> = matching.flat_map(|(_, places)| places.iter().copied()).collect();
        places.sort_unstable();
        places
    }

    /// The sum of the field's weight, for each time that these words follow one another.
    fn count(&self, phrase: &[String]) -> u32 {
        let mut starts = self.places(&phrase[0]);
        for (word, step) in phrase[1..].iter().zip(1..) {
            if starts.is_empty() {
                break;
            }
            let places = self.places(word);
            starts.retain(|(start, weight)| places.binary_search(&(start + step, *weight)).is_ok());
        }
        starts.iter().map(|(_, weight)| weight).sum()
    }
}

/// The stems of a word or a quoted phrase.
type Phrase = Vec<String>;

pub struct Search {
    /// Each entry is a set of phrases joined by `OR`.
    wanted: Vec<Vec<Phrase>>,
    unwanted: Vec<Phrase>,
    /// One wanted entry is enough.
    any: Cell<bool>,
    may_loosen: bool,
    /// For each wanted phrase, in order.
    rarities: OnceCell<Vec<f64>>,
}

impl Search {
    pub fn new(field: &str, text: &str) -> Self {
        let mut wanted = Vec::<Vec<Phrase>>::new();
        let mut unwanted = Vec::new();
        let quoted = text.split('"').enumerate();
        let pieces = quoted.flat_map(|(n, run)| if n % 2 == 1 { vec![run] } else { run.split_whitespace().collect() });
        let mut operator = "";
        for piece in pieces {
            if matches!(piece, "AND" | "OR" | "NOT" | "|") {
                operator = piece;
                continue;
            }
            let stem = |word: &str| if word.contains(['*', '%']) { word.to_owned() } else { stem(word) };
            let phrase: Phrase = words(&piece.to_lowercase(), &['*', '%']).map(stem).collect();
            match wanted.last_mut() {
                _ if phrase.is_empty() => {}
                _ if operator == "NOT" || piece.starts_with(['-', '!']) => unwanted.push(phrase),
                Some(alternatives) if matches!(operator, "OR" | "|") => alternatives.push(phrase),
                _ => wanted.push(vec![phrase]),
            }
            operator = "";
        }
        let any = Cell::new(field == "IR_OR_QUERY");
        Self { wanted, unwanted, any, may_loosen: field == "IR_AND_OR_QUERY", rarities: OnceCell::new() }
    }

    /// Goes from all the words to any of them, if this kind of search does that. Says whether it did.
    pub fn loosen(&self) -> bool {
        self.may_loosen && !self.any.replace(true)
    }

    pub fn matches(&self, db: &Db, row: &Row) -> bool {
        let journal = db.journal(row.id());
        let has = |phrase: &Phrase| count(row, &journal, phrase) > 0;
        let mut entries = self.wanted.iter().map(|alternatives| alternatives.iter().any(has));
        let is_wanted = if self.any.get() { entries.any(|found| found) } else { entries.all(|found| found) };
        is_wanted && !self.wanted.is_empty() && !self.unwanted.iter().any(has)
    }

    /// A point for each word, and 10^n for each run of n of the search's words, all times the field's weight.
    pub fn score(&self, db: &Db, row: &Row) -> f64 {
        let journal = db.journal(row.id());
        let count = |phrase: &[String]| f64::from(count(row, &journal, phrase));
        let phrases = self.wanted.iter().flatten();
        let rarities = self.rarities.get_or_init(|| {
            let is_weighed = db.class_of(row).is_a(WEIGHS_RARITY);
            phrases.clone().map(|phrase| if is_weighed { rarity(db, phrase) } else { 1.0 }).collect()
        });
        let mut score = phrases.clone().zip(rarities).map(|(phrase, rarity)| count(phrase) * rarity).sum();
        let sequence: Vec<_> = phrases.flatten().cloned().collect();
        for start in 0..sequence.len() {
            let runs = (start + 2..=sequence.len()).map(|end| count(&sequence[start..end]));
            let points = runs.zip(2..).map(|(count, length)| count * 10_f64.powi(length));
            score += points.take_while(|points| *points > 0.0).sum::<f64>();
        }
        score
    }
}

fn count(row: &Row, journal: &[Arc<Row>], phrase: &[String]) -> u32 {
    Postings::of(row).count(phrase) + journal.iter().map(|entry| Postings::of(entry).count(phrase)).sum::<u32>()
}

/// Inverse document frequency. The documentation gives no formula, so this is the textbook's.
fn rarity(db: &Db, phrase: &Phrase) -> f64 {
    let rows: Vec<_> = db.runs_from(WEIGHS_RARITY, "").into_iter().flatten().collect();
    let holders = rows.iter().filter(|row| Postings::of(row).count(phrase) > 0).count();
    (1.0 + rows.len() as f64 / holders.max(1) as f64).ln()
}

/// `marks` count as letters.
fn words<'a>(text: &'a str, marks: &'a [char]) -> impl Iterator<Item = &'a str> {
    let runs = text.split(|c: char| !c.is_alphanumeric() && !JOINERS.contains(&c) && !marks.contains(&c));
    let words = runs.map(|run| run.trim_start_matches(JOINERS).trim_end_matches(['-', '&', '.', '_']));
    words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word))
}

/// The instance uses Porter's stemmer, of which this is the later edition.
fn stem(word: &str) -> String {
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// `*` stands for any run, and `%` for one character.
fn fits(pattern: &[char], word: &[char]) -> bool {
    match pattern {
        [] => word.is_empty(),
        ['*', rest @ ..] => (0..=word.len()).any(|skipped| fits(rest, &word[skipped..])),
        [first, rest @ ..] => word.first().is_some_and(|c| c == first || *first == '%') && fits(rest, &word[1..]),
    }
}

/// The text of a page, with its links' targets and its `title` and `alt` texts.
fn without_tags(html: &str) -> String {
    let mut pieces = html.split('<');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (tag, rest) = piece.split_once('>').unwrap_or(("", piece));
        let values = INDEXED_ATTRIBUTES.iter().filter_map(|name| tag.split_once(name)?.1.split(['"', '\'']).nth(1));
        text.extend(values.chain([rest]).flat_map(|part| [" ", part]));
    }
    let blanks = ["&nbsp;", "&quot;", "&lt;", "&gt;", "&#39;", "&#x27;"];
    blanks.iter().fold(text, |text, entity| text.replace(entity, " ")).replace("&amp;", "&")
}
