use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// Time that moves only when told to. Clones share one time.
///
/// It drives the breaker's decisions. The timeout of [`Breaker::call`](crate::Breaker::call) runs
/// on tokio's clock, and failsafe's own time-based policies read the system's.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Duration>>);

impl ManualClock {
    /// The time since the clock was made.
    pub fn now(&self) -> Duration {
        *self.0.lock()
    }

    /// Moves time forward.
    pub fn advance(&self, by: Duration) {
        *self.0.lock() += by;
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    /// The processor's counter, which reads in a third of the time of `Instant`.
    Counter {
        counter: quanta::Clock,
        last_reading: u64,
        nanos: u64,
    },
    Manual(ManualClock),
}

impl Clock {
    pub fn start() -> Self {
        let counter = quanta::Clock::new();
        Self::Counter { last_reading: counter.raw(), counter, nanos: 0 }
    }

    pub fn now(&mut self) -> Duration {
        match self {
            Self::Counter { counter, last_reading, nanos } => {
                // Only forward steps add up, since the counter may restart when a laptop wakes.
                let reading = counter.raw();
                *nanos += counter.delta_as_nanos(std::mem::replace(last_reading, reading), reading);
                Duration::from_nanos(*nanos)
            }
            Self::Manual(clock) => clock.now(),
        }
    }
}
