use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::broadcast;
use tokio::time::Instant;

use crate::builder::rule_for;
use crate::clock::{Clock, Moment};
use crate::declared::DAY;
use crate::guarded::Guarded;
use crate::machine::{Machine, Ticket};
use crate::observers::Observers;
use crate::waiting::Line;
use crate::{
    Balancer, Builder, CallError, Event, Mode, Outcome, Permit, Policy, Refusal, Settings, SettingsError,
    Snapshot, State, TimedOut, Transition,
};

/// A circuit breaker for one service. Clones share one state.
#[derive(Clone)]
pub struct Breaker {
    pub(crate) shared: Arc<Shared>,
    /// For how long this handle's async calls wait for leave, in milliseconds, which keeps a permit small.
    pub(crate) waits: Option<u32>,
}

pub(crate) struct Shared {
    name: Arc<str>,
    locked: Mutex<Locked>,
    observers: Observers,
    pub line: Line,
    /// For a look that takes no lock.
    is_closed: AtomicBool,
    pub shadow: bool,
    clock: Clock,
    timeout: Duration,
    seed: u64,
}

struct Locked {
    machine: Machine,
    /// The `seq` of the last transition that was told of.
    announced: u64,
    /// Made for the first subscriber, since its backlog is most of a breaker's memory.
    subscribers: Option<broadcast::Sender<Transition>>,
}

const SUBSCRIBER_BACKLOG: usize = 1024;

impl Breaker {
    /// Starts a breaker for calls that may take up to `timeout`.
    pub fn builder(timeout: Duration) -> Builder {
        Builder::new(timeout)
    }

    pub(crate) fn new(name: Arc<str>, machine: Machine, clock: Clock, seed: u64) -> Self {
        let Settings { timeout, shadow, .. } = machine.settings();
        let locked = Mutex::new(Locked { machine, announced: 0, subscribers: None });
        let (observers, line, is_closed) = (Observers::default(), Line::default(), true.into());
        let shared = Shared { name, locked, observers, line, is_closed, shadow, clock, timeout, seed };
        Self { shared: Arc::new(shared), waits: None }
    }

    /// A handle to the same breaker whose async calls wait up to `at_most` for leave before they are
    /// refused, in a layer or middleware too. The timeout starts when the call does.
    ///
    /// They take turns, keep to what the service can carry, and give way to calls that do not wait. A
    /// wait counts as no refusal. At most 16,384 wait at once, each for at most a day.
    ///
    /// ```
    /// use halfopen_breaker::Breaker;
    /// use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> anyhow::Result<()> {
    /// let breaker = Breaker::builder(Duration::from_secs(1)).max_in_flight(1).build()?;
    /// let batch = breaker.waiting(Duration::from_secs(60));
    /// let item = || batch.run(async { anyhow::Ok(tokio::task::yield_now().await) });
    /// tokio::try_join!(item(), item(), item())?;
    /// # Ok(())
    /// # }
    /// ```
    #[must_use]
    pub fn waiting(&self, at_most: Duration) -> Self {
        Self { shared: self.shared.clone(), waits: Some(at_most.min(DAY).as_micros().div_ceil(1000) as u32) }
    }

    fn act<T>(&self, action: impl FnOnce(&mut Machine) -> T) -> T {
        let mut locked = self.shared.locked.lock();
        let result = action(&mut locked.machine);
        self.unlock(locked);
        self.shared.line.wake_the_first();
        result
    }

    /// Announces the transition, if the machine has made one.
    #[inline(always)]
    fn unlock(&self, locked: MutexGuard<'_, Locked>) {
        if locked.machine.entered().seq != locked.announced {
            self.announce_transition(locked);
        }
    }

    #[cold]
    fn announce_transition(&self, mut locked: MutexGuard<'_, Locked>) {
        let transition = locked.machine.entered().clone();
        locked.announced = transition.seq;
        self.shared.is_closed.store(transition.state == State::Closed, Relaxed);
        // Queued under the lock, which orders them; subscribers take them in their own time.
        if let Some(subscribers) = &locked.subscribers {
            subscribers.send(transition.clone()).ok();
        }
        drop(locked);
        self.shared.observers.tell(|| Event::Transition(&transition));
    }

