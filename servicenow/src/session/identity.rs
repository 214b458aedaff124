//! Who a token belongs to, and how the instance shows times to that user.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use futures::future::{Either, poll_fn, select};
use serde::Deserialize;

use super::{Session, reply};
use crate::digest::Digest;
use crate::error::{Code, Error, Result};
use crate::read::Row;
use crate::upstream::Route;
use crate::value::clock::Clock;

pub(crate) const CURRENT_USER: &str = "/api/now/ui/user/current_user";
const OWN_ROW: &str = "/api/now/table/sys_user?sysparm_display_value=all&sysparm_exclude_reference_link=true\
    &sysparm_limit=2&sysparm_suppress_pagination_header=true&sysparm_fields=sys_id,user_name,name,time_zone,\
    date_format,preferred_language,country,sys_created_on,sys_updated_on,last_login_time";

#[derive(Debug)]
pub struct Identity {
    /// Absent where the instance closes both ways of asking.
    pub user: Option<User>,
    /// What the instance said when it closed them.
    refusal: String,
    pub clock: Clock,
    /// Empty for the instance's default.
    pub language: String,
    /// It decides the user's currency. Empty for the instance's own.
    pub country: String,
    /// Stands for this user on this instance, whichever token they hold.
    pub key: Digest,
    /// The instance gave this user for `gs.getUserID()` in a query.
    pub(super) is_found_by_script: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct User {
    #[serde(rename = "user_sys_id")]
    pub sys_id: String,
    pub user_name: String,
    #[serde(rename = "user_display_name", default)]
    pub name: String,
}

impl Identity {
    /// What a scout has while the real one is on its way. Most users of an instance share a zone and a language.
    fn stand_in(key: Digest, other: Option<&Self>) -> Self {
        Self {
            user: Some(User { sys_id: super::scout::STAND_IN.into(), user_name: String::new(), name: String::new() }),
            refusal: String::new(),
            clock: other.map_or_else(|| Clock::of_user(&Row::default()), |other| other.clock.clone()),
            language: other.map(|other| other.language.clone()).unwrap_or_default(),
            country: String::new(),
            key,
            is_found_by_script: false,
        }
    }

    pub fn me(&self) -> Result<&User> {
        self.user.as_ref().ok_or_else(|| {
            let why = format!(
                "The instance does not say who is signed in. The user must be allowed to read their own sys_user record, \
                 and an OAuth client must not be restricted to other APIs. {}",
                self.refusal
            );
            Code::Acl.error(why.trim_end())
        })
    }
}

impl Session {
    pub async fn identity(&self) -> Result<Arc<Identity>> {
        if let Some(known) = self.known_identity() {
            return Ok(known);
        }
        let credential = self.0.upstream.credential();
        let instance = Digest::of([self.instance().as_str()]);
        if self.0.call.is_some() {
            let other = self.caches().latest_identity.get(&instance);
            return Ok(Arc::new(Identity::stand_in(credential, other.as_deref())));
        }
        let _awaited = self.begin_wait();
        let fetch = async {
            let identity = Arc::new(self.unmasked().fetch_identity().await?);
            self.caches().identities.insert(credential, identity.clone());
            self.caches().latest_identity.insert(instance, identity.clone());
            Ok(identity)
        };
        let fetch = || self.caches().identity_flights.share(credential, fetch);
        Box::pin(self.0.identity.get_or_try_init(fetch)).await.cloned()
    }

    /// Runs `work` and, as soon as that asks the instance anything, asks beside it who the user is. With `waits`, a
    /// success ends only once that is known.
    pub async fn with_identity<T>(&self, waits: bool, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = pin!(work);
        if self.known_identity().is_some() {
            return work.await;
        }
        let until_sent = poll_fn(|context| match work.as_mut().poll(context) {
            Poll::Pending if !self.has_sent() => Poll::Pending,
            Poll::Pending => Poll::Ready(None),
            Poll::Ready(result) => Poll::Ready(Some(result)),
        });
        if let Some(result) = until_sent.await {
            return result;
        }
        match select(Box::pin(self.identity()), work).await {
            Either::Left((_, work)) => work.await,
            Either::Right((Ok(answer), identity)) if waits => {
                identity.await.ok();
                Ok(answer)
            }
            Either::Right((result, _)) => result,
        }
    }

