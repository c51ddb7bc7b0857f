//! What the machine asks of a policy.

use std::time::Duration;

use crate::clock::Moment;
use crate::{Outcome, Reason};

/// A call that has ended and has a say: it is neither ignored nor from before the last transition.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// Calls are numbered in the order they were sent.
    pub number: u64,
    pub outcome: Outcome,
    pub started: Moment,
    pub ended: Moment,
    /// Itself included.
    pub in_flight_at_start: u32,
    /// Other calls that are still awaited, and have not been written off.
    pub in_flight: u32,
    /// When the caller last asked for a call, whether it got one or not.
    pub last_asked: Moment,
    pub on_trial: bool,
}

impl Call {
    pub fn latency(&self) -> Duration {
        self.ended - self.started
    }
}

pub(crate) enum Verdict {
    Open { wait: Duration, reason: Reason },
    Close { reason: Reason },
}

/// Up to a quarter comes off a wait, so that callers do not probe together.
pub(crate) fn jittered(wait: Duration, rng: &mut fastrand::Rng) -> Duration {
    wait.mul_f64(1.0 - 0.25 * rng.f64())
}

pub(crate) trait Rule: Send {
    fn judge(&mut self, call: &Call) -> Option<Verdict>;

    /// How many calls may be in flight while half-open, counting those that are `written_off`:
    /// sent before the trial, or unanswered at the [`probe_deadline`](Self::probe_deadline).
    fn trial_limit(&self, written_off: u32, _now: Moment) -> u32 {
        written_off.saturating_add(1)
    }

    /// The longest that a full trial may keep every call out, so that probes which hang cannot
    /// wedge the breaker.
    fn probe_deadline(&self) -> Duration {
        Duration::ZERO
    }

    /// `crowded_out` means that it was refused for the sake of other calls, and not of a wait.
    fn on_refused(&mut self, _crowded_out: bool, _now: Moment) {}

    /// A call is asked for after a while in which nothing happened, this long after the last one.
    fn on_pause(&mut self, _length: Duration) {}

    fn reset(&mut self) {}
}

/// The rule of [`Policy::None`](crate::Policy::None).
pub(crate) struct NeverOpens;

impl Rule for NeverOpens {
    fn judge(&mut self, _: &Call) -> Option<Verdict> {
        None
    }
}

#[cfg(test)]
pub(crate) mod testing {
    use super::*;

    pub const TIMEOUT: Duration = Duration::from_secs(1);

    pub const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    pub fn at(millis: u64) -> Moment {
        Moment::ZERO + ms(millis)
    }

    /// The only call in flight, with its times in milliseconds.
    pub fn call(number: u64, outcome: Outcome, started: u64, takes: u64) -> Call {
        let (started, ended) = (at(started), at(started + takes));
        Call {
            number,
            outcome,
            started,
            ended,
            in_flight_at_start: 1,
            in_flight: 0,
            last_asked: started,
            on_trial: false,
        }
    }
}
