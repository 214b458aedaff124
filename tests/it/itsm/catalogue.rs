use serde_json::{Value, json};

use crate::harness::{EVERYTHING, World};

#[tokio::test]
async fn the_default_list_is_small_and_needs_no_instance() {
    let world = World::start().await;
    world.sim.record();
    let list = world.user("agent").rpc("tools/list", json!({})).await.body.to_string();
    assert!(list.len() <= 18_000, "{} bytes", list.len());
    assert_eq!(world.user("agent").tools().await.len(), 21);
    assert!(world.sim.requests().is_empty());

    let ten = world.user("agent").call("list_incidents", json!({})).await;
    assert_eq!(ten.ok()["records"].as_array().unwrap().len(), 10);
    assert!(ten.text().len() <= 2_600, "{} bytes", ten.text().len());
}

#[tokio::test]
async fn every_schema_is_flat_and_portable() {
    const KEYWORDS: [&str; 8] =
        ["type", "description", "enum", "items", "minimum", "maximum", "properties", "additionalProperties"];
    for tool in World::with(EVERYTHING).await.user("admin").tools().await {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        assert!(name.len() <= 40 && name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_'), "{name}");
        assert!(
            schema.as_object().unwrap().keys().all(|key| ["type", "properties", "required"].contains(&key.as_str()))
        );
        for (argument, property) in schema["properties"].as_object().unwrap() {
            let unportable = property.as_object().unwrap().keys().find(|key| !KEYWORDS.contains(&key.as_str()));
            assert_eq!(unportable, None, "{name} {argument}");
            match property["type"].as_str().unwrap() {
                "array" => assert_eq!(property["items"], json!({"type": "string"})),
                "object" => assert!(property["properties"].is_object()),
                _ => {}
            }
            // Copilot Studio shows an enum as free text, so its values must stand in the description too.
            for value in property["enum"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                assert!(property["description"].as_str().unwrap().contains(value), "{name} {argument} {value}");
            }
        }
        assert_eq!(
            tool["annotations"]["readOnlyHint"] == true,
            schema["properties"].get("confirm").is_none(),
            "{name}"
        );
    }
}
