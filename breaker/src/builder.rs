use std::sync::Arc;
use std::time::Duration;

use failsafe::{FailurePolicy, backoff, failure_policy};

use crate::adaptive::Adaptive;
use crate::clock::Clock;
use crate::machine::Machine;
use crate::rule::{NeverOpens, Rule};
use crate::textbook::{FailureShare, Textbook};
use crate::{Breaker, ManualClock, Policy, Reason, Settings, SettingsError};

/// Collects a breaker's settings and checks them together.
///
/// ```
/// use halfopen_breaker::{Breaker, Policy};
/// use std::time::Duration;
///
/// let policy = Policy::Classic { failures: 5, wait: Duration::from_secs(10), probes: 8 };
/// let built = Breaker::builder(Duration::from_secs(1)).policy(policy).max_in_flight(4).build();
/// assert_eq!(built.unwrap_err().to_string(), "probes must be no more than max_in_flight");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    name: Arc<str>,
    pub(crate) settings: Settings,
    clock: Clock,
    seed: u64,
}

impl Builder {
    pub(crate) fn new(timeout: Duration) -> Self {
        let settings = Settings {
            timeout,
            max_in_flight: 2048,
            max_retry_after: Duration::from_secs(30),
            policy: None,
            shadow: false,
        };
        Self { name: "default".into(), settings, clock: Clock::start(), seed: fastrand::u64(..) }
    }

    /// What its metrics and log lines call it. By default `default`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// The rule. By default [`Policy::Adaptive`].
    pub fn policy(mut self, policy: Policy) -> Self {
        self.settings.policy = Some(policy);
        self
    }

    /// The cap on calls in flight, in every state. By default 2,048.
    pub fn max_in_flight(mut self, calls: u32) -> Self {
        self.settings.max_in_flight = calls;
        self
    }

    /// The longest wait that a service can ask for. By default 30 s; zero ignores Retry-After.
    pub fn max_retry_after(mut self, cap: Duration) -> Self {
        self.settings.max_retry_after = cap;
        self
    }

    /// In shadow mode it judges, moves and logs as usual, and neither refuses a call nor cuts one
    /// short, even when forced open. [`Snapshot::would_refuse`](crate::Snapshot::would_refuse) counts
    /// the calls that it would have refused. Under overload that overstates, since the service gets no relief.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.settings.shadow = shadow;
        self
    }

    /// Takes the time from a test's clock.
    pub fn clock(mut self, clock: ManualClock) -> Self {
        self.clock = Clock::Manual(clock);
        self
    }

    /// Fixes the jitter, for tests. Replicas should not share a seed.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Builds the breaker, closed.
    pub fn build(mut self) -> Result<Breaker, SettingsError> {
        let policy = *self.settings.policy.get_or_insert_default();
        self.settings.validate()?;
        let rule = rule_for(policy, self.settings.timeout, &self.clock, self.seed);
        Ok(self.finish(rule))
    }

    /// Builds the breaker around a failsafe policy, which takes the place of
    /// [`policy`](Self::policy). It closes after `probes` successes on trial.
    ///
    /// ```
    /// use halfopen_breaker::failsafe::{backoff, failure_policy};
    /// use halfopen_breaker::{Breaker, Outcome, State};
    /// use std::time::Duration;
    ///
    /// let waits = backoff::exponential(Duration::from_secs(1), Duration::from_secs(60));
    /// let policy = failure_policy::consecutive_failures(1, waits);
    /// let breaker = Breaker::builder(Duration::from_secs(1)).build_with(policy, 1)?;
    ///
    /// breaker.acquire()?.record(Outcome::Failure);
    /// assert_eq!(breaker.snapshot().state, State::Open);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn build_with(
        mut self,
        policy: impl FailurePolicy + Send + 'static,
        probes: u32,
    ) -> Result<Breaker, SettingsError> {
        let with_as_many_probes = Policy::Classic { failures: 1, wait: Duration::from_secs(1), probes };
        Settings { policy: Some(with_as_many_probes), ..self.settings }.validate()?;
        self.settings.policy = None;
        let rule = Textbook::new(policy, probes, self.settings.timeout, Reason::OwnPolicy);
        Ok(self.finish(Box::new(rule)))
    }

    fn finish(self, rule: Box<dyn Rule>) -> Breaker {
        Breaker::new(self.name, Machine::new(self.settings, rule), self.clock, self.seed)
    }
}

pub(crate) fn rule_for(policy: Policy, timeout: Duration, clock: &Clock, seed: u64) -> Box<dyn Rule> {
    match policy {
        Policy::Adaptive => Box::new(Adaptive::new(timeout, seed)),
        Policy::Classic { failures, wait, probes } => {
            let policy = failure_policy::consecutive_failures(failures, backoff::constant(wait));
            Box::new(Textbook::new(policy, probes, timeout, Reason::FailuresInARow(failures)))
        }
        Policy::FailureRate(rule) => {
            let policy = FailureShare { settings: rule, clock: clock.clone(), tenths: Default::default() };
            let textbook = Textbook::new(policy, rule.probes, timeout, Reason::FailureRate);
            Box::new(textbook.slow_call(rule.slow_call))
        }
        Policy::None => Box::new(NeverOpens),
    }
}
