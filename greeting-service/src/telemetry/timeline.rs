//! The breaker's transitions of the last minute.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use halfopen_breaker::{State, Transition};
use halfopen_protocol::status::{self, BandSecond};
use halfopen_runtime::stats::HISTORY_SECONDS;

/// The latest are listed, however old they are.
const LISTED: usize = 50;
/// A minute at over a hundred a second.
const MOST: usize = 8192;

/// Oldest first, and never empty.
pub struct Timeline(VecDeque<Transition>);

impl Timeline {
    pub fn new(first: Transition) -> Self {
        Self([first].into())
    }

    pub fn add(&mut self, transition: Transition) {
        let began = transition.at - Duration::from_secs(HISTORY_SECONDS);
        // Events from two workers can overtake each other.
        let place = self.0.partition_point(|earlier| earlier.seq < transition.seq);
        self.0.insert(place, transition);
        while self.0.len() > MOST || (self.0.len() > LISTED && self.0[1].at < began) {
            self.0.pop_front();
        }
    }

    pub fn read(&self, now: SystemTime) -> (Vec<status::Transition>, Vec<BandSecond>) {
        let latest = self.0.iter().skip(self.0.len().saturating_sub(LISTED));
        (latest.map(Into::into).collect(), self.band(now))
    }

    fn band(&self, now: SystemTime) -> Vec<BandSecond> {
        let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let first = (seconds(now) as u64).saturating_sub(HISTORY_SECONDS).max(seconds(self.0[0].at) as u64);
        let mut band: Vec<_> = (first..=seconds(now) as u64)
            .map(|unix_time| BandSecond { unix_time, ..Default::default() })
            .collect();
        let ends = self.0.iter().skip(1).map(|next| next.at).chain([now]);
        for (transition, end) in self.0.iter().zip(ends) {
            let (start, end) = (seconds(transition.at), seconds(end));
            let touched = band.iter_mut().skip((start as u64).saturating_sub(first) as usize);
            for second in touched.take_while(|second| (second.unix_time as f64) < end) {
                let share = end.min(second.unix_time as f64 + 1.0) - start.max(second.unix_time as f64);
                *match transition.state {
                    State::Closed => &mut second.closed,
                    State::Open => &mut second.open,
                    State::HalfOpen => &mut second.half_open,
                } += share.max(0.0);
            }
        }
        for second in &mut band {
            for share in [&mut second.closed, &mut second.open, &mut second.half_open] {
                *share = (*share * 1000.0).round() / 1000.0;
            }
        }
        band
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_minutes_of_twenty_transitions_a_second_leave_a_whole_minute_of_band() {
        let mut transition =
            halfopen_breaker::Breaker::builder(Duration::from_secs(1)).build().unwrap().snapshot().entered;
        let at = |millis: u64| UNIX_EPOCH + Duration::from_millis(1_000_000 + millis);
        transition.at = at(0);
        let mut timeline = Timeline::new(transition.clone());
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
