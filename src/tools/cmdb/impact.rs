//! What fails with a CI, or what it depends on.

use std::fmt::Write;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use servicenow::error::Result;
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, IDS_PER_QUERY, Row};
use servicenow::session::Session;
use servicenow::text::brief;

use super::relations::{Ci, Direction, Walk, services};
use crate::Object;
use crate::present::identify;
use crate::present::{Gaps, Layout, object};
use crate::tools::{Context, Tool};

/// As many as two requests can name, which keeps each level to one round trip.
const MOST_FOLLOWED: usize = 2 * IDS_PER_QUERY;
const MOST_LISTED: usize = 100;
const MOST_DRAWN: usize = 40;
const MOST_TICKETS: usize = 20;

#[derive(Deserialize, JsonSchema, Clone, Copy, Default, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
enum Way {
    #[default]
    Dependents,
    Dependencies,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Name, sys_id or link
    ci: String,
    /// Default 3
    #[schemars(range(min = 1, max = 8))]
    depth: Option<usize>,
    /// dependents (default): what fails with it; dependencies: what it needs
    direction: Option<Way>,
}

pub fn get_ci_impact() -> Tool {
    let text = "What fails with a CI, or what it depends on: paths, business services, open incidents, coming changes and a Mermaid graph.";
    Tool::read("get_ci_impact", text, run)
}

async fn run(cx: Context, args: Args) -> Result<Value> {
    let (start, identity) = futures::try_join!(read::find(&cx, "cmdb_ci", &args.ci, &[]), cx.identity())?;
    let (direction, way) = match args.direction.unwrap_or_default() {
        Way::Dependents => (Direction::Dependents, "dependents"),
        Way::Dependencies => (Direction::Dependencies, "dependencies"),
    };
    let (mut walk, mut gaps) = (Walk::new([Ci::of(&start)], direction, MOST_FOLLOWED), Gaps::default());
    while walk.depth < args.depth.unwrap_or(3) && !walk.frontier().is_empty() && walk.reached.len() < MOST_FOLLOWED {
        walk.advance(&cx).await?;
    }
    if walk.capped || walk.reached.len() >= MOST_FOLLOWED {
        gaps.add(
            "affected",
            format!("over {MOST_FOLLOWED} CIs or 1000 relations at one level; all counts are at least these"),
        );
    } else if walk.hidden {
        gaps.add("affected", "some relations are hidden from this user");
    } else if walk.reached.len() > MOST_LISTED + 1 {
        gaps.add("affected", format!("only the nearest {MOST_LISTED} are listed; ask again from one of them"));
    }
    if !walk.frontier().is_empty() {
        cx.note(format!("The CIs at depth {} were not followed further.", walk.depth));
    }

    let ids = walk.ids();
    let incident = Layout::standard("incident", &["number", "short_description", "priority", "state", "cmdb_ci"]);
    let change = Layout::standard(
        "change_request",
        &["number", "short_description", "state", "cmdb_ci", "start_date", "end_date"],
    );
    let open = incident.select("incident", Query::open("incident").by_name("priority"));
    let coming = Query::open("change_request").and(Term::time("end_date", Op::Ge, cx.now())).oldest_first("start_date");
    let (incidents, changes, services) = futures::join!(
        read::rows_for(&cx, open, "cmdb_ci", &ids, MOST_TICKETS),
        read::rows_for(&cx, change.select("change_request", coming), "cmdb_ci", &ids, MOST_TICKETS),
        services(&cx, &walk),
    );
    let incidents = gaps.rows("open_incidents", incidents, "use list_incidents with ci")?;
    let changes = gaps.rows("coming_changes", changes, "use list_change_requests with ci")?;
    let (services, missing) = services?;
    gaps.merge(missing);

    let mut result = object([("record", heading(&cx, &start).into()), ("direction", way.into())]);
    let count_at = |depth: usize| walk.reached.values().filter(|one| one.depth == depth).count();
    let describe = |one: &super::relations::Reached| json!({"name": one.ci.name, "sys_class_name": one.ci.class_label, "depth": one.depth, "relation": one.relation, "path": walk.path(one)});
    result.insert("affected".into(), walk.reached.values().skip(1).take(MOST_LISTED).map(describe).collect());
    result.extend(object([
        ("count_by_depth", (1..=walk.depth).map(count_at).take_while(|count| *count > 0).collect()),
        ("business_services", services.into()),
        ("open_incidents", incident.list(&incidents, &identity.clock, &mut gaps).into()),
        ("coming_changes", change.list(&changes, &identity.clock, &mut gaps).into()),
        ("mermaid", mermaid(&walk, direction).into()),
    ]));
    Ok(gaps.close(result))
}

fn heading(session: &Session, ci: &Row) -> Object {
    let mut record =
        object(["name", "sys_class_name", "operational_status"].map(|field| (field, ci.label(field).into())));
    identify(session, &mut record, "cmdb_ci", ci);
    record
}

/// Arrows point from a CI to what it needs.
fn mermaid(walk: &Walk, direction: Direction) -> String {
    // Mermaid reads `#35;` as a character, so no name can end its label or start a directive.
    let label = |text: &str| -> String {
        let plain = |c: char| c.is_alphanumeric() || " -_.,/…".contains(c);
        brief(text, 60).chars().map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) }).collect()
    };
    let mut graph = String::from("graph TD");
    for (index, one) in walk.reached.values().enumerate().take(MOST_DRAWN) {
        let (node, from) = (format!("n{index}[\"{}\"]", label(&one.ci.name)), format!("n{}", one.from));
        let arrow = format!("-->|\"{}\"|", label(&one.relation));
        match direction {
            _ if index == 0 => write!(graph, "\n{node}"),
            Direction::Dependents => write!(graph, "\n{node} {arrow} {from}"),
            Direction::Dependencies => write!(graph, "\n{from} {arrow} {node}"),
        }
        .ok();
    }
    if walk.reached.len() > MOST_DRAWN {
        write!(graph, "\nmore[\"and {} more\"]", walk.reached.len() - MOST_DRAWN).ok();
    }
    graph
}
