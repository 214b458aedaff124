//! How often the analysis tools find a planted cause and a planted twin, beside the naive answers.

use serde_json::{Value, json};
use snowgate_sim::{Options, Scale, Sim};

use crate::client::Client;
use crate::process::Server;

const INSTANCES: u64 = 5;
const INCIDENTS: usize = 10_000;

pub async fn run(seed: u64) {
    // For each of: our first change, the latest change on the CI, our top five, the text search's top five.
    let (mut hits, mut cases) = ([0; 4], 0);
    for seed in seed..seed + INSTANCES {
        let sim =
            Sim::start(Options { generate: Some(Scale { incidents: INCIDENTS, seed }), ..Options::default() }).unwrap();
        let gateway = Server::gateway(sim.url()).await;
        let client = Client::connect(&gateway.url).await;
        for planted in sim.planted() {
            let (subject, number) =
                (sim.get("incident", &planted.incident).unwrap(), json!({"number": planted.incident}));
            let field = |name: &str| subject[name].as_str().unwrap().to_owned();
            let ours =
                async |tool: &str| client.json("agent", tool, &number).await["records"].as_array().unwrap().clone();
            let latest =
                format!("cmdb_ci={}^start_date<={}^ORDERBYDESCstart_date", field("cmdb_ci"), field("opened_at"));
            let search = format!(
                "IR_AND_OR_QUERY={}^number!={}^ORDERBYDESCir_query_score",
                field("short_description"),
                planted.incident
            );
            let answers: [(Vec<Value>, usize, &String); 4] = [
                (ours("correlate_changes_to_incident").await, 1, &planted.cause),
                (sim.query("change_request", &latest), 1, &planted.cause),
                (ours("find_similar_incidents").await, 5, &planted.twin),
                (sim.query("incident", &search), 5, &planted.twin),
            ];
            for (hit, (records, top, truth)) in hits.iter_mut().zip(answers) {
                *hit += usize::from(records.iter().take(top).any(|record| record["number"] == **truth));
            }
            cases += 1;
        }
    }
    let [change, latest, twin, search] = hits.map(|hit| hit * 100 / cases);
    println!("\n## Answer quality, on {cases} planted incidents\n\n| Question | Snowgate | Naive |\n|---|--:|--:|");
    println!(
        "| The true change is first | {change}% | {latest}% |\n| The true twin is in the top five | {twin}% | {search}% |"
    );
}
