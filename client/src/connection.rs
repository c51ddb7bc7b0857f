//! One kept-alive connection that makes the same request again and again.
//!
//! reqwest builds that request, and hyper, which is under reqwest, sends it. reqwest cannot drop
//! one connection from its pool, and its work for each call would add a quarter to a greeting's CPU.

use http_body_util::Empty;
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper::rt::{Read, Write};
use hyper::{Request, Response};
use tokio_util::task::AbortOnDropHandle;

/// Dropping it closes it.
pub struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    request: Request<Empty<Bytes>>,
    _task: AbortOnDropHandle<hyper::Result<()>>,
}

/// The connection ended before a reply began.
pub struct Lost {
    pub cause: hyper::Error,
    pub was_sent: bool,
}

impl Connection {
    pub(crate) async fn over(
        stream: impl Read + Write + Send + Unpin + 'static,
        request: Request<reqwest::Body>,
    ) -> hyper::Result<Self> {
        let mut request = request.map(|_| Empty::new());
        // Only a proxy is told the whole URL.
        *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default();
        let (sender, running) = Builder::new().writev(false).handshake(stream).await?;
        Ok(Self { sender, request, _task: AbortOnDropHandle::new(tokio::spawn(running)) })
    }

    pub async fn send(&mut self) -> Result<Response<Incoming>, Lost> {
        let sent = self.sender.try_send_request(self.request.clone()).await;
        sent.map_err(|error| Lost { was_sent: error.message().is_none(), cause: error.into_error() })
    }
}
