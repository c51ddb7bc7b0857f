//! One try on one replica of name-service.

use halfopen_breaker::{Outcome, Tried, http};
use halfopen_protocol::MAX_NAME;
use halfopen_runtime::client::{cause, is_local_shortage, read_json};
use reqwest::StatusCode;

use super::clients::Lent;
use crate::fleet::listing::Listing;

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

pub async fn fetch(lent: &Lent<'_>) -> Result<String, NameError> {
    let response =
        lent.client().execute(lent.request()).await.map_err(|error| no_reply(&error, lent.replica))?;
    lent.replica.note_answer();
    let tried = match response.status() {
        StatusCode::OK => None,
        // Some servers say this as they close a connection that was idle.
        StatusCode::REQUEST_TIMEOUT => Some(Tried::ConnectionLost),
        _ => Some(http::failure(response.headers()).into()),
    };
    if let Some(tried) = tried {
        return Err(NameError { cause: format!("it answered {}", response.status()), tried });
    }
    let Reply { name, .. } = read_json(response, MAX_REPLY).await?;
    if name.trim().is_empty() || name.chars().count() > MAX_NAME {
        return Err(format!("the name is empty or longer than {MAX_NAME} characters").into());
    }
    Ok(name)
}

fn no_reply(error: &reqwest::Error, replica: &Listing) -> NameError {
    if is_local_shortage(error, replica.has_answered()) {
        let cause = format!("this replica could not make the call: {}", cause(error));
        return NameError { cause, tried: Outcome::Abandoned.into() };
    }
    let tried = if error.is_connect() { Outcome::Failure.into() } else { Tried::ConnectionLost };
    NameError { cause: cause(error), tried }
}
