//! Changing the breaker while it runs.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::time::{Duration, SystemTime};

use halfopen_breaker::config::Config;
use halfopen_breaker::{Mode, Policy, Settings, SettingsError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::input::{BadInput, Fields, Requested, Span, quoted};
use crate::line::{self, End, LONGEST};

/// Here a setting goes by its flag's name.
pub fn as_flag(setting: &str) -> String {
    setting.replace('_', "-")
}

/// Whether it is the policy or a policy's own, which can change while the breaker runs.
pub fn is_live(setting: &str) -> bool {
    setting == "policy" || Policy::ALL.iter().any(|policy| policy.takes(setting))
}

impl From<SettingsError> for BadInput {
    fn from(error: SettingsError) -> Self {
        Self(error.naming(as_flag))
    }
}

/// What is left out stays as it is.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub mode: Option<Mode>,
    /// The policy and its settings.
    pub config: Config,
    /// `Some(None)` takes away the end.
    pub lasts: Option<Option<Duration>>,
}

impl Change {
    /// The setting that this makes of `present`, on a replica that started with `start_up`.
    pub fn over(&self, present: Setting, start_up: Policy, now: SystemTime) -> Result<Setting, BadInput> {
        let policy = match self.config.given().next() {
            Some(_) => Some(self.config.policy_over(present.policy.unwrap_or(start_up))?),
            None => present.policy,
        };
        let end = self.lasts.map_or(present.end, |lasts| End::after(lasts, now));
        Ok(Setting { mode: self.mode.unwrap_or(present.mode), policy, end })
    }

    /// The JSON body that asks for this change.
    pub fn to_body(&self) -> BTreeMap<String, String> {
        let mut body: BTreeMap<_, _> =
            self.config.given().map(|(name, value)| (as_flag(name), value.into())).collect();
        body.extend(self.mode.map(|mode| ("mode".into(), mode.as_str().into())));
        body.extend(
            self.lasts
                .map(|lasts| ("for".into(), lasts.map_or("none".into(), |lasts| Span(lasts).to_string()))),
        );
        body
    }
}

impl Requested for Change {
    fn from_fields(mut fields: Fields) -> Result<Self, BadInput> {
        let named = |text: String| {
            let mode = Mode::ALL.into_iter().find(|mode| mode.as_str().eq_ignore_ascii_case(&text));
            mode.ok_or_else(|| BadInput(format!("mode must be auto, open or closed, not {}", quoted(&text))))
        };
        let mode = fields.take_text("mode").map(named).transpose()?;
        let lasts = if fields.take_if("for", "none") {
            Some(None)
        } else {
            fields.take_span("for", LONGEST)?.map(|span| Some(span.0))
        };

        let mut config = Config::default();
        for (name, value) in fields.into_rest() {
            if config.set(&name, &value).is_err() {
                let live: Vec<_> =
                    Config::SETTINGS.into_iter().filter(|setting| is_live(setting)).map(as_flag).collect();
                return Err(BadInput(format!(
                    "the breaker does not take {}; it takes mode, for, {}",
                    quoted(&name),
                    live.join(", ")
                )));
            }
        }
        if let Some((setting, _)) = config.given().find(|(setting, _)| !is_live(setting)) {
            return Err(BadInput(format!(
                "{} is a start-up setting, and cannot be changed",
                as_flag(setting)
            )));
        }
        Ok(Self { mode, config, lasts })
    }

    fn needs_token(&self) -> bool {
        true
    }
}

/// The live change in force; the default is none. As text: `auto policy=classic failures=3 wait=3s
/// probes=1 until=2030-01-01T00:00:30.000Z`, and empty for none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Setting {
    pub mode: Mode,
    /// In place of the start-up policy.
    pub policy: Option<Policy>,
    pub end: End,
}

impl Setting {
    /// Reads the ConfigMap's line. The flag says that it lasts `for` a time, here counted from `now`.
    pub fn read(line: &str, start_up: Policy, now: SystemTime) -> Result<(Self, bool), BadInput> {
        let name_of = |word: &str| Some(if word.parse::<Policy>().is_ok() { "policy" } else { "mode" });
        let mut fields = Fields::from_line(line, name_of)?;
        let present = Self { end: End(line::take_until(&mut fields)?), ..Self::default() };
        let change = Change::from_fields(fields)?;
        Ok((change.over(present, start_up, now)?, change.lasts.flatten().is_some()))
    }

    /// No change if it has run out, or changes nothing.
    pub fn at(self, now: SystemTime) -> Self {
        if self.end.has_come(now) || (self.mode, self.policy) == (Mode::Auto, None) {
            Self::default()
        } else {
            self
        }
    }

    /// The change that brings another replica here.
    pub fn as_change(self, now: SystemTime) -> Change {
        let mut config = Config::default();
        for (setting, value) in self.policy_settings() {
            config.set(setting, &value).expect("a policy's settings are known");
        }
        let lasts = self.end.time_left(now).map(|left| left.clamp(Duration::from_millis(1), LONGEST.0));
        Change { mode: Some(self.mode), config, lasts: Some(lasts) }
    }

    fn policy_settings(self) -> Vec<(&'static str, String)> {
        self.policy
            .map(|policy| [vec![("policy", policy.name().into())], policy.settings()].concat())
            .unwrap_or_default()
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return Ok(());
        }
        f.write_str(self.mode.as_str())?;
        self.policy_settings()
            .iter()
            .try_for_each(|(setting, value)| write!(f, " {}={value}", as_flag(setting)))?;
        self.end.fmt(f)
    }
}

/// The answer of `/api/breaker`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InForce {
    pub mode: String,
    pub policy: String,
    /// Whether a live change is in force, and for how much longer.
    pub changed: bool,
    pub seconds_left: Option<f64>,
    /// Under their flags' names.
    #[serde(flatten)]
    pub settings: BTreeMap<String, Value>,
}

impl InForce {
    pub fn new(mode: Mode, settings: Settings, live: Setting) -> Self {
        let fixed = [
            ("timeout", Span(settings.timeout).to_string()),
            ("max_in_flight", settings.max_in_flight.to_string()),
            ("max_retry_after", Span(settings.max_retry_after).to_string()),
        ];
        let all = settings.policy.into_iter().flat_map(Policy::settings).chain(fixed);
        Self {
            mode: mode.as_str().into(),
            policy: settings.policy.map_or("custom", Policy::name).into(),
            changed: live != Setting::default(),
            seconds_left: live.end.seconds_left(),
            settings: all
                .map(|(setting, text)| (as_flag(setting), text.parse().map_or(text.into(), Value::Number)))
                .collect(),
        }
    }

    pub fn duration(&self, setting: &str) -> Option<Duration> {
        Some(self.settings.get(setting)?.as_str()?.parse::<Span>().ok()?.0)
    }
}
