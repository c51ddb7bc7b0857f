//! One replica's rule: set aside is open, and easing back in is half-open.

use std::time::Duration;

use crate::clock::Moment;
use crate::rule::{Call, Rule, Verdict, jitter};
use crate::{Outcome, Reason};

/// The wait doubles between these while the replica keeps failing its trials.
const WAITS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
/// A trial takes this many successes, each of which makes room for one more call.
const SUCCESSES_ON_TRIAL: u32 = 16;

pub(super) struct Standing {
    /// Why the call that is about to be judged sets the replica aside, if it does. That takes
    /// comparing it with the others, which only the balancer can do.
    pub complaint: Option<Reason>,
    timeout: Duration,
    jitter: fastrand::Rng,
    next_wait: Duration,
    successes_on_trial: u32,
    in_service_since: Moment,
}

impl Standing {
    pub fn new(timeout: Duration, jitter: fastrand::Rng) -> Self {
        let in_service_since = Moment::ZERO;
        Self { complaint: None, timeout, jitter, next_wait: WAITS.0, successes_on_trial: 0, in_service_since }
    }
}

impl Rule for Standing {
    fn judge(&mut self, call: &Call) -> Option<Verdict> {
        if !call.has_a_say {
            return None;
        }
        if let Some(reason) = self.complaint {
            if !call.on_trial && call.ended >= self.in_service_since + WAITS.1 {
                self.next_wait = WAITS.0;
            }
            let wait = self.next_wait.mul_f64(jitter(&mut self.jitter));
            self.next_wait = (self.next_wait * 2).min(WAITS.1);
            self.successes_on_trial = 0;
            return Some(Verdict::Open { wait, reason });
        }
        if !call.on_trial || call.outcome != Outcome::Success {
            return None;
        }
        self.successes_on_trial += 1;
        self.in_service_since = call.ended;
        (self.successes_on_trial >= SUCCESSES_ON_TRIAL)
            .then_some(Verdict::Close { reason: Reason::ProbesSucceeded })
    }

    fn trial_limit(&self, written_off: u32) -> u32 {
        written_off + 1 + self.successes_on_trial
    }

    fn probe_deadline(&self) -> Duration {
        self.timeout * 2
    }
}
