//! Users and groups.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::Result;
use crate::tools::{Context, Tool, Toolset};

#[derive(Deserialize, JsonSchema)]
struct Nothing {}

pub(super) fn whoami() -> Tool {
    async fn run(cx: Context, _: Nothing) -> Result<Value> {
        let identity = cx.identity().await?;
        let me = identity.me()?;
        let zone = identity.clock.zone_name();
        Ok(json!({"record": {"sys_id": me.sys_id, "user_name": me.user_name, "name": me.name, "time_zone": zone}}))
    }
    Tool::read(Toolset::Itsm, "whoami", "The signed-in user, with time zone and groups.", run)
}
