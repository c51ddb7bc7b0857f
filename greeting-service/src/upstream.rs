//! The call to name-service: the balancer picks a replica, and reqwest asks it for a name.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use halfopen_breaker::{Balancer, Outcome, Tried, http};
use halfopen_protocol::MAX_NAME;
use halfopen_runtime::client::{cause, is_local_shortage, read_json};
use reqwest::StatusCode;

use crate::clients::{Clients, Pooled};
use crate::fleet::listing::Listing;

const MAX_REPLY: usize = 16 * 1024;

pub type NameBalancer = Balancer<Arc<Listing>>;

pub struct NameError {
    pub cause: String,
    tried: Tried,
}

impl From<String> for NameError {
    fn from(cause: String) -> Self {
        Self { cause, tried: Outcome::Failure.into() }
    }
}

/// Our request is always the same, so whatever is not a name is name-service's failure, a 404
/// included, unless we could not make the call.
pub fn classify(reply: &Result<String, NameError>) -> Tried {
    reply.as_ref().map_or_else(|error| error.tried, |_| Outcome::Success.into())
}

pub async fn fetch_name(balancer: &NameBalancer, clients: &Clients) -> Result<String, NameError> {
    let lost_a_connection = Cell::new(false);
    let send = async |replica| {
        // After a lost connection, the rest of its pool may be just as stale.
        let mut lent = clients.lend(replica, lost_a_connection.get());
        let reply = try_once(&lent.pooled).await;
        lent.went_well = reply.is_ok();
        lost_a_connection.set(classify(&reply) == Tried::ConnectionLost);
        reply
    };
    let reply = balancer.call(send, classify).await;
    reply.unwrap_or_else(|| Err("name-service has no replicas".to_owned().into()))
}

#[derive(serde::Deserialize)]
struct Reply {
    name: String,
    /// Without this serde would take `["some error"]` for a name too.
    #[serde(flatten)]
    _an_object: (),
}

async fn try_once(Pooled { client, request, replica, .. }: &Pooled) -> Result<String, NameError> {
    let has_answered = replica.has_answered.load(Relaxed);
    let sent = client.execute(request.try_clone().expect("it has no body")).await;
    let response = sent.map_err(|error| no_reply(&error, has_answered))?;
    // Only once, so that workers do not take its cache line from each other.
    if !has_answered {
        replica.has_answered.store(true, Relaxed);
    }
    let status = response.status();
    if status != StatusCode::OK {
        // Some servers say 408 as they close a connection that was idle.
        let is_lost = status == StatusCode::REQUEST_TIMEOUT;
        let tried = if is_lost { Tried::ConnectionLost } else { http::failure(response.headers()).into() };
        return Err(NameError { cause: format!("it answered {status}"), tried });
    }
    let Reply { name, .. } = read_json(response, MAX_REPLY).await?;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME {
        return Err(format!("the name is empty or longer than {MAX_NAME} characters").into());
    }
    Ok(name)
}

fn no_reply(error: &reqwest::Error, has_answered: bool) -> NameError {
    if is_local_shortage(error, has_answered) {
        let cause = format!("this replica could not make the call: {}", cause(error));
        return NameError { cause, tried: Outcome::Abandoned.into() };
    }
    let tried = if error.is_connect() { Outcome::Failure.into() } else { Tried::ConnectionLost };
    NameError { cause: cause(error), tried }
}
