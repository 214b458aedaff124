//! Sends a first call's requests without waiting for the user's identity and schemas.
//!
//! While a call waits for one of those, a scout runs the same work on guesses: another user's schema and time zone, and
//! a stand-in for the user. It can only read, and its result is thrown away. The call itself checks everything
//! as it always does. Where it then needs a request that the scout has sent, it takes that reply and saves a round trip.
//! A wrong guess costs one needless request, and never changes an answer.

use std::collections::HashSet;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::task::Poll;

use async_trait::async_trait;
use futures::future::{BoxFuture, Shared, poll_fn};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use super::Session;
use crate::digest::Digest;
use crate::read::BOTH_VALUES;
use crate::upstream::{Failure, InstanceUrl, Reply, Request, Upstream};

/// The sys_id that a scout has for the user.
pub(super) const STAND_IN: &str = "00000000000000000000000000005c07";
/// What the instance is asked in its place.
const OWN_ID_SCRIPT: &str = "javascript:gs.getUserID%28%29";
/// Each starts anew from what has arrived since the one before.
const MOST_SCOUTS: usize = 6;
/// Replies are kept for the scouts to come, so a call that goes past either of these goes on alone.
const MOST_REQUESTS: usize = 48;
const MOST_BYTES: usize = 256 << 10;
const FIELDS: &str = "&sysparm_fields=";

type Sending = Shared<BoxFuture<'static, Result<Reply, Failure>>>;

/// What a call and its scouts share.
#[derive(Default)]
pub(super) struct Scouting {
    /// The call may have scouts.
    is_wanted: AtomicBool,
    /// Every request of the call is in `sent`, so that a scout repeats none.
    is_recording: AtomicBool,
    /// Identities and schemas that are being fetched, and those that have arrived.
    awaited: AtomicUsize,
    arrived: AtomicUsize,
    sent: Mutex<Vec<Sent>>,
    /// Work that a scout has begun, and that must go on when the scout ends.
    errands: Mutex<Vec<BoxFuture<'static, ()>>>,
    /// The tables whose schemas have been sent for.
    tables: Mutex<HashSet<String>>,
}

struct Sent {
    /// As its sender wrote it, perhaps with the stand-in.
    target: String,
    reply: Sending,
    /// The call takes a reply only once, so a request that it repeats is sent again.
    is_taken: bool,
}

/// Stands while an identity or a schema is being fetched.
pub(crate) struct Awaited<'a>(&'a Scouting);

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.0.awaited.fetch_sub(1, Ordering::Relaxed);
        self.0.arrived.fetch_add(1, Ordering::Relaxed);
    }
}

/// Runs `work`, with scouts where it has to wait. The work must do nothing but read through the session that it is given.
pub async fn with_scouts<F: Future>(session: &Session, work: impl Fn(Session) -> F) -> F::Output {
    let scouting = &session.0.scouting;
    scouting.is_wanted.store(true, Ordering::Relaxed);
    scouting.is_recording.store(session.known_identity().is_none(), Ordering::Relaxed);
    let _end = EndOfScouting(scouting);
    let mut call = pin!(work(session.clone()));
    let mut scout: Option<Pin<Box<F>>> = None;
    let mut errands: Option<FuturesUnordered<_>> = None;
    let mut started_at = Vec::new();
    poll_fn(|context| {
        loop {
            if let Poll::Ready(output) = call.as_mut().poll(context) {
                return Poll::Ready(output);
            }
            if !scouting.is_recording.load(Ordering::Relaxed) && errands.is_none() {
                return Poll::Pending;
            }
            let arrived = scouting.arrived.load(Ordering::Relaxed);
            if scouting.awaited.load(Ordering::Relaxed) == 0 || !scouting.is_recording.load(Ordering::Relaxed) {
                scout = None;
            } else if !started_at.contains(&arrived) && started_at.len() < MOST_SCOUTS {
                started_at.push(arrived);
                scout = Some(Box::pin(work(session.scout())));
            }
            if scout.as_mut().is_some_and(|scout| scout.as_mut().poll(context).is_ready()) {
                scout = None;
            }
            let errands = errands.get_or_insert_default();
            errands.extend(std::mem::take(&mut *scouting.errands.lock()));
            while let Poll::Ready(Some(())) = errands.poll_next_unpin(context) {}
            if scouting.arrived.load(Ordering::Relaxed) == arrived {
                return Poll::Pending;
            }
        }
    })
    .await
}

