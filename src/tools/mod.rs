//! What a tool is, and the catalogue of them. Tools know neither the transport nor the upstream.

mod audience;
mod browser;
mod desk;
mod dev;
mod instances;
mod itsm;
mod parameters;
mod plan;
mod prompts;
mod records;
pub mod shared;
mod tool;
mod toolset;
mod update_sets;

use std::sync::LazyLock;

pub use self::audience::Audience;
pub use self::browser::page_classes;
pub use self::instances::{Instances, Local, NewInstance};
pub use self::parameters::{Kind, Parameter, Signature};
pub use self::plan::{Action, Class, Plan, Step, Target};
pub use self::prompts::{PROMPTS, Prompt};
pub use self::records::Export;
pub use self::tool::{Context, Effect, Image, Output, Progress, Tool};
pub use self::toolset::Toolset;

/// Every tool, in the order in which clients list them.
pub fn catalogue() -> &'static [Tool] {
    static ALL: LazyLock<Vec<Tool>> = LazyLock::new(|| {
        [
            itsm::tools(),
            desk::tools(),
            records::tools(),
            dev::tools(),
            update_sets::tools(),
            instances::tools(),
            browser::tools(),
        ]
        .into_iter()
        .flatten()
        .collect()
    });
    &ALL
}
