//! Calls: totals, a minute of history, and ten seconds of percentiles.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use halfopen_breaker::Ending;
use halfopen_protocol::status::{Calls, Latency, RecentCall, RecentError, Second};
use hdrhistogram::Histogram;
use parking_lot::Mutex;

use super::HISTORY_SECONDS;

/// The seconds that rates and percentiles cover.
pub const WINDOW_SECONDS: u64 = 10;
const RECENT_CALLS: usize = 10;
const RECENT_ERRORS: usize = 5;
/// An error that has been away for this long is news again.
const ERROR_FORGOTTEN: Duration = Duration::from_secs(60);

type Counts = [u64; Ending::ALL.len()];

/// The calls of a second, or of the whole window.
#[derive(Clone)]
pub struct Tally {
    counts: Counts,
    /// Of the calls that succeeded, failed or timed out.
    micros: Histogram<u32>,
}

impl Tally {
    fn new() -> Self {
        Self { counts: Counts::default(), micros: Histogram::new(2).expect("2 digits is a valid precision") }
    }

    pub fn count(&self, ending: Ending) -> u64 {
        self.counts[ending as usize]
    }

    pub fn percentile_ms(&self, percentile: f64) -> f64 {
        self.micros.value_at_percentile(percentile) as f64 / 1000.0
    }

    pub fn mean_ms(&self) -> f64 {
        self.micros.mean() / 1000.0
    }
}

#[derive(Default)]
struct Past {
    totals: Counts,
    /// These two hold only seconds with calls, oldest first.
    history: VecDeque<Second>,
    tallies: VecDeque<(u64, Tally)>,
    recent: VecDeque<(SystemTime, Ending, f64)>,
    errors: VecDeque<RecentError>,
    recovered: Option<SystemTime>,
}

#[derive(Default)]
pub struct CallLog {
    in_flight: AtomicU64,
    past: Mutex<Past>,
}

/// A call under way. If it is dropped, its caller left.
pub struct Entry<'a> {
    log: &'a CallLog,
    started: Instant,
    ending: Ending,
}

impl Entry<'_> {
    pub fn end(mut self, ending: Ending) {
        self.ending = ending;
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.log.in_flight.fetch_sub(1, Ordering::Relaxed);
        self.log.record(self.ending, self.started.elapsed());
    }
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Past {
    fn record(&mut self, outcome: Ending, latency: Duration, at: SystemTime) {
        let (unix_time, latency_ms) = (since_epoch(at).as_secs(), latency.as_micros() as f64 / 1000.0);
        self.totals[outcome as usize] += 1;
        self.recent.truncate(RECENT_CALLS - 1);
        self.recent.push_front((at, outcome, latency_ms));

        if self.history.back().is_none_or(|second| second.unix_time != unix_time) {
            self.history
                .retain(|second| is_within(HISTORY_SECONDS, second.unix_time, unix_time.saturating_sub(1)));
            self.tallies
                .retain(|(second, _)| is_within(WINDOW_SECONDS, *second, unix_time.saturating_sub(1)));
            self.history.push_back(Second { unix_time, ..Second::default() });
            self.tallies.push_back((unix_time, Tally::new()));
        }
        let (Some(second), Some((_, tally))) = (self.history.back_mut(), self.tallies.back_mut()) else {
            return;
        };
        tally.counts[outcome as usize] += 1;
        match outcome {
            Ending::Ignored => {}
            Ending::RefusedOpen | Ending::RefusedLimit => second.refused += 1,
            Ending::Success => second.real += 1,
            Ending::Failure | Ending::Timeout => second.failed += 1,
        }
        if outcome.ran_its_course() {
            second.latency_ms_sum += latency_ms;
            tally.micros.record(latency.as_micros() as u64).ok();
        }
    }

    fn window(&self, now: u64) -> Tally {
        let mut sum = Tally::new();
        for (_, tally) in self.tallies.iter().filter(|(second, _)| is_within(WINDOW_SECONDS, *second, now)) {
            sum.counts = std::array::from_fn(|ending| sum.counts[ending] + tally.counts[ending]);
            sum.micros += &tally.micros;
        }
        sum
    }
}

