//! Pictures of results, for hosts with MCP Apps. Each is one page that loads nothing, and the result is whole without it.

use rmcp::model::{Resource, ResourceContents};
use serde_json::json;

use crate::Object;
use crate::tools::Tool;

const MEDIA_TYPE: &str = "text/html;profile=mcp-app";

pub(super) struct View {
    tool: &'static str,
    name: &'static str,
    script: &'static str,
}

const VIEWS: [View; 3] = [
    View { tool: "get_incident_context", name: "timeline", script: include_str!("timeline.js") },
    View { tool: "get_ci_impact", name: "graph", script: include_str!("graph.js") },
    View { tool: "get_incident_trends", name: "chart", script: include_str!("chart.js") },
];

impl View {
    pub fn of(tool: &Tool) -> Option<&'static Self> {
        VIEWS.iter().find(|view| view.tool == tool.name)
    }

    pub fn uri(&self) -> String {
        format!("ui://snowgate/{}", self.name)
    }

    /// The `_meta` by which a tool names its view.
    pub fn link(&self) -> Object {
        Object::from_iter([("ui".into(), json!({"resourceUri": self.uri()}))])
    }

    pub fn resource(&self) -> Resource {
        Resource::new(self.uri(), self.name).with_mime_type(MEDIA_TYPE)
    }

    pub fn contents(&self) -> ResourceContents {
        // The shared module stands in the same script, in place of its import.
        let own: String = self.script.split_inclusive('\n').filter(|line| !line.starts_with("import ")).collect();
        let page = format!(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>\
             <title>{}</title><style>{}</style><body><script type=module>{}{own}</script>",
            self.name,
            include_str!("view.css"),
            include_str!("host.js"),
        );
        ResourceContents::text(page, self.uri()).with_mime_type(MEDIA_TYPE)
    }
}
