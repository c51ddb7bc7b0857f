use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::broadcast;

use crate::clock::Clock;
use crate::machine::{Machine, Ticket};
use crate::{Builder, CallError, Outcome, Permit, Refusal, Snapshot, State, Transition};

/// A circuit breaker for one service. Clones share one state.
#[derive(Clone)]
pub struct Breaker(Arc<Shared>);

struct Shared {
    /// The clock is read under the lock, so that the machine never sees time run backwards.
    locked: Mutex<(Machine, Clock)>,
    timeout: Duration,
}

impl Breaker {
    /// Starts a breaker for calls that may take up to `timeout`.
    pub fn builder(timeout: Duration) -> Builder {
        Builder::new(timeout)
    }

    pub(crate) fn new(machine: Machine, clock: Clock, timeout: Duration) -> Self {
        Self(Arc::new(Shared { locked: Mutex::new((machine, clock)), timeout }))
    }

    fn with_machine<T>(&self, act: impl FnOnce(&mut Machine, Duration) -> T) -> T {
        let (machine, clock) = &mut *self.0.locked.lock();
        act(machine, clock.now())
    }

    /// Runs `call` if the breaker allows it, for at most the timeout. Every `Err` is a failure.
    ///
    /// Needs a tokio runtime with time enabled. If the caller drops it, the call is ignored.
    pub async fn call<T, E>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T, CallError<E>> {
        self.call_with(call, |result| if result.is_ok() { Outcome::Success } else { Outcome::Failure }).await
    }

    /// Like [`call`](Self::call), but `classify` says what the result means.
    ///
    /// ```
    /// use halfopen_breaker::{Breaker, CallError, Outcome, State};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() {
    /// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build().unwrap();
    /// let classify = |reply: &Result<(), u16>| match reply {
    ///     Ok(()) => Outcome::Success,
    ///     Err(404) => Outcome::Ignored,
    ///     Err(_) => Outcome::Failure,
    /// };
    /// assert_eq!(breaker.call_with(async { Err(404) }, classify).await, Err(CallError::Failed(404)));
    /// assert_eq!(breaker.snapshot().state, State::Closed);
    /// # }
    /// ```
    pub async fn call_with<T, E>(
        &self,
        call: impl Future<Output = Result<T, E>>,
        classify: impl FnOnce(&Result<T, E>) -> Outcome,
    ) -> Result<T, CallError<E>> {
        let permit = self.acquire().map_err(CallError::Refused)?;
        match tokio::time::timeout(self.0.timeout, call).await {
            Ok(result) => {
                permit.record(classify(&result));
                result.map_err(CallError::Failed)
            }
            Err(_) => {
                permit.record(Outcome::Timeout);
                Err(CallError::TimedOut)
            }
        }
    }

    /// Asks for leave to make one call. Needs no runtime; ending the call by the
    /// [`timeout`](Self::timeout) is up to the caller.
    pub fn acquire(&self) -> Result<Permit<'_>, Refusal> {
        let ticket = self.with_machine(Machine::admit)?;
        Ok(Permit::new(self, ticket))
    }

    pub(crate) fn settle(&self, ticket: Ticket, outcome: Outcome) {
        self.with_machine(|machine, now| machine.settle(ticket, outcome, now));
    }

    /// How long a call may take.
    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// Reads the breaker without moving it.
    pub fn snapshot(&self) -> Snapshot {
        self.with_machine(|machine, now| machine.snapshot(now))
    }

    /// The latest transition, and every later one in order, with no gap between the two.
    ///
    /// No subscriber can hold up a call: one that falls 1,024 transitions behind loses the oldest
    /// and is told so by [`RecvError::Lagged`](broadcast::error::RecvError::Lagged).
    ///
    /// ```
    /// use halfopen_breaker::{Breaker, State};
    ///
    /// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
    /// let (present, mut later) = breaker.subscribe();
    /// breaker.force_open();
    /// assert_eq!((present.state, later.try_recv()?.state), (State::Closed, State::Open));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn subscribe(&self) -> (Transition, broadcast::Receiver<Transition>) {
        self.with_machine(|machine, _| machine.subscribe())
    }

    /// Refuses every call until [`reset`](Self::reset).
    pub fn force_open(&self) {
        self.with_machine(|machine, _| machine.impose(State::Open, true, "forced open"));
    }

    /// Lets every call through, up to the cap on calls in flight, until [`reset`](Self::reset).
    pub fn force_closed(&self) {
        self.with_machine(|machine, _| machine.impose(State::Closed, true, "forced closed"));
    }

    /// Closes the breaker, ends any forcing and forgets past failures. The totals stay.
    pub fn reset(&self) {
        self.with_machine(|machine, _| machine.impose(State::Closed, false, "reset"));
    }
}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Breaker").field(&self.snapshot()).finish()
    }
}
