use std::time::Duration;

/// What a call says about the health of the service that it went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The service did its job.
    Success,
    /// The service failed.
    Failure,
    /// A failure whose reply asked for a pause. If it opens the breaker, the wait is at least
    /// this long, up to [`Builder::max_retry_after`](crate::Builder::max_retry_after).
    RetryAfter(Duration),
    /// No answer came in time.
    Timeout,
    /// The service answered that the request itself was at fault. That counts neither way, except
    /// that after an outage it shows the service to be back.
    Ignored,
    /// Nothing was heard of the service: the caller left, or the call could not be made. It is
    /// counted as ignored.
    Abandoned,
}

impl Outcome {
    /// `Ok` is a success, and every `Err` a failure.
    pub fn of<T, E>(result: &Result<T, E>) -> Self {
        if result.is_ok() { Self::Success } else { Self::Failure }
    }
}

/// The call was dropped at the breaker's timeout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the call timed out")]
pub struct TimedOut;

/// Why the breaker did not let a call through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// The breaker is open.
    #[error("the breaker is open; the next probe may go in {retry_in:.1?}")]
    Open {
        /// The time until a call is let through on trial.
        retry_in: Duration,
    },
    /// The breaker stays open until it is reset.
    #[error("the breaker is forced open until it is reset")]
    ForcedOpen,
    /// As many calls are in flight as are allowed. A slot is free as soon as one of them ends.
    #[error("the limit of {limit} calls in flight is reached; try again when one ends")]
    Limit {
        /// The limit in force.
        limit: u32,
    },
}

/// Why [`Breaker::call`](crate::Breaker::call) gave no value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CallError<E> {
    /// The future was never started.
    #[error(transparent)]
    Refused(Refusal),
    /// The future was dropped at the timeout.
    #[error("{}", TimedOut)]
    TimedOut,
    /// The future's own error.
    #[error(transparent)]
    Failed(E),
}

impl<E: From<Refusal> + From<TimedOut>> CallError<E> {
    /// As the call's own error type, for `?`; see [`Breaker::run`](crate::Breaker::run).
    pub fn flatten(self) -> E {
        match self {
            Self::Refused(refusal) => refusal.into(),
            Self::TimedOut => TimedOut.into(),
            Self::Failed(error) => error,
        }
    }
}
