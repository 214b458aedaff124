//! Records made from a seed: the demo's past months, and large instances with planted causes.

use std::{collections::HashMap, sync::Arc};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::json;

use super::{parse, plant};
use crate::{
    clock,
    context::Context,
    store::{Db, Row},
    switches::Switches,
    user::User,
    write,
};

const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;

#[derive(Debug, Clone, Copy)]
pub struct Scale {
    /// CIs, changes and users are added in proportion.
    pub incidents: usize,
    pub seed: u64,
}

/// A generated incident and the truth about it. Each field is a record's number.
#[derive(Debug, Clone)]
pub struct Planted {
    pub incident: String,
    /// The change that caused it, on its CI or on something that the CI depends on.
    pub cause: String,
    /// A change that is closer in time and had nothing to do with it.
    pub innocent_change: String,
    /// An earlier incident with the same fault on the same system, in other words.
    pub twin: String,
    /// An incident in nearly the same words on another system.
    pub look_alike: String,
}

#[derive(Default)]
pub struct Generated {
    pub planted: Vec<Planted>,
    pub hub: Option<String>,
}

/// `data/vocabulary.toml`
#[derive(Deserialize)]
struct Vocabulary {
    areas: Vec<String>,
    products: Vec<String>,
    changes: Vec<String>,
    demo_items: Vec<String>,
    faults: Vec<Problem>,
}

#[derive(Deserialize)]
struct Problem {
    category: String,
    group: String,
    /// Ways in which people report it. `{}` is the CI's name.
    reports: Vec<String>,
    detail: String,
    fix: String,
}

/// A business service and the CIs behind it.
struct System {
    application: Arc<Row>,
    database: Arc<Row>,
    servers: [Arc<Row>; 2],
    /// Depends on the application, so a change to it cannot break the application.
    consumer: Arc<Row>,
}

struct Generator<'a> {
    db: &'a mut Db,
    /// By CI, the fault that is kept for planting there. Routine incidents avoid it, so that a planted twin is the only one.
    reserved: HashMap<String, &'a Problem>,
    words: &'a Vocabulary,
    random: Rng,
    now: Timestamp,
    callers: Vec<String>,
    /// Each group's sys_id, and those of its members, by its name.
    groups: HashMap<String, (String, Vec<String>)>,
    blanks: HashMap<&'static str, Row>,
    next_number: usize,
}

/// Three months of finished work around the demo's stories, and a few tickets that are still open.
pub fn history(db: &mut Db) -> Result<(), String> {
    let words = parse(include_str!("../../data/vocabulary.toml"))?;
    let mut generator = Generator::new(db, &words, 3, 9_000);
    let items = words.demo_items.iter().map(|name| plant::locate(generator.db, "cmdb_ci", name));
    generator.background(&items.collect::<Result<Vec<_>, _>>()?, 200, 3 * DAY, 90 * DAY);
    Ok(())
}

pub fn estate(db: &mut Db, scale: Scale) -> Result<Generated, String> {
    let words = parse(include_str!("../../data/vocabulary.toml"))?;
    db.random = Rng::with_seed(scale.seed ^ 0x5eed_5eed);
    for n in 0..scale.incidents / 200 {
        plant::user(db, &format!("user{n}"), &[], &json!({"first_name": "User", "last_name": n.to_string()}))?;
    }
    let mut generator = Generator::new(db, &words, scale.seed, 1_000_000);
    let hub = generator.item("cmdb_ci_ip_switch", "dc-core-switch");
    let systems: Vec<_> = (0..(scale.incidents / 200).max(20)).map(|n| generator.system(n, &hub)).collect();
    for n in 0..(scale.incidents / 40).clamp(1_200, 5_000) {
        let workstation = generator.item("cmdb_ci_computer", &format!("ws-{n:05}"));
        generator.relate(&workstation, "Connects to::Connected by", &hub);
    }
    let items = systems
        .iter()
        .flat_map(|system| [&system.application, &system.application, &system.database, &system.servers[0]]);
    generator.background(&items.cloned().collect::<Vec<_>>(), scale.incidents, 0, 365 * DAY);
    let planted =
        (0..systems.len().min(100)).map(|n| generator.plant(&systems[n], &systems[(n + 7) % systems.len()])).collect();
    Ok(Generated { planted, hub: Some(hub.id().to_owned()) })
}

impl<'a> Generator<'a> {
    fn new(db: &'a mut Db, words: &'a Vocabulary, seed: u64, next_number: usize) -> Self {
        let mut people: Vec<_> =
            db.rows("sys_user").filter(|user| user.is("active") && user.get("user_name") != "admin").collect();
        people.sort_by_key(|user| user.serial);
        let callers = people.iter().map(|user| user.id().to_owned()).collect();
        let groups = db.rows("sys_user_group").map(|group| {
            let members = db.find("sys_user_grmember", "group", group.id());
            (
                group.get("name").to_owned(),
                (group.id().to_owned(), members.iter().map(|row| row.get("user").to_owned()).collect()),
            )
        });
        let groups = groups.collect();
        Self {
            db,
            reserved: HashMap::new(),
            words,
            random: Rng::with_seed(seed),
            now: Timestamp::now(),
            callers,
            groups,
            blanks: HashMap::new(),
            next_number,
        }
    }

