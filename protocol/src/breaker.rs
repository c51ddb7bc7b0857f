//! Changing the breaker while it runs.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use halfopen_breaker::config::{Config, Declared};
use halfopen_breaker::{Mode, Policy, Settings, SettingsError};
use serde_json::Value;

use crate::input::{BadInput, Fields, quoted};
use crate::timed::{Setting, Timed};

/// Here a setting goes by its flag's name.
pub fn as_flag(setting: &str) -> String {
    setting.replace('_', "-")
}

impl From<SettingsError> for BadInput {
    fn from(error: SettingsError) -> Self {
        let message = error.naming(as_flag);
        // All but this one begin with the name of the setting.
        let named = message.split_once(' ').filter(|_| !matches!(error, SettingsError::Unknown { .. }));
        named.map_or(Self::new(&message), |(field, problem)| Self::of(field, problem))
    }
}

/// A live change. As text: `auto policy=classic failures=3 wait=3s probes=1`, and empty for none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Live {
    pub mode: Mode,
    /// In place of the start-up policy.
    policy: Option<Policy>,
    start_up: Settings,
}

impl Live {
    pub fn none(start_up: Settings) -> Self {
        Self { mode: Mode::Auto, policy: None, start_up }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::none(self.start_up)
    }

    pub fn policy(&self) -> Policy {
        self.policy.or(self.start_up.policy).unwrap_or_default()
    }

    fn settings(&self) -> Settings {
        let mut settings = self.start_up;
        settings.policy = Some(self.policy());
        settings
    }

    /// Such as `forced open`, or `classic wait=3s` with only what is not the policy's default.
    pub fn in_short(&self) -> String {
        if self.mode != Mode::Auto {
            return format!("forced {}", self.mode.as_str());
        }
        let tuned = self.policy().settings().into_iter().filter(|own| !Policy::all_settings().contains(own));
        self.policy().name().to_owned() + &tuned.map(word).collect::<String>()
    }
}

fn word(Declared { name, value, .. }: Declared) -> String {
    format!(" {}={value}", as_flag(name))
}

impl Setting for Live {
    const PATH: &str = "/api/replica/breaker";
    const KEEPS_ITS_END: bool = true;

    fn with(&self, change: &Fields) -> Result<Self, BadInput> {
        let flags = |settings: Vec<Declared>| Vec::from_iter(settings.iter().map(|own| as_flag(own.name)));
        if let Some(fixed) = flags(Config::common_settings()).iter().find(|flag| change.get(flag).is_some()) {
            return Err(BadInput::of(fixed, "is a start-up setting, and cannot be changed"));
        }
        let live = flags(Policy::all_settings());
        let takes = ["mode", "for", "policy"].into_iter().chain(live.iter().map(String::as_str));
        change.allow("the breaker", &Vec::from_iter(takes))?;

        let name = change.get("mode").unwrap_or(self.mode.as_str());
        let mode = Mode::ALL.into_iter().find(|mode| mode.as_str().eq_ignore_ascii_case(name));
        let no_mode = || BadInput::of("mode", format!("must be auto, open or closed, not {}", quoted(name)));
        let config = Config::from_iter(change.0.iter().filter(|(name, _)| *name != "mode" && *name != "for"));
        let policy = if config.0.is_empty() { self.policy } else { config.over(self.settings())?.policy };
        Ok(Self { mode: mode.ok_or_else(no_mode)?, policy, ..*self })
    }

    fn fields_in(line: &str) -> Result<Fields, BadInput> {
        Fields::from_line(line, |word| Some(if word.parse::<Policy>().is_ok() { "policy" } else { "mode" }))
    }
}

impl Display for Live {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_none() { "" } else { self.mode.as_str() })?;
        let Some(policy) = self.policy else { return Ok(()) };
        write!(f, " policy={}{}", policy.name(), String::from_iter(policy.settings().into_iter().map(word)))
    }
}

/// The answer of `/api/breaker`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct InForce {
    pub mode: Mode,
    pub policy: String,
    /// Whether a live change is in force, and for how much longer.
    pub changed: bool,
    pub seconds_left: Option<f64>,
    /// Under their flags' names.
    #[serde(flatten)]
    pub settings: BTreeMap<String, Value>,
}

impl From<Timed<Live>> for InForce {
    fn from(timed: Timed<Live>) -> Self {
        let (live, seconds_left) = (timed.value, timed.seconds_left());
        let entry =
            |Declared { name, value, .. }| (as_flag(name), value.parse().map_or(value.into(), Value::Number));
        let settings =
            live.settings().declared().into_iter().filter(|own| own.name != "shadow").map(entry).collect();
        Self {
            mode: live.mode,
            policy: live.policy().name().into(),
            changed: !live.is_none(),
            seconds_left,
            settings,
        }
    }
}
