//! How long to wait: in step with the outage so far, and with the caller's own pace.

use std::time::Duration;

use fastrand::Rng;

use super::outage::Run;
use crate::clock::Moment;
use crate::rule::{Call, jittered};

/// A wait is half of the outage so far, up to this.
const LONGEST_FOR_A_BUSY_CALLER: Duration = Duration::from_millis(700);
/// It also covers one of the caller's gaps for each failure after the first, up to these.
const MOST_GAPS: u32 = 8;
const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_FOR_A_QUIET_CALLER: Duration = Duration::from_secs(8);
/// A caller who did nothing else while the probe failed gets that time back this many times over.
const TIME_BACK: u32 = 2;
/// A failure is news for as long as its outage has lasted, within these bounds.
const NEWS_FOR: (Duration, Duration) = (Duration::from_millis(1500), Duration::from_secs(8));

/// The outage so far.
struct SoFar {
    began: Moment,
    failures: u32,
    last_failed: Moment,
    refused_since: u32,
    gap: Duration,
}

pub(super) struct Wait {
    jitter: Rng,
    outage: Option<SoFar>,
}

impl Wait {
    pub fn new(seed: u64) -> Self {
        Self { jitter: Rng::with_seed(seed), outage: None }
    }

    /// The wait after `call` has ended a run.
    pub fn after(&mut self, run: Run, call: &Call) -> Duration {
        jittered(self.longest_after(run, call), &mut self.jitter)
    }

    fn longest_after(&mut self, run: Run, call: &Call) -> Duration {
        let (began, failures, gap, earlier_gap) = match self.outage.take() {
            None => (run.first_failed, run.length, run.gap(), run.gap()),
            Some(outage) => {
                let gap = (call.ended - outage.last_failed) / outage.refused_since.saturating_add(run.length);
                (outage.began, outage.failures.saturating_add(run.length), gap, outage.gap)
            }
        };
        self.outage = Some(SoFar { began, failures, last_failed: call.ended, refused_since: 0, gap });

        let for_the_outage = ((call.ended - began) / 2).min(LONGEST_FOR_A_BUSY_CALLER);
        // A probe that was slow to fail has served some of that.
        let for_the_outage = for_the_outage - call.latency().min(for_the_outage / 2);
        // The shorter of two, since one long gap is a pause and not a pace.
        let for_the_pace = gap.min(earlier_gap).max(SHORTEST_GAP) * MOST_GAPS.min(failures - 1);
        let held_up =
            if call.in_flight_at_start == 1 { call.ended - call.last_asked } else { Duration::ZERO };
        let for_the_caller = held_up * TIME_BACK.min(failures - 1);
        for_the_outage.max(for_the_pace.min(LONGEST_FOR_A_QUIET_CALLER)).max(for_the_caller)
    }

    pub fn on_refused(&mut self) {
        if let Some(outage) = &mut self.outage {
            outage.refused_since = outage.refused_since.saturating_add(1);
        }
    }

    pub fn succeeded(&mut self) {
        self.outage = None;
    }

    /// Whether the pause was so long that the last call says nothing about the next.
    pub fn is_outlasted_by(&self, pause: Duration) -> bool {
        let lasted = self.outage.as_ref().map_or(Duration::ZERO, |outage| outage.last_failed - outage.began);
        pause >= lasted.clamp(NEWS_FOR.0, NEWS_FOR.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::Failure;
    use crate::adaptive::outage::Outage;
    use crate::rule::testing::*;

    /// The waits in ms, with no jitter, for a caller who asks `gap` ms after each answer or refusal.
    fn waits<const N: usize>(gap: u64, takes: u64) -> [u64; N] {
        let (mut outage, mut wait, mut now) = (Outage::default(), Wait::new(1), 0);
        [(); N].map(|()| {
            let call = call(0, Failure, now, takes);
            let waits = wait.longest_after(outage.failed(&call, TIMEOUT).unwrap(), &call).as_millis() as u64;
            (0..waits / gap).for_each(|_| wait.on_refused());
            now += takes + (waits / gap + 1) * gap;
            waits
        })
    }

    #[test]
    fn for_a_busy_caller_it_is_half_of_the_outage_so_far() {
        assert_eq!(waits(5, 0), [0, 2, 10, 15, 22, 35, 55, 85, 130, 197, 297, 447, 672, 700, 700]);
    }

    #[test]
    fn for_a_quiet_caller_it_covers_a_gap_more_with_each_failure() {
        assert_eq!(waits(1000, 0), [0, 500, 2000, 3000, 4000, 5000, 6000, 7000, 8000, 8000]);
    }

    #[test]
    fn a_caller_who_sits_out_each_probe_gets_twice_that_time_back() {
        assert_eq!(waits(10, 1000), [0, 1000, 2000, 2000]);
    }
}
