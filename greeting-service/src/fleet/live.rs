//! This replica's breaker under a live change.

use std::sync::Arc;
use std::time::SystemTime;

use halfopen_breaker::{Breaker, Mode, Policy, State};
use halfopen_protocol::breaker::{Change, InForce, Setting, as_flag};
use halfopen_protocol::input::BadInput;
use halfopen_runtime::cluster::Reading;
use halfopen_runtime::stats::Marks;
use tokio::sync::watch;
use tokio::time::timeout;

pub struct Live {
    pub marks: Marks,
    breaker: Breaker,
    start_up: Policy,
    setting: watch::Sender<Setting>,
}

impl Live {
    pub fn new(breaker: Breaker) -> Self {
        let start_up = breaker.snapshot().settings.policy.unwrap_or_default();
        let live = Self { marks: Marks::new("policy"), breaker, start_up, setting: watch::Sender::default() };
        live.marks.add(live.describe(Setting::default()));
        live
    }

    pub fn setting(&self) -> Setting {
        *self.setting.borrow()
    }

    pub fn in_force(&self) -> InForce {
        let snapshot = self.breaker.snapshot();
        InForce::new(snapshot.mode, snapshot.settings, self.setting())
    }

    /// What `change` would make of the setting, if that can work.
    pub fn after(&self, change: &Change) -> Result<Setting, BadInput> {
        self.check(change.over(self.setting(), self.start_up, SystemTime::now())?)
    }

    /// Completes once this is the setting.
    pub async fn reaches(&self, setting: Setting) {
        self.setting.subscribe().wait_for(|present| *present == setting.at(SystemTime::now())).await.ok();
    }

    fn check(&self, setting: Setting) -> Result<Setting, BadInput> {
        let cap = self.breaker.snapshot().settings.max_in_flight;
        Breaker::builder(self.breaker.timeout())
            .max_in_flight(cap)
            .policy(self.policy_of(setting))
            .build()?;
        Ok(setting.at(SystemTime::now()))
    }

    /// `next` must give a setting that has been checked.
    pub fn update(&self, next: impl FnOnce(Setting) -> Setting) {
        self.setting.send_if_modified(|present| {
            let setting = next(*present).at(SystemTime::now());
            if setting == *present {
                return false;
            }
            // Forced first and freed last, so that no call slips through between the two.
            if setting.mode != Mode::Auto {
                self.breaker.set_mode(setting.mode);
            }
            if self.policy_of(setting) != self.policy_of(*present) {
                self.breaker.set_policy(self.policy_of(setting)).expect("it has been checked");
            }
            self.breaker.set_mode(setting.mode);
            self.marks.add(self.describe(setting));
            tracing::info!("the breaker's setting is now {}{}", self.describe(setting), setting.end);
            *present = setting;
            true
        });
    }

    pub fn reset(&self) {
        self.update(|_| Setting::default());
        if self.breaker.state() != State::Closed {
            self.breaker.reset();
        }
    }

    pub fn obey(&self, line: &str) -> Result<Reading, BadInput> {
        let (setting, is_undated) = Setting::read(line, self.start_up, SystemTime::now())?;
        let setting = self.check(setting)?;
        if is_undated {
            return Ok(Reading::Rewrite(setting.to_string()));
        }
        self.update(|_| setting);
        Ok(Reading::Obeyed)
    }

    pub async fn end_changes_on_time(self: Arc<Self>) -> anyhow::Error {
        let mut changes = self.setting.subscribe();
        loop {
            let nap = changes.borrow_and_update().end.nap();
            timeout(nap, changes.changed()).await.ok();
            self.update(|setting| setting);
        }
    }

    fn policy_of(&self, setting: Setting) -> Policy {
        setting.policy.unwrap_or(self.start_up)
    }

    /// Such as `forced open`, or `classic wait=3s` with only what is not the policy's default.
    fn describe(&self, setting: Setting) -> String {
        if setting.mode != Mode::Auto {
            return format!("forced {}", setting.mode.as_str());
        }
        let policy = self.policy_of(setting);
        let defaults = policy.name().parse::<Policy>().map(Policy::settings).unwrap_or_default();
        let tuned = policy.settings().into_iter().filter(|setting| !defaults.contains(setting));
        let words = tuned.map(|(setting, value)| format!(" {}={value}", as_flag(setting)));
        policy.name().to_owned() + &words.collect::<String>()
    }
}
