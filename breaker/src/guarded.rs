//! A call under way: its permit, and its timeout.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::{Sleep, sleep_until};

use crate::{Outcome, Permit, TimedOut};

pin_project_lite::pin_project! {
    pub(crate) struct Guarded<'a, F> {
        #[pin]
        call: F,
        // Set only once the call has had to wait, since a timer costs more than the breaker does.
        #[pin]
        timer: Option<Sleep>,
        permit: Permit<'a>,
    }
}

impl<'a, F: Future> Guarded<'a, F> {
    pub fn new(permit: Permit<'a>, call: F) -> Self {
        Self { call, timer: None, permit }
    }

    pub fn poll(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        classify: impl FnOnce(&F::Output) -> Outcome,
    ) -> Poll<Result<F::Output, TimedOut>> {
        let mut this = self.project();
        if let Poll::Ready(result) = this.call.poll(context) {
            this.permit.settle(classify(&result));
            return Poll::Ready(Ok(result));
        }
        if this.timer.is_none() {
            this.timer.set(Some(sleep_until(this.permit.deadline())));
        }
        // A call that uses up the task's share of work at every poll must still time out.
        let timer = this.timer.as_pin_mut().expect("it has just been set");
        ready!(Pin::new(&mut tokio::task::coop::unconstrained(timer)).poll(context));
        this.permit.settle(Outcome::Timeout);
        if this.permit.is_shadow() { Poll::Pending } else { Poll::Ready(Err(TimedOut)) }
    }
}
