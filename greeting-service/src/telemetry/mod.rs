//! What is told of the breaker. All of it follows from the breaker's events.

pub mod hystrix;
pub mod metrics;
mod timeline;
pub mod viewers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use halfopen_breaker::{Breaker, Ending, Event, State};
use halfopen_runtime::stats::CallLog;
use parking_lot::Mutex;
use timeline::Timeline;

pub struct Telemetry {
    pub calls: CallLog,
    pub timeline: Mutex<Timeline>,
    failures_in_a_row: AtomicU32,
}

impl Telemetry {
    pub fn observing(breaker: &Breaker) -> Arc<Self> {
        let timeline = Timeline::new(breaker.snapshot().entered).into();
        let telemetry = Arc::new(Self { calls: CallLog::default(), timeline, failures_in_a_row: 0.into() });
        let observer = telemetry.clone();
        breaker.observe(move |event| observer.note(event));
        telemetry
    }

    fn note(&self, event: Event<'_>) {
        match event {
            Event::Call { ending, latency, .. } => {
                self.calls.record(ending, latency);
                match ending {
                    Ending::Failure | Ending::Timeout => drop(self.failures_in_a_row.fetch_add(1, Relaxed)),
                    Ending::Success if self.failures_in_a_row() > 0 => {
                        self.failures_in_a_row.store(0, Relaxed)
                    }
                    _ => {}
                }
            }
            Event::Transition(transition) => {
                self.timeline.lock().add(transition.clone());
                if transition.state == State::Closed {
                    self.failures_in_a_row.store(0, Relaxed);
                    self.calls.note_recovery();
                }
            }
            _ => {}
        }
    }

    /// Since the last success, or since it closed.
    pub fn failures_in_a_row(&self) -> u32 {
        self.failures_in_a_row.load(Relaxed)
    }

    /// Logs a cause once for each outage.
    pub fn note_error(&self, cause: &str) {
        if self.calls.note_error(cause) {
            tracing::warn!(cause, "a call to name-service failed");
        }
    }
}
