//! Bringing a change to other replicas.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use futures_util::future::join_all;
use halfopen_protocol::status::Service;
use halfopen_protocol::{NotReached, PASSED_ON_HEADER};
use halfopen_runtime::client::{cause, dialable, header_in, read_json};
use halfopen_runtime::{ApiError, Instance};
use reqwest::Method;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};

use super::directory::Directory;
use super::listing::Listing;

const SPREAD_DEADLINE: Duration = Duration::from_secs(2);
const TURN_DEADLINE: Duration = Duration::from_secs(5);

/// Who is asking for a change.
#[derive(Clone, Copy)]
pub enum Asker<'a> {
    User {
        token: Option<&'a str>,
    },
    /// It has seen to the other replicas itself.
    Peer,
}

/// Bounds the requests that call on other replicas, whose connections greetings need more.
pub struct Turns(Semaphore);

impl Turns {
    pub fn new(at_once: u32) -> Self {
        Self(Semaphore::new(at_once as usize))
    }

    pub async fn take(&self) -> Result<SemaphorePermit<'_>, ApiError> {
        let turn = timeout(TURN_DEADLINE, self.0.acquire()).await.ok().and_then(Result::ok);
        turn.ok_or_else(|| {
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "too many requests like this one are waiting")
        })
    }
}

pub fn is_this_replica(listing: &Listing, instance: &Instance) -> bool {
    listing.place.pod.as_ref() == Some(&instance.name)
        || listing.address == dialable(instance.address).to_string()
}

/// The other replicas of greeting-service.
#[derive(Clone)]
pub struct Peers {
    pub directory: Directory,
    pub instance: Arc<Instance>,
}

impl Peers {
    pub fn all(&self) -> Vec<Arc<Listing>> {
        let listings = self.directory.now();
        let is_peer = |listing: &&Arc<Listing>| {
            listing.place.service == Service::Greeting && !is_this_replica(listing, &self.instance)
        };
        listings.all.iter().filter(is_peer).cloned().collect()
    }

    /// Makes the same request of each, with the caller's own token.
    pub async fn pass_on(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
        token: Option<&str>,
    ) -> Vec<NotReached> {
        let tell = async |peer: &Listing| {
            let mut request =
                peer.origin.request(method.clone(), path, token).header(PASSED_ON_HEADER, "true");
            if let Some(body) = &body {
                request = request.json(body);
            }
            let response = request.timeout(SPREAD_DEADLINE).send().await.map_err(|error| cause(&error))?;
            let status = response.status();
            match read_json::<Value>(response, 4096).await.unwrap_or_default()["error"].as_str() {
                _ if status.is_success() => Ok(()),
                Some(error) => Err(format!("it answered {status}: {error}")),
                None => Err(format!("it answered {status}")),
            }
        };
        let peers = self.all();
        // A pod that is starting or leaving is told if it listens, and not missed if it does not.
        let told = peers.iter().map(async |peer| {
            tell(peer).await.err().filter(|_| peer.place.ready).map(|error| peer.not_reached(error))
        });
        join_all(told).await.into_iter().flatten().collect()
    }
}

/// Waits until each ready replica answers `path` with this line in `header`, and names those that do not.
pub async fn until_all_have(
    replicas: &[Arc<Listing>],
    path: &str,
    header: &str,
    line: Option<&str>,
) -> Vec<NotReached> {
    let catch_up = async |replica: &Listing| loop {
        let response =
            replica.origin.request(Method::GET, path, None).send().await.map_err(|error| cause(&error))?;
        if header_in(&response, header) == line {
            return Ok(());
        }
        sleep(Duration::from_millis(10)).await;
    };
    let lagging = replicas.iter().filter(|replica| replica.place.ready).map(async |replica| {
        let caught_up = timeout(SPREAD_DEADLINE, catch_up(replica)).await;
        let caught_up: Result<(), String> = caught_up.unwrap_or(Err("it has not seen the change yet".into()));
        caught_up.err().map(|error| replica.not_reached(error))
    });
    join_all(lagging).await.into_iter().flatten().collect()
}
