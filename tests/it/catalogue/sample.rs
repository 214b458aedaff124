//! What a sample call is.

use futures::future::LocalBoxFuture;
use serde_json::{Value, json};
use snowgate::tools::{Tool, catalogue};

use super::stage::Stage;

/// Prepares the instances, and gives any arguments that only the scene can know, such as an id.
pub type Scene = for<'a> fn(&'a Stage) -> LocalBoxFuture<'a, Value>;

pub struct Sample {
    pub tool: &'static str,
    /// Tells several samples of one tool apart.
    label: &'static str,
    pub user: &'static str,
    pub arguments: Value,
    pub scene: Scene,
    /// For a write: how often it stands on the instance.
    pub stands: Option<fn(&Stage) -> usize>,
}

impl Sample {
    pub fn new(tool: &'static str, user: &'static str, arguments: Value) -> Self {
        Self { tool, label: "", user, arguments, scene: |_| Box::pin(async { json!({}) }), stands: None }
    }

    pub fn label(self, label: &'static str) -> Self {
        Self { label, ..self }
    }

    pub fn scene(self, scene: Scene) -> Self {
        Self { scene, ..self }
    }

    pub fn writes(self, stands: fn(&Stage) -> usize) -> Self {
        Self { stands: Some(stands), ..self }
    }

    pub fn name(&self) -> String {
        if self.label.is_empty() { self.tool.into() } else { format!("{}-{}", self.tool, self.label) }
    }

    pub fn definition(&self) -> &'static Tool {
        catalogue().iter().find(|tool| tool.name == self.tool).unwrap_or_else(|| panic!("no tool {}", self.tool))
    }
}
