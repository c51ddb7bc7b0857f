//! The latencies of one round of replies. A queue delays every reply, while noise and a slow tail
//! spare some, so a round is known by its quickest.

use std::time::Duration;

use crate::rule::Call;

/// A round lasts at least this share of the timeout.
pub(super) const ROUNDS_PER_TIMEOUT: u32 = 16;
/// An even spread has no reply further than this many standard deviations below its mean.
const DEVIATIONS: f64 = 1.75;

/// In nanoseconds, since every call adds to it.
#[derive(Clone, Copy, Default)]
pub(super) struct Replies {
    pub count: u32,
    quickest: u64,
    sum: u128,
    sum_of_squares: u128,
}

impl Replies {
    pub fn add(&mut self, call: &Call) {
        let latency = call.ended.nanos_since(call.started);
        self.quickest = if self.count == 0 { latency } else { self.quickest.min(latency) };
        self.count = self.count.saturating_add(1);
        self.sum += u128::from(latency);
        self.sum_of_squares = self.sum_of_squares.saturating_add(u128::from(latency).pow(2));
    }

    pub fn quickest(&self) -> Duration {
        Duration::from_nanos(self.quickest)
    }

    pub fn mean(&self) -> Duration {
        Duration::from_nanos_u128(self.sum / u128::from(self.count))
    }

    pub fn deviation(&self) -> Duration {
        let mean_square = self.sum_of_squares / u128::from(self.count);
        Duration::from_nanos_u128(mean_square.saturating_sub(self.mean().as_nanos().pow(2)).isqrt())
    }

    /// The quickest, leaving out a lucky few: among many replicas some are always idle.
    pub fn quick(&self) -> Duration {
        self.quickest().max(self.lucky())
    }

    /// The same, less a doubt: a few replies that differ widely have not shown how quick one can be.
    pub fn floor(&self) -> Duration {
        let doubt = self.mean().saturating_sub(self.quickest());
        self.quickest().saturating_sub(doubt).max(self.lucky())
    }

    fn lucky(&self) -> Duration {
        self.mean().saturating_sub(self.deviation().mul_f64(DEVIATIONS))
    }
}
