//! What the machine asks of a policy.

use std::time::Duration;

use crate::clock::Moment;
use crate::{Outcome, Reason};

/// A call that has ended, and whose caller stayed for it.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    /// Calls are numbered in the order they were sent.
    pub number: u64,
    pub outcome: Outcome,
    pub started: Moment,
    pub ended: Moment,
    /// Whether it was ended by a timer if it was late, and not waited for.
    pub had_a_timer: bool,
    /// Whether its caller is one who waits for leave, and so would have asked all along.
    pub is_patient: bool,
    /// Whether no other call was in flight as it was sent.
    pub was_alone: bool,
    /// The calls that were answered or timed out while it ran, itself included.
    pub ended_meanwhile: u32,
    /// The other calls in flight, and those of them that have not been written off.
    pub in_flight: u32,
    pub awaited: u32,
    /// Since when there has always been a call in flight.
    pub busy_since: Moment,
    /// When the caller last asked for a call, whether it got one or not.
    pub last_asked: Moment,
    /// Whether the breaker is other than closed.
    pub on_trial: bool,
    /// A call from before the last transition can be learned from, but brings no verdict.
    pub has_a_say: bool,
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
pub(crate) fn jitter(rng: &mut fastrand::Rng) -> f64 {
    1.0 - 0.25 * rng.f64()
}

pub(crate) trait Rule: Send {
    fn judge(&mut self, call: &Call) -> Option<Verdict>;

    /// How many calls may be in flight while half-open, counting those that are `written_off`:
    /// sent before the trial, or unanswered at the [`probe_deadline`](Self::probe_deadline).
    fn trial_limit(&self, written_off: u32) -> u32 {
        written_off.saturating_add(1)
    }

    /// How many calls may be in flight for one more to go that can wait, in any state.
    fn limit_for_the_patient(&self) -> u32 {
        u32::MAX
    }

    /// The longest that a full trial may keep every call out, so that probes which hang cannot
    /// wedge the breaker.
    fn probe_deadline(&self) -> Duration {
        Duration::ZERO
    }

    /// `crowded_out` means that it was refused by the trial's limit, and not by a wait or the cap.
    fn on_refused(&mut self, _crowded_out: bool, _now: Moment) {}

    /// A call is asked for after a while in which nothing happened, this long after the last one.
    fn on_pause(&mut self, _length: Duration) {}

    /// A balancer has seen the first failure of one of several replicas.
    fn on_replica_failed(&mut self) {}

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
            had_a_timer: true,
            is_patient: false,
            was_alone: true,
            ended_meanwhile: 1,
            in_flight: 0,
            awaited: 0,
            busy_since: started,
            last_asked: started,
            on_trial: false,
            has_a_say: true,
        }
    }
}
