//! When to open, first of two: a run of failures that is too long to be chance.

use std::time::Duration;

use crate::Outcome;
use crate::clock::Moment;
use crate::rule::Call;

/// With fewer calls than this to go by, any failure is taken for an outage.
const ENOUGH_CALLS: u32 = 16;
/// No more calls than this between lone failures is somebody trying the switch, and not traffic.
const A_TRY: u32 = 4;
/// At this many calls the counts are halved, so that recent calls weigh most.
const MEMORY: u32 = 256;
/// After this long with no call, what was counted is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(3);
/// Errors can set in faster than the counts follow, so a run must also reach a busy caller's
/// length, or a quiet caller's length and time.
const BUSY_RUN: u32 = 12;
const QUIET_RUN: (u32, Duration) = (3, Duration::from_secs(1));
/// Chance may open the breaker this seldom, at the caller's pace.
const FALSE_ALARM_EVERY: Duration = Duration::from_secs(3600);
/// A timer that fires this late shows that our own process stood still.
const STALL: Duration = Duration::from_millis(100);

/// Failed calls, with no success among those sent since the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Run {
    pub length: u32,
    first_sent: Moment,
    last_sent: Moment,
    pub first_failed: Moment,
}

impl Run {
    /// The time from one of its calls to the next.
    pub fn gap(&self) -> Duration {
        (self.last_sent - self.first_sent).checked_div(self.length - 1).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    #[default]
    Up,
    /// A run of this length has opened the breaker.
    Suspect(u32),
    /// A probe has failed since.
    Down,
}

#[derive(Default)]
pub(super) struct Outage {
    /// Outages are left out of both.
    calls: u32,
    failures: u32,
    run: Option<Run>,
    standing: Standing,
    /// The number of the last call sent that has succeeded.
    last_good: u64,
    stall_ended: Option<Moment>,
}

impl Outage {
    pub fn succeeded(&mut self, call: &Call) {
        if self.standing != Standing::Up || self.run.is_some() || self.stall_ended.is_some() {
            self.end_trouble(call);
        }
        self.count(1, 0);
        self.last_good = self.last_good.max(call.number);
    }

    #[cold]
    fn end_trouble(&mut self, call: &Call) {
        match std::mem::take(&mut self.standing) {
            Standing::Suspect(_) if self.calls <= A_TRY => self.forget(),
            // The first probe succeeded, so the run was chance after all.
            Standing::Suspect(length) => self.count(length, length),
            Standing::Up | Standing::Down => {}
        }
        let by_chance = self.run.take().map_or(0, |run| run.length);
        self.count(by_chance, by_chance);
        self.stall_ended = self.stall_ended.filter(|ended| call.started < *ended);
    }

    /// Ends the run and gives it, if this failure shows an outage.
    pub fn failed(&mut self, call: &Call, timeout: Duration) -> Option<Run> {
        if call.outcome == Outcome::Timeout && self.is_our_own_doing(call, timeout) {
            return None;
        }
        if call.number < self.last_good {
            self.count(1, 1);
            return None;
        }
        let first =
            Run { length: 0, first_sent: call.started, last_sent: call.started, first_failed: call.ended };
        let run = self.run.get_or_insert(first);
        run.length += 1;
        run.last_sent = call.started;
        let run = *run;

        // Errors come back sooner than answers, so the calls still in flight get a hearing.
        let heard = call.outcome == Outcome::Timeout || run.length >= 2 * call.in_flight;
        self.standing = match self.standing {
            _ if !heard => return None,
            Standing::Up if self.could_be_chance(run, call.ended) => return None,
            Standing::Up => Standing::Suspect(run.length),
            Standing::Suspect(_) | Standing::Down => Standing::Down,
        };
        self.run.take()
    }

    pub fn on_pause(&mut self, length: Duration) {
        if length >= FORGET_AFTER {
            self.forget();
        }
    }

    fn could_be_chance(&self, run: Run, now: Moment) -> bool {
        let long_enough =
            run.length >= BUSY_RUN || (run.length >= QUIET_RUN.0 && now - run.first_sent >= QUIET_RUN.1);
        // A clean record shows that failures are rare, not that there are none.
        let share = (f64::from(self.failures) + 0.5) / f64::from(self.calls + 1);
        let gap = run.gap().max(Duration::from_micros(10));
        let unlikely = share.powf(run.length.into()) <= gap.div_duration_f64(FALSE_ALARM_EVERY);
        self.calls >= ENOUGH_CALLS && !(long_enough && unlikely)
    }

    /// One stall excuses the calls that were in flight across it. Timers that stay late do not.
    fn is_our_own_doing(&mut self, call: &Call, timeout: Duration) -> bool {
        if call.latency() > timeout + STALL {
            self.stall_ended.get_or_insert(call.ended);
        }
        self.stall_ended.is_some_and(|ended| call.started < ended)
    }

    fn count(&mut self, calls: u32, failures: u32) {
        self.calls += calls;
        self.failures += failures;
        if self.calls >= MEMORY {
            self.calls /= 2;
            self.failures /= 2;
        }
    }

    fn forget(&mut self) {
        self.calls = 0;
        self.failures = 0;
        self.run = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::{Failure, Success, Timeout};
    use crate::rule::testing::*;

    /// The failures in a row that it takes after `calls` calls, `gap` ms apart, one in `every` of which failed.
    fn run_needed(calls: u64, gap: u64, every: u64) -> u32 {
        let mut outage = Outage::default();
        for number in 0..calls {
            if number > 20 && (calls - number).is_multiple_of(every) {
                assert_eq!(outage.failed(&call(number, Failure, number * gap, 1), TIMEOUT), None);
            } else {
                outage.succeeded(&call(number, Success, number * gap, 1));
            }
        }
        (calls..)
            .find_map(|number| outage.failed(&call(number, Failure, number * gap, 1), TIMEOUT))
            .unwrap()
            .length
    }

    #[test]
    fn the_run_that_it_takes_follows_the_pace_and_the_usual_failures() {
        assert_eq!(run_needed(15, 1000, 1000), 1);
        assert_eq!(run_needed(16, 1000, 1000), 3);
        assert_eq!(run_needed(500, 5, 1000), 12);
        assert_eq!(run_needed(500, 1000, 3), 8);
        assert_eq!(run_needed(500, 5, 2), 19);
    }

    #[test]
    fn a_failure_from_before_a_call_that_succeeded_is_no_outage() {
        let mut outage = Outage::default();
        outage.succeeded(&call(1, Success, 10, 1));
        assert_eq!(outage.failed(&call(0, Timeout, 0, 1000), TIMEOUT), None);
    }

    #[test]
    fn one_stall_is_excused_and_timers_that_stay_late_are_not() {
        let mut outage = Outage::default();
        assert_eq!(outage.failed(&call(0, Timeout, 0, 2000), TIMEOUT), None);
        assert_eq!(outage.failed(&call(1, Timeout, 1000, 1000), TIMEOUT), None);
        assert!(outage.failed(&call(2, Timeout, 2000, 2000), TIMEOUT).is_some());
    }
}
