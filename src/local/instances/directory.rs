//! The instances that this process can reach, and which of them is current.

use crate::sharing::{Limits, Sharing};
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use parking_lot::Mutex;
use serde_json::{Value, json};
use servicenow::error::{Code, Error, Result};
use servicenow::session::{Client, Session};
use servicenow::text::same;
use servicenow::upstream::{InstanceUrl, Transport, Upstream};

use super::bridged::{Shared, is_named};
use super::enrol::parse_address;
use super::file::{Entry, FROM_ENVIRONMENT, Home, List, Method};
use super::login::{self, Login};
use super::page::{Waiting, open_browser};
use crate::bearer::{Bearer, Token};
use crate::dispatch::{Connection, Connector};
use crate::gates::{Class, Gate, GateSetting, Gates};
use crate::local::bridge::{self, Bridge};
use crate::tools::{Instances, NewInstance};

/// The source of a gate that no setting has changed.
pub const DEFAULT_SOURCE: &str = "default";

/// What the settings say about instances.
#[derive(Clone)]
pub struct Options {
    pub home: Home,
    pub transport: Transport,
    /// `SNOWGATE_INSTANCE`.
    pub chosen: Option<String>,
    /// `SERVICENOW_INSTANCE_URL` and `SERVICENOW_TOKEN`.
    pub url: Option<InstanceUrl>,
    pub token: Option<Token>,
    pub gates: Gates,
    pub timeout: Duration,
    /// For each instance.
    pub concurrency: usize,
    pub callback_port: u16,
    pub bridge: Option<bridge::Options>,
}

pub struct Directory {
    pub home: Home,
    pub(super) transport: Transport,
    pub(super) timeout: Duration,
    pub(super) callback_port: u16,
    pub(super) bridge: Option<Arc<Bridge>>,
    /// How many instances the browser had shared when it was last asked.
    pub(super) shared_count: Mutex<usize>,
    options: Options,
    /// Whether a call that finds no instance opens the form.
    offers_form: bool,
    /// Fixed at the first call, so that a change of default elsewhere does not move a conversation.
    pub(super) current: Mutex<Option<String>>,
    pub(super) logins: Mutex<HashMap<String, Arc<Login>>>,
    /// By the instance's address.
    sharing: Mutex<HashMap<String, Arc<Sharing>>>,
    form: tokio::sync::Mutex<Option<(NewInstance, Waiting)>>,
    this: Weak<Self>,
}

impl Directory {
    pub fn new(options: Options, offers_form: bool) -> Arc<Self> {
        let Options { home, transport, timeout, callback_port, .. } = options.clone();
        Arc::new_cyclic(|this| Self {
            home,
            transport,
            timeout,
            callback_port,
            bridge: options.bridge.clone().map(Bridge::new),
            shared_count: Mutex::default(),
            options,
            offers_form,
            current: Mutex::default(),
            logins: Mutex::default(),
            sharing: Mutex::default(),
            form: tokio::sync::Mutex::default(),
            this: this.clone(),
        })
    }

    /// The form that a tool has opened, for a process that would otherwise end before it is filled in.
    pub async fn take_form(&self) -> Option<Waiting> {
        self.form.lock().await.take().map(|(_, waiting)| waiting)
    }

    /// Lets a password that was refused be sent once more. Only the user, at the command line, may ask for that.
    pub fn allow_another_try(&self, name: &str) {
        login::forget_refusal(&self.home, name);
    }

    /// The name of each instance, and of the one from the environment first.
    pub fn names(&self) -> Result<Vec<String>> {
        let from_environment = self.environment().map(|_| FROM_ENVIRONMENT.to_owned());
        Ok(from_environment.into_iter().chain(self.home.read()?.instances.into_keys()).collect())
    }

    /// Reading access to an instance, with nothing taken from a cache.
    pub async fn session(&self, name: &str) -> Result<Session> {
        Ok(Client::default().open(self.upstream(name).await?, self.timeout).0)
    }

