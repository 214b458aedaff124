//! Every read, with each of its requests failed in turn, is an error or names its gap. It is never quietly smaller.

use futures::{StreamExt, stream};
use serde_json::Value;
use snowgate::tools::Toolset;
use snowgate_sim::Fault;

use super::faults::{AT_ONCE, Aim, assert_none, before_it_runs, rehearse};
use super::sample::Sample;
use super::snapshots::steady;
use super::stage::Prepared;

super::for_each_toolset!(failures_are_told);

async fn failures_are_told(samples: Vec<Sample>) {
    let ways = before_it_runs();
    let mut violations = Vec::new();
    for (index, sample) in samples.iter().filter(|sample| sample.stands.is_none()).enumerate() {
        let prepared = Prepared::new(sample).await;
        let (whole, mut aims) = rehearse(&prepared).await;
        // This request is the simulated page's own, with which it draws its form.
        aims.retain(|aim| {
            !(sample.definition().toolset == Toolset::Browser && aim.request.path.contains("/incident/"))
        });
        let whole = steady(whole);
        // Every request fails in one way, and the ways take turns. With EVERY_WAY set, it fails in each.
        let count = if std::env::var_os("EVERY_WAY").is_some() { ways.len() } else { 1 };
        let ways = &ways;
        let cases =
            aims.iter().flat_map(|aim| (0..count).map(move |n| (aim, &ways[(index + aim.place + n) % ways.len()])));
        let found = stream::iter(cases).map(|(aim, way)| play(&prepared, &whole, aim, way)).buffered(AT_ONCE);
        violations.extend(found.collect::<Vec<_>>().await.into_iter().flatten());
    }
    assert_none(&violations);
}

async fn play(prepared: &Prepared<'_>, whole: &Value, aim: &Aim, (way, fault): &(String, Fault)) -> Option<String> {
    let stage = prepared.stage().await;
    let arguments = prepared.final_arguments(&stage).await;
    aim.fail(&stage, fault.clone());
    let result = steady(stage.call(prepared.sample.tool, arguments).await);
    let names_a_new_gap = result["incomplete"]
        .as_object()
        .is_some_and(|gaps| gaps.iter().any(|(part, why)| whole["incomplete"][part] != *why));
    // These say that nothing is there, or that the caller is at fault, which a failed request does not show.
    let misleads = ["E_NOT_FOUND", "E_INVALID_PARAMS", "E_ACL"].iter().any(|code| result["error"]["code"] == *code);
    let reports_it = result.to_string().contains(r#""state":"failed""#);
    let is_told = result == *whole || names_a_new_gap || reports_it || (result.get("error").is_some() && !misleads);
    let shown: String = result.to_string().chars().take(300).collect();
    (!is_told).then(|| format!("{}, {aim}, {way}: {shown}", prepared.sample.name()))
}
