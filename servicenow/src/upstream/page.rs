//! Work on a live page in the user's browser. An action cannot name another site: each is pinned to its upstream's.

use serde::{Deserialize, Serialize};

/// Where `page` is given, the action is for the instance's first page whose address holds that text.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
pub enum PageAction {
    /// Gives `table`, `sysId`, `isNewRecord` and `fields`.
    ReadForm {
        page: Option<String>,
    },
    /// Gives the `value` and `displayValue` that the form now holds.
    SetField {
        page: Option<String>,
        field: String,
        value: String,
        label: Option<String>,
    },
    RunUiAction {
        page: Option<String>,
        name: String,
        accept_dialogs: bool,
    },
    /// `target` is a path below the instance's address. Gives `url` and `title`.
    Navigate {
        target: String,
        new_tab: bool,
        discard_unsaved: bool,
    },
    /// Gives `imageData`, a PNG in base64, with `url` and `tabTitle`.
    Screenshot {
        page: Option<String>,
    },
    /// The helper tab's own index of code. Gives its `results`.
    SearchCode {
        term: String,
        limit: usize,
    },
}

impl PageAction {
    /// Whether a UI action's name says that it deletes, by the helper tab's own rule.
    pub fn deletes(ui_action: &str) -> bool {
        ["delete", "destroy"].iter().any(|word| ui_action.to_lowercase().contains(word))
    }

    /// Whether it may change a record or lose an edit.
    pub fn changes(&self) -> bool {
        matches!(self, Self::SetField { .. } | Self::RunUiAction { .. } | Self::Navigate { discard_unsaved: true, .. })
    }
}