    /// The instance's bearer token for `name`, renewed if it is the one that was `refused`.
    pub async fn bearer(&self, name: &str, refused: Option<&HeaderValue>) -> Result<HeaderValue> {
        let (list, given) = (self.home.read()?, self.environment().filter(|_| name == FROM_ENVIRONMENT));
        match (given, list.instances.get(name).filter(|entry| entry.auth != Method::Basic)) {
            (Some((_, token)), _) => Ok(token.headers()[AUTHORIZATION].clone()),
            (None, Some(entry)) => self.login(name, entry).token(refused).await,
            (None, None) => Err(Error::invalid(format!(
                "This needs an OAuth token, and there is none for {name}. Add the instance with `snowgate instance add` \
                 and OAuth, or set SNOWGATE_GATEWAY_TOKEN."
            ))),
        }
    }

    pub(super) fn login(&self, name: &str, entry: &Entry) -> Arc<Login> {
        let mut logins = self.logins.lock();
        if let Some(login) = logins.get(name).filter(|login| login.serves(entry)) {
            return login.clone();
        }
        let login = Arc::new(Login::new(name, entry, &self.home, &self.transport, None));
        logins.insert(name.into(), login.clone());
        login
    }

    /// Admits one call. The browser paces its own requests, and a review may hold one for minutes.
    fn admit(&self, mut connection: Connection) -> Result<Connection> {
        let upstream = connection.upstream;
        if upstream.is_browser() {
            return Ok(Connection { upstream, ..connection });
        }
        let Options { concurrency, timeout: call_timeout, .. } = self.options;
        let limits = Limits { concurrency, calls_a_minute: None, call_timeout, is_personal: true };
        let address = upstream.instance().to_string();
        let sharing = self.sharing.lock().entry(address).or_insert_with(|| Sharing::new(limits)).clone();
        connection.upstream = sharing.admit(upstream.credential(), upstream)?;
        Ok(connection)
    }

    fn environment(&self) -> Option<(&InstanceUrl, &Token)> {
        self.options.url.as_ref().zip(self.options.token.as_ref())
    }

    /// The name to use where a call gives none. `None` means that none is stored or in the environment.
    fn current_name(&self, list: &List) -> Result<Option<String>> {
        if let Some(name) = self.current.lock().clone().or(self.options.chosen.clone()) {
            return Ok(Some(name));
        }
        if self.environment().is_some() {
            return Ok(Some(FROM_ENVIRONMENT.into()));
        }
        let url = self.options.url.as_ref();
        let fitting: Vec<_> =
            list.instances.iter().filter(|(_, entry)| url.is_none_or(|url| *url == entry.url)).collect();
        let default = fitting.iter().find(|(name, _)| list.default.as_ref().is_some_and(|default| same(default, name)));
        match (default, fitting.as_slice()) {
            (Some((name, _)), ..) | (None, [(name, _)]) => Ok(Some((*name).clone())),
            (None, []) => Ok(None),
            (None, ..) => {
                Err(Code::MultipleMatches.error(format!("No instance is the default, so name one. {}", list.names())))
            }
        }
    }

    fn find(&self, list: &List, typed: &str) -> Result<Connection> {
        if let Some((url, token)) = self.environment().filter(|_| same(typed, FROM_ENVIRONMENT)) {
            let upstream = Arc::new(Bearer::new(self.transport.clone(), url.clone(), token.clone()));
            // A token is no way round what was set for the same instance.
            let stored = list.instances.iter().filter(|(_, entry)| entry.url == *url);
            return Ok(Connection {
                name: FROM_ENVIRONMENT.into(),
                upstream,
                gates: with_entries(self.options.gates.clone(), url, stored),
            });
        }
        let (name, entry) = list.get(typed)?;
        Ok(Connection {
            name: name.clone(),
            upstream: self.login(name, entry),
            gates: with_entries(self.options.gates.clone(), &entry.url, [(name, entry)]),
        })
    }

    /// A stored instance, or else one that the browser has shared.
    async fn find_anywhere(&self, list: &List, typed: &str) -> Result<(Connection, Option<Shared>)> {
        let unknown = match self.find(list, typed) {
            Ok(connection) => return Ok((connection, None)),
            Err(unknown) => unknown,
        };
        match self.one_shared(list, |site| is_named(site, typed)).await {
            Ok(Some(shared)) => Ok((self.connect_shared(list, &shared)?, Some(shared))),
            Ok(None) if self.bridge.is_some() && self.current.lock().as_deref() == Some(typed) => {
                Err(Code::BrowserDisconnected
                    .error(format!("{typed} is gone. If it came from the browser, type /token there.")))
            }
            Err(error) if error.code == Code::MultipleMatches => Err(error),
            _ => Err(unknown),
        }
    }

