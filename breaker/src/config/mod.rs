//! Settings as text: from a config file, a flag or a request.

mod declared;
mod values;

use std::collections::BTreeMap;
use std::time::Duration;

#[doc(hidden)]
pub use declared::Declared;
#[doc(hidden)]
pub use values::{Pairs, Share, Span};

use crate::{Breaker, Builder, Policy, Settings, SettingsError};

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
        let mut builder = Breaker::builder(Duration::from_secs(1));
        builder.settings = self.over(builder.settings)?;
        Ok(builder)
    }

    /// These settings in place of those `present`. Another policy begins from its defaults.
    #[doc(hidden)]
    pub fn over(&self, mut present: Settings) -> Result<Settings, SettingsError> {
        let mut policy = present.policy.unwrap_or_default();
        let named = self.0.get("policy").map(|name| name.parse::<Policy>()).transpose()?;
        policy = named.filter(|named| named.name() != policy.name()).unwrap_or(policy);
        for (name, text) in self.0.iter().filter(|(name, _)| *name != "policy") {
            match present.fields().into_iter().chain(policy.fields()).find(|field| field.0 == name) {
                Some((setting, value, _)) => {
                    value.read(text).map_err(|allowed| SettingsError::Range { setting, allowed })?
                }
                None => return Err(not_taken(name, policy)),
            }
        }
        present.policy = Some(policy);
        present.validate().map(|()| present)
    }

    pub(crate) fn names() -> Vec<&'static str> {
        let mut settings = Breaker::builder(Duration::ZERO).settings;
        let names = settings.fields().into_iter().map(|field| field.0).chain(["policy"]);
        names.chain(Policy::all_settings().iter().map(|setting| setting.name)).collect()
    }
}

fn not_taken(name: &str, policy: Policy) -> SettingsError {
    match Config::names().into_iter().find(|known| *known == name) {
        Some(setting) => {
            SettingsError::Ignored { setting, policies: Policy::taking(name), policy: policy.name() }
        }
        None => SettingsError::Unknown { setting: name.chars().take(40).collect() },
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
