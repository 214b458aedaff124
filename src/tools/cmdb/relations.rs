//! Relations between configuration items, and the way in which a failure travels along each.

use indexmap::IndexMap;
use serde::Deserialize;
use servicenow::error::Result;
use servicenow::names::table_name;
use servicenow::query::{Op, Query, Term};
use servicenow::read::{self, Row, Rows, Select, escape};
use servicenow::session::Session;

use crate::present::Gaps;

/// For each request.
const MOST_RELATIONS: usize = 1_000;
/// In these the parent serves the child. In all others the child serves the parent, as in "Depends on".
const PARENT_SERVES: [&str; 8] =
    ["Powers", "Cools", "Hosts", "Virtualizes", "Feeds", "Sends data to", "Provides", "Used by"];
/// A failure spreads along these from a rack or a room to its contents, but otherwise from the part to the whole.
const CONTAINS: &str = "Contains";
const PLACES: [&str; 5] = ["rack", "datacenter", "room", "zone", "chassis"];
/// These say who looks after what, and carry no failure.
const INERT: [&str; 3] = ["Manages", "Backs up", "DR provided by"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Towards what fails with a CI.
    Dependents,
    /// Towards what a CI needs.
    Dependencies,
}

#[derive(Debug, Clone, Default)]
pub struct Ci {
    pub sys_id: String,
    pub name: String,
    pub class: String,
    pub class_label: String,
}

impl Ci {
    pub fn of(row: &Row) -> Self {
        Self::from_parts(row.sys_id(), row.label("name"), row, "sys_class_name")
    }

    /// The CI that a reference points to, with its class if that was dot-walked.
    pub fn referenced(row: &Row, field: &str) -> Self {
        Self::from_parts(row.value(field), row.label(field), row, &format!("{field}.sys_class_name"))
    }

    fn from_parts(sys_id: &str, name: &str, row: &Row, class: &str) -> Self {
        Self {
            sys_id: sys_id.into(),
            name: name.into(),
            class: row.value(class).into(),
            class_label: row.label(class).into(),
        }
    }

    pub fn is_service(&self) -> bool {
        self.class.starts_with("cmdb_ci_service")
            || matches!(
                self.class.as_str(),
                "service_offering" | "cmdb_ci_query_based_service" | "cmdb_ci_business_app"
            )
    }
}

/// `user` fails when `provider` does.
#[derive(Debug, Clone)]
pub struct Dependency {
    pub user: Ci,
    pub provider: Ci,
    /// As read from `user` to `provider`, such as "Runs on".
    pub relation: String,
}

impl Dependency {
    fn of(row: &Row) -> Option<Self> {
        let (parent, child) = (Ci::referenced(row, "parent"), Ci::referenced(row, "child"));
        let name = row.label("type");
        let (from_parent, from_child) = name.split_once("::").unwrap_or((name, name));
        let is_place = from_parent == CONTAINS && PLACES.iter().any(|place| parent.class.contains(place));
        match from_parent {
            _ if parent.sys_id.is_empty() || child.sys_id.is_empty() || INERT.contains(&from_parent) => None,
            _ if is_place || PARENT_SERVES.contains(&from_parent) => {
                Some(Self { user: child, provider: parent, relation: from_child.into() })
            }
            _ => Some(Self { user: parent, provider: child, relation: from_parent.into() }),
        }
    }

