//! Prompts as MCP describes them.

use rmcp::ErrorData;
use rmcp::model::{
    self, GetPromptRequestParams, GetPromptResult, ListPromptsResult, PromptArgument, PromptMessage, Role,
};
use servicenow::text::quoted;

use super::Backend;
use crate::tools::{PROMPTS, Prompt};

fn offered(backend: &dyn Backend) -> impl Iterator<Item = &'static Prompt> {
    let tools = backend.tools();
    PROMPTS.iter().filter(move |prompt| tools.iter().any(|listed| listed.tool.name == prompt.tool))
}

pub(super) fn list(backend: &dyn Backend) -> ListPromptsResult {
    let argument = |(name, text): &(&str, &str)| PromptArgument::new(*name).with_description(*text).with_required(true);
    let describe = |prompt: &Prompt| {
        model::Prompt::new(prompt.name, Some(prompt.description), Some(prompt.arguments.iter().map(argument).collect()))
    };
    ListPromptsResult::with_all_items(offered(backend).map(describe).collect())
}

pub(super) fn get(backend: &dyn Backend, request: GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let unknown = || ErrorData::invalid_params(format!("There is no prompt {}.", quoted(&request.name)), None);
    let prompt = offered(backend).find(|prompt| prompt.name == request.name).ok_or_else(unknown)?;
    let text = prompt
        .fill(&request.arguments.unwrap_or_default())
        .map_err(|error| ErrorData::invalid_params(error.message, None))?;
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