    /// Runs `call` if the breaker allows it, for at most the timeout. Every `Err` is a failure.
    ///
    /// Needs a tokio runtime with time enabled. If the caller drops it, the call is ignored.
    pub async fn call<T, E>(&self, call: impl Future<Output = Result<T, E>>) -> Result<T, CallError<E>> {
        self.call_with(call, Outcome::of).await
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
        // Boxed, so that the usual call does not carry the room for a wait.
        let permit = if self.may_wait() { Box::pin(self.wait_for_leave()).await } else { self.acquire() };
        let mut call = pin!(Guarded::new(permit.map_err(CallError::Refused)?, call));
        let mut classify = Some(classify);
        let mut classify = |result: &_| classify.take().expect("a call ends once")(result);
        let ended = poll_fn(|context| call.as_mut().poll(context, &mut classify)).await;
        ended.map_err(|TimedOut| CallError::TimedOut)?.map_err(CallError::Failed)
    }

    /// Like [`call`](Self::call), for an error type that can hold a [`Refusal`] and a [`TimedOut`]
    /// itself, as `anyhow::Error` and `Box<dyn Error>` can. So `?` works, and keeps the causes.
    ///
    /// ```
    /// use halfopen_breaker::{Breaker, Refusal};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> anyhow::Result<()> {
    /// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
    /// let fetch_price = async || anyhow::Ok("3".parse::<u32>()?);
    /// assert_eq!(breaker.run(fetch_price()).await?, 3);
    ///
    /// breaker.force_open();
    /// assert!(breaker.run(fetch_price()).await.unwrap_err().is::<Refusal>());
    /// # Ok(())
    /// # }
    /// ```
    pub async fn run<T, E: From<Refusal> + From<TimedOut>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        self.call(call).await.map_err(CallError::flatten)
    }

    /// Like [`call`](Self::call), for blocking code; it needs no runtime.
    ///
    /// It cannot cut `call` short, so give that a timeout of its own. A result that comes after
    /// the breaker's timeout is still given to the caller, and counts as a timeout.
    pub fn call_blocking<T, E>(&self, call: impl FnOnce() -> Result<T, E>) -> Result<T, CallError<E>> {
        let permit = self.acquire().map_err(CallError::Refused)?.with_no_timer();
        let result = call();
        let outcome =
            if permit.deadline() <= Instant::now() { Outcome::Timeout } else { Outcome::of(&result) };
        permit.record(outcome);
        result.map_err(CallError::Failed)
    }

    /// Asks for leave to make one call. Needs no runtime, and never waits; ending the call by the
    /// [`timeout`](Self::timeout) is up to the caller.
    #[inline(always)]
    pub fn acquire(&self) -> Result<Permit<'_>, Refusal> {
        let mut locked = self.shared.locked.lock();
        let admitted = locked.machine.admit(self.shared.clock.now(), self.waits.is_some());
        self.unlock(locked);
        match admitted {
            Ok(ticket) => Ok(Permit::new(self, ticket)),
            Err(refusal) => {
                self.shared
                    .observers
                    .tell(|| Event::Call { ending: refusal.into(), latency: Duration::ZERO });
                Err(refusal)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn may_wait(&self) -> bool {
        self.waits.is_some() && !self.shared.shadow
    }

    /// Leave, or else when to ask again even if no call has ended.
    pub(crate) fn offer(&self, has_waited: bool) -> Result<Permit<'_>, Option<Instant>> {
        let mut locked = self.shared.locked.lock();
        let offered = locked.machine.offer(self.now(), has_waited);
        self.unlock(locked);
        offered.map(|ticket| Permit::new(self, ticket)).map_err(|at| Some(self.shared.clock.on_tokios(at?)))
    }

    #[cfg(feature = "tower")]
    #[inline(always)]
    pub(crate) fn is_closed(&self) -> bool {
        self.shared.is_closed.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn settle(&self, ticket: Ticket, outcome: Outcome) {
        let mut locked = self.shared.locked.lock();
        let now = self.shared.clock.now();
        locked.machine.settle(ticket, outcome, now);
        self.unlock(locked);
        self.shared.line.wake_the_first();
        self.shared.observers.tell(|| Event::Call { ending: outcome.into(), latency: now - ticket.started });
    }

    /// Makes a balancer for calls through this breaker, with its timeout and clock and no replicas yet.
    pub fn balancer<R: Clone + PartialEq>(&self) -> Balancer<R> {
        Balancer::new(self.clone(), self.shared.seed)
    }

    pub(crate) fn note_replica_failed(&self) {
        self.shared.locked.lock().machine.rule_mut().on_replica_failed();
    }

    pub(crate) fn now(&self) -> Moment {
        self.shared.clock.now()
    }

    pub(crate) fn deadline(&self, ticket: Ticket) -> Instant {
        self.shared.clock.on_tokios(ticket.started + self.shared.timeout)
    }

    /// Its state, and when a call was last asked for.
    pub(crate) fn last_asked(&self) -> (State, Moment) {
        let machine = &self.shared.locked.lock().machine;
        (machine.state(), machine.last_asked())
    }

    /// What its metrics and log lines call it.
    pub fn name(&self) -> &str {
        &self.shared.name
    }

    /// How long a call may take.
    pub fn timeout(&self) -> Duration {
        self.shared.timeout
    }

    /// The present state, for less than a [`snapshot`](Self::snapshot) costs.
    pub fn state(&self) -> State {
        self.shared.locked.lock().machine.state()
    }

    /// Reads the breaker without moving it.
    pub fn snapshot(&self) -> Snapshot {
        self.shared.locked.lock().machine.snapshot(self.shared.clock.now())
    }

    /// Tells `observer` of every later call and transition, once each.
    ///
    /// It runs on the caller's thread with no lock held, so it should be quick, and events from
    /// different threads may overtake each other. [`subscribe`](Self::subscribe) keeps the order.
    ///
    /// ```
    /// use halfopen_breaker::{Breaker, Ending, Event, Outcome};
    ///
    /// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
    /// let (sender, endings) = std::sync::mpsc::channel();
    /// breaker.observe(move |event| {
    ///     if let Event::Call { ending, .. } = event {
    ///         sender.send(ending).ok();
    ///     }
    /// });
    /// breaker.acquire()?.record(Outcome::Timeout);
    /// assert_eq!(endings.try_recv()?, Ending::Timeout);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn observe(&self, observer: impl Fn(Event<'_>) + Send + Sync + 'static) {
        self.shared.observers.add(Box::new(observer));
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
        let Locked { machine, subscribers, .. } = &mut *self.shared.locked.lock();
        let subscribers = subscribers.get_or_insert_with(|| broadcast::Sender::new(SUBSCRIBER_BACKLOG));
        (machine.entered().clone(), subscribers.subscribe())
    }

    /// Forces the state, or hands it back to the policy, which starts closed. Setting the mode
    /// that is in force changes nothing.
    pub fn set_mode(&self, mode: Mode) {
        self.act(|machine| machine.set_mode(mode));
    }

    /// Short for setting [`Mode::Open`].
    pub fn force_open(&self) {
        self.set_mode(Mode::Open);
    }

    /// Short for setting [`Mode::Closed`].
    pub fn force_closed(&self) {
        self.set_mode(Mode::Closed);
    }

    /// Closes the breaker, ends any forcing and forgets past failures. The totals stay.
    pub fn reset(&self) {
        self.act(Machine::reset);
    }

    /// Replaces the policy. The new one starts closed, unless the state is forced; calls in flight
    /// keep their slots and decide nothing. After an error nothing has changed.
    pub fn set_policy(&self, policy: Policy) -> Result<(), SettingsError> {
        self.act(|machine| {
            let settings = Settings { policy: Some(policy), ..machine.settings() };
            settings.validate()?;
            machine
                .replace(settings, rule_for(policy, settings.timeout, &self.shared.clock, self.shared.seed));
            Ok(())
        })
    }
}

impl fmt::Debug for Breaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Breaker").field(&self.name()).field(&self.snapshot()).finish()
    }
}
