//! What clients see, as files that a change must update on purpose:
//! `INSTA_UPDATE=always cargo test --workspace snapshots`.

use serde_json::{Value, json};

use super::sample::Sample;
use super::stage::Prepared;
use crate::harness::{EVERYTHING, Machine, World};

super::for_each_toolset!(results_are_as_recorded);

async fn results_are_as_recorded(samples: Vec<Sample>) {
    for sample in &samples {
        let prepared = Prepared::new(sample).await;
        let stage = prepared.stage().await;
        let mut steps = Vec::new();
        if sample.stands.is_some() {
            steps.push(stage.call(sample.tool, prepared.arguments()).await);
        }
        steps.push(stage.call(sample.tool, prepared.final_arguments(&stage).await).await);
        assert!(steps.iter().all(|step| step.get("error").is_none()), "{}: {steps:#?}", sample.name());
        if let Some(stands) = sample.stands {
            assert_eq!((stands(&prepared.original), stands(&stage)), (0, 1), "{}", sample.name());
        }
        let text: Vec<_> = steps.into_iter().map(|step| format!("{:#}", steady(step))).collect();
        assert_snapshot(&sample.name(), &text.join("\n"));
    }
}

#[tokio::test]
async fn tool_lists_are_as_recorded() {
    let world = World::with(EVERYTHING).await;
    let lines = |tools: &[Value]| tools.iter().map(|tool| format!("{tool}\n")).collect::<String>();
    assert_snapshot("tools-gateway", &lines(&world.user("admin").tools().await));

    let mut paths = String::new();
    for path in ["/mcp/itsm", "/mcp/desk", "/mcp/employee", "/mcp/agent", "/mcp/readonly"] {
        paths += &format!("{path}: {}\n", world.user("admin").at(path).tool_names().await.join(" "));
    }
    assert_snapshot("tools-by-path", &paths);

    let listed = Machine::with_token(&world.sim, "admin").stdio().request("tools/list", json!({}));
    assert_snapshot("tools-stdio", &lines(listed["tools"].as_array().unwrap()));
}

fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}

/// The value without what differs from run to run: ids, times, ports and sealed values.
pub fn steady(value: Value) -> Value {
    const PASSING: [&str; 6] = ["next_cursor", "cursor", "preview_id", "form_url", "schedule", "log"];
    match value {
        Value::String(text) => steady_text(&text).into(),
        Value::Array(items) => items.into_iter().map(steady).collect(),
        Value::Object(fields) => {
            let field = |(name, value): (String, Value)| match PASSING.contains(&name.as_str()) {
                true => (name, json!("…")),
                false => (steady_text(&name), steady(value)),
            };
            fields.into_iter().map(field).collect()
        }
        other => other,
    }
}

/// In a pattern, `9` stands for any digit and `f` for any hexadecimal one. The scenes' own dates are before 2021.
const PATTERNS: [(&str, &str); 8] = [
    ("ffffffffffffffffffffffffffffffff", "<id>"),
    ("127.0.0.1:99999", "<host>"),
    ("2020-99-99", ""),
    ("9999-99-99T99:99:99-99:99", "<time>"),
    ("9999-99-99T99:99:99Z", "<time>"),
    ("9999-99-99 99:99:99", "<time>"),
    ("9999-99-99%2099:99:99", "<time>"),
    ("9999-99-99", "<date>"),
];

fn steady_text(mut text: &str) -> String {
    let fits = |(wanted, found): (u8, u8)| match wanted {
        b'9' => found.is_ascii_digit(),
        b'f' => found.is_ascii_hexdigit(),
        _ => wanted == found,
    };
    let mut steady = String::new();
    while let Some(first) = text.chars().next() {
        let starts = |pattern: &str| text.len() >= pattern.len() && pattern.bytes().zip(text.bytes()).all(fits);
        let (length, mask) = match PATTERNS.iter().find(|(pattern, _)| starts(pattern)) {
            Some((pattern, mask)) => (pattern.len(), *mask),
            None => (first.len_utf8(), ""),
        };
        steady += if mask.is_empty() { &text[..length] } else { mask };
        text = &text[length..];
    }
    steady
}
