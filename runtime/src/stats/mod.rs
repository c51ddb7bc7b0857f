//! The recent past of a replica, in fixed memory.

mod calls;
mod marks;

pub use calls::{CallLog, Tally, WINDOW_SECONDS};
pub use marks::{Marks, keep_the_last_minute};

/// A minute, and a margin for the page's polling.
pub const HISTORY_SECONDS: u64 = 62;
