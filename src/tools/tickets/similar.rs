//! Incidents like a given one. The instance supplies candidates, and we rank them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::{Error, Result};
use servicenow::query::{BEST_WORDS, Query, Term};
use servicenow::read::{self, Row};
use servicenow::session::Session;

use crate::present::{Gaps, Layout, object};
use crate::tools::shared::words::{Bag, compare, keywords, rounded, stem};
use crate::tools::{Context, Tool};

/// What ranking reads of an incident.
pub const COMPARED: &[&str] = &["number", "short_description", "description", "cmdb_ci", "category"];
const SHOWN: &[&str] =
    &["number", "short_description", "state", "cmdb_ci", "opened_at", "close_code", "close_notes", "problem_id"];
const CANDIDATES_PER_SOURCE: usize = 60;
const TEXT_WEIGHT: f64 = 0.5;
const CI_WEIGHT: f64 = 0.4;
const CATEGORY_WEIGHT: f64 = 0.1;
/// Below this, sharing a CI or a category is no likeness.
const LEAST_TEXT_SCORE: f64 = 0.1;

pub fn find_similar_incidents() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        /// An incident
        number: Option<String>,
        /// Or a description of the symptoms
        text: Option<String>,
        #[schemars(range(min = 1, max = 25))]
        limit: Option<usize>,
    }
    async fn run(cx: Context, args: Args) -> Result<Value> {
        let fields: Vec<_> = COMPARED.iter().map(|field| (*field).into()).collect();
        let subject = async {
            match (&args.number, &args.text) {
                (Some(number), _) => read::find(&cx, "incident", number, &fields).await,
                (None, Some(_)) => Ok(Row::default()),
                (None, None) => Err(Error::invalid("Give number, or text that describes the symptoms.")),
            }
        };
        let (subject, _) = futures::try_join!(subject, cx.identity())?;
        let (records, gaps) =
            similar(&cx, &subject, args.text.as_deref().unwrap_or_default(), args.limit.unwrap_or(5)).await?;
        let mut result = object([("incident", subject.value("number").into())]);
        result.insert("records".into(), records.into());
        Ok(gaps.close(result))
    }
    let text = "Past and open incidents like this one, ranked by text, CI and category, with how each was resolved.";
    Tool::read("find_similar_incidents", text, run)
}

/// The incidents most like `subject` and `text`, in one round trip.
pub async fn similar(session: &Session, subject: &Row, text: &str, limit: usize) -> Result<(Vec<Value>, Gaps)> {
    let title = format!("{} {text}", subject.value("short_description"));
    let words =
        keywords(&format!("{title} {}", if title.trim().is_empty() { subject.value("description") } else { "" }), 6);
    if words.is_empty() {
        return Err(Error::invalid(
            "There are no distinctive words to compare. Give text that describes the symptoms.",
        ));
    }
    let (layout, ci) = (Layout::standard("incident", SHOWN), subject.value("cmdb_ci"));
    let in_title = || words.iter().map(|word| Term::contains("short_description", stem(word)));
    // Nothing rests on the text index: were its term dropped, those rows would only rank too low to show.
    let mut sources = vec![
        ("candidates_by_text", Query::from(Term::eq(BEST_WORDS, words.join(" "))).by_relevance()),
        ("candidates_by_title", Query::default().and_any(in_title()).newest_first("opened_at")),
    ];
    if !ci.is_empty() {
        // The same fault may be told in quite other words.
        let category = Some(subject.value("category")).filter(|category| !category.is_empty());
        let alike = in_title().chain(category.map(|category| Term::eq("category", category)));
        sources
            .push(("candidates_by_ci", Query::from(Term::eq("cmdb_ci", ci)).and_any(alike).newest_first("opened_at")));
    }
    let read = |(_, query): &(_, Query)| {
        read::rows(
            session,
            layout.select("incident", query.clone()).also(COMPARED.iter().copied()),
            CANDIDATES_PER_SOURCE,
        )
    };
    let outcomes = futures::future::join_all(sources.iter().map(read)).await;
    if let Some(Err(error)) = outcomes.first().filter(|_| outcomes.iter().all(Result::is_err)) {
        return Err(error.clone());
    }
    let (mut gaps, mut candidates) = (Gaps::default(), IndexMap::new());
    for ((name, _), outcome) in sources.iter().zip(outcomes) {
        let read::Rows { rows, capped, .. } = gaps.part(name, outcome)?.unwrap_or_default();
        if capped {
            gaps.add("candidates", format!("only {CANDIDATES_PER_SOURCE} from each way of searching were ranked"));
        }
        candidates.extend(rows.into_iter().map(|row| (row.sys_id().to_owned(), row)));
    }
    candidates.shift_remove(subject.sys_id());

    // Where CIs are compared, their names must not count again as text, or any two tickets on one CI would look alike.
    let bag = |title: &str, row: &Row| {
        Bag::new(title, row.value("description")).without(if ci.is_empty() { "" } else { row.label("cmdb_ci") })
    };
    let bags: Vec<_> = candidates.values().map(|row| bag(row.value("short_description"), row)).collect();
    let likeness = compare(&bag(&title, subject), &bags);
    let mut ranked = Vec::new();
    for (row, (text_score, shared)) in
        candidates.values().zip(likeness).filter(|(_, (score, _))| *score >= LEAST_TEXT_SCORE)
    {
        let (mut score, mut possible) = (text_score * TEXT_WEIGHT, TEXT_WEIGHT);
        let mut evidence = vec![format!("shares: {}", shared.join(", "))];
        for (field, weight, words) in
            [("cmdb_ci", CI_WEIGHT, "same CI"), ("category", CATEGORY_WEIGHT, "same category")]
        {
            possible += if subject.value(field).is_empty() { 0.0 } else { weight };
            if !subject.value(field).is_empty() && subject.value(field) == row.value(field) {
                // Scaled by the text, or every incident on a busy CI would outrank a true twin elsewhere.
                score += weight * (text_score * 4.0).min(1.0);
                evidence.push(words.into());
            }
        }
        ranked.push((rounded(score / possible), row, evidence));
    }
    // Among equals, one that was solved helps most.
    let key =
        |row: &'_ Row| (!row.value("close_notes").is_empty(), row.time("opened_at"), row.value("number").to_owned());
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| key(b.1).cmp(&key(a.1))));
    let identity = session.identity().await?;
    let mut show = |(score, row, evidence): (f64, &Row, Vec<String>)| {
        let mut record = layout.listed(row, &identity.clock, &mut gaps);
        record.extend(object([("score", score.into()), ("evidence", evidence.into())]));
        Value::Object(record)
    };
    Ok((ranked.into_iter().take(limit).map(&mut show).collect(), gaps))
}
