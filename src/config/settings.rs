//! Gathers settings as text from flags, the environment and `.env`, and reads them with all faults kept together.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use secrecy::SecretString;

use super::dotenv;
use super::table::{SETTINGS, Scope, Setting};
use super::text_file::read_secret;

/// Where a value was set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Flag,
    Environment,
    DotEnv,
    Default,
}

/// Settings as text, by variable name. Layers are added from the strongest to the weakest.
#[derive(Clone, Default)]
pub struct Settings {
    values: HashMap<String, (String, Layer)>,
    faults: Vec<String>,
}

impl Settings {
    /// Adds a layer beneath what is already set. An empty variable counts as not set.
    pub fn or<N: AsRef<str>, V: AsRef<str>>(mut self, layer: Layer, pairs: impl IntoIterator<Item = (N, V)>) -> Self {
        let mut files = Vec::new();
        for (name, value) in pairs {
            let (name, value) = (name.as_ref(), value.as_ref().trim());
            match Setting::named(name) {
                // As from `--instance "$UNSET"`.
                Some(setting) if value.is_empty() && layer == Layer::Flag => {
                    self.faults.push(format!("--{} has no value", setting.flag()));
                }
                _ if value.is_empty() => {}
                _ => match Setting::in_file(name) {
                    Some(secret) => files.push((secret.name, value.to_owned())),
                    None => drop(self.values.entry(name.to_owned()).or_insert_with(|| (value.to_owned(), layer))),
                },
            }
        }
        files.into_iter().for_each(|(name, path)| self.add_from_file(name, &path, layer));
        self
    }

    fn add_from_file(&mut self, name: &str, path: &str, layer: Layer) {
        match self.values.get(name) {
            Some((_, set_in)) if *set_in == layer => {
                self.faults.push(format!("{name} and {name}_FILE are both set: keep one"))
            }
            Some(_) => {}
            None => match read_secret(path) {
                Ok(secret) => drop(self.values.insert(name.into(), (secret, layer))),
                // Whoever mistakes the variable may have put the secret itself here, so the path is not repeated.
                Err(cause) => self.faults.push(format!("{name}_FILE: cannot use the file that it names: {cause}")),
            },
        }
    }

    /// Sets one value over every layer.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.values.insert(name.into(), (value.into(), Layer::Flag));
        self
    }

    /// The settings that were given as flags, in the order of the table.
    pub fn flags(&self) -> impl Iterator<Item = (&'static Setting, &str)> {
        let flagged = SETTINGS.iter().filter(|setting| self.source(setting.name) == Layer::Flag);
        flagged.filter_map(|setting| Some((setting, self.get(setting.name)?)))
    }

    /// Adds this process's environment.
    pub fn or_environment(self) -> Self {
        let pairs = std::env::vars_os().filter_map(|(name, value)| {
            let name = name.into_string().ok()?;
            // Proxy variables are as often written in lower case.
            let name = if name.ends_with("_proxy") { name.to_ascii_uppercase() } else { name };
            let value = value.to_string_lossy().into_owned();
            (!is_service_link(&name, &value)).then_some((name, value))
        });
        self.or(Layer::Environment, pairs)
    }

    /// Adds the `.env` file at `path`, if there is one.
    pub fn or_dotenv(mut self, path: &Path) -> Self {
        let bytes = match std::fs::read(path) {
            Ok(bytes) => bytes,
            // Python projects often name their virtual environment's folder `.env`.
            Err(_) if !path.is_file() => return self,
            Err(error) => {
                self.faults.push(format!("cannot read {}: {error}", path.display()));
                return self;
            }
        };
        let (entries, faults) = dotenv::parse(&bytes);
        self.faults.extend(faults);
        let mut seen = HashMap::new();
        for entry in entries.iter().filter(|entry| !entry.value.is_empty()) {
            let (name, line) = (&entry.name, entry.line);
            if let Some(earlier) = seen.insert(name, entry).filter(|earlier| earlier.value != entry.value) {
                self.faults.push(format!(".env sets {name} on lines {} and {line}: keep one", earlier.line));
            }
            if name.starts_with("OTEL_") && !self.values.contains_key(name) {
                self.faults.push(format!(".env line {line}: OpenTelemetry reads {name} only from the environment"));
            }
        }
        self.or(Layer::DotEnv, entries.iter().map(|entry| (&entry.name, &entry.value)))
    }

    /// The text of any variable, without its default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|(value, _)| value.as_str())
    }

    pub fn source(&self, name: &str) -> Layer {
        self.values.get(name).map_or(Layer::Default, |(_, source)| *source)
    }

    /// Runs `read`, and fails with every fault that it or the layers found.
    pub fn read<T>(&self, read: impl FnOnce(&mut Reader) -> Option<T>) -> Result<T, SettingsError> {
        let mut reader = Reader { settings: self, faults: self.faults.clone(), asked: RefCell::default() };
        let mut misspelt: Vec<_> = self.values.keys().filter_map(|name| misspelt(name)).collect();
        misspelt.sort();
        reader.faults.extend(misspelt);
        match read(&mut reader) {
            Some(value) if reader.faults.is_empty() => Ok(value),
            _ => Err(SettingsError(reader.faults)),
        }
    }
}

