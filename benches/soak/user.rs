//! One user's calls, and the model of what the instance holds for them.

use std::sync::atomic::Ordering;

use fastrand::Rng;
use futures::future::join_all;
use serde_json::{Value, json};

use crate::desk::DeskWrite;
use crate::{CALLS_PER_FAULT, World};

/// Every call is a valid one, so any other error blames the user for the instance's fault.
const HONEST_FAILURES: [&str; 6] =
    ["E_NOT_FOUND", "E_OUTCOME_UNKNOWN", "E_QUERY_IGNORED", "E_RATE_LIMITED", "E_TIMEOUT", "E_UNAVAILABLE"];

/// What the answers so far say about one write.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Absent,
    Unknown,
    Written,
}

struct Incident {
    title: String,
    claim: Claim,
    /// Empty until an answer gives it.
    number: String,
    notes: Vec<(String, Claim)>,
}

pub struct User {
    name: String,
    /// An agent may read and edit every incident, and anyone else only read and comment on their own.
    agent: bool,
    token: String,
    rng: Rng,
    incidents: Vec<Incident>,
    desk_writes: Vec<(DeskWrite, Claim)>,
}

impl User {
    pub fn new(world: &World, index: usize, rng: Rng) -> Self {
        let (name, agent) = (format!("soak{index}x"), index.is_multiple_of(4));
        world.sim.add_user(&name, if agent { &["itil"] } else { &[] }, json!({}));
        Self { token: world.sim.mint_token(&name), name, agent, rng, incidents: Vec::new(), desk_writes: Vec::new() }
    }

    pub async fn act(&mut self, world: &World) {
        let known = self.incidents.iter().rposition(|incident| !incident.number.is_empty());
        match (self.rng.u8(..100), known) {
            (..4, _) | (_, None) => self.create(world).await,
            (4..12, Some(latest)) => self.note(world, latest).await,
            (12..17, Some(latest)) => self.update(world, latest).await,
            (17..40, Some(latest)) if self.agent => self.desk_write(world, latest).await,
            (17..50, Some(latest)) => self.get(world, latest).await,
            (50..80, Some(latest)) => self.list(world, latest).await,
            (80..90, _) => self.pry(world).await,
            _ => {
                if let Ok(me) = self.call(world, "whoami", &json!({})).await {
                    assert_eq!(me["record"]["user_name"], self.name);
                }
            }
        }
    }

    async fn call(&mut self, world: &World, tool: &str, arguments: &Value) -> Result<Value, String> {
        let replica = self.rng.usize(..2);
        self.call_each(world, &[replica], tool, arguments).await.remove(0)
    }

