//! The routes that read and change a deployment: the switch, the breaker and traffic.

use std::sync::atomic::Ordering::Relaxed;

use actix_web::http::Method;
use actix_web::web::{Bytes, Data};
use actix_web::{HttpRequest, HttpResponse};
use halfopen_protocol::breaker::{InForce, Live};
use halfopen_protocol::status::Service;
use halfopen_protocol::switch::{Fault, Switch};
use halfopen_protocol::timed::Setting;
use halfopen_protocol::traffic::{Rate, Traffic};
use halfopen_protocol::{BREAKER_HEADER, SWITCH_HEADER, Spread};
use halfopen_runtime::ApiError;
use halfopen_runtime::request::requested;
use serde_json::json;

use crate::fleet::spread::spread;
use crate::fleet::status::Gatherer;

type Answer = Result<HttpResponse, ApiError>;

pub async fn state(request: HttpRequest, body: Bytes, gatherer: Data<Gatherer>) -> Answer {
    let change = requested::<Switch>(&request, &body)?;
    let wanted = change.as_ref().map(|change| Switch::default().with(change)).transpose()?;
    if let Some(wanted @ Switch { replica: Some(_), .. }) = &wanted {
        let rows = &gatherer.status().await.status.replicas;
        let names = rows.iter().filter(|row| row.service == Service::Name).map(|row| row.name.as_str());
        wanted.check_replica(&names.collect::<Vec<_>>())?;
    }
    let (mut head, Spread { in_force, not_reached }) = spread::<Switch>(&request, change).await?;
    gatherer.switched.fetch_add(wanted.is_some().into(), Relaxed);
    if wanted.is_some_and(|wanted| wanted.fault == Fault::Crash) {
        // Its past is about to go with it.
        gatherer.status().await;
    }
    let body = Spread { in_force: json!({"state": in_force.value.fault.state()}), not_reached };
    Ok(head.insert_header((SWITCH_HEADER, in_force.to_string())).json(body))
}

pub async fn breaker(request: HttpRequest, body: Bytes, gatherer: Data<Gatherer>) -> Answer {
    let (mut head, Spread { in_force, not_reached }) = match *request.method() {
        Method::GET => {
            (HttpResponse::Ok(), Spread { in_force: gatherer.reporter.live.now(), not_reached: vec![] })
        }
        _ => spread(&request, requested::<Live>(&request, &body)?).await?,
    };
    let line = (BREAKER_HEADER, in_force.to_string());
    Ok(head.insert_header(line).json(Spread { in_force: InForce::from(in_force), not_reached }))
}

pub async fn traffic(request: HttpRequest, body: Bytes, gatherer: Data<Gatherer>) -> Answer {
    if request.method() == Method::GET {
        return Ok(HttpResponse::Ok().json(&gatherer.status().await.status.traffic));
    }
    let (mut head, Spread { in_force, not_reached }) =
        spread(&request, requested::<Rate>(&request, &body)?).await?;
    Ok(head.json(Spread { in_force: Traffic::from(in_force), not_reached }))
}
