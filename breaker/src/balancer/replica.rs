//! What is known of one replica. Times are in seconds.

use crate::{Totals, Transition};

/// Its averages reach back over about this many tries.
const RECENT_TRIES: f64 = 8.0;
/// One that is being passed over is tried again after the first, and four times later each time, up to the second.
const WAITS: (f64, f64) = (0.1, 8.0);
/// One that is new or has been down may be cold, and only calls will warm it: this many need no wait.
const WARM_UP: u32 = 128;
/// A new or returning replica starts at this share of its calls, and has them all after this long.
const EASING: (f64, f64) = (0.1, 3.0);

pub(super) struct Replica<R> {
    pub id: u64,
    pub address: R,
    pub in_flight: u32,
    /// Of its successes, so that failing at once does not make it look quick.
    pub latency: Option<f64>,
    /// The share of its tries that gave no good answer in time to be of use.
    pub failing: f64,
    /// When a try last ended, or began with none in flight.
    last_heard: f64,
    /// When it gets a try even if it is being passed over.
    pub due: f64,
    wait: f64,
    warm_up: u32,
    eased_in_at: f64,
    pub set_aside: Option<Transition>,
    pub totals: Totals,
    /// Its tries, of which the pool halves the count each second.
    pub recent: f64,
}

impl<R> Replica<R> {
    pub fn new(id: u64, address: R) -> Self {
        let (in_flight, latency, failing, last_heard, due, warm_up, eased_in_at, set_aside, totals, recent) =
            Default::default();
        let wait = WAITS.0;
        Self {
            id,
            address,
            in_flight,
            latency,
            failing,
            last_heard,
            due,
            wait,
            warm_up,
            eased_in_at,
            set_aside,
            totals,
            recent,
        }
    }

    /// The average, or for how long it has left all its tries unanswered if that is longer.
    pub fn expected(&self, now: f64) -> f64 {
        let silence = if self.in_flight > 0 { now - self.last_heard } else { 0.0 };
        self.latency.unwrap_or(0.0).max(silence)
    }

    /// The share of its calls that it is ready for.
    pub fn readiness(&self, now: f64) -> f64 {
        1.0 - (1.0 - EASING.0) * (self.eased_in_at - now).max(0.0) / EASING.1
    }

    pub fn ease_in(&mut self, now: f64) {
        self.eased_in_at = now + EASING.1;
    }

    pub fn may_be_cold(&mut self) {
        self.warm_up = WARM_UP;
    }

    pub fn sent(&mut self, now: f64) {
        if self.in_flight == 0 {
            self.last_heard = now;
        }
        self.in_flight += 1;
        self.recent += 1.0;
    }

    pub fn ended(&mut self, now: f64) {
        self.in_flight -= 1;
        self.last_heard = now;
    }

    /// Latency rises by half of the difference at once, as in Finagle's peak EWMA.
    pub fn answered(&mut self, took: f64) {
        let average = self.latency.unwrap_or(took);
        self.latency = Some(average + (took - average) / if took > average { 2.0 } else { RECENT_TRIES });
        // Down to nothing in the end, which keeps the usual pick short.
        self.failing = (self.failing - self.failing / RECENT_TRIES - 0.001).max(0.0);
        self.warm_up = self.warm_up.saturating_sub(1);
    }

    pub fn failed(&mut self) {
        self.failing += (1.0 - self.failing) / RECENT_TRIES;
    }

    /// After a try as good as the best replica's, it may have the next at once.
    pub fn try_again_soon(&mut self, is_back: bool) {
        self.due = 0.0;
        if is_back {
            self.wait = WAITS.0;
        }
    }

    /// Tries that were under way together make one wait between them.
    pub fn try_again_later(&mut self, was_late: bool, jitter: f64, now: f64) {
        if was_late && self.warm_up > 0 {
            self.warm_up -= 1;
        } else if now >= self.due {
            self.due = now + self.wait * jitter;
            self.wait = (self.wait * 4.0).min(WAITS.1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_rises_quickly_falls_slowly_and_grows_with_silence() {
        let mut replica = Replica::new(0, ());
        let averages = [1.0, 3.0, 0.4].map(|took| {
            replica.answered(took);
            replica.expected(0.0)
        });
        assert_eq!(averages, [1.0, 2.0, 1.8]);
        replica.sent(10.0);
        assert_eq!([11.0, 13.0].map(|now| replica.expected(now)), [1.8, 3.0]);
    }
}
