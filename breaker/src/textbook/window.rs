use std::time::Duration;

use crate::clock::Moment;

const SLICES: usize = 10;

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub successes: u64,
    pub failures: u64,
}

/// Counts of calls over a span of time that slides in tenths.
pub(crate) struct Window {
    slice: Duration,
    slices: [Counts; SLICES],
    newest: usize,
    newest_ends: Moment,
}

impl Window {
    pub fn new(span: Duration) -> Self {
        Self { slice: span / SLICES as u32, slices: Default::default(), newest: 0, newest_ends: Moment::ZERO }
    }

    /// The counts to add a call to that ends `now`.
    pub fn at(&mut self, now: Moment) -> &mut Counts {
        self.slide(now);
        &mut self.slices[self.newest]
    }

    pub fn total(&mut self, now: Moment) -> Counts {
        self.slide(now);
        Counts {
            successes: self.slices.iter().map(|slice| slice.successes).sum(),
            failures: self.slices.iter().map(|slice| slice.failures).sum(),
        }
    }

    pub fn clear(&mut self) {
        self.slices = Default::default();
    }

    fn slide(&mut self, now: Moment) {
        if now >= self.newest_ends + self.slice * SLICES as u32 {
            self.clear();
            self.newest_ends = now + self.slice;
        }
        while now >= self.newest_ends {
            self.newest = (self.newest + 1) % SLICES;
            self.slices[self.newest] = Counts::default();
            self.newest_ends = self.newest_ends + self.slice;
        }
    }
}
