//! Bringing a change to every replica that holds a setting. Each is asked what it has, the change is made
//! to the latest of those, and each is sent the whole result under a greater version.

use std::sync::Arc;
use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::web::Data;
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder};
use futures_util::future::join_all;
use halfopen_protocol::input::Fields;
use halfopen_protocol::timed::{Setting, Timed, Versioned};
use halfopen_protocol::{LEASE_HEADER, NotReached, Spread};
use halfopen_runtime::ApiError;
use halfopen_runtime::access::{given_token, header};
use halfopen_runtime::client::{cause, read_json};
use halfopen_runtime::held::{Cause, Held, STORE_DEADLINE};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::directory::Directory;
use super::listing::Listing;

const ANSWER_DEADLINE: Duration = Duration::from_secs(1);
const TURN_DEADLINE: Duration = Duration::from_secs(5);

type Answer = Result<Versioned, ApiError>;

pub struct Spreader<S> {
    pub directory: Arc<Directory>,
    /// With a copy of our own, it is our peers that hold the others; without, name-service's replicas.
    pub own: Option<Arc<Held<S>>>,
    pub at_rest: S,
    /// Bounds the requests that call on other replicas, whose connections greetings need more.
    pub turns: Semaphore,
}

/// With no change it only reads. A DELETE sets it at rest, and replicas are shown the caller's own token.
/// It also gives the answer's head.
pub async fn spread<S: Setting>(
    request: &HttpRequest,
    change: Option<Fields>,
) -> Result<(HttpResponseBuilder, Spread<Timed<S>>), ApiError> {
    let this = request.app_data::<Data<Spreader<S>>>().expect("each setting has one");
    let busy =
        |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "too many requests like this one are waiting");
    let _turn = timeout(TURN_DEADLINE, this.turns.acquire()).await.map_err(busy)?;
    let listings = this.directory.now();
    let replicas = if this.own.is_some() { &listings.peers } else { &listings.for_calls };

    let get = |replica: &Listing| replica.request(Method::GET, S::PATH, None).timeout(ANSWER_DEADLINE);
    let held = join_all(replicas.iter().map(|replica| ask(replica, get(replica), ""))).await;
    let Some(change) = change else {
        return Ok((HttpResponse::Ok(), Spread { in_force: this.in_force(&held)?, not_reached: Vec::new() }));
    };
    let own = this.own.as_ref().map(|own| own.versioned());
    let latest = held.iter().flatten().cloned().chain(own).max().unwrap_or_default();
    let mut sent = if request.method() == "DELETE" {
        change.allow("a reset", &[]).map(|()| latest.next(&this.at_rest))?
    } else {
        latest.next(&this.read(&latest).or(&this.at_rest).with(&change)?.or(&this.at_rest))
    };
    // With the value in it, since `kubectl patch` and a time that runs out leave the version as it is.
    let lease = |version: u64, timed: &Timed<S>| format!("{version} {}", timed.value).trim_end().to_owned();
    if let Some(given) = header(request, LEASE_HEADER) {
        if given != lease(latest.version, &this.in_force(&held)?) {
            return Err(ApiError::new(StatusCode::PRECONDITION_FAILED, "it has changed since then"));
        }
        // So that a renewal loses to any change that crosses it.
        sent.version = latest.version.saturating_add(1);
    }

    if let Some(own) = &this.own {
        own.take(sent.clone(), Cause::Asked).await?;
    }
    let send = |(replica, held): (_, &Answer)| {
        // One that has just failed to answer is sent it all the same, and not waited for as long.
        let deadline = ANSWER_DEADLINE + STORE_DEADLINE * held.is_ok().into();
        let put = Listing::request(replica, Method::PUT, S::PATH, given_token(request));
        ask(replica, put.json(&sent).timeout(deadline), "; the change may still take effect")
    };
    let answers = join_all(replicas.iter().map(Arc::as_ref).zip(&held).map(send)).await;
    // A pod that is starting or leaving is told if it listens, and not missed if it does not.
    let ready = replicas.iter().zip(&answers).filter(|(replica, _)| replica.place.ready);
    let missed = ready.filter_map(|(replica, answer)| {
        Some(NotReached { replica: replica.name().into(), error: answer.as_ref().err()?.to_string() })
    });
    let head =
        HttpResponse::Ok().insert_header((LEASE_HEADER, lease(sent.version, &this.read(&sent)))).take();
    Ok((head, Spread { in_force: this.in_force(&answers)?, not_reached: missed.collect() }))
}

impl<S: Setting> Spreader<S> {
    /// It makes one change at a time, since each builds on the last.
    pub fn among_peers(directory: Arc<Directory>, own: Arc<Held<S>>) -> Self {
        Self { directory, at_rest: own.at_rest.clone(), own: Some(own), turns: Semaphore::new(1) }
    }

    fn read(&self, Versioned { line, .. }: &Versioned) -> Timed<S> {
        Timed::heard(line, &self.at_rest).unwrap_or(Timed::endless(self.at_rest.clone()))
    }

    /// A fault says more than `ok`, either says more than a refusal, and that more than no answer.
    fn in_force(&self, answers: &[Answer]) -> Result<Timed<S>, ApiError> {
        if let Some(own) = &self.own {
            return Ok(own.now());
        }
        let rank = |answer: &&Answer| match answer {
            Ok(held) => (2 + u8::from(self.read(held).value != self.at_rest), held.version),
            Err(error) => (u8::from(error.status != StatusCode::BAD_GATEWAY), 0),
        };
        let most_telling = answers.iter().max_by_key(rank).expect("name-service always has an address");
        most_telling.clone().map(|held| self.read(&held))
    }
}

async fn ask(replica: &Listing, request: RequestBuilder, if_late: &str) -> Answer {
    let service = replica.place.service.as_str();
    let bad_gateway = |what: String| ApiError::new(StatusCode::BAD_GATEWAY, format!("{service} {what}"));
    let response = request.send().await.map_err(|error| {
        bad_gateway(format!(
            "is unreachable: {}{}",
            cause(&error),
            if error.is_connect() { "" } else { if_late }
        ))
    })?;
    let status = response.status();
    let body: Value = read_json(response, 4096).await.unwrap_or_default();
    match (body["error"].as_str(), StatusCode::from_u16(status.as_u16())) {
        (Some(error), Ok(status)) if status.as_u16() >= 400 => Err(ApiError::new(status, error)),
        _ => serde_json::from_value(body)
            .map_err(|_| bad_gateway(format!("answered {status}, and not as ours does"))),
    }
}
