//! One try on one replica of name-service.

use std::error::Error;

use halfopen_breaker::{Outcome, Tried, http};
use halfopen_client::{Lost, cause, is_local_shortage, read_json_body};
use halfopen_protocol::MAX_NAME;
use hyper::body::Incoming;
use hyper::{Response, StatusCode};

use super::connections::Connections;
use crate::fleet::listing::Listing;

const PATH: &str = "/api/name";
const MAX_REPLY: usize = 16 * 1024;

pub struct NameError {
    pub cause: String,
    /// What it says about the replica.
    pub tried: Tried,
}

impl From<String> for NameError {
    fn from(cause: String) -> Self {
        Self { cause, tried: Outcome::Failure.into() }
    }
}

#[derive(serde::Deserialize)]
struct Reply {
    name: String,
    /// Without this serde would take `["some error"]` for a name too.
    #[serde(flatten)]
    _an_object: (),
}

pub async fn fetch(connections: &Connections, replica: &Listing) -> Result<String, NameError> {
    let (connection, response) = loop {
        let idle = connections.take(replica);
        let is_new = idle.is_none();
        let mut connection = match idle {
            Some(connection) => connection,
            // Boxed, so that the usual call does not carry the room for a handshake.
            None => Box::pin(replica.origin.connect(PATH))
                .await
                .map_err(|error| no_reply(&*error, Outcome::Failure.into(), replica))?
                .into(),
        };
        match connection.send().await {
            Ok(response) => break (connection, response),
            // It had closed while it was idle, which says nothing about the replica.
            Err(Lost { was_sent: false, .. }) if !is_new => {}
            Err(Lost { cause, .. }) => return Err(no_reply(&cause, Tried::ConnectionLost, replica)),
        }
    };
    replica.note_answer();
    let name = name_in(response).await;
    connections.put_back(replica, connection, name.is_err());
    name
}

async fn name_in(response: Response<Incoming>) -> Result<String, NameError> {
    if response.status() != StatusCode::OK {
        let cause = format!("it answered {}", response.status());
        return Err(NameError { cause, tried: http::failure(response.headers()).into() });
    }
    let Reply { name, .. } = read_json_body(response.into_body(), MAX_REPLY).await?;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME {
        return Err(format!("the name is empty or longer than {MAX_NAME} characters").into());
    }
    Ok(name)
}

fn no_reply(error: &(dyn Error + 'static), tried: Tried, replica: &Listing) -> NameError {
    if is_local_shortage(error, replica.has_answered()) {
        let cause = format!("this replica could not make the call: {}", cause(error));
        return NameError { cause, tried: Outcome::Abandoned.into() };
    }
    NameError { cause: cause(error), tried }
}
