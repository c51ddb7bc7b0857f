//! One policy against one fault: well, then the fault, then well again.

use std::ops::Range;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::try_join;
use greeting_service::{Arrivals, Settings};
use halfopen_breaker::Breaker;
use halfopen_protocol::switch::Fault;
use halfopen_serving::{Options, Running};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

use crate::demo::listen;
use crate::deployment::{Deployment, Target};

#[derive(Clone, Copy)]
pub struct Plan {
    pub rate: u32,
    pub before: Duration,
    pub lasts: Duration,
    pub after: Duration,
}

impl Plan {
    pub fn new(rate: u32, lasts: Duration) -> Self {
        Self {
            rate,
            before: lasts.min(Duration::from_secs(3)),
            lasts,
            after: (lasts * 2).min(Duration::from_secs(8)),
        }
    }

    pub fn total(self) -> Duration {
        self.before + self.lasts + self.after
    }
}

#[derive(serde::Serialize)]
pub struct Figures {
    /// Of the greetings asked for during the fault, those with the real name.
    pub real_percent: f64,
    /// Of the same, those that reached name-service.
    pub sent_percent: f64,
    /// Fallbacks after the fault, in seconds' worth of traffic.
    pub lost_seconds: f64,
    /// Real names that came back during an overload, as a share of name-service's capacity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_percent: Option<f64>,
    /// For each second of the trial in which a greeting was asked for.
    pub real_percent_by_second: Vec<Option<f64>>,
}

struct Sample {
    asked: Duration,
    answered: Duration,
    real: bool,
    sent: bool,
}

pub async fn run(plan: Plan, fault: Fault, breakers: &[Breaker]) -> anyhow::Result<Figures> {
    let options = Options { workers: 1, max_connections: 100_000, ..Options::default() };
    let names = name_service::start(listen(0)?, options.clone(), None).await?;
    let start_greeter = |breaker: &Breaker| {
        let settings =
            Settings { options: options.clone(), ..Settings::new(breaker.clone(), names.address().into()) };
        greeting_service::start(listen(0)?, settings)
    };
    let greeters = breakers.iter().map(start_greeter).collect::<Result<Vec<_>, _>>()?;
    let connect = |service: &Running| {
        let mut deployment =
            Deployment::new(Target { url: service.address().into(), token: options.token.clone() })?;
        deployment.call_timeout = breakers[0].timeout();
        anyhow::Ok(deployment)
    };
    let replicas = greeters.iter().map(connect).collect::<Result<Vec<_>, _>>()?;

    let started = Instant::now();
    let switching = async {
        sleep_until(started + plan.before).await;
        replicas[0].switch(Some(fault.into())).await?;
        let began = started.elapsed();
        sleep_until(started + plan.before + plan.lasts).await;
        // Greetings that race a change of the switch count on neither side of it.
        let ended = started.elapsed();
        replicas[0].switch(Some(Fault::Ok.into())).await?;
        Ok((began..ended, started.elapsed()))
    };
    let (samples, (during, mended)) = try_join(send_load(plan, started, &replicas), switching).await?;
    Ok(figures(plan, fault, &samples, during, mended))
}

async fn send_load(plan: Plan, started: Instant, replicas: &[Deployment]) -> anyhow::Result<Vec<Sample>> {
    // Every trial gets the same arrivals.
    let (mut arrivals, mut choice) = (Arrivals::new(plan.rate, 1), fastrand::Rng::with_seed(2));
    let mut greetings = JoinSet::new();
    let mut samples = Vec::new();
    while started.elapsed() < plan.total() {
        let replica = replicas[choice.usize(..replicas.len())].clone();
        greetings.spawn(async move {
            let asked = started.elapsed();
            let greeting = replica
                .greet(None)
                .await
                .context("this machine could not carry the load; try a lower --rate")?;
            Ok(Sample {
                asked,
                answered: started.elapsed(),
                real: greeting.is_real(),
                sent: !greeting.was_refused(),
            })
        });
        while let Some(sample) = greetings.try_join_next() {
            samples.push(sample?);
        }
        arrivals.wait().await;
    }
    samples.into_iter().chain(greetings.join_all().await).collect()
}

fn figures(
    plan: Plan,
    fault: Fault,
    samples: &[Sample],
    during: Range<Duration>,
    mended: Duration,
) -> Figures {
    let asked_in = |span: Range<Duration>| samples.iter().filter(move |sample| span.contains(&sample.asked));
    let percent = |span: Range<Duration>, counts: fn(&Sample) -> bool| {
        let asked = asked_in(span.clone()).count();
        (asked > 0)
            .then(|| 100.0 * asked_in(span).filter(|sample| counts(sample)).count() as f64 / asked as f64)
    };
    let served =
        asked_in(during.clone()).filter(|sample| sample.real && during.contains(&sample.answered)).count();
    let second = |second| Duration::from_secs(second)..Duration::from_secs(second + 1);
    Figures {
        real_percent: percent(during.clone(), |sample| sample.real).unwrap_or_default(),
        sent_percent: percent(during.clone(), |sample| sample.sent).unwrap_or_default(),
        lost_seconds: asked_in(mended..Duration::MAX).filter(|sample| !sample.real).count() as f64
            / f64::from(plan.rate),
        capacity_percent: match fault {
            Fault::Overload { capacity } => Some(
                100.0 * served as f64 / (f64::from(capacity) * (during.end - during.start).as_secs_f64()),
            ),
            _ => None,
        },
        real_percent_by_second: (0..plan.total().as_secs())
            .map(|start| percent(second(start), |sample| sample.real))
            .collect(),
    }
}
