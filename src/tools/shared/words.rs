//! How alike two short texts are, by their rarer words.

use std::collections::BTreeMap;

use servicenow::text::fold;

const COMMON: &str = "a about after again all also am an and any are as at be because been before being but by can \
    cannot cant could did do does doesn dont error errors fail failed failing fails for from get gets getting had has have hello help hi how i if in into is \
    isn issue it its just me my need no not now of on or our please problem s since so some still t than thanks that \
    the their them then there these they this to too unable up us user users very was we were what when where which \
    while who why will with won work working would you your";
/// A long description would otherwise drown its title.
const MOST_WORDS: usize = 200;

/// The words that carry meaning, in lower case and in order. Scripts without spaces give pairs of characters.
pub fn words(text: &str) -> Vec<String> {
    let unspaced = |c: char| matches!(c, '\u{3040}'..='\u{9fff}' | '\u{0e00}'..='\u{0e7f}');
    let mut words = Vec::new();
    for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(MOST_WORDS) {
        if word.contains(unspaced) {
            let chars: Vec<_> = word.chars().take(MOST_WORDS).collect();
            words.extend(chars.windows(2).map(String::from_iter));
        } else if word.len() > 1 {
            words.push(word.to_lowercase());
        }
    }
    static STOP: std::sync::LazyLock<std::collections::HashSet<&str>> =
        std::sync::LazyLock::new(|| COMMON.split(' ').collect());
    words.retain(|word| !STOP.contains(word.as_str()));
    words
}

/// Up to `most` different words to search by, the longest of the first few.
pub fn keywords(text: &str, most: usize) -> Vec<String> {
    let mut words: Vec<_> = indexmap::IndexSet::<String>::from_iter(words(text)).into_iter().take(most * 2).collect();
    words.retain(|word| word.len() <= 40);
    words.sort_by_key(|word| std::cmp::Reverse(word.len()));
    words.truncate(most);
    words
}

/// Makes "timeout" and "timeouts", or "failed" and "failing", the same word.
pub fn stem(word: &str) -> &str {
    let endings = ["ing", "ed", "es", "s", "e"].iter();
    endings.filter_map(|ending| word.strip_suffix(ending)).find(|stem| stem.len() >= 3).unwrap_or(word)
}

/// Each stem's weight in one text, and a word that stands for it.
#[derive(Debug, Default)]
pub struct Bag(BTreeMap<String, (f64, String)>);

impl Bag {
    pub fn new(title: &str, body: &str) -> Self {
        let mut bag = Self::default();
        for (text, weight) in [(body, 0.6), (title, 1.0)] {
            for word in words(text) {
                bag.0.insert(fold(stem(&word)), (weight, word));
            }
        }
        bag
    }

    /// Leaves out the words of `name`, unless they are all that there is.
    pub fn without(mut self, name: &str) -> Self {
        let stems: Vec<_> = words(name).iter().map(|word| fold(stem(word))).collect();
        if self.0.keys().any(|stem| !stems.contains(stem)) {
            self.0.retain(|stem, _| !stems.contains(stem));
        }
        self
    }
}

/// For each candidate, its cosine similarity to `subject` and the words that they share, most telling first.
pub fn compare(subject: &Bag, candidates: &[Bag]) -> Vec<(f64, Vec<String>)> {
    let mut holders: BTreeMap<&str, f64> = BTreeMap::new();
    for stem in candidates.iter().chain([subject]).flat_map(|bag| bag.0.keys()) {
        *holders.entry(stem).or_default() += 1.0;
    }
    // Candidates were chosen for sharing the subject's words, so rarity among them counts only mildly.
    let rarity = |stem: &str| (2.0 + candidates.len() as f64 / holders.get(stem).unwrap_or(&1.0)).ln().sqrt();
    let norm = |bag: &Bag| bag.0.iter().map(|(stem, (weight, _))| (weight * rarity(stem)).powi(2)).sum::<f64>().sqrt();
    let subject_norm = norm(subject);
    let against = |candidate: &Bag| {
        let product = |(stem, (weight, word)): (&String, &(f64, String))| {
            Some((weight * candidate.0.get(stem)?.0 * rarity(stem).powi(2), word.clone()))
        };
        let mut shared: Vec<_> = subject.0.iter().filter_map(product).collect();
        shared.sort_by(|a, b| b.0.total_cmp(&a.0));
        let dot: f64 = shared.iter().map(|(product, _)| product).sum();
        let score = if shared.is_empty() { 0.0 } else { dot / (subject_norm * norm(candidate)) };
        (score, shared.into_iter().map(|(_, word)| word).take(6).collect())
    };
    candidates.iter().map(against).collect()
}

/// A score with two decimals.
pub fn rounded(score: f64) -> f64 {
    (score * 100.0).round() / 100.0
}
