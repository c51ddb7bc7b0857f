use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, SystemTime};

use crate::{Outcome, Settings};

/// Whether calls are let through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(rename_all = "kebab-case"))]
pub enum State {
    /// Calls go through.
    Closed,
    /// Calls are refused. It stays open until one arrives after the wait.
    Open,
    /// A limited number of calls go through on trial.
    HalfOpen,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 3] = [Self::Closed, Self::Open, Self::HalfOpen];

    /// `closed`, `open` or `half-open`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half-open",
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// How the breaker came to be in a state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Transition {
    /// The state entered.
    pub state: State,
    /// The state left; `None` at the start.
    pub from: Option<State>,
    /// 0 at the start, then one more for each transition.
    pub seq: u64,
    /// When, by the system's clock.
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub at: SystemTime,
    /// Why, in words for people.
    pub reason: Cow<'static, str>,
}

/// Every call that has ended or was refused, counted once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Totals {
    /// Calls that succeeded.
    pub success: u64,
    /// Calls that failed.
    pub failure: u64,
    /// Calls that timed out.
    pub timeout: u64,
    /// Calls that were ignored or dropped.
    pub ignored: u64,
    /// Calls refused while open.
    pub refused_open: u64,
    /// Calls refused by the limit on calls in flight.
    pub refused_limit: u64,
}

impl Totals {
    /// Each count beside its name, ready for a metric's label.
    pub fn by_outcome(&self) -> [(&'static str, u64); 6] {
        [
            ("success", self.success),
            ("failure", self.failure),
            ("timeout", self.timeout),
            ("ignored", self.ignored),
            ("refused_open", self.refused_open),
            ("refused_limit", self.refused_limit),
        ]
    }

    pub(crate) fn count(&mut self, outcome: Outcome) {
        *match outcome {
            Outcome::Success => &mut self.success,
            Outcome::Failure | Outcome::RetryAfter(_) => &mut self.failure,
            Outcome::Timeout => &mut self.timeout,
            Outcome::Ignored => &mut self.ignored,
        } += 1;
    }
}

/// The breaker at one moment.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Snapshot {
    /// The present state.
    pub state: State,
    /// The transition that led to it.
    pub entered: Transition,
    /// Whether the state is forced.
    pub forced: bool,
    /// While open, the time until a probe may go: zero once the wait is over.
    #[cfg_attr(feature = "serde", serde(with = "humantime_serde"))]
    pub next_probe_in: Option<Duration>,
    /// How many calls may be in flight.
    pub limit: u32,
    /// How many calls are in flight.
    pub in_flight: u32,
    /// Calls by outcome, since the start.
    pub totals: Totals,
    /// The settings in force.
    pub settings: Settings,
    pub(crate) transition_counts: [[u64; 3]; 3],
}

impl Snapshot {
    /// How often the breaker has gone from one state to another.
    pub fn transitions(&self, from: State, to: State) -> u64 {
        self.transition_counts[from as usize][to as usize]
    }
}
