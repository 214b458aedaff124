//! Full-text search: whole words, lightly stemmed, scored by how often and where they occur.

use std::cell::Cell;

use crate::store::{Db, Row};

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

/// A word or quoted phrase.
struct Phrase {
    words: Vec<String>,
    /// Its last word ended in `*`.
    open: bool,
}

pub struct Search {
    /// Each entry is a set of phrases joined by `OR`.
    wanted: Vec<Vec<Phrase>>,
    unwanted: Vec<Phrase>,
    /// One wanted entry is enough.
    any: Cell<bool>,
    may_loosen: bool,
}

impl Search {
    pub fn new(field: &str, text: &str) -> Self {
        let (mut wanted, mut unwanted) = (Vec::<Vec<Phrase>>::new(), Vec::new());
        let quoted = text.split('"').enumerate();
        let pieces = quoted.flat_map(|(n, run)| if n % 2 == 1 { vec![run] } else { run.split_whitespace().collect() });
        let mut previous = "";
        for piece in pieces {
            let phrase =
                Phrase { words: words(&piece.to_lowercase()).map(str::to_owned).collect(), open: piece.ends_with('*') };
            match wanted.last_mut() {
                _ if phrase.words.is_empty() || piece == "NOT" => {}
                _ if previous == "NOT" || piece.starts_with(['-', '!']) => unwanted.push(phrase),
                Some(alternatives) if matches!(previous, "OR" | "|") => alternatives.push(phrase),
                _ => wanted.push(vec![phrase]),
            }
            previous = piece;
        }
        Self { wanted, unwanted, any: Cell::new(field == "IR_OR_QUERY"), may_loosen: field == "IR_AND_OR_QUERY" }
    }

    /// Goes from all the words to any of them, if this kind of search does that. Says whether it did.
    pub fn loosen(&self) -> bool {
        self.may_loosen && !self.any.replace(true)
    }

    /// 0 for a row that does not match.
    pub fn score(&self, db: &Db, row: &Row) -> u32 {
        let journal = db.journal(row.id());
        let fields = WEIGHTS.iter().map(|(field, weight)| (row.get(field), *weight));
        let texts = fields.chain(journal.iter().map(|entry| (entry.get("value"), 1)));
        let texts: Vec<_> =
            texts.filter(|(text, _)| !text.is_empty()).map(|(text, weight)| (text.to_lowercase(), weight)).collect();
        let score = |phrase: &Phrase| texts.iter().map(|(text, weight)| phrase.count(text) * weight).sum::<u32>();
        let mut total = 0;
        for alternatives in &self.wanted {
            match alternatives.iter().map(score).sum::<u32>() {
                0 if !self.any.get() => return 0,
                score => total += score,
            }
        }
        if self.unwanted.iter().any(|phrase| score(phrase) > 0) { 0 } else { total }
    }
}

impl Phrase {
    fn count(&self, text: &str) -> u32 {
        if !text.contains(&self.words[0]) {
            return 0;
        }
        let same = |found: &&str, word: &String| if self.open { found.starts_with(word) } else { found == word };
        let found: Vec<_> = words(text).collect();
        let runs = found.windows(self.words.len());
        runs.filter(|run| run.iter().zip(&self.words).all(|(found, word)| same(found, word))).count() as u32
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    words.map(|word| {
        let stems = ["ing", "ed", "es", "s", "e"].into_iter().filter_map(|ending| word.strip_suffix(ending));
        stems.into_iter().find(|stem| stem.len() > 2).unwrap_or(word)
    })
}
