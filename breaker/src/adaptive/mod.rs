//! The default rule, in three parts: when to open ([`outage`] and [`queue`]), how long to
//! [`wait`], and how much to let through ([`limit`]). This file only moves between phases.
//!
//! It needs each call's latency and the calls in flight, which failsafe's `FailurePolicy` is never
//! told, so it stands on its own.

mod limit;
mod outage;
mod queue;
mod replies;
mod wait;

use std::time::Duration;

use limit::{Fit, Limit};
use outage::Outage;
use queue::{Overload, Queue};
use wait::Wait;

use crate::clock::Moment;
use crate::rule::{Call, Rule, Verdict};
use crate::{Outcome, Reason};

/// Each success after an outage makes room for this many more calls.
const RAMP_STEP: u32 = 3;
/// It closes once no call has been crowded out for this long.
const CALM: Duration = Duration::from_secs(1);
/// Where the timeout is longer than a second, a probe that hangs holds up the next for only this.
const PROBE_DEADLINE: Duration = Duration::from_millis(800);

enum Phase {
    /// Closed, or on a trial that has nothing recent to go by.
    Unlimited,
    /// One call at a time, until one succeeds; with the overload, if one led up to the outage.
    Probing(Option<Overload>),
    /// Back from an outage, with room for this many calls.
    Ramping(u32),
    /// Overloaded.
    Holding(Limit),
}

pub(crate) struct Adaptive {
    timeout: Duration,
    phase: Phase,
    outage: Outage,
    queue: Queue,
    wait: Wait,
    last_wait: Duration,
    last_crowded: Option<Moment>,
}

impl Adaptive {
    pub fn new(timeout: Duration, seed: u64) -> Self {
        Self {
            timeout,
            phase: Phase::Unlimited,
            outage: Outage::default(),
            queue: Queue::default(),
            wait: Wait::new(seed),
            last_wait: Duration::ZERO,
            last_crowded: None,
        }
    }

    fn succeeded(&mut self, call: &Call) -> Option<Verdict> {
        self.outage.succeeded(call);
        let overload = self.queue.succeeded(call, self.timeout);
        if call.on_trial || overload.is_some() { self.move_on(call, overload) } else { None }
    }

    /// After a success that is more than the usual one of a closed breaker.
    #[cold]
    fn move_on(&mut self, call: &Call, overload: Option<Overload>) -> Option<Verdict> {
        self.wait.succeeded();
        self.last_wait = Duration::ZERO;
        match (&mut self.phase, overload) {
            (Phase::Holding(limit), None) => {
                if limit.succeeded(call) == Fit::ServiceChanged {
                    self.phase = Phase::Ramping(limit.overload().calls as u32);
                    self.queue = Queue::default();
                }
            }
            (_, Some(overload)) => {
                self.phase = Phase::Holding(Limit::new(overload, self.timeout, call.ended));
                self.last_crowded = Some(call.ended);
                // The service is alive, so there is nothing to wait or probe for.
                return (!call.on_trial)
                    .then_some(Verdict::Open { wait: Duration::ZERO, reason: Reason::GrowingQueue });
            }
            (Phase::Unlimited, None) => {}
            (Phase::Probing(Some(overload)), None) => {
                self.phase = Phase::Holding(Limit::new(*overload, self.timeout, call.ended));
            }
            (Phase::Probing(None), None) => self.phase = Phase::Ramping(1 + RAMP_STEP),
            (Phase::Ramping(calls), None) => *calls = calls.saturating_add(RAMP_STEP),
        }
        (call.on_trial && self.is_calm(call)).then(|| {
            self.phase = Phase::Unlimited;
            Verdict::Close { reason: Reason::KeepingUp }
        })
    }

    /// Closing while calls are being turned away, or piling up, would let the flood back in.
    fn is_calm(&self, call: &Call) -> bool {
        let piling_up = call.in_flight > 0 && self.queue.growing().is_some();
        !piling_up && self.last_crowded.is_none_or(|at| call.ended >= at + CALM.max(call.latency() * 2))
    }

    #[cold]
    fn failed(&mut self, call: &Call) -> Option<Verdict> {
        let run = self.outage.failed(call, self.timeout)?;
        let reason = match self.phase {
            Phase::Probing(_) | Phase::Unlimited if call.on_trial => Reason::ProbeFailed,
            _ if run.length == 1 => Reason::EarlyFailure,
            _ => Reason::FailuresInARow(run.length),
        };
        let overload = match &self.phase {
            Phase::Holding(limit) => Some(limit.overload()),
            Phase::Probing(overload) => *overload,
            _ if call.outcome == Outcome::Timeout => {
                self.queue.growing().or(self.queue.behind_timeouts(self.timeout))
            }
            Phase::Unlimited | Phase::Ramping(_) => self.queue.growing(),
        };
        self.phase = Phase::Probing(overload);
        self.queue = Queue::default();
        self.last_wait = self.wait.after(run, call);
        Some(Verdict::Open { wait: self.last_wait, reason })
    }
}

impl Rule for Adaptive {
    fn judge(&mut self, call: &Call) -> Option<Verdict> {
        if call.outcome == Outcome::Success { self.succeeded(call) } else { self.failed(call) }
    }

    fn trial_limit(&self, written_off: u32, now: Moment) -> u32 {
        match &self.phase {
            Phase::Unlimited => u32::MAX,
            Phase::Probing(_) => written_off.saturating_add(1),
            Phase::Ramping(calls) => written_off.saturating_add(*calls),
            // Calls from before the trial are the queue, so they count.
            Phase::Holding(limit) => limit.calls(now),
        }
    }

    fn probe_deadline(&self) -> Duration {
        let hangs_hold_it_up =
            self.timeout > Duration::from_secs(1) && !matches!(self.phase, Phase::Holding(_));
        self.last_wait.max(if hangs_hold_it_up { PROBE_DEADLINE } else { self.timeout * 2 })
    }

    fn on_refused(&mut self, crowded_out: bool, now: Moment) {
        self.wait.on_refused();
        if crowded_out {
            self.last_crowded = Some(now);
            if let Phase::Holding(limit) = &mut self.phase {
                limit.on_crowded_out(now);
            }
        }
    }

    fn on_pause(&mut self, pause: Duration) {
        self.outage.on_pause(pause);
        if self.wait.is_outlasted_by(pause) {
            self.phase = Phase::Unlimited;
            self.last_crowded = None;
        }
    }

    fn reset(&mut self) {
        self.wait.succeeded();
        self.phase = Phase::Unlimited;
        self.outage = Outage::default();
        self.queue = Queue::default();
    }
}
