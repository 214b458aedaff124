//! `snowgate update`: replacing this program with the latest published release.

use std::time::Duration;

use anyhow::{Context, ensure};
use self_update::backends::github::{Update, UpdateBuilder};
use serde_json::{Value, json};

use crate::config::{Settings, secure_url};
use crate::local::files;
use crate::local::instances::Home;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const A_DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub fn run(settings: &Settings, check: bool) -> anyhow::Result<Value> {
    let mut updater = updater(settings)?;
    let result = match updater.build()?.is_update_available().context("cannot list the releases")? {
        None => json!({"version": VERSION, "up_to_date": true}),
        Some(release) if check => json!({"version": VERSION, "up_to_date": false, "latest": release.version()}),
        Some(release) => {
            updater.release_tag(format!("v{}", release.version())).build()?.update().context("nothing was changed")?;
            json!({"version": release.version(), "up_to_date": true, "replaced": VERSION})
        }
    };
    Ok(result)
}

/// Mentions a newer release, looking at most once a day. It never makes a command fail.
pub fn hint(settings: &Settings, home: &Home) -> Option<()> {
    let stamp = home.0.join("update-checked");
    let age = stamp.metadata().and_then(|stamp| stamp.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_some_and(|age| age < A_DAY) {
        return None;
    }
    files::replace(&stamp, b"").ok()?;
    let release =
        updater(settings).ok()?.timeout(Duration::from_secs(2)).build().ok()?.is_update_available().ok()??;
    eprintln!("Snowgate {} is out. `snowgate update` installs it.", release.version());
    Some(())
}

fn updater(settings: &Settings) -> anyhow::Result<UpdateBuilder> {
    let repository = settings.get("SNOWGATE_REPOSITORY").unwrap_or(env!("CARGO_PKG_REPOSITORY"));
    ensure!(
        !repository.is_empty(),
        "this program was built from source, and knows of no published releases. Build it again, or name a \
         repository in SNOWGATE_REPOSITORY"
    );
    let wrong = || format!("{repository} is not an address such as https://github.com/owner/snowgate");
    let url = secure_url(repository).ok().with_context(wrong)?;
    let (owner, name) = url.path().trim_matches('/').trim_end_matches(".git").split_once('/').with_context(wrong)?;

    // Named and laid out as dist packs them.
    let (extension, path) =
        if cfg!(windows) { ("zip", "{{ bin }}") } else { ("tar.gz", "snowgate-{{ target }}/{{ bin }}") };
    let archive = format!("snowgate-{}.{extension}", self_update::get_target());
    let mut updater = Update::configure();
    updater.repo_owner(owner).repo_name(name).current_version(VERSION).unattended();
    updater.bin_name("snowgate").bin_path_in_archive(path).checksum_from_asset(format!("{archive}.sha256"));
    updater.asset_matcher(move |assets| assets.iter().find(|asset| asset.name() == archive).cloned());
    if url.host_str() != Some("github.com") {
        updater.api_base_url(format!("{}/api/v3", url.origin().ascii_serialization()));
    }
    if let Some(path) = settings.get("SNOWGATE_CA_FILE") {
        updater.add_root_certificate(self_update::Certificate::from_pem(std::fs::read(path)?));
    }
    Ok(updater)
}
