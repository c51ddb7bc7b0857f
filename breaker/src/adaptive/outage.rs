//! When the service is down: a run of failures far longer than any that has ended by itself.

use std::time::Duration;

use crate::Outcome;
use crate::clock::Moment;
use crate::rule::Call;

/// With fewer calls than this to go by, one failure opens it.
const ENOUGH_CALLS: u32 = 16;
/// Beyond twice the longest that ended by itself, a run must reach a busy caller's length, or a quiet
/// caller's length and time.
const BUSY_RUN: f64 = 12.0;
const QUIET_RUN: (f64, Duration) = (3.0, Duration::from_secs(1));
/// The longest run that ended by itself counts for half as much after this long.
const HALF_LIFE: Duration = Duration::from_secs(60);

/// Failed calls, with no success among those sent since the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub length: u32,
    first_sent: Moment,
    last_sent: Moment,
    pub first_failed: Moment,
    /// How often it has opened the breaker.
    pub openings: u32,
}

impl Run {
    /// The time from one of its calls to the next.
    pub fn gap(&self) -> Duration {
        (self.last_sent - self.first_sent).checked_div(self.length - 1).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Outage {
    calls: u32,
    run: Option<Run>,
    /// The longest run that ended by itself, and when.
    longest: (f64, Moment),
    /// The number of the last call sent that has succeeded.
    last_good: u64,
    /// Failures since the last success that were news of one replica, and not of the service.
    excused: u32,
}

impl Outage {
    #[inline(always)]
    pub fn succeeded(&mut self, call: &Call) {
        if let Some(run) = self.run {
            self.learn_from(run, call.ended);
        }
        (self.calls, self.excused) = (self.calls.saturating_add(1), 0);
        self.last_good = self.last_good.max(call.number);
    }

    #[cold]
    fn learn_from(&mut self, run: Run, now: Moment) {
        self.run = None;
        if run.openings > 0 && self.calls <= ENOUGH_CALLS / 4 {
            // Somebody is trying the switch, and each try should open it.
            *self = Self::default();
        } else if run.openings <= 1 && f64::from(run.length) > self.longest(now) {
            // No probe has failed, so it was chance or a pause.
            self.longest = (run.length.into(), now);
        }
    }

    /// The run so far, if this failure shows an outage.
    pub fn failed(&mut self, call: &Call) -> Option<Run> {
        if call.number < self.last_good {
            return None;
        }
        let (first_sent, first_failed) = (call.started, call.ended);
        let chance = 2.0 * self.longest(call.ended);
        let run = self.run.get_or_insert(Run {
            length: 0,
            first_sent,
            last_sent: first_sent,
            first_failed,
            openings: 0,
        });
        run.length = run.length.saturating_add(1);
        run.last_sent = call.started;

        let beyond_chance = f64::from(run.length) - chance.round() - f64::from(self.excused);
        let is_long = beyond_chance >= BUSY_RUN
            || (beyond_chance >= QUIET_RUN.0 && call.ended - run.first_sent >= QUIET_RUN.1);
        // Errors come back sooner than answers, so the calls still in flight get a hearing.
        let heard = call.outcome == Outcome::Timeout || run.length >= 2 * call.awaited;
        let shows_outage =
            call.has_a_say && heard && (is_long || run.openings > 0 || self.calls < ENOUGH_CALLS);
        run.openings = run.openings.saturating_add(shows_outage.into());
        shows_outage.then_some(*run)
    }

    pub fn excuse_one(&mut self) {
        self.excused = self.excused.saturating_add(1);
    }

    /// All but an outage that is under way.
    pub fn forget(&mut self) {
        (self.calls, self.longest) = Default::default();
        self.run.take_if(|run| run.openings == 0);
    }

    fn longest(&self, now: Moment) -> f64 {
        let (length, at) = self.longest;
        length * (-(now - at).div_duration_f64(HALF_LIFE)).exp2()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::{Failure, Success, Timeout};
    use crate::rule::testing::*;

    /// The failures in a row that it takes after `calls` calls, `gap` ms apart, with a run of `run` among the last.
    fn run_needed(calls: u64, gap: u64, run: u64) -> u32 {
        let mut outage = Outage::default();
        for number in 0..calls {
            if (calls - 1 - run..calls - 1).contains(&number) {
                assert_eq!(outage.failed(&call(number, Failure, number * gap, 1)), None);
            } else {
                outage.succeeded(&call(number, Success, number * gap, 1));
            }
        }
        (calls..).find_map(|number| outage.failed(&call(number, Failure, number * gap, 1))).unwrap().length
    }

    #[test]
    fn the_run_that_it_takes_follows_the_pace_and_the_runs_that_ended_by_themselves() {
        assert_eq!(run_needed(15, 1000, 0), 1);
        assert_eq!(run_needed(16, 1000, 0), 3);
        assert_eq!(run_needed(500, 5, 0), 12);
        assert_eq!(run_needed(500, 1000, 2), 7);
        assert_eq!(run_needed(500, 5, 10), 32);
    }

    #[test]
    fn a_failure_from_before_a_call_that_succeeded_is_no_outage() {
        let mut outage = Outage::default();
        outage.succeeded(&call(1, Success, 10, 1));
        assert_eq!(outage.failed(&call(0, Timeout, 0, 1000)), None);
    }
}
