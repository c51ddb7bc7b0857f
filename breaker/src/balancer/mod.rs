//! Spreading calls over replicas. [`pool`] decides; this file runs the tries.

mod load;
mod pool;
mod standing;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pool::{Pool, Stamp};

use crate::clock::{Clock, Moment};
use crate::{Ending, Outcome, RetryBudget, Settings, State, Totals, Transition};

/// Picks a replica for each call, sets aside one that fails, and gives a call one second try.
/// Clones share one state.
///
/// It goes inside the breaker, so that a call counts there once. It never refuses: when every
/// replica is bad it still picks one, and the breaker decides. A call may reach two replicas, so
/// [`call`](Self::call) is for those that are safe to repeat; others can use [`pick`](Self::pick).
///
/// ```
/// use halfopen_breaker::{Breaker, Outcome};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let breaker = Breaker::builder(std::time::Duration::from_secs(1)).build()?;
/// let balancer = breaker.balancer();
/// balancer.set_replicas(["good", "bad"]);
///
/// let fetch = async |replica| if replica == "good" { Ok(7) } else { Err("refused") };
/// let classify = |reply: &Result<_, _>| if reply.is_ok() { Outcome::Success } else { Outcome::Failure };
/// for _ in 0..100 {
///     let balanced = async { balancer.call(fetch, classify).await.unwrap_or(Err("no replicas")) };
///     assert_eq!(breaker.call(balanced).await, Ok(7));
/// }
/// # Ok(())
/// # }
/// ```
pub struct Balancer<R>(Arc<Shared<R>>);

struct Shared<R> {
    pool: Mutex<Pool<R>>,
    budget: RetryBudget,
    clock: Clock,
    timeout: Duration,
}

/// How one try ended. An [`Outcome`] turns into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tried {
    /// After a failure or a timeout, a second try may go to another replica.
    Ended(Outcome),
    /// A failure on a connection that may have been closed just as it was reused. The second try
    /// goes to the same replica if there is no other.
    ConnectionLost,
}

impl From<Outcome> for Tried {
    fn from(outcome: Outcome) -> Self {
        Self::Ended(outcome)
    }
}

impl Tried {
    /// What it says about the service.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Ended(outcome) => outcome,
            Self::ConnectionLost => Outcome::Failure,
        }
    }

    fn has_failed(self) -> bool {
        matches!(self.outcome().into(), Ending::Failure | Ending::Timeout)
    }
}

/// One replica at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReplicaSnapshot<R> {
    /// Which.
    pub replica: R,
    /// Closed is in service, open is set aside, and half-open is on its way back.
    pub state: State,
    /// Unless it is closed, when and why it was first set aside.
    pub set_aside: Option<Transition>,
    /// While it is set aside, the time until it is tried again.
    pub next_try_in: Option<Duration>,
    /// Its share of the tries of the last 2 to 4 s.
    pub share: f64,
    /// Its tries under way.
    pub in_flight: u32,
    /// Its recent latency, once it has answered.
    pub latency: Option<Duration>,
    /// Its tries by outcome. One that a second try overtook is a timeout.
    pub totals: Totals,
}

impl<R> Clone for Balancer<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<R: Clone + PartialEq> Balancer<R> {
    pub(crate) fn new(settings: Settings, clock: Clock, seed: u64) -> Self {
        let pool =
            Mutex::new(Pool::new(Settings { max_in_flight: u32::MAX, policy: None, ..settings }, seed));
        Self(Arc::new(Shared { pool, budget: RetryBudget::default(), clock, timeout: settings.timeout }))
    }

    /// Replaces the set. What is known of those that stay is kept, and new ones are eased in.
    pub fn set_replicas(&self, replicas: impl IntoIterator<Item = R>) {
        let replicas = replicas.into_iter().collect();
        self.0.pool.lock().set_replicas(replicas, self.0.clock.now());
    }

    /// Every replica, oldest first.
    pub fn snapshot(&self) -> Vec<ReplicaSnapshot<R>> {
        self.0.pool.lock().snapshot(self.0.clock.now())
    }

