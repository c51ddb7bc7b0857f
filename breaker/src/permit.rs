use std::borrow::Cow;

use tokio::time::Instant;

use crate::machine::Ticket;
use crate::{Breaker, Outcome};

/// Leave to make one call. Dropping it frees the slot and counts the call as ignored.
///
/// A result that arrives after the breaker has changed state is counted and does not move it.
///
/// ```
/// use halfopen_breaker::{Breaker, Outcome};
///
/// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
/// let permit = breaker.acquire()?.into_owned();
/// std::thread::spawn(move || permit.record(Outcome::Success)).join().unwrap();
/// assert_eq!(breaker.snapshot().totals.success, 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "a dropped permit counts its call as ignored"]
pub struct Permit<'a> {
    breaker: Cow<'a, Breaker>,
    ticket: Option<Ticket>,
}

impl<'a> Permit<'a> {
    pub(crate) fn new(breaker: &'a Breaker, ticket: Ticket) -> Self {
        Self { breaker: Cow::Borrowed(breaker), ticket: Some(ticket) }
    }

    /// Ends the call.
    #[inline(always)]
    pub fn record(mut self, outcome: Outcome) {
        self.settle(outcome);
    }

    /// Makes a permit that can move to another task or thread.
    #[inline(always)]
    pub fn into_owned(mut self) -> Permit<'static> {
        Permit { breaker: Cow::Owned(Breaker::clone(&self.breaker)), ticket: self.ticket.take() }
    }

    /// For a call that nothing cuts short, so that its being late is not taken for a pause of ours.
    pub(crate) fn with_no_timer(mut self) -> Self {
        self.ticket.iter_mut().for_each(|ticket| ticket.has_a_timer = false);
        self
    }

    pub(crate) fn is_shadow(&self) -> bool {
        self.breaker.shared.shadow
    }

    pub(crate) fn deadline(&self) -> Instant {
        self.ticket.map_or_else(Instant::now, |ticket| self.breaker.deadline(ticket))
    }

    #[inline(always)]
    pub(crate) fn settle(&mut self, outcome: Outcome) {
        if let Some(ticket) = self.ticket.take() {
            self.breaker.settle(ticket, outcome);
        }
    }
}

impl Drop for Permit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.settle(Outcome::Abandoned);
    }
}
