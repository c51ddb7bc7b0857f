use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::future::{try_join, try_join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use greeting_service::Arrivals;
use halfopen_breaker::{Policy, State};
use halfopen_protocol::status::{Detail, Service, Status};
use halfopen_protocol::switch::{Change, Fault, Setting};
use halfopen_serving::process::{printable, raise_descriptor_limit, stop_signal};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::deployment::{Deployment, Greeting, Target};

const PAUSE: Duration = Duration::from_millis(20);
const OVERLOAD_RATE: u32 = 100;

#[derive(clap::Args)]
pub struct Arguments {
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
}

pub async fn run(Arguments { target }: Arguments) -> anyhow::Result<()> {
    raise_descriptor_limit()?;
    let stop = stop_signal()?;
    let deployment = Deployment::new(target)?;
    let (status, found_at) = (deployment.status().await?, deployment.switch(None).await?);
    let drill = Drill::new(deployment, &status)?;
    if found_at.fault.needs_token() {
        // Without the token we could turn this fault off and not back on.
        drill.restore(found_at).await?;
    }

    let walked = tokio::select! {
        walked = drill.walk() => walked,
        () = stop => Err(anyhow!("interrupted")),
    };
    let restored = drill
        .restore(found_at)
        .await
        .context("could not restore the switch; the drill's fault will run out by itself")?;
    // A reader that has gone away must not turn a miss into a success.
    drill.sum_up(restored, &status).ok();
    walked.map_err(|miss| anyhow!("{miss:#}"))
}

impl Drill {
    fn new(mut deployment: Deployment, status: &Status) -> anyhow::Result<Self> {
        let settings = status.replicas.iter().find_map(|replica| match &replica.report.as_ref()?.detail {
            Detail::Greeting { breaker, .. } if replica.name == status.answered_by => Some(breaker.settings),
            _ => None,
        });
        let settings = settings.context("the status holds no breaker")?;
        let policy_time = match settings.policy {
            Some(Policy::Classic { wait, .. }) => wait,
            Some(Policy::FailureRate(rule)) => rule.wait + rule.window,
            Some(Policy::Adaptive) | None => Duration::ZERO,
        };
        deployment.call_timeout = settings.timeout;
        let name_replicas = status
            .replicas
            .iter()
            .filter(|replica| replica.service == Service::Name && replica.ready)
            .count();
        Ok(Self {
            deployment,
            deadline: Duration::from_secs(5) + settings.timeout * 5 + policy_time * 2,
            name_replicas: name_replicas.max(1) as u32,
            reached: RefCell::default(),
            switching: Arc::default(),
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
        sleep(self.deployment.call_timeout.max(Duration::from_secs(1))).await;
        self.fault(Fault::Fail, self.opens()).await?;
        self.fault(Fault::Flaky { rate: 0.3 }, self.passes_good_calls()).await?;
        self.fault(Fault::Slow { delay, rate: 1.0 }, self.waits_for_a_slow_name(delay)).await?;
        self.fault(Fault::Hang { rate: 1.0 }, self.opens_and_stays_responsive()).await?;
        self.fault(Fault::Overload { capacity }, self.sheds_load()).await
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
        self.set(Change { fault, lasts }).await?;
        let late = || Err(anyhow!("the expected result did not come within {:?}", self.deadline));
        match timeout(self.deadline, check).await.unwrap_or_else(|_| late()) {
            Ok(seen) => Ok(say!("pass  {:<24} {seen}", fault.to_string())?),
            Err(miss) => {
                say!("MISS  {:<24} {}", fault.to_string(), printable(&format!("{miss:#}")))?;
                bail!("the drill missed at {}", fault.state())
            }
        }
    }

    async fn recovers(&self) -> anyhow::Result<String> {
        let started = Instant::now();
        while !self.greet().await?.is_real() {
            sleep(PAUSE).await;
        }
        let real = started.elapsed();
        while self.deployment.breaker_state().await? != State::Closed {
            sleep(PAUSE).await;
            self.greet().await?;
        }
        Ok(format!(
            "a real name after {} ms, closed after {} ms",
            real.as_millis(),
            started.elapsed().as_millis()
        ))
    }

    async fn opens(&self) -> anyhow::Result<String> {
        let (started, mut greetings) = (Instant::now(), 0);
        loop {
            ensure!(!self.greet().await?.is_real(), "a real name came back from a failing name-service");
            greetings += 1;
            if self.deployment.breaker_state().await? == State::Open {
                return Ok(format!(
                    "open after {} ms, at fallback {greetings}",
                    started.elapsed().as_millis()
                ));
            }
            sleep(PAUSE).await;
        }
    }

    async fn passes_good_calls(&self) -> anyhow::Result<String> {
        let (mut real, mut fallbacks) = (0, 0);
        while real + fallbacks < 40 || real == 0 || fallbacks == 0 {
            *(if self.greet().await?.is_real() { &mut real } else { &mut fallbacks }) += 1;
            sleep(PAUSE).await;
        }
        Ok(format!("{real} real names and {fallbacks} fallbacks"))
    }

    async fn waits_for_a_slow_name(&self, delay: Duration) -> anyhow::Result<String> {
        loop {
            let started = Instant::now();
            let greeting = self.greet().await?;
            if greeting.is_real() {
                ensure!(started.elapsed() >= delay, "the name was not delayed");
                return Ok(format!("a real name after {} ms", started.elapsed().as_millis()));
            }
            // Another replica may still be waiting out the fault before this one.
            ensure!(greeting.was_refused(), "a name that was due within the timeout was given up on");
            sleep(PAUSE).await;
        }
    }

    async fn opens_and_stays_responsive(&self) -> anyhow::Result<String> {
        let started = Instant::now();
        let quick = (self.deployment.call_timeout / 2).max(Duration::from_millis(250));
        let by_name = async || {
            sleep(self.deployment.call_timeout / 4).await;
            let asked = Instant::now();
            ensure!(
                self.deployment.greet(Some("Ada")).await?.content == "Hello, Ada!",
                "?name= gave the wrong greeting"
            );
            Ok(asked.elapsed())
        };
        loop {
            let (hanging, took) = try_join(try_join_all((0..10).map(|_| self.greet())), by_name()).await?;
            ensure!(
                !hanging.iter().any(Greeting::is_real),
                "a real name came back from a hanging name-service"
            );
            ensure!(took < quick, "a ?name= greeting took {} ms while name-service hung", took.as_millis());
            if hanging.iter().any(Greeting::was_refused)
                || self.deployment.breaker_state().await? == State::Open
            {
                return Ok(format!(
                    "open after {} ms; ?name= took {} ms meanwhile",
                    started.elapsed().as_millis(),
                    took.as_millis()
                ));
            }
        }
    }

    async fn sheds_load(&self) -> anyhow::Result<String> {
        let (started, mut arrivals, mut unanswered) =
            (Instant::now(), Arrivals::new(OVERLOAD_RATE, 1), FuturesUnordered::new());
        let mut real = 0;
        loop {
            let mut arrival = std::pin::pin!(arrivals.wait());
            while let Some(greeting) = tokio::select! { () = &mut arrival => None, Some(greeting) = unanswered.next() => Some(greeting) }
            {
                let greeting: Greeting = greeting?;
                real += u32::from(greeting.is_real());
                if greeting.was_refused() && real > 0 {
                    let seen = format!(
                        "refusing calls after {} ms of {OVERLOAD_RATE} a second",
                        started.elapsed().as_millis()
                    );
                    return unanswered.try_collect::<Vec<_>>().await.map(|_| seen);
                }
            }
            unanswered.push(self.greet());
        }
    }

    async fn greet(&self) -> anyhow::Result<Greeting> {
        let greeting = self.deployment.greet(None).await?;
        ensure!(
            greeting.is_real() || greeting.content == "Hello, Fallback!",
            "a fallback did not say Hello, Fallback!"
        );
        self.reached.borrow_mut().insert(greeting.replica.clone());
        Ok(greeting)
    }

    async fn set(&self, change: Change) -> anyhow::Result<Setting> {
        let (turn, deployment) = (self.switching.clone().lock_owned().await, self.deployment.clone());
        let setting = tokio::spawn(async move {
            let _held = turn;
            deployment.switch(Some(change)).await
        });
        setting.await?
    }

    async fn restore(&self, found_at: Setting) -> anyhow::Result<Setting> {
        let now = SystemTime::now();
        let setting = found_at.at(now + Duration::from_millis(1));
        self.set(Change { fault: setting.fault, lasts: setting.time_left(now) }).await
    }

    fn sum_up(&self, restored: Setting, status: &Status) -> std::io::Result<()> {
        let reached = self.reached.borrow();
        let greeters = status.replicas.iter().filter(|replica| replica.service == Service::Greeting);
        let others: Vec<_> =
            greeters.map(|replica| replica.name.as_str()).filter(|name| !reached.contains(*name)).collect();
        say!("\nThe switch is back at {}.", restored.fault)?;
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
