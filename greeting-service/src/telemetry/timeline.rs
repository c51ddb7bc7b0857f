//! The breaker's transitions of the last minute.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use halfopen_breaker::{Breaker, Event, State, Transition};
use halfopen_protocol::status::{BandSecond, HISTORY_SECONDS};
use halfopen_runtime::calls::since_epoch;
use parking_lot::Mutex;

/// The latest are listed, however old they are.
const LISTED: usize = 50;
/// A minute at over a hundred a second.
const MOST: usize = 8192;

/// Oldest first, and never empty.
#[derive(Clone)]
pub struct Timeline(Arc<Mutex<VecDeque<Transition>>>);

impl Timeline {
    pub fn observing(breaker: &Breaker) -> Self {
        let timeline = Self(Arc::new(Mutex::new([breaker.snapshot().entered].into())));
        let observer = timeline.clone();
        breaker.observe(move |event| {
            if let Event::Transition(transition) = event {
                observer.add(transition.clone());
            }
        });
        timeline
    }

    fn add(&self, transition: Transition) {
        let (mut all, began) = (self.0.lock(), transition.at - Duration::from_secs(HISTORY_SECONDS));
        // Events from two workers can overtake each other.
        let place = all.partition_point(|earlier| earlier.seq < transition.seq);
        all.insert(place, transition);
        while all.len() > MOST || (all.len() > LISTED && all[1].at < began) {
            all.pop_front();
        }
    }

    pub fn read(&self, now: SystemTime) -> (Vec<Transition>, Vec<BandSecond>) {
        let (all, seconds) = (self.0.lock().clone(), |time| since_epoch(time).as_secs_f64());
        let ends = all.iter().skip(1).map(|next| next.at).chain([now]);
        let spans: Vec<_> =
            all.iter().zip(ends).map(|(one, end)| (one.state, seconds(one.at), seconds(end))).collect();
        let second = |unix_time: u64| {
            let [closed, open, half_open] = State::ALL.map(|state| {
                let overlap = |(_, from, to): &(_, f64, f64)| {
                    to.min(unix_time as f64 + 1.0) - from.max(unix_time as f64)
                };
                let shares = spans.iter().filter(|span| span.0 == state).map(overlap);
                (shares.fold(0.0, |sum, share| sum + share.max(0.0)) * 1000.0).round() / 1000.0
            });
            BandSecond { unix_time, closed, open, half_open }
        };
        let first = (seconds(now) as u64).saturating_sub(HISTORY_SECONDS).max(spans[0].1 as u64);
        let listed = all.range(all.len().saturating_sub(LISTED)..).cloned().collect();
        (listed, (first..=seconds(now) as u64).map(second).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_minutes_of_twenty_transitions_a_second_leave_a_whole_minute_of_band() {
        let mut transition = Breaker::builder(Duration::from_secs(1)).build().unwrap().snapshot().entered;
        let at = |millis: u64| std::time::UNIX_EPOCH + Duration::from_millis(1_000_000 + millis);
        transition.at = at(0);
        let timeline = Timeline(Arc::new(Mutex::new([transition.clone()].into())));
        for tenth in 0..1200 {
            for (state, offset) in [(State::Open, 0), (State::HalfOpen, 75)] {
                (transition.state, transition.at, transition.seq) =
                    (state, at(tenth * 100 + offset), transition.seq + 1);
                timeline.add(transition.clone());
            }
        }
        let (listed, band) = timeline.read(at(120_000));
        assert_eq!((listed.len(), band.len()), (LISTED, 63));
        assert!(
            band[..62]
                .iter()
                .all(|second| (second.closed, second.open, second.half_open) == (0.0, 0.75, 0.25)),
            "{band:?}"
        );
    }
}
