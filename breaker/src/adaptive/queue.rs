//! When to open, second of two: a queue that is about to outgrow the timeout.

use std::time::Duration;

use super::replies::{ROUNDS_PER_TIMEOUT, Replies};
use crate::clock::Moment;
use crate::rule::Call;

/// A round needs this many replies, or only one if the last few came back in the order they were sent.
const REPLIES_PER_ROUND: u32 = 6;
const REPLIES_IN_TURN: u32 = 4;
/// A round has risen if latency grew by this share of the time that has passed.
const LEAST_SLOPE: f64 = 0.05;
/// Fewer rises than this happen by chance, and so does a climb of less than this share of the timeout.
const RISES: u32 = 3;
const CLIMB: f64 = 0.23;
/// The more the replies differ, the higher it must be: by this many standard deviations.
const NOISE: f64 = 1.5;
/// One round adds at most this much: a service that gets slower in one step has no queue.
const LARGEST_STEP: f64 = 0.12;
/// A climb this high is not yet enough to open on, but is too high to close on.
const FIRST_SIGN: f64 = 0.1;
/// A call is about to be late if it would take this share of the timeout.
const LATE: f64 = 0.85;

#[derive(Clone, Copy, Default)]
struct Round {
    quickest: Duration,
    deviation: Duration,
    replies: u32,
    ended: Moment,
    in_flight: u32,
}

/// Rounds that have risen. One that has not halves the count.
#[derive(Clone, Copy)]
struct Climb {
    rises: u32,
    /// As a share of the timeout.
    height: f64,
    first: Round,
    replies_since: u32,
}

/// What a growing queue shows of the service.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Overload {
    /// How many of our calls it works on at once.
    pub calls: f64,
    /// The latency as the queue began.
    pub base: Duration,
}

#[derive(Default)]
pub(super) struct Queue {
    filling: Replies,
    round_ends: Moment,
    last: Round,
    climb: Option<Climb>,
    /// When the last reply's call began and ended, and the calls in flight as it was sent.
    latest: (Moment, Moment, u32),
    next_in_turn: u64,
    replies_in_turn: u32,
}

impl Queue {
    /// Gives the overload once a call sent now would be late.
    pub fn succeeded(&mut self, call: &Call, timeout: Duration) -> Option<Overload> {
        self.latest = (call.started, call.ended, call.in_flight_at_start);
        let in_turn = std::mem::replace(&mut self.next_in_turn, call.number + 1) == call.number;
        self.replies_in_turn = if in_turn { self.replies_in_turn.saturating_add(1) } else { 0 };
        self.filling.add(call);
        let enough = self.filling.count >= REPLIES_PER_ROUND || self.replies_in_turn >= REPLIES_IN_TURN;
        if enough && call.ended >= self.round_ends { self.finish_round(call, timeout) } else { None }
    }

    #[cold]
    fn finish_round(&mut self, call: &Call, timeout: Duration) -> Option<Overload> {
        self.round_ends = call.ended + timeout / ROUNDS_PER_TIMEOUT;
        let replies = std::mem::take(&mut self.filling);
        let round = Round {
            quickest: replies.quick(),
            deviation: replies.deviation(),
            replies: replies.count,
            ended: call.ended,
            in_flight: call.in_flight,
        };
        let before = std::mem::replace(&mut self.last, round);
        self.follow_climb(before, timeout);

        let climb = self.climb?;
        let noise = round.deviation.div_duration_f64(timeout) * NOISE;
        let has_climbed = climb.rises >= RISES && climb.height >= CLIMB + noise;
        // In a batch that is draining latency rises too, but the calls in flight fall.
        let is_fed = round.in_flight >= climb.first.in_flight;
        self.growing().filter(|_| has_climbed && is_fed && self.is_late(climb, timeout.mul_f64(LATE)))
    }

    /// The overload that latency points to, if it is rising at all.
    pub fn growing(&self) -> Option<Overload> {
        let climb = self.climb.filter(|climb| climb.height >= FIRST_SIGN)?;
        Some(Overload { calls: self.replies_in(climb.first.quickest, climb), base: climb.first.quickest })
    }

    /// The overload that may have led to a run of timeouts, too fast for its climb to be seen.
    pub fn behind_timeouts(&self, timeout: Duration) -> Option<Overload> {
        let (started, ended, in_flight) = self.latest;
        let latency = ended - started;
        let calls = f64::from(in_flight) * timeout.mul_f64(CLIMB).div_duration_f64(latency);
        (latency >= timeout / 2).then_some(Overload { calls, base: latency })
    }

    fn follow_climb(&mut self, before: Round, timeout: Duration) {
        let rise = self.last.quickest.as_secs_f64() - before.quickest.as_secs_f64();
        let rose = rise > (self.last.ended - before.ended).as_secs_f64() * LEAST_SLOPE;
        let Some(climb) = &mut self.climb else {
            self.climb = rose.then_some(Climb { rises: 1, height: 0.0, first: self.last, replies_since: 0 });
            return;
        };
        climb.rises = if rose { climb.rises + 1 } else { climb.rises / 2 };
        climb.height += (rise / timeout.as_secs_f64()).min(LARGEST_STEP);
        climb.replies_since = climb.replies_since.saturating_add(self.last.replies);
        self.climb.take_if(|climb| climb.rises == 0);
    }

    /// Whether a call sent now would take this long. Either way of telling can err with few calls.
    fn is_late(&self, climb: Climb, late: Duration) -> bool {
        let by_littles_law = f64::from(self.last.in_flight) >= self.replies_in(late, climb);
        let took = self.last.ended - climb.first.ended;
        // The time in which those replies' calls were sent.
        let sent_in = took.saturating_sub(self.last.quickest.saturating_sub(climb.first.quickest));
        let by_the_trend = self.last.quickest.div_duration_f64(late) >= sent_in.div_duration_f64(took);
        by_littles_law && by_the_trend
    }

    /// How many replies come in `time`, at the pace of the climb.
    fn replies_in(&self, time: Duration, climb: Climb) -> f64 {
        let took = (self.last.ended - climb.first.ended).max(Duration::from_nanos(1));
        f64::from(climb.replies_since) * time.div_duration_f64(took)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::Success;
    use crate::rule::testing::*;

    /// The first of 200 replies to show an overload; `reply` gives start, latency and calls in flight.
    fn first_overload(reply: impl Fn(u64) -> (u64, u64, u64)) -> Option<(u64, Overload)> {
        let mut queue = Queue::default();
        (0..200).find_map(|number| {
            let (started, takes, in_flight) = reply(number);
            let call = Call { in_flight: in_flight as u32, ..call(number, Success, started, takes) };
            Some((number, queue.succeeded(&call, TIMEOUT)?))
        })
    }

    #[test]
    fn twice_the_capacity_is_seen_before_the_first_call_is_late() {
        let (number, overload) = first_overload(|n| (5 * n, 10 + 5 * n, n)).unwrap();
        assert_eq!((number, overload.base, overload.calls.round()), (94, ms(10), 1.0));
    }

    #[test]
    fn a_draining_batch_a_slow_service_and_one_that_slows_gently_are_no_overload() {
        assert_eq!(first_overload(|n| (0, 10 + 4 * n, 199 - n)), None);
        assert_eq!(first_overload(|n| (5 * n, if n < 50 { 10 } else { 900 }, 180)), None);
        assert_eq!(first_overload(|n| (20 * n, 10 + 3 * n, n / 5)), None);
    }
}
