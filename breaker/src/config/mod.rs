//! Settings as text: from a config file, a flag or a request.

mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer};
#[doc(hidden)]
pub use values::{Share, Span};

use crate::{Breaker, Builder, FailureRate, Policy, SettingsError};

const DEFAULT_TIMEOUT: Span = Span::secs(1);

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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config(BTreeMap<&'static str, String>);

impl Config {
    /// Every setting's name. A hyphen may stand for an underscore.
    #[doc(hidden)]
    pub const SETTINGS: [&'static str; 12] = [
        "timeout",
        "max_in_flight",
        "max_retry_after",
        "policy",
        "failures",
        "wait",
        "probes",
        "failure_rate",
        "window",
        "min_calls",
        "slow_call",
        "shadow",
    ];

    /// Gives a setting its value. That is checked when it is used.
    #[doc(hidden)]
    pub fn set(&mut self, setting: &str, value: &str) -> Result<(), SettingsError> {
        let name = setting.trim().to_lowercase().replace('-', "_");
        let known = Self::SETTINGS.into_iter().find(|known| *known == name);
        let unknown = || SettingsError::Unknown { setting: setting.chars().take(40).collect() };
        self.0.insert(known.ok_or_else(unknown)?, value.trim().to_lowercase());
        Ok(())
    }

    /// The settings that were given.
    #[doc(hidden)]
    pub fn given(&self) -> impl Iterator<Item = (&'static str, &str)> {
        Self::SETTINGS.into_iter().filter_map(|setting| Some((setting, self.0.get(setting)?.as_str())))
    }

    /// Builds the breaker. By default the timeout is 1 s.
    pub fn build(&self) -> Result<Breaker, SettingsError> {
        self.builder()?.build()
    }

    /// A builder with these settings, to give a name or a clock.
    pub fn builder(&self) -> Result<Builder, SettingsError> {
        let mut timeout = DEFAULT_TIMEOUT.0;
        self.read("timeout", Field::Span(&mut timeout))?;
        let mut builder = Breaker::builder(timeout).policy(self.policy_over(Policy::default())?);
        self.read("max_in_flight", Field::Count(&mut builder.settings.max_in_flight))?;
        self.read("max_retry_after", Field::Span(&mut builder.settings.max_retry_after))?;
        if let Some(text) = self.0.get("shadow") {
            let not_a_bool = SettingsError::Range { setting: "shadow", allowed: "true or false" };
            builder.settings.shadow = text.parse().map_err(|_| not_a_bool)?;
        }
        builder.settings.validate()?;
        Ok(builder)
    }

    /// `present` with the settings that were given; or, if another policy was, that one from its
    /// defaults.
    #[doc(hidden)]
    pub fn policy_over(&self, present: Policy) -> Result<Policy, SettingsError> {
        let named = self.0.get("policy").map(|name| name.parse::<Policy>()).transpose()?;
        let mut policy = named.filter(|named| named.name() != present.name()).unwrap_or(present);
        for (setting, _) in self.given() {
            let takers = Policy::ALL.into_iter().filter(|policy| policy.takes(setting));
            let policies: Vec<_> = takers.map(Policy::name).collect();
            if !policies.is_empty() && !policy.takes(setting) {
                return Err(SettingsError::Ignored { setting, policies, policy: policy.name() });
            }
        }
        policy.fields().into_iter().try_for_each(|(setting, field)| self.read(setting, field))?;
        Ok(policy)
    }

    fn read(&self, setting: &'static str, field: Field<'_>) -> Result<(), SettingsError> {
        let Some(text) = self.0.get(setting) else { return Ok(()) };
        let not = |allowed| SettingsError::Range { setting, allowed };
        let span = || text.parse::<Span>().map_err(|_| not("a duration such as 250ms, 1s or 2m"));
        match field {
            Field::Count(count) => *count = text.parse().map_err(|_| not("a whole number, such as 3"))?,
            Field::Share(share) => {
                *share = text.parse::<Share>().map_err(|_| not("a share such as 0.3 or 30%"))?.0
            }
            Field::Span(duration) => *duration = span()?.0,
            Field::SpanOrNone(duration) if text == "none" => *duration = None,
            Field::SpanOrNone(duration) => *duration = Some(span()?.0),
        }
        Ok(())
    }
}

/// Where a setting's value goes.
enum Field<'a> {
    Count(&'a mut u32),
    Share(&'a mut f64),
    Span(&'a mut Duration),
    SpanOrNone(&'a mut Option<Duration>),
}

impl Policy {
    /// Its settings by name, as [`Config::set`] takes them.
    #[doc(hidden)]
    pub fn settings(mut self) -> Vec<(&'static str, String)> {
        let text = |field| match field {
            Field::Count(count) => count.to_string(),
            Field::Share(share) => share.to_string(),
            Field::Span(duration) | Field::SpanOrNone(Some(duration)) => Span(*duration).to_string(),
            Field::SpanOrNone(None) => "none".into(),
        };
        self.fields().into_iter().map(|(setting, field)| (setting, text(field))).collect()
    }

    /// Whether this is one of its own settings.
    #[doc(hidden)]
    pub fn takes(mut self, setting: &str) -> bool {
        self.fields().iter().any(|(name, _)| *name == setting)
    }

    fn fields(&mut self) -> Vec<(&'static str, Field<'_>)> {
        match self {
            Self::Adaptive | Self::None => Vec::new(),
            Self::Classic { failures, wait, probes } => {
                vec![
                    ("failures", Field::Count(failures)),
                    ("wait", Field::Span(wait)),
                    ("probes", Field::Count(probes)),
                ]
            }
            Self::FailureRate(FailureRate { failure_rate, window, min_calls, slow_call, wait, probes }) => {
                vec![
                    ("failure_rate", Field::Share(failure_rate)),
                    ("window", Field::Span(window)),
                    ("min_calls", Field::Count(min_calls)),
                    ("slow_call", Field::SpanOrNone(slow_call)),
                    ("wait", Field::Span(wait)),
                    ("probes", Field::Count(probes)),
                ]
            }
        }
    }
}

/// Numbers go the way of text, since files, variables and people differ on which is which.
#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Value {
    Text(String),
    Number(f64),
    Bool(bool),
    Nothing,
    Other(de::IgnoredAny),
}

impl<'de> Deserialize<'de> for Config {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Config {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of breaker settings, such as timeout = \"2s\"")
    }

    fn visit_map<M: de::MapAccess<'de>>(mut self, mut table: M) -> Result<Self, M::Error> {
        while let Some((setting, value)) = table.next_entry::<String, Value>()? {
            let text = match value {
                Value::Text(text) => text,
                Value::Number(number) => number.to_string(),
                Value::Bool(flag) => flag.to_string(),
                Value::Nothing => continue,
                // No setting reads as this, so the error names it and says what it takes.
                Value::Other(_) => String::new(),
            };
            let given = self.0.len();
            self.set(&setting, &text).map_err(de::Error::custom)?;
            if self.0.len() == given {
                return Err(de::Error::custom(format!("{} is given twice", setting.trim())));
            }
        }
        self.builder().map(drop).map_err(de::Error::custom)?;
        Ok(self)
    }
}
