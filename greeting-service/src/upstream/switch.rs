//! `/api/state`, passed on to name-service's replicas around the breaker.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use futures_util::future::join_all;
use halfopen_protocol::status::{Service, Status};
use halfopen_protocol::switch::{Change, Fault, unknown_replica};
use halfopen_protocol::{NotReached, SWITCH_HEADER, Spread};
use halfopen_runtime::ApiError;
use halfopen_runtime::client::{cause, header_in, read_json};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use crate::fleet::directory::Directory;
use crate::fleet::listing::Listing;
use crate::fleet::spread::{self, Turns};
use crate::fleet::status::Gatherer;

const PATH: &str = "/api/state";
const READ_DEADLINE: Duration = Duration::from_secs(1);
/// In a cluster, name-service writes a ConfigMap and waits to see it.
const STORE_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Reply {
    state: Option<String>,
    error: Option<String>,
}

/// Where one replica's switch stands.
struct Position {
    state: String,
    line: Option<String>,
}

pub struct Forwarder {
    pub directory: Directory,
    pub gatherer: Arc<Gatherer>,
    pub turns: Turns,
}

impl Forwarder {
    /// Reads the switch, or changes it with the caller's own token.
    pub async fn forward(
        &self,
        change: Option<Change>,
        token: Option<&str>,
    ) -> Result<HttpResponse, ApiError> {
        let _turn = self.turns.take().await?;
        // Boxed, so that those who wait for a turn take little memory.
        let (position, not_reached) = match change {
            None => (Box::pin(self.read()).await?, Vec::new()),
            Some(change) => Box::pin(self.change(change, token)).await?,
        };
        let mut answer = HttpResponse::Ok();
        if let Some(line) = position.line {
            answer.insert_header((SWITCH_HEADER, line));
        }
        Ok(answer.json(Spread { in_force: json!({"state": position.state}), not_reached }))
    }

    async fn read(&self) -> Result<Position, ApiError> {
        let replicas = self.directory.now().for_calls.clone();
        let answers = join_all(replicas.iter().map(|replica| ask(replica, None, None, READ_DEADLINE))).await;
        most_telling(answers)
    }

    async fn change(
        &self,
        change: Change,
        token: Option<&str>,
    ) -> Result<(Position, Vec<NotReached>), ApiError> {
        let address = match &change.replica {
            Some(name) => Some(address_of(name, &self.gatherer.status().await.status)?),
            None => None,
        };
        let listings = self.directory.now();
        let spread = if listings.share_a_config_map {
            store(&listings.for_calls, &change, token).await
        } else {
            tell_each(&listings.for_calls, change, address, token).await
        };
        self.gatherer.note_change();
        spread
    }
}

fn address_of(name: &str, status: &Status) -> Result<String, ApiError> {
    let rows = || status.replicas.iter().filter(|row| row.service == Service::Name);
    let row = rows().find(|row| row.name.eq_ignore_ascii_case(name));
    let unknown = || unknown_replica(name, &rows().map(|row| row.name.as_str()).collect::<Vec<_>>());
    Ok(row.ok_or_else(unknown)?.address.clone())
}

/// Any pod can write the ConfigMap. The next greeting may go to any other, so the caller waits
/// until each has seen it.
async fn store(
    pods: &[Arc<Listing>],
    change: &Change,
    token: Option<&str>,
) -> Result<(Position, Vec<NotReached>), ApiError> {
    let mut stored = Err(no_replicas());
    for pod in fastrand::choose_multiple(pods, 2) {
        stored = ask(pod, Some(change), token, STORE_DEADLINE).await;
        if !stored.as_ref().is_err_and(is_unreachable) {
            break;
        }
    }
    let position = stored?;
    let not_reached = spread::until_all_have(pods, PATH, SWITCH_HEADER, position.line.as_deref()).await;
    Ok((position, not_reached))
}

/// With the address of one replica, that one first, so that a refusal changes nothing; the rest are mended.
async fn tell_each(
    replicas: &[Arc<Listing>],
    change: Change,
    only: Option<String>,
    token: Option<&str>,
) -> Result<(Position, Vec<NotReached>), ApiError> {
    let (meant, rest): (Vec<_>, Vec<_>) =
        replicas.iter().partition(|replica| only.as_ref().is_none_or(|address| replica.address == *address));
    let mut not_reached = Vec::new();
    let mut tell = async |replicas: Vec<&Arc<Listing>>, change: Change| {
        let answers =
            join_all(replicas.iter().map(|replica| ask(replica, Some(&change), token, STORE_DEADLINE))).await;
        let failures = replicas
            .iter()
            .zip(&answers)
            .filter_map(|(replica, answer)| Some((replica, answer.as_ref().err()?)));
        not_reached.extend(failures.map(|(replica, error)| replica.not_reached(error)));
        answers
    };
    let position = most_telling(tell(meant, change).await)?;
    // Pods that share a ConfigMap behind a name of their own have heard already.
    let rest_at = join_all(rest.iter().map(|replica| ask(replica, None, None, READ_DEADLINE))).await;
    let have_not_heard =
        rest.into_iter().zip(rest_at).filter(|(_, at)| !at.as_ref().is_ok_and(|at| at.line == position.line));
    tell(have_not_heard.map(|(replica, _)| replica).collect(), Fault::Ok.into()).await;
    Ok((position, not_reached))
}

/// A fault says more than `ok`, either says more than a refusal, and that more than no answer.
fn most_telling(answers: Vec<Result<Position, ApiError>>) -> Result<Position, ApiError> {
    let rank = |answer: &Result<Position, ApiError>| match answer {
        Ok(position) => u8::from(position.state == Fault::Ok.state()),
        Err(error) => 2 + u8::from(is_unreachable(error)),
    };
    answers.into_iter().min_by_key(rank).unwrap_or_else(|| Err(no_replicas()))
}

async fn ask(
    replica: &Listing,
    change: Option<&Change>,
    token: Option<&str>,
    deadline: Duration,
) -> Result<Position, ApiError> {
    let request = match change {
        None => replica.origin.request(Method::GET, PATH, None),
        Some(change) => replica.origin.request(Method::PUT, PATH, token).json(&change.to_body()),
    };
    let sent = request.timeout(deadline).send().await;
    let response =
        sent.map_err(|error| bad_gateway(format!("name-service is unreachable: {}", cause(&error))))?;
    let (status, line) = (response.status(), header_in(&response, SWITCH_HEADER).map(str::to_owned));
    match (read_json(response, 4096).await, StatusCode::from_u16(status.as_u16())) {
        (Ok(Reply { state: Some(state), .. }), Ok(StatusCode::OK)) => Ok(Position { state, line }),
        (Ok(Reply { error: Some(error), .. }), Ok(status)) if status.as_u16() >= 400 => {
            Err(ApiError::new(status, error))
        }
        _ => Err(bad_gateway(format!("name-service answered {status} with something other than its switch"))),
    }
}

fn bad_gateway(message: String) -> ApiError {
    ApiError::new(StatusCode::BAD_GATEWAY, message)
}

fn is_unreachable(error: &ApiError) -> bool {
    actix_web::ResponseError::status_code(error) == StatusCode::BAD_GATEWAY
}

fn no_replicas() -> ApiError {
    bad_gateway("name-service has no replicas".into())
}
