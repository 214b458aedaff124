//! The groups of tools that an operator can switch on.

use std::str::FromStr;

use crate::text::{quoted, same};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Toolset {
    Itsm,
    Desk,
    Records,
    Dev,
    UpdateSets,
    Instances,
    Browser,
}

impl Toolset {
    pub const ALL: [Self; 7] =
        [Self::Itsm, Self::Desk, Self::Records, Self::Dev, Self::UpdateSets, Self::Instances, Self::Browser];

    pub fn name(self) -> &'static str {
        match self {
            Self::Itsm => "itsm",
            Self::Desk => "desk",
            Self::Records => "records",
            Self::Dev => "dev",
            Self::UpdateSets => "update_sets",
            Self::Instances => "instances",
            Self::Browser => "browser",
        }
    }
}

impl FromStr for Toolset {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let name = typed.replace('-', "_");
        Self::ALL.into_iter().find(|toolset| same(toolset.name(), &name)).ok_or_else(|| {
            format!("{} is not a toolset; choose from {}", quoted(typed), Self::ALL.map(Self::name).join(", "))
        })
    }
}