    /// The identity, if it can be had without asking the instance.
    pub fn known_identity(&self) -> Option<Arc<Identity>> {
        self.0.identity.get().cloned().or_else(|| {
            let cached = self.caches().identities.get(&self.0.upstream.credential())?;
            self.0.identity.set(cached.clone()).ok();
            Some(cached)
        })
    }

    async fn fetch_identity(&self) -> Result<Identity> {
        let ask = async || reply::result::<User>(&self.read_unsure(CURRENT_USER.into()).await?);
        let by_script = self.own_row("javascript:gs.getUserID()");
        // Through a browser no reply may have a count, without which that row proves nothing.
        let (current, own) = match self.is_browser() {
            true => tokio::join!(async { Some(ask().await) }, by_script),
            false => match by_script.await {
                Ok(Some(own)) if own.is_proven => (None, Ok(Some(own))),
                Err(error) if !is_closed(&error) => return Err(error),
                own => (Some(ask().await), own),
            },
        };
        let refusal = own.as_ref().err().map(|error| error.message.clone()).unwrap_or_default();
        let (current, own) = match (current, own) {
            (Some(Err(a)), Err(b)) if a.code == Code::Unauthorized && b.code == Code::Unauthorized => return Err(a),
            (current, own) => (current.map(unless_closed).transpose()?.flatten(), unless_closed(own)?),
        };
        let mut is_found_by_script = matches!(own, Some(Some(_)));
        let row = match (&current, own.map(|own| own.map(|own| own.row))) {
            // The instance dropped the script term, so the row may be a stranger's.
            (Some(user), Some(row)) if row.as_ref().is_none_or(|row| row.sys_id() != user.sys_id) => {
                is_found_by_script = false;
                let own = unless_closed(self.own_row(&user.sys_id).await)?.flatten();
                own.map(|own| own.row).filter(|row| row.sys_id() == user.sys_id)
            }
            (_, row) => row.flatten(),
        }
        .unwrap_or_default();
        let user = current.or_else(|| {
            let [sys_id, user_name, name] = ["sys_id", "user_name", "name"].map(|field| row.value(field).to_owned());
            (!sys_id.is_empty()).then_some(User { sys_id, user_name, name })
        });
        if user.as_ref().is_some_and(|user| user.user_name == "guest") {
            return Err(Code::Unauthorized.error("The instance treats this sign-in as a guest. Sign in again."));
        }
        let key = match &user {
            Some(user) => Digest::of([self.instance().as_str(), &user.sys_id]),
            None => self.0.upstream.credential(),
        };
        Ok(Identity {
            user,
            refusal,
            clock: Clock::of_user(&row),
            language: row.value("preferred_language").into(),
            country: row.value("country").into(),
            key,
            is_found_by_script,
        })
    }

    /// Asks for two rows, since a second match proves that the term was dropped.
    async fn own_row(&self, sys_id: &str) -> Result<Option<OwnRow>> {
        let reply = self.read_unsure(Route::from(OWN_ROW).with("sysparm_query", &format!("sys_id={sys_id}"))).await?;
        let mut rows: Vec<Row> = reply::result(&reply)?;
        let row = rows.pop().filter(|_| rows.is_empty() && reply.total_count.unwrap_or(1) == 1);
        let names_user = |row: &Row| ["sys_id", "user_name", "name"].iter().all(|field| !row.value(field).is_empty());
        Ok(row.map(|row| OwnRow { is_proven: reply.total_count.is_some() && names_user(&row), row }))
    }
}

struct OwnRow {
    row: Row,
    /// The instance counted it as the only match, and it says who the user is.
    is_proven: bool,
}

fn is_closed(error: &Error) -> bool {
    error.is_denial() || error.code == Code::Unauthorized
}

fn unless_closed<T>(outcome: Result<T>) -> Result<Option<T>, Error> {
    match outcome {
        Err(error) if is_closed(&error) => Ok(None),
        other => other.map(Some),
    }
}