/// What follows the work, such as a write or a second plan, must read afresh.
struct EndOfScouting<'a>(&'a Scouting);

impl Drop for EndOfScouting<'_> {
    fn drop(&mut self) {
        self.0.is_wanted.store(false, Ordering::Relaxed);
        self.0.is_recording.store(false, Ordering::Relaxed);
        self.0.sent.lock().clear();
        self.0.errands.lock().clear();
    }
}

impl Session {
    /// Whether this only goes ahead of a call.
    pub fn is_scout(&self) -> bool {
        self.0.call.is_some()
    }

    /// Call this before fetching an identity or a schema.
    pub(crate) fn begin_wait(&self) -> Awaited<'_> {
        let scouting = &self.0.scouting;
        if scouting.is_wanted.load(Ordering::Relaxed) && !self.has_sent() {
            scouting.is_recording.store(true, Ordering::Relaxed);
        }
        scouting.awaited.fetch_add(1, Ordering::Relaxed);
        Awaited(scouting)
    }

    /// Has the call fetch a schema that its scout has had to guess.
    pub(crate) fn send_for_schema(&self, table: &str) {
        if self.0.scouting.tables.lock().insert(table.into()) {
            let (call, table) = (self.clone(), table.to_owned());
            self.0.scouting.errands.lock().push(Box::pin(async move { drop(crate::schema::of(&call, &table).await) }));
        }
    }

    /// Sends a request of the call itself, unless a scout has.
    pub(super) async fn send_or_take(&self, request: Request) -> Result<Reply, Failure> {
        let scouting = &self.0.scouting;
        let has_none = !scouting.is_recording.load(Ordering::Relaxed) && scouting.sent.lock().is_empty();
        if has_none || !is_plain_read(&request) {
            return self.0.upstream.send(request).await;
        }
        Box::pin(self.send_among_scouts(request)).await
    }

    async fn send_among_scouts(&self, request: Request) -> Result<Reply, Failure> {
        let scouting = &self.0.scouting;
        let own_id = self.own_id_by_script();
        let taken = {
            let mut sent = scouting.sent.lock();
            let found =
                sent.iter_mut().find(|sent| !sent.is_taken && serves(&sent.target, &request, own_id.as_deref()));
            found.map(|sent| {
                sent.is_taken = true;
                (sent.target == request.target, sent.reply.clone())
            })
        };
        if let Some((is_same, reply)) = taken {
            let reply = reply.await;
            // What was refused in another form may yet be answered in this one.
            if is_same || reply.as_ref().is_ok_and(|reply| reply.status.is_success()) {
                return reply;
            }
        }
        if !scouting.is_recording.load(Ordering::Relaxed) {
            return self.0.upstream.send(request).await;
        }
        self.record(request.target.clone(), request, true).1.await
    }

    /// The user's sys_id, once it is known that the instance puts it in place of the script.
    fn own_id_by_script(&self) -> Option<String> {
        let identity = self.known_identity().filter(|identity| identity.is_found_by_script)?;
        identity.user.as_ref().map(|user| user.sys_id.clone())
    }

    fn record(&self, target: String, request: Request, is_taken: bool) -> (usize, Sending) {
        let (upstream, call) = (self.0.upstream.clone(), Arc::downgrade(&self.0));
        let sending = async move {
            let reply = upstream.send(request).await;
            if let Some(call) =
                call.upgrade().filter(|_| reply.as_ref().is_ok_and(|reply| reply.body.len() > MOST_BYTES))
            {
                call.scouting.is_recording.store(false, Ordering::Relaxed);
            }
            reply
        };
        let reply = sending.boxed().shared();
        let mut sent = self.0.scouting.sent.lock();
        sent.push(Sent { target, reply: reply.clone(), is_taken });
        if sent.len() >= MOST_REQUESTS {
            self.0.scouting.is_recording.store(false, Ordering::Relaxed);
        }
        (sent.len() - 1, reply)
    }
}