/// Seconds after `now` are out too: the system's clock can be set back.
fn is_within(seconds: u64, second: u64, now: u64) -> bool {
    now.checked_sub(second).is_some_and(|age| age < seconds)
}

impl CallLog {
    pub fn begin(&self) -> Entry<'_> {
        self.in_flight.fetch_add(1, Ordering::Relaxed);
        Entry { log: self, started: Instant::now(), ending: Ending::Ignored }
    }

    pub fn record(&self, ending: Ending, latency: Duration) {
        self.past.lock().record(ending, latency, SystemTime::now());
    }

    /// An outage is over, so its errors will be news if they come again.
    pub fn note_recovery(&self) {
        self.past.lock().recovered = Some(SystemTime::now());
    }

    /// Says whether this message is news.
    pub fn note_error(&self, message: &str) -> bool {
        let Past { errors, recovered, .. } = &mut *self.past.lock();
        let now = SystemTime::now();
        let earlier =
            errors.iter().position(|error| error.message == message).and_then(|index| errors.remove(index));
        let is_news = earlier
            .as_ref()
            .is_none_or(|earlier| Some(earlier.at) < *recovered || earlier.at + ERROR_FORGOTTEN < now);
        let count = earlier.map_or(1, |earlier| earlier.count + 1);
        errors.truncate(RECENT_ERRORS - 1);
        errors.push_front(RecentError { at: now, message: message.into(), count });
        is_news
    }

    pub fn window(&self) -> Tally {
        self.past.lock().window(since_epoch(SystemTime::now()).as_secs())
    }

    pub fn calls(&self) -> Calls {
        let now = since_epoch(SystemTime::now());
        let past = self.past.lock();
        let window = past.window(now.as_secs());
        let covers = (WINDOW_SECONDS - 1) as f64 + now.as_secs_f64().fract();
        let asked: u64 = past.totals.iter().sum();
        let spared = past.totals[Ending::RefusedOpen as usize] + past.totals[Ending::RefusedLimit as usize];
        let [p50, p90, p99, max] =
            [50.0, 90.0, 99.0, 100.0].map(|percentile| window.percentile_ms(percentile));
        Calls {
            in_flight: self.in_flight.load(Ordering::Relaxed),
            asked,
            sent: asked - spared,
            spared,
            totals: Ending::ALL.map(|ending| (ending.as_str().into(), past.totals[ending as usize])).into(),
            per_second: Ending::ALL
                .map(|ending| (ending.as_str().into(), window.count(ending) as f64 / covers))
                .into(),
            latency_ms: (!window.micros.is_empty()).then_some(Latency { p50, p90, p99, max }),
            recent: past
                .recent
                .iter()
                .map(|&(at, ending, latency_ms)| RecentCall {
                    at,
                    outcome: ending.as_str().into(),
                    latency_ms,
                })
                .collect(),
            errors: past.errors.iter().cloned().collect(),
            history: past
                .history
                .iter()
                .filter(|second| is_within(HISTORY_SECONDS, second.unix_time, now.as_secs()))
                .copied()
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_of_calls_leaves_a_minute_of_history_and_ten_seconds_of_percentiles() {
        let mut past = Past::default();
        for second in 1..=3600 {
            past.record(
                Ending::Success,
                Duration::from_millis(second),
                UNIX_EPOCH + Duration::from_secs(second),
            );
            past.record(Ending::RefusedOpen, Duration::ZERO, UNIX_EPOCH + Duration::from_secs(second));
        }
        let window = past.window(3600);
        assert_eq!((past.history.len(), past.tallies.len(), past.recent.len()), (63, 11, 10));
        assert_eq!((window.count(Ending::Success), window.count(Ending::RefusedOpen)), (10, 10));
        assert!((window.percentile_ms(0.0) / 3591.0 - 1.0).abs() < 0.01);
        assert_eq!(past.window(3610).count(Ending::Success), 0);
    }
}
