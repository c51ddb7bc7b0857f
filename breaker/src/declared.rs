//! The one place that names the settings. Their checks, files, flags, the API, stored lines and the page's
//! form all follow from it.

use std::time::Duration;

use Value::{Cap, Count, Flag, Share, Span, SpanOrNone};

use crate::{FailureRate, Policy, Settings, SettingsError};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) enum Value<'a> {
    Count(&'a mut u32),
    Share(&'a mut f64),
    Span(&'a mut Duration),
    SpanOrNone(&'a mut Option<Duration>),
    /// A span that may be zero.
    Cap(&'a mut Duration),
    Flag(#[allow(dead_code, reason = "it needs no check")] &'a mut bool),
}

/// A setting's name, where its value goes, and what it is for.
pub(crate) type Field<'a> = (&'static str, Value<'a>, &'static str);

impl Settings {
    pub(crate) fn fields(&mut self) -> Vec<Field<'_>> {
        let mut fields = vec![
            ("timeout", Span(&mut self.timeout), "The longest that a call may take, a second try included"),
            ("max_in_flight", Count(&mut self.max_in_flight), "The cap on calls in flight"),
            (
                "max_retry_after",
                Cap(&mut self.max_retry_after),
                "The longest wait that Retry-After can ask for",
            ),
            ("shadow", Flag(&mut self.shadow), "Whether it only watches"),
        ];
        fields.extend(self.policy.iter_mut().flat_map(Policy::fields));
        fields
    }

    pub(crate) fn validate(mut self) -> Result<(), SettingsError> {
        let Self { timeout, max_in_flight, .. } = self;
        self.fields().into_iter().try_for_each(|(setting, value, _)| {
            let range = |allowed| Err(SettingsError::Range { setting, allowed });
            let conflict = |relation, other| Err(SettingsError::Conflict { setting, relation, other });
            let is_span = |span: Duration| (Duration::from_millis(1)..=DAY).contains(&span);
            match value {
                Count(0) => range("at least 1"),
                Share(share) if !(*share > 0.0 && *share <= 1.0) => range("above 0 and at most 1"),
                Span(span) | SpanOrNone(Some(span)) if !is_span(*span) => range("from 1ms to 24h"),
                Cap(span) if *span > DAY => range("at most 24h"),
                Count(calls) if setting == "probes" && *calls > max_in_flight => {
                    conflict("no more than", "max_in_flight")
                }
                SpanOrNone(Some(span)) if setting == "slow_call" && *span >= timeout => {
                    conflict("shorter than", "timeout")
                }
                _ => Ok(()),
            }
        })
    }
}

impl Policy {
    pub(crate) fn fields(&mut self) -> Vec<Field<'_>> {
        let (mut fields, wait, probes) = match self {
            Self::Adaptive | Self::None => return Vec::new(),
            Self::Classic { failures, wait, probes } => {
                (vec![("failures", Count(failures), "Failures in a row that open it")], wait, probes)
            }
            Self::FailureRate(FailureRate { failure_rate, window, min_calls, slow_call, wait, probes }) => {
                let own = vec![
                    ("failure_rate", Share(failure_rate), "The share of calls that opens it"),
                    ("window", Span(window), "How far back calls count"),
                    ("min_calls", Count(min_calls), "With fewer calls in the window it stays closed"),
                    ("slow_call", SpanOrNone(slow_call), "A success this slow counts as a failure"),
                ];
                (own, wait, probes)
            }
        };
        fields.push(("wait", Span(wait), "How long it stays open"));
        fields.push(("probes", Count(probes), "Calls on trial, which must all succeed"));
        fields
    }
}
