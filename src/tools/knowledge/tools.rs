//! Searching and reading knowledge articles.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use servicenow::error::{Code, Result};
use servicenow::query::{Query, Term};
use servicenow::read::{self, Locator, Row, Select};
use servicenow::schema::{self, Type};
use servicenow::session::Session;
use servicenow::text::quoted;

use super::articles::{BODY_FIELDS, TABLE, body_field, extract, live};
use crate::Object;
use crate::present::{Gaps, Layout, Page, object};
use crate::tools::shared::words::{Bag, compare, keywords, stem};
use crate::tools::shared::{Filters, ListArgs, Listing, get};
use crate::tools::tickets::parts::NumberArgs;
use crate::tools::{Context, Tool};

const LISTED: &[&str] = &["number", "short_description", "kb_knowledge_base", "sys_updated_on"];
const MOST_RELATED: usize = 3;
const MOST_CANDIDATES: usize = 100;
const SOME_WORDS: &str = "with_some_of_the_words";

pub fn search_knowledge() -> Tool {
    #[derive(Deserialize, JsonSchema)]
    struct Args {
        knowledge_base: Option<String>,
        #[serde(flatten)]
        list: ListArgs,
    }
    async fn run(cx: Context, Args { knowledge_base, list }: Args) -> Result<Page> {
        // The listing needs the other two, and a first call should wait for them only once.
        let (identity, ..) =
            futures::try_join!(cx.identity(), schema::of(&cx, TABLE), read::is_text_indexed(&cx, TABLE))?;
        let text = list.text.clone().unwrap_or_default();
        let base = live(&cx, &identity);
        let base = if text.is_empty() { base.newest_first("sys_updated_on") } else { base.by_relevance() };
        // Filters narrow the search, and what stands in for an empty result would not obey them.
        let offers_related = knowledge_base.is_none() && list.query.is_none() && cx.cursor.is_at_start();
        let filters = Filters::default().is("kb_knowledge_base", knowledge_base);
        let listing = Listing { table: TABLE, filters, base, layout: Layout::standard(TABLE, LISTED) };
        let words = keywords(&text, 6);
        let extra: &[&str] = if list.fields.is_none() { &BODY_FIELDS } else { &[] };
        let add_extract = |row: &Row, record: &mut Object| {
            record.extend(
                Some(extract(row, &words)).filter(|text| !text.is_empty()).map(|text| ("extract".into(), text.into())),
            );
        };
        let near = async { related(&cx, if offers_related && words.len() > 1 { &text } else { "" }).await };
        let (found, near) = futures::join!(listing.run_with(&cx, list, |layout| layout, extra, add_extract), near);
        let found = found?;
        if !found.is_empty() {
            return Ok(found);
        }
        let mut gaps = Gaps::default();
        let (near, missing) = gaps.part(SOME_WORDS, near)?.unwrap_or_default();
        gaps.absorb(SOME_WORDS, missing);
        Ok(found.followed_by(object([(SOME_WORDS, near.into())])).missing(gaps))
    }
    Tool::read("search_knowledge", "Published knowledge articles with all the words, best first, with extracts.", run)
        .paged()
}

/// The live articles whose titles are most like `text`.
pub async fn related(session: &Session, text: &str) -> Result<(Vec<Value>, Gaps)> {
    let words = keywords(text, 6);
    if words.is_empty() {
        return Ok(Default::default());
    }
    let (identity, layout) = (session.identity().await?, Layout::standard(TABLE, &LISTED[..2]));
    let query =
        live(session, &identity).and_any(words.iter().map(|word| Term::contains("short_description", stem(word))));
    let found =
        read::rows(session, layout.select(TABLE, query.newest_first("sys_updated_on")), MOST_CANDIDATES).await?;
    let mut gaps = Gaps::default();
    let rows = gaps.rows("candidates", Ok(found), &format!("only the {MOST_CANDIDATES} newest were ranked"))?;
    let titles: Vec<_> = rows.iter().map(|row| Bag::new(row.label("short_description"), "")).collect();
    let mut ranked: Vec<_> =
        compare(&Bag::new(text, ""), &titles).into_iter().map(|(score, _)| score).zip(&rows).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = ranked.into_iter().filter(|(score, _)| *score > 0.2).take(MOST_RELATED);
    Ok((best.map(|(_, row)| layout.listed(row, &identity.clock, &mut gaps).into()).collect(), gaps))
}

pub fn get_knowledge_article() -> Tool {
    async fn run(cx: Context, NumberArgs { number, get: args }: NumberArgs) -> Result<Value> {
        let number = match read::locator(&cx, &number)? {
            Locator::Name(number) => number,
            // A link may be to any version.
            Locator::SysId(id) => read::find(&cx, TABLE, &id, &[]).await?.value("number").into(),
        };
        let heading =
            Layout::standard(TABLE, LISTED).and(Layout::standard(TABLE, &["version", "kb_category", "author"]));
        let identity = cx.identity().await?;
        let select = heading
            .select(TABLE, live(&cx, &identity).and(Locator::Name(number.clone()).term("number")))
            .also(BODY_FIELDS);
        let (mut rows, base) =
            futures::try_join!(async { Ok(read::rows(&cx, select, 10).await?.rows) }, schema::of(&cx, TABLE))?;
        let row = match (rows.pop(), rows.is_empty()) {
            (Some(row), true) => row,
            (Some(_), false) => {
                return Err(
                    Code::MultipleMatches.error("Several live articles have this number. Use search_knowledge.")
                );
            }
            (None, _) => return Err(not_live(&cx, &number).await?),
        };
        let layout = heading.and(Layout::standard(TABLE, &[body_field(&row)]));
        let got = match row.class().unwrap_or(TABLE) {
            TABLE if args.wants_all(&cx) => args.show(&cx, TABLE, &layout, row).await?,
            // An article made from a template keeps its body in that template's own fields.
            class => {
                let schema = schema::of(&cx, class).await?;
                let own = schema
                    .columns
                    .iter()
                    .filter(|(name, column)| !base.has(name) && matches!(column.kind, Type::Html | Type::Text));
                get(&cx, class, row.sys_id(), layout.with(own.map(|(name, column)| (name.as_str(), column))), &args)
                    .await?
            }
        };
        Ok(got.finish(Object::new()))
    }
    Tool::read("get_knowledge_article", "The live version of one knowledge article, as text.", run).reads_on()
}

async fn not_live(session: &Session, number: &str) -> Result<servicenow::error::Error> {
    let versions = Query::from(Locator::Name(number.into()).term("number")).newest_first("sys_updated_on");
    let found = read::rows(session, Select::new(TABLE, versions, ["workflow_state", "valid_to"]), 10).await?;
    Ok(Code::NotFound.error(match found.rows.first() {
        Some(row) => format!(
            "{} has no live version. Its latest is {}, valid to {}. Search for a current article.",
            quoted(number),
            row.label("workflow_state"),
            row.value("valid_to")
        ),
        None => format!("The article {} is missing, or not visible to you.", quoted(number)),
    }))
}