    /// Starts a first try, for code that makes its own calls; `None` if there are no replicas.
    pub fn pick(&self) -> Option<Try<'_, R>> {
        self.start(Turn::First, Pool::first_try)
    }

    /// Runs `send` on a replica, and on a second if that fails or is overdue. It gives the reply
    /// that counts; `None` if there are no replicas. The timeout is the breaker's to keep.
    pub async fn call<F: Future, T: Into<Tried>>(
        &self,
        send: impl Fn(R) -> F,
        classify: impl Fn(&F::Output) -> T,
    ) -> Option<F::Output> {
        let first = self.pick()?;
        let mut sending = pin!(send(first.replica.clone()));
        let reply = loop {
            let Some(patience) = first.overdue_in() else { break sending.await };
            if let Ok(reply) = tokio::time::timeout(patience, &mut sending).await {
                break reply;
            }
            if let Some(second) = first.race() {
                // Boxed, as below, so that the usual call does not carry the room for two.
                let mut beside = Box::pin(send(second.replica.clone()));
                return Some(race((first, sending), (second, beside.as_mut()), classify).await);
            }
        };
        let Some(second) = first.record_and_retry(classify(&reply)) else { return Some(reply) };
        let reply = Box::pin(send(second.replica.clone())).await;
        second.record(classify(&reply));
        Some(reply)
    }

    fn start(
        &self,
        turn: Turn,
        choose: impl FnOnce(&mut Pool<R>, Moment) -> Option<(R, Stamp)>,
    ) -> Option<Try<'_, R>> {
        if turn != Turn::First && !self.0.budget.allows() {
            return None;
        }
        let now = self.0.clock.now();
        let (replica, stamp) = choose(&mut self.0.pool.lock(), now)?;
        if turn == Turn::Beside {
            // One of the two is wasted work whatever happens.
            self.0.budget.spend();
        }
        Some(Try { balancer: self, replica, stamp, turn, is_settled: false })
    }
}

type Running<'a, 'b, R, F> = (Try<'a, R>, Pin<&'b mut F>);

/// The first reply that is no failure, or the last.
async fn race<'a, 'b, R: Clone + PartialEq, F: Future, T: Into<Tried>>(
    mut first: Running<'a, 'b, R, F>,
    mut second: Running<'a, 'b, R, F>,
    classify: impl Fn(&F::Output) -> T,
) -> F::Output {
    let (reply, ended, (other, sending)) = tokio::select! {
        biased;
        reply = &mut first.1 => (reply, first.0, second),
        reply = &mut second.1 => (reply, second.0, first),
    };
    let tried = classify(&reply).into();
    ended.record(tried);
    if !tried.has_failed() {
        other.overtaken();
        return reply;
    }
    let reply = sending.await;
    other.record(classify(&reply));
    reply
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Turn {
    First,
    AfterFailure,
    Beside,
}

/// One try on one replica. Dropped, it is a timeout if it has had half of the timeout, and is
/// otherwise ignored.
#[must_use = "a try tells the balancer how its replica did"]
pub struct Try<'a, R: Clone + PartialEq> {
    balancer: &'a Balancer<R>,
    replica: R,
    stamp: Stamp,
    turn: Turn,
    is_settled: bool,
}

impl<R: Clone + PartialEq> Try<'_, R> {
    /// Where it goes.
    pub fn replica(&self) -> &R {
        &self.replica
    }

    /// Ends it.
    pub fn record(mut self, tried: impl Into<Tried>) {
        self.settle(tried.into());
    }

    /// Ends it, and starts the second try if this was a first that failed and the budget allows.
    pub fn record_and_retry(mut self, tried: impl Into<Tried>) -> Option<Self> {
        let tried = tried.into();
        self.settle(tried);
        if self.turn != Turn::First || !tried.has_failed() {
            return None;
        }
        let same_will_do = tried == Tried::ConnectionLost;
        self.balancer.start(Turn::AfterFailure, |pool, now| pool.after_failure(self.stamp, same_will_do, now))
    }

    /// How long to wait before asking to [`race`](Self::race) it; `None` to wait for its reply.
    pub fn overdue_in(&self) -> Option<Duration> {
        let Shared { pool, clock, .. } = &*self.balancer.0;
        pool.lock().overdue_in(self.stamp, clock.now()).filter(|_| self.turn == Turn::First)
    }

    /// Starts the second try beside this one, if another replica would have answered long ago and
    /// the budget allows.
    pub fn race(&self) -> Option<Self> {
        self.balancer.start(Turn::Beside, |pool, now| pool.beside(self.stamp, now))
    }

    /// Ends it, because the other of two tries has answered.
    pub fn overtaken(self) {
        let outcome = if self.turn == Turn::First { Outcome::Timeout } else { Outcome::Ignored };
        self.record(outcome);
    }

    fn settle(&mut self, tried: Tried) {
        let Shared { pool, budget, clock, .. } = &*self.balancer.0;
        let now = clock.now();
        self.is_settled = true;
        pool.lock().settle(self.stamp, tried.outcome(), now);
        if tried.outcome() == Outcome::Success {
            budget.earn();
        } else if self.turn == Turn::AfterFailure && tried.has_failed() {
            budget.spend();
        }
    }
}

impl<R: Clone + PartialEq> Drop for Try<'_, R> {
    fn drop(&mut self) {
        if !self.is_settled {
            let Shared { clock, timeout, .. } = &*self.balancer.0;
            let timed_out = clock.now() >= self.stamp.started + *timeout / 2;
            self.settle(if timed_out { Outcome::Timeout } else { Outcome::Ignored }.into());
        }
    }
}