/// A misnamed `SNOWGATE_WRITE_GATE` must not leave writes on. Other programs also use names that start with
/// `SERVICENOW_`, so only a near miss counts there.
fn misspelt(name: &str) -> Option<String> {
    let upper = name.to_ascii_uppercase();
    let ours = upper.starts_with("SNOWGATE_");
    if Setting::named(name).is_some() || !(ours || upper.starts_with("SERVICENOW_")) {
        return None;
    }
    let words = |name: &str| {
        let mut words: Vec<_> = name.split('_').filter(|word| !matches!(*word, "SNOWGATE" | "SERVICENOW")).collect();
        words.sort_unstable();
        words.concat()
    };
    let typed = words(&upper);
    let distance = |known: &str| strsim::levenshtein(&upper, known).min(strsim::levenshtein(&typed, &words(known)));
    let nearest = SETTINGS.iter().map(|known| known.name).min_by_key(|known| distance(known))?;
    (ours || strsim::levenshtein(&upper, nearest) <= 2)
        .then(|| format!("{name} is not a setting: did you mean {nearest}?"))
}

/// Whether Kubernetes added this variable for a Service, such as one named `snowgate` or `snowgate-valkey`.
fn is_service_link(name: &str, value: &str) -> bool {
    let is_port = |rest: &str| {
        let mut parts = rest.split('_');
        parts.next().is_some_and(|port| port.parse::<u16>().is_ok())
            && matches!(parts.next(), Some("TCP" | "UDP" | "SCTP"))
    };
    let is_link = name.ends_with("_SERVICE_HOST")
        || name.contains("_SERVICE_PORT")
        || (name.ends_with("_PORT") && ["tcp://", "udp://", "sctp://"].iter().any(|scheme| value.starts_with(scheme)))
        || name.match_indices("_PORT_").any(|(at, mark)| is_port(&name[at + mark.len()..]));
    name.starts_with("SNOWGATE_") && is_link
}

/// Everything that is wrong with the settings.
#[derive(Debug)]
pub struct SettingsError(pub Vec<String>);

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the settings need attention:")?;
        self.0.iter().try_for_each(|fault| write!(f, "\n  - {fault}"))
    }
}

impl std::error::Error for SettingsError {}

/// Reads typed values. A faulty one is noted and reads as `None`, so that reading goes on.
pub struct Reader<'a> {
    settings: &'a Settings,
    faults: Vec<String>,
    /// The names that have been looked at.
    asked: RefCell<HashSet<String>>,
}

impl<'a> Reader<'a> {
    pub fn fault(&mut self, name: &str, problem: impl fmt::Display) {
        let fault = format!("{name}: {problem}");
        if !self.faults.contains(&fault) {
            self.faults.push(fault);
        }
    }

    /// The value, or the default from the table of settings.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        self.asked.borrow_mut().insert(name.into());
        self.settings.get(name).or_else(|| Setting::named(name)?.default)
    }

    /// Call this last. A setting of this scope that nothing has looked at would have no effect, and `why` says why.
    pub fn refuse_unused(&mut self, scope: Scope, why: &str) {
        for setting in SETTINGS.iter().filter(|setting| setting.scope == scope) {
            let is_given = self.settings.source(setting.name) != Layer::Default;
            let differs = self.settings.get(setting.name) != setting.default;
            if is_given && differs && !self.asked.borrow().contains(setting.name) {
                self.fault(setting.name, why);
            }
        }
    }

    /// Notes a fault unless `name` is set; `why` says what needs it.
    pub fn require(&mut self, name: &str, why: &str) -> Option<&'a str> {
        let text = self.text(name);
        if text.is_none() {
            let help = Setting::named(name).map_or("", |setting| setting.help);
            self.faults.push(format!("{name} is not set, and {why} needs it. {help}"));
        }
        text
    }

    pub fn secret(&self, name: &str) -> Option<SecretString> {
        self.text(name).map(SecretString::from)
    }

    pub fn parse<T, E: fmt::Display>(&mut self, name: &str, parse: impl FnOnce(&'a str) -> Result<T, E>) -> Option<T> {
        parse(self.text(name)?).map_err(|problem| self.fault(name, problem)).ok()
    }

    /// Each item of a list that is separated by commas or spaces.
    pub fn list<T, E: fmt::Display>(&mut self, name: &str, mut parse: impl FnMut(&'a str) -> Result<T, E>) -> Vec<T> {
        let items = self.text(name).unwrap_or_default().split(|c: char| c == ',' || c.is_whitespace());
        let items = items.filter(|item| !item.is_empty());
        items.filter_map(|item| parse(item).map_err(|problem| self.fault(name, problem)).ok()).collect()
    }

    pub fn words(&mut self, name: &str) -> Vec<String> {
        self.list(name, str::parse)
    }

    pub fn number<T>(&mut self, name: &str, range: RangeInclusive<T>) -> Option<T>
    where
        T: std::str::FromStr + PartialOrd + fmt::Display,
    {
        self.parse(name, |text| {
            let number = text.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| format!("'{text}' is not a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// One of `options`, in any case.
    pub fn choice<T: Copy>(&mut self, name: &str, options: &[(&str, T)]) -> Option<T> {
        self.parse(name, |text| {
            let found = options.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value);
            found.ok_or_else(|| {
                let words: Vec<_> = options.iter().map(|(word, _)| *word).collect();
                format!("'{text}' is not one of {}", words.join(", "))
            })
        })
    }

    pub fn switch(&mut self, name: &str) -> Option<bool> {
        self.parse(name, |text| servicenow::text::boolean(text).ok_or_else(|| format!("'{text}' is not true or false")))
    }
}
