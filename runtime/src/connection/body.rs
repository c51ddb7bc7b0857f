//! What follows a request's head: a body, or a websocket's frames.

use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_http::error::PayloadError;
use actix_http::{HttpMessage, Payload, Request};
use actix_web::http::{StatusCode, header};
use actix_web::web::Bytes;
use futures_util::{StreamExt, stream};

use super::{CLIENT_DEADLINE, Connection, Reader};
use crate::ApiError;

const MAX_BODY: usize = 4096;

/// Leaves the request with its whole body in memory, whether or not its handler wants one.
pub async fn take_in(connection: &Rc<Connection>, request: &mut Request) -> Result<(), ApiError> {
    let declared = request.headers().get(header::CONTENT_LENGTH);
    let declared = declared.and_then(|length| length.to_str().ok()?.trim().parse().ok()).unwrap_or(0);
    let is_upgrade = declared == 0 && !request.headers().contains_key(header::TRANSFER_ENCODING);
    let mut payload = request.take_payload();
    if is_upgrade {
        let connection = connection.clone();
        let frames = stream::poll_fn(move |context| poll_chunk(&connection, &mut payload, context));
        *request.payload() = Payload::Stream { payload: Box::pin(frames) };
        return Ok(());
    }

    let body = tokio::time::timeout(CLIENT_DEADLINE, read(connection, &mut payload, declared)).await;
    let body = body.unwrap_or_else(|_| {
        let message = format!("the body must arrive within {CLIENT_DEADLINE:?}");
        Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, message))
    });
    connection.reader.set(Reader::Nobody);
    *request.payload() = body.inspect_err(|_| connection.refused_body.set(Some(payload)))?.into();
    Ok(())
}

async fn read(connection: &Connection, payload: &mut Payload, declared: u64) -> Result<Bytes, ApiError> {
    let mut body = Vec::new();
    while declared <= MAX_BODY as u64 && body.len() <= MAX_BODY {
        match poll_fn(|context| poll_chunk(connection, payload, context)).await {
            Some(Ok(chunk)) => body.extend_from_slice(&chunk),
            Some(Err(error)) => return Err(ApiError::new(StatusCode::BAD_REQUEST, error)),
            None => return Ok(body.into()),
        }
    }
    Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may be at most {MAX_BODY} bytes")))
}

/// Lets in more input only once the last has been used up.
fn poll_chunk(
    connection: &Connection,
    payload: &mut Payload,
    context: &mut Context<'_>,
) -> Poll<Option<Result<Bytes, PayloadError>>> {
    let chunk = payload.poll_next_unpin(context);
    if chunk.is_pending() {
        connection.read_for(Reader::Payload);
    }
    chunk
}