    /// The end that a walk in this direction comes from, and the end that it reaches.
    fn ends(&self, direction: Direction) -> (&Ci, &Ci) {
        match direction {
            Direction::Dependents => (&self.provider, &self.user),
            Direction::Dependencies => (&self.user, &self.provider),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Reached {
    pub ci: Ci,
    pub depth: usize,
    /// The position of the CI from which this one was first reached.
    pub from: usize,
    pub relation: String,
}

/// A breadth-first walk. Each CI is reached once, by a shortest path, so cycles end by themselves.
#[derive(Debug)]
pub struct Walk {
    direction: Direction,
    most: usize,
    pub reached: IndexMap<String, Reached>,
    pub depth: usize,
    /// There were more relations or CIs than we follow.
    pub capped: bool,
    pub hidden: bool,
}

impl Walk {
    pub fn new(starts: impl IntoIterator<Item = Ci>, direction: Direction, most: usize) -> Self {
        let start = |ci: Ci| (ci.sys_id.clone(), Reached { ci, depth: 0, from: 0, relation: String::new() });
        let reached = starts.into_iter().filter(|ci| !ci.sys_id.is_empty()).map(start).collect();
        Self { direction, most, reached, depth: 0, capped: false, hidden: false }
    }

    pub fn ids(&self) -> Vec<&str> {
        self.reached.keys().map(String::as_str).collect()
    }

    /// The CIs of the last level, whose own relations have not been read.
    pub fn frontier(&self) -> Vec<&str> {
        self.reached.values().filter(|one| one.depth == self.depth).map(|one| one.ci.sys_id.as_str()).collect()
    }

    /// Goes one level further, in one round trip.
    pub async fn advance(&mut self, session: &Session) -> Result<()> {
        let relations = relations(session, &self.frontier(), self.direction).await?;
        self.extend(&relations);
        Ok(())
    }

    /// Goes one level further along relations that were already read.
    pub fn extend(&mut self, relations: &Rows) {
        self.capped |= relations.capped;
        self.hidden |= relations.hidden;
        let mut found: Vec<_> = relations.rows.iter().filter_map(Dependency::of).collect();
        // Where not all fit, services matter most.
        found.sort_by_cached_key(|one| {
            (!one.ends(self.direction).1.is_service(), one.ends(self.direction).1.name.clone())
        });
        for dependency in found {
            let (from, to) = dependency.ends(self.direction);
            let from = self.reached.get_full(&from.sys_id).filter(|(_, _, from)| from.depth == self.depth);
            let Some((from, ..)) = from.filter(|_| !self.reached.contains_key(&to.sys_id)) else { continue };
            if self.reached.len() >= self.most {
                self.capped = true;
                break;
            }
            let reached =
                Reached { ci: to.clone(), depth: self.depth + 1, from, relation: dependency.relation.clone() };
            self.reached.insert(to.sys_id.clone(), reached);
        }
        self.depth += 1;
    }

    /// The names from the start to this CI.
    pub fn path<'a>(&'a self, to: &'a Reached) -> Vec<&'a str> {
        let back = std::iter::successors(Some(to), |one| {
            self.reached.get_index(one.from).map(|(_, from)| from).filter(|_| one.depth > 0)
        });
        let mut names: Vec<_> = back.map(|one| one.ci.name.as_str()).collect();
        names.reverse();
        names
    }
}

/// One CI's relations by what they say of it, such as "Depends on" or "Used by".
#[derive(Debug, Default)]
pub struct Neighbours {
    pub by_relation: IndexMap<String, Vec<String>>,
    pub capped: bool,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    outbound_relations: Vec<Row>,
    #[serde(default)]
    inbound_relations: Vec<Row>,
}

/// The relations along which a walk in this direction may leave these CIs.
pub async fn relations(session: &Session, ids: &[&str], direction: Direction) -> Result<Rows> {
    let select = |query| {
        Select::new("cmdb_rel_ci", query, ["parent", "child", "type", "parent.sys_class_name", "child.sys_class_name"])
    };
    let reversed = PARENT_SERVES.into_iter().chain([CONTAINS]).map(|name| Term::new("type", Op::StartsWith, name));
    let (usual, unusual) = match direction {
        Direction::Dependents => ("child", "parent"),
        Direction::Dependencies => ("parent", "child"),
    };
    let (mut all, more) = futures::try_join!(
        read::rows_for(session, select(Query::default()), usual, ids, MOST_RELATIONS),
        read::rows_for(session, select(Query::default().and_any(reversed)), unusual, ids, MOST_RELATIONS),
    )?;
    all.extend(more);
    Ok(all)
}

/// The names of the services that a walk reached, and of those that list a CI which fails along it.
pub async fn services(session: &Session, walk: &Walk) -> Result<(Vec<String>, Gaps)> {
    // What a CI depends on belongs to other services too, which would not fail with it.
    let failing = if walk.direction == Direction::Dependents { walk.ids() } else { Vec::new() };
    let members =
        read::rows_for(session, Select::new("svc_ci_assoc", Query::default(), ["service_id"]), "ci_id", &failing, 500)
            .await;
    let mut gaps = Gaps::default();
    let members = gaps.rows("business_services", members, "ask again from a CI nearer the services")?;
    let walked =
        walk.reached.values().filter(|one| one.depth > 0 && one.ci.is_service()).map(|one| one.ci.name.as_str());
    let names: std::collections::BTreeSet<_> =
        walked.chain(members.iter().map(|row| row.label("service_id"))).collect();
    Ok((names.into_iter().map(String::from).collect(), gaps))
}

/// Through the CMDB Instance API, or from the relation table where that API is closed.
pub async fn neighbours(session: &Session, ci: &Ci, most: usize) -> Result<Neighbours> {
    let target = format!(
        "/api/now/cmdb/instance/{}/{}?sysparm_fields=sys_id&sysparm_relation_limit={}",
        table_name(&ci.class)?,
        escape(&ci.sys_id),
        most + 1
    );
    let mut neighbours = Neighbours::default();
    let mut count = 0;
    let mut add = |row: &Row, is_parent: bool, other: &str| {
        let name = row.label("type");
        let (from_parent, from_child) = name.split_once("::").unwrap_or((name, name));
        count += 1;
        if count <= most {
            let relation = if is_parent { from_parent } else { from_child };
            neighbours.by_relation.entry(relation.into()).or_default().push(row.label(other).into());
        }
    };
    match session.get::<Instance>(target).await {
        Ok(instance) => {
            instance.outbound_relations.iter().for_each(|row| add(row, true, "target"));
            instance.inbound_relations.iter().for_each(|row| add(row, false, "target"));
        }
        Err(error) if error.is_denial() => {
            let either = Query::default().and_any(["parent", "child"].map(|end| Term::eq(end, &ci.sys_id)));
            let found = read::rows(session, Select::new("cmdb_rel_ci", either, ["type"]), most + 1).await?;
            if found.hidden && found.rows.is_empty() {
                return Err(servicenow::error::Code::Acl.error("The relations are closed to this user."));
            }
            for row in &found.rows {
                let is_parent = row.value("parent") == ci.sys_id;
                add(row, is_parent, if is_parent { "child" } else { "parent" });
            }
        }
        Err(error) => return Err(error),
    }
    neighbours.capped = count > most;
    neighbours.by_relation.values_mut().for_each(|names| names.sort());
    Ok(neighbours)
}
