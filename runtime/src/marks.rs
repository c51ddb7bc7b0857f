//! Changes of a setting, for the chart.

use std::time::{Duration, SystemTime};

use halfopen_protocol::status::Mark;
use parking_lot::Mutex;

use crate::HISTORY_SECONDS;

const MOST: usize = 32;

pub struct Marks {
    kind: &'static str,
    marks: Mutex<Vec<Mark>>,
}

impl Marks {
    pub fn new(kind: &'static str) -> Self {
        Self { kind, marks: Mutex::default() }
    }

    /// Text that is the same as the last makes no mark.
    pub fn add(&self, text: String) {
        let mut marks = self.marks.lock();
        if marks.last().is_none_or(|last| last.text != text) {
            marks.push(Mark { at: SystemTime::now(), kind: self.kind.into(), text });
            keep_the_last_minute(&mut marks);
        }
    }

    pub fn all(&self) -> Vec<Mark> {
        let mut marks = self.marks.lock();
        keep_the_last_minute(&mut marks);
        marks.clone()
    }
}

/// And the one mark before it, which says what was in force as it began. Oldest first.
pub fn keep_the_last_minute(marks: &mut Vec<Mark>) {
    let began = SystemTime::now() - Duration::from_secs(HISTORY_SECONDS);
    let earlier = marks.iter().take_while(|mark| mark.at < began).count();
    marks.drain(..earlier.saturating_sub(1).max(marks.len().saturating_sub(MOST)));
}
