//! Tools as MCP describes them.

use std::borrow::Cow;
use std::sync::Arc;

use rmcp::model::{self, ListToolsResult, MetaObject, ToolAnnotations};
use servicenow::schema::Site;

use super::views::View;
use crate::Object;
use crate::tools::Tool;

/// A tool, with the arguments that this interface takes for it.
pub struct Listed {
    pub tool: &'static Tool,
    pub description: Cow<'static, str>,
    pub schema: Arc<Object>,
}

impl Listed {
    pub fn new(tool: &'static Tool, site: &Site) -> Self {
        Self { tool, description: tool.description_for(site), schema: tool.signature().schema.clone() }
    }
}

/// The result of `tools/list`.
pub fn tools_list(tools: impl IntoIterator<Item = Listed>) -> ListToolsResult {
    let describe = |Listed { tool, description, schema }| {
        let annotations = ToolAnnotations::new().read_only(tool.effect.is_read_only());
        // The hint means nothing for a reading tool, and every word is paid for in each conversation.
        let destructive = (!tool.effect.is_read_only()).then(|| tool.effect.is_destructive());
        let annotations = destructive.into_iter().fold(annotations, ToolAnnotations::destructive);
        let mut described = model::Tool::new(tool.name, description, schema).with_annotations(annotations);
        described.meta = View::of(tool).map(|view| MetaObject(view.link()));
        described
    };
    ListToolsResult::with_all_items(tools.into_iter().map(describe).collect())
}