    fn row(&self, list: &List, name: &str) -> Value {
        let Some(entry) = list.instances.get(name) else {
            return json!({"name": name, "url": self.options.url, "auth": "token"});
        };
        let mut row = json!({"name": name, "url": entry.url, "user": entry.user, "auth": entry.auth});
        let default = list.default.as_ref().is_some_and(|default| same(default, name));
        let flags = [
            ("default", default),
            ("production", entry.is_production()),
            ("password_refused", login::is_refused(&self.home, name)),
        ];
        for (flag, _) in flags.into_iter().filter(|(_, on)| *on) {
            row[flag] = true.into();
        }
        if !entry.description.is_empty() {
            row["description"] = entry.description.as_str().into();
        }
        row
    }

    async fn nothing_to_connect_to(&self) -> Error {
        let in_browser = match (&self.bridge, self.offers_form) {
            (None, _) => "",
            (Some(_), true) => ". With the SN Utils extension, they can instead type /token on a page of the instance",
            (Some(_), false) => {
                ". With the SN Utils extension, run `snowgate bridge serve` and type /token in the browser"
            }
        };
        let by_hand =
            format!("run `snowgate instance add`, or set SERVICENOW_INSTANCE_URL and SERVICENOW_TOKEN{in_browser}");
        if let Some(url) = &self.options.url {
            let why = format!(
                "SERVICENOW_INSTANCE_URL is {url}, but SERVICENOW_TOKEN is not set and no login is stored for it."
            );
            return Error::invalid(why);
        }
        if !self.offers_form {
            return Code::NotFound.error(format!("No instance is set up: {by_hand}."));
        }
        match self.offer_form(NewInstance::default()).await {
            Ok(url) => Code::NotFound
                .error(format!(
                    "No instance is set up. A form for adding one has opened in the user's browser, at {url}. Ask them \
                     to fill it in, then repeat this call. Never ask for a password. They can also {by_hand}."
                ))
                .with("form_url", url),
            Err(error) => error,
        }
    }
}

/// The gates of the instance at `url`. What is set for it replaces a default. Between two settings, the stricter wins.
pub(super) fn with_entries<'a>(
    mut gates: Gates,
    url: &InstanceUrl,
    entries: impl IntoIterator<Item = (&'a String, &'a Entry)>,
) -> Gates {
    let mut is_not_production = is_developer_instance(url);
    for (name, entry) in entries {
        is_not_production |= entry.production == Some(false);
        for class in Class::ALL {
            let Some(own) = entry.gates.get(&class).copied().or(entry.is_production().then_some(Gate::Off)) else {
                continue;
            };
            let GateSetting { gate, source, .. } = gates.get(class);
            if source == DEFAULT_SOURCE || own <= *gate {
                gates.set(class, own, format!("`snowgate instance gate {name} {}`", class.name()));
            }
        }
        if !entry.gates.contains_key(&Class::Rights) && entry.gates.contains_key(&Class::Code) {
            gates.bound_rights_by_code();
        }
    }
    if !is_not_production && gates.get(Class::Code).source == DEFAULT_SOURCE {
        gates.ask_before_code();
    }
    gates
}

/// A personal developer instance, or one on this machine.
pub(super) fn is_developer_instance(url: &InstanceUrl) -> bool {
    let url = url::Url::parse(url.as_str()).ok();
    let host = url.as_ref().and_then(url::Url::host_str).unwrap_or_default();
    let number = host.strip_prefix("dev").and_then(|rest| rest.strip_suffix(".service-now.com"));
    number.is_some_and(|number| number.parse::<u64>().is_ok()) || crate::config::is_loopback(host)
}

