//! Checks of a real instance: that it can be reached, that it offers what the toolsets need, and that it behaves as
//! we assume where ServiceNow's documentation is silent.

mod access;
mod check;
mod connection;
mod desk;
mod desk_reads;
mod development;
mod pasted;
mod probe;
mod queries;
pub mod report;
mod requests;
mod site;
mod values;
mod writes;

use std::sync::Arc;

use futures::StreamExt;
use servicenow::error::Result;
use servicenow::session::Client;
use servicenow::upstream::{InstanceUrl, Transport, Upstream};

use self::check::Check;
pub use self::check::{Finding, Status};
use self::probe::Probe;
use crate::Object;
use crate::dispatch::Policy;

/// An instance has few threads, and the doctor is in no hurry.
const CHECKS_AT_ONCE: usize = 4;

pub struct Examination {
    pub instance: InstanceUrl,
    pub transport: Transport,
    /// Without a sign-in, only the connection is checked.
    pub upstream: Result<Arc<dyn Upstream>>,
    /// Whether having no sign-in is a failure, and not just a reason to skip what needs one.
    pub needs_user: bool,
    pub policy: Policy,
    /// Allows an incident of our own, with these further values.
    pub test_record: Option<Object>,
}

/// Every check that only reads. A toolset adds its own here.
fn reading_checks() -> Vec<Check> {
    [
        access::checks(),
        queries::checks(),
        pasted::checks(),
        values::checks(),
        requests::checks(),
        desk::checks(),
        desk_reads::checks(),
        development::checks(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

pub async fn examine(examination: Examination) -> Vec<Finding> {
    let Examination { instance, transport, upstream, needs_user, policy, test_record } = examination;
    let Policy { toolsets, site, call_timeout: timeout, .. } = policy.clone();
    let mut findings = connection::reach(&instance, &transport, timeout).await;
    if findings.iter().any(|finding| finding.status == Status::Failed) {
        return findings;
    }
    if upstream.is_err() && !needs_user {
        let why = "there is no user's token; add --sign-in, or set SERVICENOW_TOKEN";
        findings.push(Finding::ok("sign_in", "The checks that need a user").skipped(why));
        return findings;
    }
    let opened = upstream.map(|upstream| Client::for_site(site.clone()).open(upstream, timeout));
    findings.push(connection::sign_in(opened.as_ref().map(|(session, _)| session)).await);
    let Some((session, writer)) = opened.ok().filter(|_| findings.iter().all(|one| one.status != Status::Failed))
    else {
        return findings;
    };
    let probe = Probe::new(session, test_record.clone().map(|values| (writer, values)));
    let wanted = reading_checks().into_iter().filter(|check| check.toolset.is_none_or(|set| toolsets.contains(&set)));
    let reading = futures::stream::iter(wanted.chain(site::checks(&policy)))
        .map(|check| check.run(&probe))
        .buffered(CHECKS_AT_ONCE);
    findings.extend(reading.collect::<Vec<_>>().await);
    for check in writes::checks().into_iter().filter(|_| test_record.is_some()) {
        findings.push(check.run(&probe).await);
    }
    findings
}
