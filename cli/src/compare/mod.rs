//! Every contender against every fault, each on real services of its own.

mod callers;
mod column;
mod contender;
mod figures;
mod picture;
mod table;
mod trial;

use std::fs::OpenOptions;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use callers::Callers;
use column::Column;
use contender::Contender;
use figures::Figures;
use futures_util::future::try_join_all;
use greeting_service::{BreakerFlags, build_breaker};
use halfopen_breaker::config::Config;
use halfopen_protocol::input::{Span, span_within};
use halfopen_protocol::latency::Latency;
use halfopen_runtime::descriptors::raise_descriptor_limit;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Trials run side by side up to this many greetings a second, which two cores carry with ease,
/// and this many in flight, at four descriptors each.
const LOAD_AT_ONCE: f64 = 4800.0;
/// Each is two threads.
const SERVICES_AT_ONCE: usize = 256;

#[derive(clap::Args)]
pub struct Plan {
    /// Greetings a second
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(2..=5000))]
    rate: u32,

    /// How they arrive: random; "batches 50", that many at once; or "workers 32", from that many callers who each wait for their answer
    #[arg(long, default_value = "random")]
    callers: Callers,

    /// How long name-service takes when it is well: 40ms, or a median and a 99th percentile as in 40ms..400ms
    #[arg(long, default_value = "0s")]
    latency: Latency,

    /// Settings to measure in a row of their own, such as "classic failures=10 wait=500ms"; may be repeated
    #[arg(long = "try", value_name = "SETTINGS", value_parser = contender::candidate)]
    candidates: Vec<Config>,

    /// A fault of your own in place of the usual ones, such as "slow 900ms" or "fail replica=1"; may be repeated
    #[arg(long = "fault", value_name = "FAULT")]
    faults: Vec<Column>,

    /// How long each fault lasts
    #[arg(long = "for", value_name = "DURATION", default_value = "20s", value_parser = |text: &str| span_within(text, Span::secs(1)..=Span::secs(300)))]
    lasts: Span,

    /// Replicas of greeting-service that share the greetings
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=20))]
    replicas: u16,

    /// Replicas of name-service; with several, most of the usual faults are on one of them
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=100))]
    name_replicas: u16,

    /// Print the figures as JSON
    #[arg(long)]
    json: bool,

    /// Also draw real names over time
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,

    #[command(flatten)]
    breaker: BreakerFlags,

    /// The one that the flags give.
    #[arg(skip)]
    timeout: Duration,
}

impl Plan {
    /// How long name-service is well before the fault, and after it.
    fn before(&self) -> Duration {
        self.lasts.0.min(Duration::from_secs(3))
    }

    fn after(&self) -> Duration {
        (self.lasts.0 * 2).min(Duration::from_secs(8))
    }

    fn total(&self) -> Duration {
        self.before() + self.lasts.0 + self.after()
    }
}

struct Comparison {
    plan: Plan,
    columns: Vec<Column>,
    /// Each contender's label, and its figures for each column.
    rows: Vec<(String, Vec<Figures>)>,
}

pub async fn run(mut plan: Plan) -> anyhow::Result<()> {
    let contenders = contender::line_up(&plan.breaker.0, &plan.candidates)?;
    plan.timeout = build_breaker(&contenders[0].config)?.timeout();
    let Plan { rate, callers, latency, lasts, replicas, name_replicas, json, .. } = plan;
    let (timeout, svg) = (Span(plan.timeout), plan.svg.take());
    let columns = if plan.faults.is_empty() { Column::usual(&plan) } else { plan.faults.clone() };
    if let Some(column) = columns.iter().find(|column| column.replica > Some(name_replicas)) {
        bail!("the fault \"{column}\" needs more --name-replicas than {name_replicas}");
    }
    let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
    if let Some(path) = &svg {
        OpenOptions::new().create(true).append(true).open(path).with_context(|| cannot_write(path))?;
    }
    raise_descriptor_limit()?;

    let mut figures = measure(&plan, &contenders, &columns).await?.into_iter();
    let row = |contender: Contender| (contender.label, figures.by_ref().take(columns.len()).collect());
    let comparison = Comparison { plan, rows: contenders.into_iter().map(row).collect(), columns };
    if let Some(path) = &svg {
        std::fs::write(path, picture::draw(&comparison)?).with_context(|| cannot_write(path))?;
    }
    if json {
        let settings = serde_json::json!({
            "rate": rate, "callers": callers.to_string(), "replicas": replicas, "name_replicas": name_replicas,
            "latency": latency.to_string(), "timeout": timeout.to_string(), "for": lasts.to_string(),
        });
        return Ok(say!(
            "{:#}",
            serde_json::json!({"settings": settings, "results": table::json(&comparison)})
        )?);
    }
    say!(
        "{rate} greetings a second ({callers}), a latency of {latency}, a timeout of {timeout}, each fault for {lasts}"
    )?;
    say!("{replicas} of greeting-service and {name_replicas} of name-service\n")?;
    Ok(say!("{}", table::text(&comparison))?)
}

/// By contender, and within that by column.
async fn measure(plan: &Plan, contenders: &[Contender], columns: &[Column]) -> anyhow::Result<Vec<Figures>> {
    let in_a_row = |contender| columns.iter().map(move |column| (contender, *column));
    let trials: Vec<(&Contender, _)> = contenders.iter().flat_map(in_a_row).collect();
    let load = f64::from(plan.rate) * plan.timeout.as_secs_f64().max(1.0);
    let load = load.max(plan.callers.at_once().into());
    let at_once = ((LOAD_AT_ONCE / load) as usize)
        .min(SERVICES_AT_ONCE / usize::from(plan.replicas + plan.name_replicas));
    let batches = trials.chunks(at_once.max(1));
    let seconds = plan.total().as_secs() * batches.len() as u64;
    eprintln!("Running {} trials, which takes about {}", trials.len(), Span::secs(seconds));
    let style = ProgressStyle::with_template("{spinner} {elapsed}")?;
    let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(Duration::from_millis(200));

    let mut figures = Vec::new();
    for batch in batches {
        let trials = batch.iter().map(|(contender, column)| trial::run(plan, *column, &contender.config));
        for (record, (_, column)) in try_join_all(trials).await?.iter().zip(batch) {
            figures.push(Figures::of(record, plan, column.kind(plan)));
        }
    }
    Ok(figures)
}
