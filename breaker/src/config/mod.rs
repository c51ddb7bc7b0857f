//! Settings as text: from a config file, a flag or a request.

mod values;

use std::collections::BTreeMap;
use std::time::Duration;

#[doc(hidden)]
pub use values::{Pairs, Share, Span};

use crate::declared::Field;
use crate::{Breaker, Builder, Policy, Settings, SettingsError};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);

/// A breaker's settings, any of which may be left out. It deserializes from a flat table, and
/// refuses by name a setting that is unknown, out of range, or of no use to the policy.
///
/// ```
/// use halfopen_breaker::config::Config;
///
/// let config: Config = toml::from_str("policy = 'classic'\nwait = '3s'")?;
/// let breaker = config.builder()?.name("prices").build()?;
///
/// let error = toml::from_str::<Config>("wait = '3s'").unwrap_err();
/// assert_eq!(error.message(), "wait needs policy to be classic or failure-rate, not adaptive");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
#[serde(try_from = "Pairs")]
pub struct Config(#[doc(hidden)] pub BTreeMap<String, String>);

impl Config {
    /// Builds the breaker. By default the timeout is 1 s.
    pub fn build(&self) -> Result<Breaker, SettingsError> {
        self.builder()?.build()
    }

    /// A builder with these settings, to give a name or a clock.
    pub fn builder(&self) -> Result<Builder, SettingsError> {
        let mut builder = Breaker::builder(DEFAULT_TIMEOUT);
        builder.settings = self.over(builder.settings)?;
        Ok(builder)
    }

    /// These settings in place of those `present`. Another policy begins from its defaults.
    #[doc(hidden)]
    pub fn over(&self, mut present: Settings) -> Result<Settings, SettingsError> {
        let (policy, named) = (present.policy.get_or_insert_default(), self.0.get("policy"));
        let named = named.map(|name| name.parse::<Policy>()).transpose()?;
        *policy = named.filter(|named| named.name() != policy.name()).unwrap_or(*policy);
        let policy = policy.name();
        for (name, text) in self.0.iter().filter(|(name, _)| *name != "policy") {
            let Some((setting, value, _)) = present.fields().into_iter().find(|field| field.0 == name) else {
                return Err(match Policy::all_settings().iter().find(|known| known.name == name) {
                    Some(known) => {
                        SettingsError::Ignored { setting: known.name, policies: Policy::taking(name), policy }
                    }
                    None => SettingsError::Unknown { setting: name.chars().take(40).collect() },
                });
            };
            value.read(text).map_err(|allowed| SettingsError::Range { setting, allowed })?;
        }
        present.validate().map(|()| present)
    }

    /// The settings that no policy has, but for `policy` itself, with their defaults.
    #[doc(hidden)]
    pub fn common_settings() -> Vec<Declared> {
        declared(Breaker::builder(DEFAULT_TIMEOUT).settings.fields())
    }
}

/// A setting's name in a file, its value as people write it, and what it is for.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    pub name: &'static str,
    pub value: String,
    pub about: &'static str,
}

fn declared(fields: Vec<Field<'_>>) -> Vec<Declared> {
    fields.into_iter().map(|(name, value, about)| Declared { name, value: value.text(), about }).collect()
}

#[doc(hidden)]
impl Settings {
    pub fn declared(mut self) -> Vec<Declared> {
        declared(self.fields())
    }
}

#[doc(hidden)]
impl Policy {
    pub fn settings(mut self) -> Vec<Declared> {
        declared(self.fields())
    }

    /// The names of the policies that have this setting.
    pub fn taking(name: &str) -> Vec<&'static str> {
        let takes = |policy: &Self| policy.settings().iter().any(|setting| setting.name == name);
        Self::ALL.into_iter().filter(takes).map(Self::name).collect()
    }

    /// Every policy's settings, once each and with their defaults.
    pub fn all_settings() -> Vec<Declared> {
        let mut seen = std::collections::HashSet::new();
        Self::ALL.into_iter().flat_map(Self::settings).filter(|setting| seen.insert(setting.name)).collect()
    }
}

/// Of two values for one setting, the later holds. They are checked when they are used.
#[doc(hidden)]
impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Config {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let tidy = |text: &str| text.trim().to_lowercase();
        let tidy = |(name, value): (N, V)| (tidy(name.as_ref()).replace('-', "_"), tidy(value.as_ref()));
        Self(pairs.into_iter().map(tidy).collect())
    }
}

#[doc(hidden)]
impl TryFrom<Pairs> for Config {
    type Error = String;

    fn try_from(Pairs(pairs): Pairs) -> Result<Self, String> {
        let given = Pairs::by_name(pairs.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let config = Self::from_iter(given.map_err(|name| format!("{name} is given twice"))?);
        config.builder().map_err(|error| error.to_string()).map(|_| config)
    }
}
