//! Walks a deployment through the faults, and leaves its switch as it was.

mod checks;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, ensure};
use halfopen_protocol::breaker::InForce;
use halfopen_protocol::input::Requested;
use halfopen_protocol::status::{Service, Status};
use halfopen_protocol::switch::{Change, Fault, Queue, Setting};
use halfopen_protocol::terminal::printable;
use halfopen_runtime::descriptors::raise_descriptor_limit;
use halfopen_runtime::process::stop_signal;
use reqwest::Method;
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::deployment::{Deployment, Target};
use crate::output;

const OVERLOAD_RATE: u32 = 100;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the steps as JSON, at the end
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

struct Drill {
    deployment: Deployment,
    /// How long one step may take.
    deadline: Duration,
    name_replicas: u32,
    reached: RefCell<BTreeSet<String>>,
    /// Held for each change, so that one cut short by Ctrl-C cannot land after the switch is restored.
    switching: Arc<Mutex<()>>,
    json: bool,
    steps: RefCell<Vec<Step>>,
}

#[derive(serde::Serialize)]
struct Step {
    fault: String,
    passed: bool,
    saw: String,
}

pub async fn run(Arguments { json, target }: Arguments) -> anyhow::Result<()> {
    raise_descriptor_limit()?;
    let stop = stop_signal()?;
    let deployment = Deployment::new(target)?;
    let (status, found_at) = (deployment.status().await?, deployment.switch(None).await?.in_force);
    let breaker = deployment.ask(Method::GET, "/api/breaker", None).await?;
    let drill = Drill::new(deployment, &status, &breaker, json)?;
    if Change::from(found_at.fault).needs_token() {
        // Without the token we could turn this fault off and not back on.
        drill.restore(&found_at).await?;
    }

    let walked = tokio::select! {
        walked = drill.walk() => walked,
        () = stop => Err(anyhow!("interrupted")),
    };
    let restored = drill
        .restore(&found_at)
        .await
        .context("could not restore the switch; the drill's fault will run out by itself")?;
    // A reader that has gone away must not turn a miss into a success.
    drill.sum_up(&restored, &status, walked.is_ok()).ok();
    walked.map_err(|miss| anyhow!("{miss:#}"))
}

impl Drill {
    fn new(
        mut deployment: Deployment,
        status: &Status,
        breaker: &InForce,
        json: bool,
    ) -> anyhow::Result<Self> {
        ensure!(
            breaker.mode == "auto",
            "the breaker is forced {}; `halfopen breaker auto` hands it back to its policy",
            breaker.mode
        );
        let timeout = breaker.duration("timeout").context("the breaker has no timeout")?;
        let policy_time: Duration =
            ["wait", "window"].iter().filter_map(|setting| breaker.duration(setting)).sum();
        deployment.call_timeout = timeout;
        let name_replicas = status
            .replicas
            .iter()
            .filter(|replica| replica.service == Service::Name && replica.ready)
            .count();
        Ok(Self {
            deployment,
            deadline: Duration::from_secs(10) + timeout * 5 + policy_time * 2,
            name_replicas: name_replicas.max(1) as u32,
            reached: RefCell::default(),
            switching: Arc::default(),
            json,
            steps: RefCell::default(),
        })
    }

    async fn walk(&self) -> anyhow::Result<()> {
        let delay = self
            .deployment
            .call_timeout
            .mul_f64(0.6)
            .clamp(Duration::from_millis(1), Duration::from_secs(60));
        let capacity = (OVERLOAD_RATE / 2 / self.name_replicas).max(1);
        self.step(Fault::Ok, self.recovers()).await?;
        // Lets the breaker forget those greetings, as the scenario starts from rest.
        sleep(Duration::from_secs(3)).await;
        self.fault(Fault::Fail, self.opens()).await?;
        self.fault(Fault::Flaky { rate: 0.3 }, self.passes_good_calls()).await?;
        self.fault(Fault::Slow { delay, rate: 1.0 }, self.waits_for_a_slow_name(delay)).await?;
        self.fault(Fault::Hang { rate: 1.0 }, self.opens_and_stays_responsive()).await?;
        self.fault(Fault::Overload { capacity, queue: Queue::InTurn }, self.sheds_load()).await
    }

    async fn fault(
        &self,
        fault: Fault,
        check: impl Future<Output = anyhow::Result<String>>,
    ) -> anyhow::Result<()> {
        self.step(fault, check).await?;
        self.step(Fault::Ok, self.recovers()).await
    }

    async fn step(
        &self,
        fault: Fault,
        check: impl Future<Output = anyhow::Result<String>>,
    ) -> anyhow::Result<()> {
        // If the drill is killed outright, its fault still ends.
        let lasts = (fault != Fault::Ok).then_some((self.deadline * 2).min(Duration::from_secs(3600)));
        self.set(Change { fault, replica: None, lasts }).await?;
        let late = || Err(anyhow!("the expected result did not come within {:?}", self.deadline));
        let seen = timeout(self.deadline, check).await.unwrap_or_else(|_| late());
        let step = Step {
            fault: fault.to_string(),
            passed: seen.is_ok(),
            saw: seen.unwrap_or_else(|miss| format!("{miss:#}")),
        };
        let passed = step.passed;
        if !self.json {
            say!("{}  {:<24} {}", if passed { "pass" } else { "MISS" }, step.fault, printable(&step.saw))?;
        }
        self.steps.borrow_mut().push(step);
        ensure!(passed, "the drill missed at {}", fault.state());
        Ok(())
    }

    async fn set(&self, change: Change) -> anyhow::Result<Setting> {
        let (turn, deployment) = (self.switching.clone().lock_owned().await, self.deployment.clone());
        let setting = tokio::spawn(async move {
            let _held = turn;
            Ok(deployment.switch(Some(&change)).await?.in_force)
        });
        setting.await?
    }

    async fn restore(&self, found_at: &Setting) -> anyhow::Result<Setting> {
        let now = SystemTime::now();
        let setting = found_at.clone().at(now + Duration::from_millis(1));
        self.set(Change { fault: setting.fault, replica: setting.replica, lasts: setting.end.time_left(now) })
            .await
    }

    fn sum_up(&self, restored: &Setting, status: &Status, passed: bool) -> anyhow::Result<()> {
        let reached = self.reached.borrow();
        let greeters = status.replicas.iter().filter(|replica| replica.service == Service::Greeting);
        let others: Vec<_> =
            greeters.map(|replica| replica.name.as_str()).filter(|name| !reached.contains(*name)).collect();
        let switch = restored.without_end().to_string();
        if self.json {
            let steps = &*self.steps.borrow();
            let report = serde_json::json!({"passed": passed, "steps": steps, "switch": switch, "answered_by": *reached, "not_reached": others});
            return output::print_json(&report);
        }
        say!("\nThe switch is back at {switch}.")?;
        say!(
            "Greetings were answered by: {}",
            printable(&reached.iter().cloned().collect::<Vec<_>>().join(", "))
        )?;
        if !others.is_empty() {
            say!("Not reached, so not tested: {}", printable(&others.join(", ")))?;
        }
        Ok(())
    }
}
