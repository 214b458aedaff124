//! Every write, with each of its requests failed in turn and resent in flight, is held against what was stored.

use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::Value;
use snowgate_sim::Fault;

use super::faults::{AT_ONCE, Aim, after_it_ran, assert_none, before_it_runs, rehearse};
use super::sample::Sample;
use super::stage::{Prepared, Stage};
use crate::harness::eventually;

/// How long the first request is held up, for its twin to arrive meanwhile.
const IN_FLIGHT: Duration = Duration::from_millis(400);
/// What an instance writes for itself when it is merely used.
const BOOKKEEPING: [&str; 1] = ["syslog"];

super::for_each_toolset!(outcomes_are_true);

enum Trial {
    /// The request fails in this way.
    Fail(String, Fault),
    /// The request takes effect, its reply is lost, and the instance answers nothing more.
    Outage,
    /// The call is sent again while the request is on its way.
    Resend,
}

async fn outcomes_are_true(samples: Vec<Sample>) {
    let mut violations = Vec::new();
    for sample in samples.iter().filter(|sample| sample.stands.is_some()) {
        let prepared = Prepared::new(sample).await;
        let (_, aims) = rehearse(&prepared).await;
        let cases = aims.iter().flat_map(|aim| trials(aim).into_iter().map(move |trial| (aim, trial)));
        let found = stream::iter(cases).map(|(aim, trial)| play(&prepared, aim, trial)).buffered(AT_ONCE);
        violations.extend(found.concat().await);
    }
    assert_none(&violations);
}

/// To a read it makes no difference whether it ran.
fn trials(aim: &Aim) -> Vec<Trial> {
    let fail = |(way, fault)| Trial::Fail(way, fault);
    let mut trials: Vec<_> = before_it_runs().into_iter().map(fail).collect();
    if !aim.reads() {
        trials.extend(after_it_ran().into_iter().map(fail));
        trials.extend([Trial::Outage, Trial::Resend]);
    }
    trials
}

async fn play(prepared: &Prepared<'_>, aim: &Aim, trial: Trial) -> Vec<String> {
    let stage = prepared.stage().await;
    let arguments = prepared.final_arguments(&stage).await;
    let call = async || stage.call(prepared.sample.tool, arguments.clone()).await;
    let sim = aim.sim(&stage);
    let (way, results) = match trial {
        Trial::Fail(way, fault) => {
            aim.fail(&stage, fault);
            (way, vec![call().await])
        }
        Trial::Outage => {
            aim.fail(&stage, Fault::DisconnectAfter);
            sim.inject(Fault::BadGateway.on("", "").skip(aim.place + 1).always());
            ("an outage afterwards".into(), vec![call().await])
        }
        Trial::Resend => {
            sim.record();
            aim.fail(&stage, Fault::Latency(IN_FLIGHT));
            let twin = async {
                eventually("the request is on its way", async || sim.requests().len() > aim.place).await;
                call().await
            };
            ("a twin".into(), <[Value; 2]>::from(tokio::join!(call(), twin)).into())
        }
    };
    let describe = |result: &Value| {
        let broken = broken_promise(prepared, &stage, result)?;
        let result: String = result.to_string().chars().take(200).collect();
        Some(format!("{}, {aim}, {way}: {broken}: {result}", prepared.sample.name()))
    };
    results.iter().find_map(describe).into_iter().collect()
}

fn broken_promise(prepared: &Prepared, stage: &Stage, result: &Value) -> Option<String> {
    let stands = prepared.sample.stands.unwrap()(stage);
    let mut changed = stage.sim.tables_changed_since(&prepared.original.sim);
    changed.retain(|table| !BOOKKEEPING.contains(&table.as_str()));
    let wrote = stands > 0 || !changed.is_empty();
    if stands > 1 {
        return Some(format!("it stands {stands} times"));
    }
    match result["error"]["code"].as_str().or(result["status"].as_str()) {
        Some("done" | "already_done") => (stands == 0).then(|| "it is not on the instance".into()),
        Some("partial") => (!wrote).then(|| "no part of it is on the instance".into()),
        Some("pending" | "E_OUTCOME_UNKNOWN" | "E_COMMAND_FAILED") => None,
        Some(code) if code.starts_with("E_") => {
            wrote.then(|| format!("{code} promises that nothing was written, but {changed:?} changed"))
        }
        _ => Some("this is no outcome of a write".into()),
    }
}
