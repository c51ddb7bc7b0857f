use actix_web::http::header::{self, Accept, ContentType, Header};
use actix_web::http::{Method, StatusCode};
use actix_web::web::{Bytes, Data, Json, Payload};
use actix_web::{HttpRequest, HttpResponse, mime};
use halfopen_protocol::status::Replica;
use halfopen_protocol::traffic::Traffic;
use halfopen_protocol::{
    BREAKER_HEADER, FALLBACK_HEADER, MAX_NAME, NotReached, PASSED_ON_HEADER, PROBE_HEADER, REPLICA_HEADER,
    Spread,
};
use halfopen_runtime::request::{change_in_body, requested_change};
use halfopen_runtime::{ApiError, Endpoint, Instance, access};
use serde_json::json;

use crate::fleet::control::Control;
use crate::fleet::spread::Asker;
use crate::fleet::status::Gatherer;
use crate::fleet::traffic::Generator;
use crate::greeter::{Answer, Greeter};
use crate::telemetry::hystrix;
use crate::telemetry::viewers::Viewers;
use crate::upstream::switch::Forwarder;

pub fn endpoints() -> Vec<Endpoint> {
    let api = [
        Endpoint::get("/api/greeting", greeting).timed(),
        Endpoint::get("/api/cb-state", cb_state).timed(),
        Endpoint::get("/api/state", state).and(Method::PUT, state).timed(),
        Endpoint::get("/api/status", status).timed(),
        Endpoint::get("/api/replica", replica),
        Endpoint::get("/api/breaker", breaker)
            .and(Method::PUT, change_breaker)
            .and(Method::DELETE, reset_breaker),
        Endpoint::get("/api/traffic", traffic).and(Method::PUT, set_traffic),
        Endpoint::get("/hystrix.stream", hystrix::stream),
    ];
    let page =
        halfopen_web::FILES.iter().map(|file| Endpoint::get_or_head(file.path, move || page_file(file)));
    api.into_iter().chain(Endpoint::probes()).chain(page).collect()
}

#[derive(serde::Serialize)]
struct Greeting {
    content: String,
}

async fn greeting(
    request: HttpRequest,
    instance: Data<Instance>,
    greeter: Data<Greeter>,
) -> Result<HttpResponse, ApiError> {
    let Answer { name, was_probe } = match given_name(&request)? {
        Some(name) => Answer { name: Ok(name), was_probe: false },
        None => greeter.name().await,
    };
    let mut response = HttpResponse::Ok();
    response
        .insert_header((const { header::HeaderName::from_static(REPLICA_HEADER) }, instance.name.as_str()));
    if let Err(reason) = name {
        response.insert_header((FALLBACK_HEADER, reason.as_str()));
    }
    if was_probe {
        response.insert_header((PROBE_HEADER, "true"));
    }
    Ok(response.json(Greeting { content: ["Hello, ", name.as_deref().unwrap_or("Fallback"), "!"].concat() }))
}

fn given_name(request: &HttpRequest) -> Result<Option<String>, ApiError> {
    let mut query = url::form_urlencoded::parse(request.query_string().as_bytes());
    let name = query
        .find(|(key, _)| key == "name")
        .map(|(_, name)| name.trim().to_owned())
        .filter(|name| !name.is_empty());
    if name.as_ref().is_some_and(|name| name.chars().count() > MAX_NAME) {
        return Err(ApiError::new(
            StatusCode::BAD_REQUEST,
            format!("name may be at most {MAX_NAME} characters"),
        ));
    }
    Ok(name)
}

async fn cb_state(
    request: HttpRequest,
    body: Payload,
    instance: Data<Instance>,
    greeter: Data<Greeter>,
    viewers: Data<Viewers>,
) -> Result<HttpResponse, ApiError> {
    if access::header(&request, "upgrade").is_some_and(|protocol| protocol.eq_ignore_ascii_case("websocket"))
    {
        access::require_own_site(&instance, &request)?;
        return viewers.open_websocket(&request, body, &greeter.breaker, instance.closing.clone());
    }
    let state = greeter.breaker.state();
    Ok(
        if Accept::parse(&request)
            .is_ok_and(|accept| accept.preference().essence_str() == mime::TEXT_PLAIN.essence_str())
        {
            HttpResponse::Ok().content_type(ContentType::plaintext()).body(state.as_str())
        } else {
            HttpResponse::Ok().json(json!({"state": state}))
        },
    )
}

async fn state(
    request: HttpRequest,
    body: Bytes,
    instance: Data<Instance>,
    forwarder: Data<Forwarder>,
) -> Result<HttpResponse, ApiError> {
    forwarder.forward(requested_change(&instance, &request, &body)?, access::given_token(&request)).await
}

async fn status(gatherer: Data<Gatherer>) -> HttpResponse {
    HttpResponse::Ok().content_type(ContentType::json()).body(gatherer.status().await.json.clone())
}

async fn replica(gatherer: Data<Gatherer>) -> Json<Replica> {
    Json(gatherer.reporter.row())
}

fn asker(request: &HttpRequest) -> Asker<'_> {
    match access::header(request, PASSED_ON_HEADER) {
        Some(_) => Asker::Peer,
        None => Asker::User { token: access::given_token(request) },
    }
}

async fn breaker(control: Data<Control>) -> HttpResponse {
    breaker_in_force(&control, Vec::new())
}

async fn change_breaker(
    request: HttpRequest,
    body: Bytes,
    instance: Data<Instance>,
    control: Data<Control>,
    gatherer: Data<Gatherer>,
) -> Result<HttpResponse, ApiError> {
    let change = change_in_body(&instance, &request, &body)?;
    let not_reached = Box::pin(control.change(change, asker(&request))).await?;
    gatherer.note_change();
    Ok(breaker_in_force(&control, not_reached))
}

async fn reset_breaker(
    request: HttpRequest,
    instance: Data<Instance>,
    control: Data<Control>,
    gatherer: Data<Gatherer>,
) -> Result<HttpResponse, ApiError> {
    access::require_own_site(&instance, &request)?;
    access::require_token(&instance, &request)?;
    let not_reached = Box::pin(control.reset(asker(&request))).await?;
    gatherer.note_change();
    Ok(breaker_in_force(&control, not_reached))
}

fn breaker_in_force(control: &Control, not_reached: Vec<NotReached>) -> HttpResponse {
    HttpResponse::Ok()
        .insert_header((BREAKER_HEADER, control.live.setting().to_string()))
        .json(Spread { in_force: control.live.in_force(), not_reached })
}

async fn traffic(gatherer: Data<Gatherer>) -> Json<Traffic> {
    Json(gatherer.status().await.status.traffic.clone())
}

async fn set_traffic(
    request: HttpRequest,
    body: Bytes,
    instance: Data<Instance>,
    generator: Data<Generator>,
    gatherer: Data<Gatherer>,
) -> Result<Json<Spread<Traffic>>, ApiError> {
    let traffic = change_in_body(&instance, &request, &body)?;
    let not_reached = Box::pin(generator.change(&traffic, asker(&request))).await?;
    gatherer.note_change();
    Ok(Json(Spread { in_force: traffic, not_reached }))
}

async fn page_file(file: &halfopen_web::File) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(file.content_type)
        .insert_header((header::CONTENT_SECURITY_POLICY, halfopen_web::CONTENT_SECURITY_POLICY))
        .body(file.text)
}