    /// Sends the same call to each of these replicas at once.
    async fn call_each(
        &mut self,
        world: &World,
        replicas: &[usize],
        tool: &str,
        arguments: &Value,
    ) -> Vec<Result<Value, String>> {
        for _ in replicas {
            if world.calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(CALLS_PER_FAULT) {
                world.break_something(&mut self.rng);
            }
        }
        let outcomes = join_all(replicas.iter().map(|replica| self.send(world, *replica, tool, arguments))).await;
        if outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(|code| code == "HTTP 401")) {
            self.token = world.sim.mint_token(&self.name);
        }
        outcomes
    }

    /// The result, or the error's code.
    async fn send(&self, world: &World, replica: usize, tool: &str, arguments: &Value) -> Result<Value, String> {
        let url = format!("{}/mcp", world.replicas.lock()[replica]);
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}});
        let exchange = async {
            let reply = world.http.post(url).bearer_auth(&self.token).json(&message).send().await?;
            reqwest::Result::Ok((reply.status().as_u16(), reply.text().await?))
        };
        let outcome = match exchange.await {
            Err(_) => Err("no reply".into()),
            Ok((401, _)) => Err("HTTP 401".into()),
            Ok((status, text)) => {
                let others = text.replace(&self.name, "");
                assert!(self.agent || !others.contains("soak"), "{} was shown another user's data: {text}", self.name);
                assert_eq!(status, 200, "{text}");
                let reply: Value = serde_json::from_str(&text).unwrap();
                let result: Value =
                    serde_json::from_str(reply["result"]["content"][0]["text"].as_str().unwrap()).unwrap();
                assert!(
                    result["error"]["code"].as_str().is_none_or(|code| HONEST_FAILURES.contains(&code)),
                    "{arguments}: {result}"
                );
                result["error"]["code"].as_str().map(String::from).map_or(Ok(result), Err)
            }
        };
        let kind = if arguments["confirm"] == true { "write" } else { "read" };
        let said = outcome.as_ref().map_or_else(String::as_str, |result| result["status"].as_str().unwrap_or("ok"));
        world.count(format!("{kind}: {said}"));
        outcome
    }

    /// Writes, and repeats the call as clients do: at once after most failures, now and then after a success, and half
    /// the time while the first is still in flight.
    async fn write(&mut self, world: &World, tool: &str, arguments: Value) -> (Claim, Value) {
        let (mut claim, mut record) = (Claim::Absent, Value::Null);
        let home = self.rng.usize(..2);
        let shares_claims = world.shares_claims.load(Ordering::Relaxed);
        world.count(format!("tool {tool}"));
        loop {
            let twins = 0..self.rng.usize(1..=2);
            let replicas: Vec<_> = twins.map(|_| if shares_claims { self.rng.usize(..2) } else { home }).collect();
            let mut outcomes = self.call_each(world, &replicas, tool, &arguments).await;
            // A repeat is judged after the twin that it may have found.
            outcomes.sort_by_key(|outcome| {
                outcome.as_ref().map_or(0, |result| 1 + u8::from(result["status"] == "already_done"))
            });
            for outcome in outcomes {
                match outcome {
                    Ok(result) if result["status"] == "partial" || result["status"] == "pending" => {
                        claim = claim.max(Claim::Unknown)
                    }
                    Ok(result) => {
                        let impossible = if result["status"] == "done" { Claim::Written } else { Claim::Absent };
                        assert_ne!(claim, impossible, "{arguments} is now {result}");
                        (claim, record) = (Claim::Written, result["record"].clone());
                    }
                    Err(code) if code == "E_OUTCOME_UNKNOWN" || code == "no reply" => claim = claim.max(Claim::Unknown),
                    Err(_) => {}
                }
            }
            if self.rng.u8(..10) >= if claim == Claim::Written { 1 } else { 7 } {
                return (claim, record);
            }
        }
    }

    async fn desk_write(&mut self, world: &World, index: usize) {
        let write = DeskWrite::choose(&world.sim, &mut self.rng, &self.name, &self.incidents[index].number);
        let (claim, _) = self.write(world, write.tool, write.arguments.clone()).await;
        self.desk_writes.push((write, claim));
    }

    async fn create(&mut self, world: &World) {
        let title = format!("{} incident {}", self.name, self.incidents.len());
        let (claim, record) =
            self.write(world, "create_incident", json!({"short_description": title, "confirm": true})).await;
        let number = record["number"].as_str().unwrap_or_default().to_owned();
        if claim == Claim::Written {
            assert_eq!(world.sim.get("incident", &number).unwrap()["short_description"], title);
            *world.latest.lock() = (number.clone(), self.name.clone());
        }
        self.incidents.push(Incident { title, claim, number, notes: Vec::new() });
    }

    async fn note(&mut self, world: &World, index: usize) {
        let Incident { number, notes, .. } = &self.incidents[index];
        let note = format!("{} note {}", self.name, notes.len());
        let arguments = json!({"number": number, "note": note, "customer_visible": true, "confirm": true});
        let (claim, _) = self.write(world, "add_work_note", arguments).await;
        self.incidents[index].notes.push((note, claim));
    }

    async fn update(&mut self, world: &World, index: usize) {
        let (number, text) = (self.incidents[index].number.clone(), format!("{} {}", self.name, self.rng.u64(..)));
        let (claim, _) =
            self.write(world, "update_incident", json!({"number": number, "description": text, "confirm": true})).await;
        agree(claim, usize::from(world.sim.get("incident", &number).unwrap()["description"] == text), &text);
    }

    async fn get(&mut self, world: &World, index: usize) {
        let arguments = json!({"number": self.incidents[index].number});
        let result = match self.call(world, "get_incident", &arguments).await {
            Ok(result) => result,
            Err(code) => return assert_ne!(code, "E_NOT_FOUND", "{arguments}"),
        };
        let (Incident { title, notes, .. }, record) = (&self.incidents[index], &result["record"]);
        assert_eq!(record["short_description"], *title);
        for (note, claim) in notes {
            agree(
                *claim,
                record["comments"].as_array().into_iter().flatten().filter(|entry| entry["text"] == *note).count(),
                note,
            );
        }
    }

    async fn list(&mut self, world: &World, index: usize) {
        let Ok(result) = self.call(world, "list_incidents", &json!({"caller": "me"})).await else { return };
        let titles: Vec<_> = result["records"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["short_description"].as_str().unwrap())
            .collect();
        assert!(titles.iter().all(|title| title.starts_with(&self.name)), "{} got {result}", self.name);
        assert!(
            result["has_more"] == true || titles.contains(&self.incidents[index].title.as_str()),
            "{} got {result}",
            self.name
        );
    }

    /// Asks for the incident that somebody has just made.
    async fn pry(&mut self, world: &World) {
        let (number, owner) = world.latest.lock().clone();
        if let Ok(result) = self.call(world, "get_incident", &json!({"number": number})).await {
            assert!(self.agent || owner == self.name, "{} read {result}", self.name);
            assert_eq!(result["record"]["number"], number);
        }
    }

    /// Holds every claim against what the instance has stored, and counts them.
    pub fn audit(&self, world: &World) -> usize {
        for Incident { title, claim, number, notes } in &self.incidents {
            agree(*claim, world.sim.query("incident", &format!("short_description={title}")).len(), title);
            for (note, claim) in notes {
                agree(
                    *claim,
                    world.sim.journal("incident", number, "comments").iter().filter(|text| *text == note).count(),
                    note,
                );
            }
        }
        for (write, claim) in &self.desk_writes {
            agree(*claim, write.copies(&world.sim), &write.arguments.to_string());
        }
        self.desk_writes.len() + self.incidents.iter().map(|incident| 1 + incident.notes.len()).sum::<usize>()
    }
}

fn agree(claim: Claim, stored: usize, what: &str) {
    let possible =
        matches!((claim, stored), (Claim::Absent | Claim::Unknown, 0) | (Claim::Written | Claim::Unknown, 1));
    assert!(possible, "the answers say that '{what}' is {claim:?}, but it is there {stored} times");
}