    fn pick<'b, T>(&mut self, items: &'b [T]) -> &'b T {
        &items[self.random.usize(..items.len())]
    }

    /// A time this many minutes ago.
    fn ago(&self, minutes: i64) -> String {
        clock::stored(self.now - SignedDuration::from_mins(minutes))
    }

    /// Stores a row without the rules, which would take too long for so many.
    fn add(&mut self, table: &'static str, fields: &[(&str, &str)]) -> Arc<Row> {
        let (id, created) = (self.db.new_id(), self.ago(400 * DAY));
        let blank = self.blanks.entry(table).or_insert_with(|| {
            let blank =
                write::blank(&Context::new(self.db, &User::system(), Switches::default()), &self.db.schema[table]);
            let by = [("sys_created_by", "system"), ("sys_updated_by", "system"), ("sys_mod_count", "0")];
            blank.with(by.into_iter().chain([("sys_created_on", created.as_str()), ("sys_updated_on", &created)]))
        });
        self.db.put(blank.with(fields.iter().copied().chain([("sys_id", id.as_str())])))
    }

    fn task(&mut self, table: &'static str, prefix: &str, opened: i64, fields: &[(&str, &str)]) -> Arc<Row> {
        self.next_number += 1;
        let (number, opened) = (format!("{prefix}{:07}", self.next_number), self.ago(opened));
        let common = [
            ("number", number.as_str()),
            ("task_effective_number", &number),
            ("opened_at", &opened),
            ("sys_created_on", &opened),
            ("sys_updated_on", &opened),
        ];
        self.add(table, &[&common, fields].concat())
    }

    fn item(&mut self, class: &'static str, name: &str) -> Arc<Row> {
        self.add(class, &[("name", name), ("environment", "Production")])
    }

    fn relate(&mut self, parent: &Row, kind: &str, child: &Row) {
        let kind = self.db.first("cmdb_rel_type", "name", kind);
        self.add(
            "cmdb_rel_ci",
            &[("parent", parent.id()), ("child", child.id()), ("type", kind.as_ref().map_or("", |kind| kind.id()))],
        );
    }

    fn system(&mut self, n: usize, hub: &Row) -> System {
        let Vocabulary { areas, products, .. } = self.words;
        let name = format!("{} {} {}", areas[n % areas.len()], products[n / areas.len() % products.len()], n + 1);
        let host = name.to_lowercase().replace(' ', "-");
        let service = self.item("cmdb_ci_service_auto", &format!("{name} Service"));
        let system = System {
            application: self.item("cmdb_ci_appl", &name),
            database: self.item("cmdb_ci_db_postgresql_instance", &format!("{host}-db")),
            servers: ["app", "data"].map(|role| self.item("cmdb_ci_linux_server", &format!("{host}-{role}-01"))),
            consumer: self.item("cmdb_ci_appl", &format!("{name} Reports")),
        };
        let System { application, database, servers, consumer } = &system;
        let fault = self.pick(&self.words.faults);
        self.reserved.extend([application, database, &servers[0]].map(|item| (item.id().to_owned(), fault)));
        for (parent, child) in [(&service, application), (application, database), (consumer, application)] {
            self.relate(parent, "Depends on::Used by", child);
        }
        for (software, server) in [application, database].into_iter().zip(servers) {
            self.relate(software, "Runs on::Runs", server);
            self.relate(server, "Connects to::Connected by", hub);
            for member in [software, server] {
                self.add("svc_ci_assoc", &[("service_id", service.id()), ("ci_id", member.id())]);
            }
        }
        system
    }

    /// Incidents on these CIs between two ages, and a change for every ten of them.
    fn background(&mut self, items: &[Arc<Row>], incidents: usize, youngest: i64, oldest: i64) {
        let step = (oldest - youngest) as f64 / incidents as f64;
        for n in 0..incidents {
            let age = oldest - ((n as f64 + self.random.f64()) * step) as i64;
            let (item, mut problem) = (self.pick(items), self.pick(&self.words.faults));
            while self.reserved.get(item.id()).is_some_and(|reserved| std::ptr::eq(*reserved, problem)) {
                problem = self.pick(&self.words.faults);
            }
            let (report, open) = (self.pick(&problem.reports), age < DAY || (age < 14 * DAY && self.random.bool()));
            self.incident(item, problem, report, age, open);
            if n % 10 == 0 {
                let item = self.pick(items);
                self.change(item, age.max(HOUR), "3");
            }
        }
    }

    fn incident(&mut self, item: &Row, problem: &Problem, report: &str, age: i64, open: bool) -> Arc<Row> {
        let (impact, urgency) = (*self.pick(&[1, 2, 2, 3, 3, 3, 3]), *self.pick(&[2, 2, 3, 3, 3]));
        let [impact, urgency, priority] = [impact, urgency, impact + urgency - 1].map(|level: u8| level.to_string());
        let caller = self.callers[self.random.usize(..self.callers.len())].clone();
        let (group, members) = &self.groups[&problem.group];
        let (group, assignee) = (group.clone(), members[self.random.usize(..members.len())].clone());
        let state = if open {
            *self.pick(&["1", "2", "2", "3"])
        } else if age < 7 * DAY {
            "6"
        } else {
            "7"
        };
        let title = report.replace("{}", item.get("name"));
        let minutes = self.random.i64(20..DAY);
        let (resolved, seconds) = (self.ago(age - minutes), (minutes * 60).to_string());
        let mut fields = vec![
            ("short_description", title.as_str()),
            ("description", &problem.detail),
            ("category", &problem.category),
            ("cmdb_ci", item.id()),
            ("caller_id", &caller),
            ("opened_by", &caller),
            ("assignment_group", &group),
            ("assigned_to", if state == "1" { "" } else { &assignee }),
            ("impact", &impact),
            ("urgency", &urgency),
            ("priority", &priority),
            ("state", state),
            ("incident_state", state),
            ("hold_reason", if state == "3" { "1" } else { "" }),
            ("contact_type", *self.pick(&["email", "phone", "self-service"])),
            ("reassignment_count", *self.pick(&["0", "0", "0", "1", "2"])),
        ];
        if !open {
            fields.extend([
                ("close_code", "Solution provided"),
                ("close_notes", &problem.fix),
                ("calendar_stc", &seconds),
            ]);
            fields.extend([
                ("resolved_at", resolved.as_str()),
                ("resolved_by", &assignee),
                ("sys_updated_on", &resolved),
            ]);
        }
        if state == "7" {
            fields.extend([("active", "false"), ("closed_at", &resolved), ("closed_by", &assignee)]);
        }
        self.task("incident", "INC", age, &fields)
    }

    /// A change that ended, or would have, this many minutes ago. State 3 is closed, and 4 cancelled.
    fn change(&mut self, item: &Row, ended: i64, state: &str) -> Arc<Row> {
        let title = self.pick(&self.words.changes).replace("{}", item.get("name"));
        let length = self.random.i64(20..50);
        let (start, end) = (self.ago(ended + length), self.ago(ended));
        let (group, members) = self.groups["Application Support"].clone();
        let mut fields = vec![
            ("short_description", title.as_str()),
            ("cmdb_ci", item.id()),
            ("state", state),
            ("active", "false"),
            ("type", *self.pick(&["normal", "normal", "standard"])),
            ("risk", *self.pick(&["2", "3", "3", "4", "4"])),
            ("assignment_group", &group),
            ("opened_by", &members[0]),
            ("requested_by", &members[0]),
            ("start_date", &start),
            ("end_date", &end),
            ("closed_at", &end),
        ];
        if state == "3" {
            fields.extend([
                ("work_start", start.as_str()),
                ("work_end", &end),
                ("close_code", "successful"),
                ("approval", "approved"),
            ]);
        }
        self.task("change_request", "CHG", ended + 5 * DAY, &fields)
    }

    fn plant(&mut self, system: &System, other: &System) -> Planted {
        let System { application, database, servers, consumer } = system;
        let age = self.random.i64(2 * DAY..30 * DAY);
        let problem = self.reserved[application.id()];
        let wording = self.random.usize(..problem.reports.len());
        let (report, reworded) = (&problem.reports[wording], &problem.reports[(wording + 1) % problem.reports.len()]);
        let incident = self.incident(application, problem, report, age, true);

        let lead = self.random.i64(HOUR..8 * HOUR);
        let cause = match self.random.usize(..5) {
            // A change to another system that lists this one among its affected CIs.
            0 => {
                let change = self.change(&other.servers[1], age + lead, "3");
                self.add("task_ci", &[("task", change.id()), ("ci_item", application.id())]);
                change
            }
            n => self.change([application, database, &servers[0], &servers[1]][n - 1], age + lead, "3"),
        };
        let closer = age + self.random.i64(5..lead / 2);
        let innocent = match self.random.usize(..4) {
            0 => self.change(&other.application, closer, "3"),
            1 => self.change(consumer, closer, "3"),
            2 => self.change(application, closer, "4"),
            // Made in answer to the incident.
            _ => self.change(application, age - 55, "3"),
        };
        let (twin_age, twin_item) =
            (age + self.random.i64(10 * DAY..200 * DAY), *self.pick(&[application, application, database]));
        let twin = self.incident(twin_item, problem, reworded, twin_age, false);
        let look_alike = self.incident(&other.application, problem, report, age + DAY, false);
        let [incident, cause, innocent_change, twin, look_alike] =
            [incident, cause, innocent, twin, look_alike].map(|row| row.get("number").to_owned());
        Planted { incident, cause, innocent_change, twin, look_alike }
    }
}
