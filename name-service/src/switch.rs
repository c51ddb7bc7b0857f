//! Where this replica's switch stands.

use std::sync::Arc;
use std::time::SystemTime;

use halfopen_protocol::input::BadInput;
use halfopen_protocol::switch::{Fault, Line, STATES, Setting};
use halfopen_runtime::Instance;
use halfopen_runtime::cluster::Reading;
use halfopen_runtime::stats::Marks;
use prometheus::{IntGaugeVec, Opts};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Position {
    pub setting: Setting,
    /// What the setting means for this replica.
    pub fault: Fault,
    pub since: SystemTime,
    pub reason: &'static str,
}

pub struct Switch {
    pub marks: Marks,
    replica: String,
    position: watch::Sender<Position>,
    gauge: IntGaugeVec,
}

impl Switch {
    pub fn new(instance: &Instance) -> prometheus::Result<Self> {
        let gauge = IntGaugeVec::new(
            Opts::new("name_service_switch", "1 for the switch's present state."),
            &["state"],
        )?;
        instance.registry.register(Box::new(gauge.clone()))?;
        let position = Position {
            setting: Setting::default(),
            fault: Fault::Ok,
            since: SystemTime::now(),
            reason: "started",
        };
        let (marks, replica) = (Marks::new("fault"), instance.name.clone());
        let switch = Self { marks, replica, position: watch::Sender::new(position.clone()), gauge };
        switch.publish(&position);
        Ok(switch)
    }

    pub fn position(&self) -> Position {
        self.position.borrow().clone()
    }

    /// And since when the switch has stood so.
    pub fn own_fault(&self) -> (Fault, SystemTime) {
        let position = self.position.borrow();
        (position.fault, position.since)
    }

    pub fn set(&self, setting: Setting, reason: &'static str) {
        self.update(|_| setting, reason);
    }

    /// Follows the line in the ConfigMap.
    pub fn obey(&self, line: &str) -> Result<Reading, BadInput> {
        Ok(match line.parse()? {
            Line::Setting(setting) => {
                self.set(setting, "the ConfigMap says so");
                Reading::Obeyed
            }
            Line::Undated(change) => Reading::Rewrite(change.starting(SystemTime::now()).to_string()),
        })
    }

    /// Completes once the switch stands at `setting`.
    pub async fn reaches(&self, setting: Setting) {
        self.position
            .subscribe()
            .wait_for(|position| position.setting == setting.clone().at(SystemTime::now()))
            .await
            .ok();
    }

    pub async fn end_faults_on_time(self: Arc<Self>) -> anyhow::Error {
        let mut changes = self.position.subscribe();
        loop {
            let nap = changes.borrow_and_update().setting.end.nap();
            tokio::time::timeout(nap, changes.changed()).await.ok();
            self.update(|setting| setting, "the fault's time ran out");
        }
    }

    fn update(&self, next: impl FnOnce(Setting) -> Setting, reason: &'static str) {
        let now = SystemTime::now();
        let mut moved_to = None;
        self.position.send_if_modified(|position| {
            let setting = next(position.setting.clone()).at(now);
            if setting != position.setting {
                let fault = setting.fault_of(&self.replica);
                *position = Position { setting: setting.clone(), fault, since: now, reason };
                self.publish(position);
                moved_to = Some(setting);
            }
            moved_to.is_some()
        });
        if let Some(setting) = moved_to {
            tracing::info!(replica = self.replica, state = %setting.fault.state(), reason, "the switch is now {setting}");
        }
    }

    fn publish(&self, position: &Position) {
        self.marks.add(position.setting.without_end().to_string());
        for state in STATES {
            self.gauge.with_label_values(&[state]).set((state == position.fault.state()).into());
        }
    }
}
