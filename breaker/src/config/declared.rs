//! The one place that names the settings. Files, flags, the API, stored lines and the page's form all follow from it.

use super::values::Value;
use crate::{FailureRate, Policy, Settings};

/// A setting's name, where its value goes, and what it is for.
pub(super) type Field<'a> = (&'static str, &'a mut dyn Value, &'static str);

/// A setting with its present value.
#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// As in a file.
    pub name: &'static str,
    /// As people write it.
    pub value: String,
    /// What it is for.
    pub about: &'static str,
}

fn declared(fields: Vec<Field<'_>>) -> Vec<Declared> {
    fields.into_iter().map(|(name, value, about)| Declared { name, value: value.text(), about }).collect()
}

impl Settings {
    pub(super) fn fields(&mut self) -> Vec<Field<'_>> {
        vec![
            ("timeout", &mut self.timeout, "The longest that a whole call may take, a second try included"),
            ("max_in_flight", &mut self.max_in_flight, "The cap on calls in flight"),
            ("max_retry_after", &mut self.max_retry_after, "The longest wait that Retry-After can ask for"),
            ("shadow", &mut self.shadow, "Whether it only watches"),
        ]
    }

    /// Those that our services take at start, under every policy.
    #[doc(hidden)]
    pub fn fixed(mut self) -> Vec<Declared> {
        declared(self.fields()).into_iter().filter(|setting| setting.name != "shadow").collect()
    }
}

impl Policy {
    pub(super) fn fields(&mut self) -> Vec<Field<'_>> {
        let (mut own, wait, probes): (Vec<Field<'_>>, _, _) = match self {
            Self::Adaptive | Self::None => return Vec::new(),
            Self::Classic { failures, wait, probes } => {
                (vec![("failures", failures, "Failures in a row that open it")], wait, probes)
            }
            Self::FailureRate(FailureRate { failure_rate, window, min_calls, slow_call, wait, probes }) => {
                let own: Vec<Field<'_>> = vec![
                    ("failure_rate", failure_rate, "The share of calls that opens it"),
                    ("window", window, "How far back calls count"),
                    ("min_calls", min_calls, "With fewer calls in the window it stays closed"),
                    ("slow_call", slow_call, "A success this slow counts as a failure"),
                ];
                (own, wait, probes)
            }
        };
        own.push(("wait", wait, "How long it stays open"));
        own.push(("probes", probes, "Calls on trial, which must all succeed"));
        own
    }

    /// Its own settings.
    #[doc(hidden)]
    pub fn settings(mut self) -> Vec<Declared> {
        declared(self.fields())
    }

    /// The names of the policies that have this setting.
    #[doc(hidden)]
    pub fn taking(name: &str) -> Vec<&'static str> {
        let takes = |policy: &Self| policy.settings().iter().any(|setting| setting.name == name);
        Self::ALL.into_iter().filter(takes).map(Self::name).collect()
    }

    /// Every policy's settings, once each and with their defaults.
    #[doc(hidden)]
    pub fn all_settings() -> Vec<Declared> {
        let mut seen = std::collections::HashSet::new();
        Self::ALL.into_iter().flat_map(Self::settings).filter(|setting| seen.insert(setting.name)).collect()
    }
}
