//! What every write promises, from one table: never twice, never "done" when ignored, and honest about a lost reply.

use serde_json::{Value, json};
use snowgate_sim::{Fault, Sim};

use crate::harness::{EVERYTHING, World};

struct Write {
    tool: &'static str,
    user: &'static str,
    arguments: Value,
    /// The method and part of the path of the request that writes.
    request: (&'static str, &'static str),
    /// How often the write stands on the instance.
    times: fn(&Sim) -> usize,
    /// Makes the instance skip part of the write while it reports success, and names that part.
    ignore: fn(&Sim) -> &'static str,
}

fn protect(sim: &Sim, table: &str, field: &'static str) -> &'static str {
    for operation in ["write", "create"] {
        sim.require_role(operation, &format!("{table}.{field}"), "", "security_admin");
    }
    field
}

fn notes(sim: &Sim, table: &str, number: &str) -> usize {
    sim.journal(table, number, "work_notes").iter().filter(|note| *note == "Planted").count()
}

fn writes() -> Vec<Write> {
    vec![
        Write {
            tool: "create_incident",
            user: "agent",
            arguments: json!({"short_description": "Planted", "description": "Why"}),
            request: ("POST", "/table/incident"),
            times: |sim| sim.query("incident", "short_description=Planted").len(),
            ignore: |sim| protect(sim, "incident", "description"),
        },
        Write {
            tool: "update_incident",
            user: "agent",
            arguments: json!({"number": "INC0010002", "urgency": 1, "values": {"work_notes": "Planted"}}),
            request: ("PATCH", "/table/incident"),
            times: |sim| notes(sim, "incident", "INC0010002"),
            ignore: |sim| protect(sim, "incident", "urgency"),
        },
        Write {
            tool: "add_work_note",
            user: "agent",
            arguments: json!({"number": "INC0010002", "note": "Planted"}),
            request: ("PATCH", "/table/incident"),
            times: |sim| notes(sim, "incident", "INC0010002"),
            ignore: |sim| protect(sim, "incident", "work_notes"),
        },
        Write {
            tool: "update_ticket",
            user: "agent",
            arguments: json!({"number": "TASK0010002", "assigned_to": "me", "note": "Planted"}),
            request: ("PATCH", "/table/sc_task"),
            times: |sim| notes(sim, "sc_task", "TASK0010002"),
            ignore: |sim| protect(sim, "sc_task", "assigned_to"),
        },
        Write {
            tool: "create_ticket",
            user: "agent",
            arguments: json!({"kind": "problem", "short_description": "Planted", "ci": "db-01", "incidents": "INC0010011"}),
            request: ("POST", "/table/problem"),
            times: |sim| sim.query("problem", "short_description=Planted").len(),
            ignore: |sim| protect(sim, "problem", "cmdb_ci"),
        },
        Write {
            tool: "create_ticket",
            user: "agent",
            arguments: json!({"kind": "change", "short_description": "Planted", "ci": "db-01", "template": "Reboot a server"}),
            request: ("POST", "/sn_chg_rest/change/standard"),
            times: |sim| sim.query("change_request", "short_description=Planted").len(),
            ignore: |sim| protect(sim, "change_request", "cmdb_ci"),
        },
        Write {
            tool: "order_catalog_item",
            user: "employee",
            arguments: json!({"item": "Standard Laptop", "variables": {"memory": "16gb", "needed_by": "2030-01-02"}}),
            request: ("POST", "/order_now"),
            times: |sim| sim.query("sc_item_option", "value=16gb").len(),
            ignore: |sim| {
                sim.require_role("create", "sc_item_option", "item_option_new.name=needed_by", "security_admin");
                "needed_by"
            },
        },
        Write {
            tool: "decide_approval",
            user: "agent",
            arguments: json!({"number": "CHG0030005", "decision": "approve", "comment": "Planted"}),
            request: ("PATCH", "/table/sysapproval_approver"),
            times: |sim| sim.query("sys_journal_field", "value=Planted").len(),
            ignore: |sim| protect(sim, "sysapproval_approver", "state"),
        },
        Write {
            tool: "upload_attachment",
            user: "agent",
            arguments: json!({"number": "INC0010002", "file_name": "planted.txt", "text": "Planted"}),
            request: ("POST", "/attachment/file"),
            times: |sim| sim.query("sys_attachment", "file_name=planted.txt").len(),
            ignore: |sim| protect(sim, "sys_attachment", "content_type"),
        },
        Write {
            tool: "create_record",
            user: "agent",
            arguments: json!({"table": "problem", "values": {"short_description": "Planted", "description": "Why"}}),
            request: ("POST", "/table/problem"),
            times: |sim| sim.query("problem", "short_description=Planted").len(),
            ignore: |sim| protect(sim, "problem", "description"),
        },
        Write {
            tool: "update_record",
            user: "agent",
            arguments: json!({"table": "task", "id": "PRB0040001", "values": {"description": "Why", "work_notes": "Planted"}}),
            request: ("PATCH", "/table/problem"),
            times: |sim| notes(sim, "problem", "PRB0040001"),
            ignore: |sim| protect(sim, "problem", "description"),
        },
    ]
}

impl Write {
    async fn confirm(&self, gateway: &crate::harness::Replica) -> crate::harness::Outcome {
        gateway.user(self.user).confirm(self.tool, self.arguments.clone()).await
    }

    fn sent(&self, sim: &Sim) -> usize {
        sim.requests()
            .iter()
            .filter(|request| request.method == self.request.0 && request.path.contains(self.request.1))
            .count()
    }
}

#[tokio::test]
async fn a_preview_writes_nothing_and_a_repeat_on_any_replica_is_recognised() {
    for write in writes() {
        let world = World::with(EVERYTHING).await;
        world.sim.record();
        assert_eq!(world.user(write.user).call(write.tool, write.arguments.clone()).await.ok()["status"], "preview");
        assert_eq!(write.sent(&world.sim), 0, "{}", write.tool);
        assert_eq!(write.confirm(&world).await.ok()["status"], "done", "{}", write.tool);
        assert_eq!(
            write.confirm(&world.replica(EVERYTHING).await).await.ok()["status"],
            "already_done",
            "{}",
            write.tool
        );
        assert_eq!((write.sent(&world.sim), (write.times)(&world.sim)), (1, 1), "{}", write.tool);
    }
}

#[tokio::test]
async fn an_ignored_field_is_never_reported_as_done() {
    for write in writes() {
        let world = World::with(EVERYTHING).await;
        let field = (write.ignore)(&world.sim);
        let outcome = write.confirm(&world).await;
        match outcome.is_error() {
            true => assert!(outcome.error("E_ACL").contains(field), "{}", write.tool),
            false => assert!(
                outcome.ok()["status"] == "partial" && outcome.ok()["not_applied"].get(field).is_some(),
                "{}: {}",
                write.tool,
                outcome.text()
            ),
        }
    }
}

#[tokio::test]
async fn after_a_lost_reply_the_outcome_is_read_and_nothing_is_sent_again() {
    for write in writes() {
        for fault in [Fault::DisconnectAfter, Fault::ErrorAfterCommit, Fault::CutReply] {
            let world = World::with(EVERYTHING).await;
            world.sim.record();
            world.sim.inject(fault.on(write.request.0, write.request.1));
            assert_eq!(write.confirm(&world).await.ok()["status"], "done", "{}", write.tool);
            assert_eq!((write.sent(&world.sim), (write.times)(&world.sim)), (1, 1), "{}", write.tool);
        }
    }
}

#[tokio::test]
async fn a_write_that_may_not_have_arrived_is_unknown_and_safe_to_repeat() {
    for write in writes() {
        let world = World::with(&[EVERYTHING, &[("SNOWGATE_LANDING_TIME", "0")]].concat()).await;
        world.sim.inject(Fault::DisconnectBefore.on(write.request.0, write.request.1));
        write.confirm(&world).await.error("E_OUTCOME_UNKNOWN");
        world.sim.inject(Fault::Throttle { retry_after: Some(1) }.on(write.request.0, write.request.1));
        write.confirm(&world).await.error("E_RATE_LIMITED");
        assert_eq!((write.times)(&world.sim), 0, "{}", write.tool);
        assert_eq!(write.confirm(&world).await.ok()["status"], "done", "{}", write.tool);
        assert_eq!((write.times)(&world.sim), 1, "{}", write.tool);
    }
}

#[tokio::test]
async fn a_token_that_dies_after_the_write_is_no_401_that_would_repeat_it() {
    for write in writes() {
        let world = World::with(EVERYTHING).await;
        world.sim.record();
        world.sim.inject(Fault::ErrorAfterCommit.on(write.request.0, write.request.1));
        world.sim.switch(|switches| switches.latency = std::time::Duration::from_millis(50));
        let expire = async {
            crate::harness::eventually("the write stands", async || (write.times)(&world.sim) == 1).await;
            world.sim.expire_token(&format!("demo-{}", write.user));
        };
        let (outcome, ()) = tokio::join!(write.confirm(&world), expire);
        assert_eq!(outcome.status, 200, "{}", write.tool);
    }
}
