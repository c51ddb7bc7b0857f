//! Reading a request's input, and refusing it.

use actix_web::http::{Method, StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, ResponseError};
use halfopen_protocol::input::{BadInput, Fields, Requested};

use crate::{Instance, access};

/// An answer of `{"error":"..."}`.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

impl From<BadInput> for ApiError {
    fn from(error: BadInput) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::UNAUTHORIZED {
            response.insert_header((header::WWW_AUTHENTICATE, "Bearer"));
        }
        response.json(serde_json::json!({"error": self.message}))
    }
}

/// The change in a request's body, if the request may make it.
pub fn change_in_body<C: Requested>(
    instance: &Instance,
    request: &HttpRequest,
    body: &[u8],
) -> Result<C, ApiError> {
    permitted(instance, request, || Fields::from_json(body))
}

/// The change that a request asks for, in a PUT's body or a GET's query, and may make.
/// `None` if it only reads.
pub fn requested_change<C: Requested>(
    instance: &Instance,
    request: &HttpRequest,
    body: &[u8],
) -> Result<Option<C>, ApiError> {
    if request.method() == Method::PUT {
        return change_in_body(instance, request, body).map(Some);
    }
    let query = request.query_string();
    let fields = || Fields::new(url::form_urlencoded::parse(query.as_bytes()));
    (!query.is_empty()).then(|| permitted(instance, request, fields)).transpose()
}

fn permitted<C: Requested>(
    instance: &Instance,
    request: &HttpRequest,
    fields: impl FnOnce() -> Result<Fields, BadInput>,
) -> Result<C, ApiError> {
    access::require_own_site(instance, request)?;
    let change = C::from_fields(fields()?)?;
    if change.needs_token() {
        access::require_token(instance, request)?;
    }
    Ok(change)
}
