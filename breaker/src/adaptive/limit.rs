//! How much to let through to a service that is overloaded: what it can work on, and a short queue.
//!
//! The limit follows FAST TCP: each replica keeps the same few calls of its own in the queue, which
//! makes their shares equal. That takes knowing the latency with no queue, which is checked as BBR
//! does it, by letting the queue drain.

use std::time::Duration;

use super::queue::Overload;
use super::replies::{ROUNDS_PER_TIMEOUT, Replies};
use crate::clock::Moment;
use crate::rule::Call;

/// The queue to keep: this many calls, and these shares of the base latency and of the timeout.
const QUEUED_CALLS: f64 = 1.5;
const QUEUE_OF_BASE: f64 = 0.1;
const QUEUE_OF_TIMEOUT: f64 = 0.01;
/// However few its calls, a replica lets the queue take no more than this share of the time left.
const LONGEST_QUEUE: f64 = 0.35;
/// After this many rounds with no queue, the limit doubles, and after each further one it triples.
const ROUNDS_BEFORE_DOUBLING: u32 = 2;
/// A round this many times slower than usual, and than this share of the timeout, is no queue of ours.
const JUMP: (u32, f64) = (4, 0.04);

/// The queue drains once in this many timeouts, and no oftener than this.
const DRAIN_EVERY: (u32, Duration) = (2, Duration::from_secs(2));
/// A drain outlasts the queue by these shares of it and of the base latency, in case that is too high.
const DRAIN_MARGIN: (f64, f64) = (0.25, 0.4);
/// If this share of the queue is left after a drain, it was no queue: the service has got slower.
const LEFT_AFTER_DRAIN: f64 = 0.75;

/// Once in this many drains the queue may grow to this share of the timeout, until a call is refused.
/// Callers who wait for their answers may all fit in it, and then the overload is over.
const STRETCH: (u32, f64) = (16, 0.7);

/// Replies to calls that were sent while the limit was full.
struct Round {
    began: Moment,
    next_drain_ends: Moment,
    replies: Replies,
}

#[derive(Debug, PartialEq)]
pub(super) enum Fit {
    Kept,
    /// Latency has jumped although the limit held, so what is known of the service is void.
    ServiceChanged,
}

pub(super) struct Limit {
    timeout: Duration,
    /// From one drain to the next.
    cycle: Duration,
    calls: f64,
    /// The latency with no queue.
    base: Duration,
    /// The mean latency of the last round.
    latency: Duration,
    /// A moving average of the rounds' quickest replies.
    usual: Duration,
    round: Option<Round>,
    rounds_with_no_queue: u32,
    drain: Duration,
    /// The end of the drain that has yet to show what is left of the queue.
    next_check: Moment,
    next_stretch: Moment,
}

impl Limit {
    pub fn new(Overload { calls, base }: Overload, timeout: Duration, now: Moment) -> Self {
        let cycle = (timeout * DRAIN_EVERY.0).max(DRAIN_EVERY.1);
        Self {
            timeout,
            cycle,
            calls: calls.max(1.0),
            base,
            latency: timeout,
            usual: timeout,
            round: None,
            rounds_with_no_queue: 0,
            drain: Duration::ZERO,
            next_check: now,
            next_stretch: (now + cycle * STRETCH.0 / 2).next_multiple(cycle * STRETCH.0),
        }
    }

    pub fn calls(&self, now: Moment) -> u32 {
        let calls = if self.is_draining(now) {
            0.0
        } else if now >= self.next_stretch {
            self.calls_for(self.timeout.mul_f64(STRETCH.1), self.latency).max(self.calls)
        } else {
            self.calls
        };
        calls.round() as u32
    }

    pub fn overload(&self) -> Overload {
        Overload { calls: self.calls, base: self.base }
    }

    pub fn on_crowded_out(&mut self, now: Moment) {
        if self.is_draining(now) {
            return;
        }
        if now >= self.next_stretch {
            self.next_stretch = now.next_multiple(self.cycle * STRETCH.0);
            self.round = None;
        } else if self.round.is_none() {
            let next_drain_ends = self.end_of_next_drain(now);
            self.round = Some(Round { began: now, next_drain_ends, replies: Replies::default() });
        }
    }

    pub fn succeeded(&mut self, call: &Call) -> Fit {
        self.follow_base(call);
        let Some(replies) = self.finish_round(call) else { return Fit::Kept };
        if replies.quickest() > self.usual.max(self.timeout.mul_f64(JUMP.1)) * JUMP.0 {
            return Fit::ServiceChanged;
        }
        self.latency = replies.mean();
        self.fit_calls(replies.floor().max(self.base));
        self.fit_drain(replies.quick());
        Fit::Kept
    }

    fn finish_round(&mut self, call: &Call) -> Option<Replies> {
        let round = self.round.as_mut().filter(|round| call.started >= round.began)?;
        let after_a_drain = call.started >= round.next_drain_ends;
        if !after_a_drain {
            round.replies.add(call);
        }
        let is_full =
            round.replies.count >= 2 && call.started >= round.began + self.timeout / ROUNDS_PER_TIMEOUT;
        let round = self.round.take_if(|_| after_a_drain || is_full)?;
        (round.replies.count > 0).then_some(round.replies)
    }

