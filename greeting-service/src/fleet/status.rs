//! `/api/status`: every replica's own report, asked for at once.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use actix_web::web::Bytes;
use futures_util::future::join_all;
use halfopen_protocol::status::{Replica, Status};
use halfopen_runtime::client::{cause, read_json};
use parking_lot::Mutex;
use reqwest::Method;

use super::directory::Directory;
use super::listing::Listing;
use super::merge::{self, Memory};
use super::report::Reporter;
use super::spread::is_this_replica;

const ANSWER_DEADLINE: Duration = Duration::from_millis(500);
const CACHED_FOR: Duration = Duration::from_millis(200);
const MAX_REPORT: usize = 256 * 1024;

pub struct Gathered {
    pub status: Status,
    pub json: Bytes,
    began: Instant,
    ended: Instant,
}

pub struct Gatherer {
    pub reporter: Reporter,
    directory: Directory,
    last_change: Mutex<Instant>,
    /// Held while gathering, so that any number of viewers cost one round of questions.
    last: tokio::sync::Mutex<(Option<Arc<Gathered>>, Memory)>,
}

impl Gatherer {
    pub fn new(reporter: Reporter, directory: Directory) -> Self {
        Self { reporter, directory, last_change: Instant::now().into(), last: Default::default() }
    }

    /// Whoever has just made a change must not be shown the status from before it.
    pub fn note_change(&self) {
        *self.last_change.lock() = Instant::now();
    }

    pub async fn status(&self) -> Arc<Gathered> {
        let last_change = *self.last_change.lock();
        let (cached, memory) = &mut *self.last.lock().await;
        let is_fresh =
            |cached: &&Arc<Gathered>| cached.began >= last_change && cached.ended.elapsed() < CACHED_FOR;
        if let Some(cached) = cached.as_ref().filter(is_fresh) {
            return cached.clone();
        }
        let began = Instant::now();
        let status = Box::pin(self.gather(memory)).await;
        let json = serde_json::to_vec(&status).expect("its keys are text").into();
        cached.insert(Arc::new(Gathered { status, json, began, ended: Instant::now() })).clone()
    }

    async fn gather(&self, memory: &mut Memory) -> Status {
        let (listings, Reporter { instance, telemetry, .. }) = (self.directory.now(), &self.reporter);
        // This replica does not ask itself, or under load it could find itself unreachable.
        let (own, others): (Vec<_>, Vec<_>) =
            listings.all.iter().partition(|listing| is_this_replica(listing, instance));
        let mut replicas = join_all(others.into_iter().map(|listing| ask(listing, &listings.all))).await;
        let row = self.reporter.row();
        replicas.insert(0, if let Some(listing) = own.first() { as_listed(row, listing) } else { row });

        memory.restore_names(&mut replicas);
        merge::keep_one_row_each(&mut replicas);
        replicas.sort_by(|a, b| (a.service, &a.name).cmp(&(b.service, &b.name)));
        merge::add_balancing(&mut replicas);
        let (transitions, band) = telemetry.timeline.lock().read(SystemTime::now());
        Status {
            history: memory.take_history(&mut replicas),
            changes: merge::take_changes(&mut replicas, &instance.name),
            traffic: merge::traffic(&replicas),
            replicas,
            at: SystemTime::now(),
            answered_by: instance.name.clone(),
            transitions,
            band,
            problem: listings.problem.clone(),
        }
    }
}

fn as_listed(row: Replica, listing: &Listing) -> Replica {
    Replica {
        name: listing.place.pod.clone().unwrap_or(row.name),
        address: listing.address.clone(),
        ready: listing.place.ready && row.ready,
        ..row
    }
}

async fn ask(listing: &Listing, all: &[Arc<Listing>]) -> Replica {
    let service = listing.place.service;
    let without_report = |reachable, error| Replica {
        service,
        name: listing.name().into(),
        address: listing.address.clone(),
        reachable,
        ready: reachable,
        error: Some(error),
        balancing: None,
        report: None,
    };
    let request = listing.origin.request(Method::GET, "/api/replica", None).timeout(ANSWER_DEADLINE);
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) => {
            listing.doubt_address();
            return without_report(false, cause(&error));
        }
    };
    let status = response.status();
    if status.is_server_error() {
        return without_report(false, format!("it answered {status}"));
    }
    match read_json::<Replica>(response, MAX_REPORT).await {
        Ok(row) if status.is_success() && row.service == service && row.report.is_some() => {
            let is_another = |other: &Arc<Listing>| other.place.pod.as_ref() == Some(&row.name);
            if listing.name() != row.name && listing.place.pod.is_some() && all.iter().any(is_another) {
                return without_report(
                    true,
                    format!("{} answered in its place, as happens under a mesh", row.name),
                );
            }
            as_listed(row, listing)
        }
        _ => without_report(
            true,
            format!("it answers, but gives no report as halfopen's {} does", service.as_str()),
        ),
    }
}