/// A scout's way to the instance. Whatever is not a plain read waits for ever, and so never happens.
pub(super) struct ScoutUpstream {
    pub call: Session,
    /// The entries of `sent` that this scout has had.
    pub used: Mutex<Vec<usize>>,
}

impl ScoutUpstream {
    fn reply_to(&self, mut request: Request) -> Option<Sending> {
        let (scouting, own_id) = (&self.call.0.scouting, self.call.own_id_by_script());
        let mut used = self.used.lock();
        let is_unused = |(index, _): &(usize, &Sent)| !used.contains(index);
        let sent = scouting.sent.lock();
        let found = sent
            .iter()
            .enumerate()
            .filter(is_unused)
            .find(|(_, sent)| serves(&sent.target, &request, own_id.as_deref()));
        let found = found.map(|(index, sent)| (index, sent.reply.clone()));
        drop(sent);
        let (index, reply) = match found {
            Some(found) => found,
            None if !scouting.is_recording.load(Ordering::Relaxed) => return None,
            None => {
                let scripted = with_own_id_script(&request.target)?;
                let target = std::mem::replace(&mut request.target, scripted);
                let (index, reply) = self.call.record(target, request, false);
                scouting.errands.lock().push(reply.clone().map(drop).boxed());
                (index, reply)
            }
        };
        used.push(index);
        Some(reply)
    }
}

#[async_trait]
impl Upstream for ScoutUpstream {
    fn instance(&self) -> &InstanceUrl {
        self.call.instance()
    }

    fn credential(&self) -> Digest {
        self.call.upstream().credential()
    }

    async fn send(&self, request: Request) -> Result<Reply, Failure> {
        match Some(request).filter(is_plain_read).and_then(|request| self.reply_to(request)) {
            Some(reply) => reply.await,
            None => std::future::pending().await,
        }
    }
}

/// Other APIs can start work on a GET, such as the search for a free slot.
fn is_plain_read(request: &Request) -> bool {
    const APIS: [&str; 3] = ["/api/now/table/", "/api/now/stats/", "/api/sn_sc/servicecatalog/items"];
    let is_read = request.method == http::Method::GET && APIS.iter().any(|api| request.target.starts_with(api));
    is_read && request.session.is_none() && request.transfer.is_none()
}

/// Whether the reply to `sent` is also that to `wanted`: the same request, but perhaps for more fields of its rows, or with
/// the stand-in for the user.
fn serves(sent: &str, wanted: &Request, own_id: Option<&str>) -> bool {
    let sent = own_id.map_or_else(|| sent.to_owned(), |own_id| sent.replace(STAND_IN, own_id));
    if sent == wanted.target || !wanted.target.contains(BOTH_VALUES) {
        return sent == wanted.target;
    }
    let ((sent_rest, sent_fields), (rest, fields)) = (apart(&sent), apart(&wanted.target));
    // Naming none gives every field of the table's own.
    let is_given = |field: &&str| sent_fields.contains(field) || (sent_fields.is_empty() && !field.contains('.'));
    sent_rest == rest && !fields.is_empty() && fields.iter().all(is_given)
}

/// What stands before and after a target's list of fields, and those fields.
fn apart(target: &str) -> ([&str; 2], Vec<&str>) {
    let (before, rest) = target.split_once(FIELDS).unwrap_or((target, ""));
    let (fields, after) = rest.split_once('&').unwrap_or((rest, ""));
    ([before, after], fields.split(',').filter(|field| !field.is_empty()).collect())
}

/// A script can stand only for a term's whole value, so there is no request where the stand-in is anywhere else.
fn with_own_id_script(target: &str) -> Option<String> {
    let is_whole_value = |(at, _): (usize, &str)| {
        let after = &target[at + STAND_IN.len()..];
        target[..at].ends_with("%3D") && (after.is_empty() || after.starts_with("%5E") || after.starts_with('&'))
    };
    target.match_indices(STAND_IN).all(is_whole_value).then(|| target.replace(STAND_IN, OWN_ID_SCRIPT))
}
