//! How busy and how quick one replica is, after Finagle's peak EWMA.
//!
//! tower's `PeakEwma` takes a quick failure for a quick replica, and cannot be told the time.

use std::time::Duration;

use crate::clock::Moment;

/// The average follows a slower reply by a half, and a quicker one by an eighth.
const UP: u32 = 2;
const DOWN: u32 = 8;
/// A latency that has kept calls away counts for half as much after each of these, so that the
/// replica is tried again.
const HALF_LIFE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Load {
    pub in_flight: u32,
    /// Of successes, and of calls that were given up on.
    latency: Option<Duration>,
    /// When a call last ended, or began with none in flight.
    last_heard: Moment,
}

impl Load {
    pub fn sent(&mut self, now: Moment) {
        if self.in_flight == 0 {
            self.last_heard = now;
        }
        self.in_flight += 1;
    }

    pub fn ended(&mut self, now: Moment) {
        self.in_flight -= 1;
        self.last_heard = now;
    }

    pub fn took(&mut self, sample: Duration) {
        self.latency = Some(match self.latency {
            None => sample,
            Some(average) if sample > average => average + (sample - average) / UP,
            Some(average) => average - (average - sample) / DOWN,
        });
    }

    /// The average, or for how long it has left all its calls unanswered if that is longer.
    pub fn latency(&self, now: Moment) -> Option<Duration> {
        let silence = (self.in_flight > 0).then(|| now - self.last_heard);
        self.latency.map(|average| average.max(silence.unwrap_or_default()))
    }

    /// The latency to pick by.
    pub fn expected(&self, now: Moment) -> Duration {
        let (average, since) = (self.latency.unwrap_or_default(), now - self.last_heard);
        match self.in_flight {
            0 if since > HALF_LIFE => average.mul_f64((-since.div_duration_f64(HALF_LIFE)).exp2()),
            0 => average,
            _ => average.max(since),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rule::testing::{at, ms};

    #[test]
    fn the_average_rises_quickly_and_falls_slowly() {
        let mut load = Load::default();
        let averages = [100, 300, 40].map(|sample| {
            load.took(ms(sample));
            load.latency(at(0)).unwrap()
        });
        assert_eq!(averages, [100, 200, 180].map(ms));
    }

    #[test]
    fn what_is_expected_fades_while_idle_and_grows_with_silence() {
        let mut load = Load::default();
        load.took(ms(960));
        assert_eq!([100, 1000].map(|now| load.expected(at(now))), [960, 240].map(ms));
        load.sent(at(1000));
        assert_eq!([1000, 3000].map(|now| load.expected(at(now))), [960, 2000].map(ms));
    }
}