    /// Goes by the quickest replies, since a queue that empties now and then is no overload.
    fn fit_calls(&mut self, quickest: Duration) {
        let fit = self.calls_for(self.base + self.short_queue(), quickest) + QUEUED_CALLS;
        let fit = fit.min(self.calls_for(self.base + self.longest_queue(), quickest)).min(2.0 * self.calls);
        self.usual = (self.usual * 3 + quickest) / 4;
        self.rounds_with_no_queue =
            if self.shows_no_queue(quickest) { self.rounds_with_no_queue.saturating_add(1) } else { 0 };
        self.calls = match self.rounds_with_no_queue {
            ..ROUNDS_BEFORE_DOUBLING => self.calls.midpoint(fit).max(1.0),
            ROUNDS_BEFORE_DOUBLING => self.calls * 2.0,
            _ => self.calls * 3.0,
        };
    }

    fn fit_drain(&mut self, quickest: Duration) {
        // A slow tail raises the mean, and is no queue.
        let queue = self.latency.saturating_sub(self.base).min(quickest.saturating_sub(self.base) * 3);
        self.drain = queue + queue.mul_f64(DRAIN_MARGIN.0) + self.base.mul_f64(DRAIN_MARGIN.1);
    }

    fn follow_base(&mut self, call: &Call) {
        self.base = self.base.min(call.latency());
        if call.started < self.next_check {
            return;
        }
        // Any later, and the other replicas would have filled the queue again.
        let just_drained = call.started < self.next_check + self.drain / 4;
        let queue = self.latency.saturating_sub(self.base);
        if just_drained && call.latency() > self.base + queue.mul_f64(LEFT_AFTER_DRAIN) {
            if call.latency() > self.base + self.longest_queue() {
                self.rounds_with_no_queue = ROUNDS_BEFORE_DOUBLING;
            }
            self.base = call.latency();
        }
        self.next_check = self.end_of_next_drain(call.started);
    }

    /// Little's law: the calls in flight at which replies that `take` so long would take `wanted`.
    fn calls_for(&self, wanted: Duration, take: Duration) -> f64 {
        self.calls * wanted.div_duration_f64(take.max(Duration::from_nanos(1)))
    }

    fn short_queue(&self) -> Duration {
        self.base.mul_f64(QUEUE_OF_BASE) + self.timeout.mul_f64(QUEUE_OF_TIMEOUT)
    }

    fn longest_queue(&self) -> Duration {
        self.timeout.saturating_sub(self.base).mul_f64(LONGEST_QUEUE)
    }

    fn shows_no_queue(&self, latency: Duration) -> bool {
        latency <= self.base + self.short_queue() / 2
    }

    fn is_draining(&self, now: Moment) -> bool {
        now < self.next_stretch && now + self.drain >= self.end_of_next_drain(now)
    }

    /// The clock counts from the Unix epoch, so replicas drain and stretch together without a word.
    fn end_of_next_drain(&self, now: Moment) -> Moment {
        now.next_multiple(self.cycle)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome::Success;
    use crate::rule::testing::*;

    fn limit(calls: f64, base: u64) -> Limit {
        Limit::new(Overload { calls, base: ms(base) }, TIMEOUT, at(0))
    }

    fn round(limit: &mut Limit, began: u64, takes: u64) -> Fit {
        limit.on_crowded_out(at(began));
        limit.succeeded(&call(0, Success, began, takes));
        limit.succeeded(&call(0, Success, began + 70, takes))
    }

    #[test]
    fn it_moves_half_way_to_the_calls_that_leave_a_short_queue() {
        let mut limit = limit(40.0, 100);
        round(&mut limit, 0, 240);
        // 40 calls take 240 ms, so 20 would take the 120 ms wanted.
        assert_eq!(limit.calls, f64::midpoint(40.0, 20.0 + QUEUED_CALLS));
    }

    #[test]
    fn it_stays_as_it_is_while_nobody_is_refused() {
        let mut limit = limit(40.0, 100);
        limit.succeeded(&call(0, Success, 500, 240));
        assert_eq!(limit.calls(at(800)), 40);
    }

    #[test]
    fn a_drain_ends_on_the_clock_and_shows_whether_the_delay_was_a_queue() {
        for (takes, base) in [(110, 100), (230, 230)] {
            let mut limit = limit(40.0, 100);
            round(&mut limit, 0, 240);
            assert_eq!([1784, 1786, 1999, 2000].map(|now| limit.calls(at(now))), [31, 0, 0, 31]);
            limit.succeeded(&call(1, Success, 2001, takes));
            assert_eq!(limit.base, ms(base));
        }
    }

    #[test]
    fn a_jump_in_latency_is_a_changed_service() {
        let mut limit = limit(5.0, 10);
        assert!((0..16).all(|number| round(&mut limit, number * 100, 30) == Fit::Kept));
        assert_eq!(round(&mut limit, 1600, 600), Fit::ServiceChanged);
    }

    #[test]
    fn it_stretches_now_and_then_until_a_call_is_refused() {
        let mut limit = limit(10.0, 50);
        round(&mut limit, 0, 70);
        assert_eq!(limit.calls(at(32_000)), 104);
        limit.on_crowded_out(at(32_500));
        assert_eq!(limit.calls(at(32_500)), 10);
    }
}