#[async_trait]
impl Connector for Directory {
    async fn connect(&self, name: Option<&str>) -> Result<Connection> {
        let list = self.home.read()?;
        if let Some(name) = name {
            return self.admit(self.find_anywhere(&list, name).await?.0);
        }
        let connection = match self.current_name(&list)? {
            Some(name) => self.find_anywhere(&list, &name).await?.0,
            None => {
                match self.one_shared(&list, |site| self.options.url.is_none() || site.url() == self.options.url).await
                {
                    Ok(Some(shared)) => self.connect_shared(&list, &shared)?,
                    Err(error) if error.code == Code::MultipleMatches => return Err(error),
                    Err(error) => return Err(self.nothing_to_connect_to().await.with("bridge", error.message)),
                    Ok(None) => return Err(self.nothing_to_connect_to().await),
                }
            }
        };
        self.current.lock().get_or_insert_with(|| connection.name.clone());
        self.admit(connection)
    }

    fn in_browser(&self, Connection { name, upstream, .. }: Connection) -> Result<Connection> {
        self.through_browser(&self.home.read()?, name, upstream.instance())
    }

    fn is_ambiguous(&self) -> Result<bool> {
        let named = self.options.chosen.as_deref().or(self.environment().map(|_| FROM_ENVIRONMENT));
        let as_named =
            named.is_some_and(|named| self.current.lock().as_ref().is_none_or(|current| same(current, named)));
        Ok(!as_named && self.names()?.len() + *self.shared_count.lock() > 1)
    }
}

#[async_trait]
impl Instances for Directory {
    async fn upstream(&self, name: &str) -> Result<Arc<dyn Upstream>> {
        Ok(self.connect(Some(name)).await?.upstream)
    }

    async fn list(&self) -> Result<Vec<Value>> {
        let list = self.home.read()?;
        let current = self.current_name(&list).unwrap_or_default().unwrap_or_default();
        let mut rows: Vec<_> = self.names()?.iter().map(|name| self.row(&list, name)).collect();
        // A command that is about to end has no use for becoming the bridge's host.
        if let Some(bridge) = &self.bridge
            && (self.offers_form || bridge.running().await.is_ok_and(|host| host.is_some()))
        {
            rows.extend(self.shared(&list, |_| true).await.unwrap_or_default().iter().map(Shared::row));
        }
        for row in rows.iter_mut().filter(|row| row["name"].as_str().is_some_and(|name| same(name, &current))) {
            row["current"] = true.into();
        }
        Ok(rows)
    }

    async fn describe(&self, name: &str) -> Result<Value> {
        let list = self.home.read()?;
        let (Connection { name, gates, .. }, shared) = self.find_anywhere(&list, name).await?;
        let mut row = self.row(&list, &name);
        row["upstream"] = if name == FROM_ENVIRONMENT { "bearer" } else { "login" }.into();
        if let Some(shared) = shared {
            row = self.describe_shared(&shared).await?;
        }
        let gate = |class: Class| {
            let GateSetting { gate, source, auto_outside_production } = gates.get(class);
            let mut row = json!({"class": class, "gate": gate, "set_by": source.trim_matches('`')});
            if *auto_outside_production {
                row["auto_if"] = "glide.installation.production is false".into();
            }
            row
        };
        row["gates"] = Class::ALL.map(gate).into();
        Ok(row)
    }

    async fn select(&self, name: &str) -> Result<String> {
        let name = self.connect(Some(name)).await?.name;
        Ok(self.current.lock().insert(name).clone())
    }

    async fn offer_form(&self, known: NewInstance) -> Result<String> {
        known.url.as_deref().map(parse_address).transpose()?;
        known.name.as_deref().map(|name| self.home.read()?.check_free(name.trim())).transpose()?;
        let mut form = self.form.lock().await;
        let serves = |asked: &NewInstance| *asked == known || known == NewInstance::default();
        if let Some((_, waiting)) = form.as_ref().filter(|(asked, waiting)| waiting.is_open() && serves(asked)) {
            return Ok(waiting.url.clone());
        }
        let this = self.this.upgrade().ok_or_else(|| Code::Internal.error("The process is ending."))?;
        let waiting = this.open_form(&known).await?;
        open_browser(&waiting.url);
        Ok(form.insert((known, waiting)).1.url.clone())
    }

    async fn remove(&self, name: &str) -> Result<()> {
        self.forget(name).await.map(drop)
    }

    async fn keepalive(&self, name: Option<&str>) -> Result<Value> {
        self.keepalive_report(name).await
    }
}
