use std::time::SystemTime;

use actix_web::http::Method;
use actix_web::web::{Bytes, Data, Json};
use actix_web::{HttpRequest, HttpResponse};
use halfopen_protocol::SWITCH_HEADER;
use halfopen_protocol::status::{Detail, Replica, SwitchReport};
use halfopen_protocol::switch::{Change, Fault, Setting, unknown_replica};
use halfopen_runtime::cluster::SharedLine;
use halfopen_runtime::request::requested_change;
use halfopen_runtime::{ApiError, Endpoint, Instance};
use serde_json::{Value, json};

use crate::names::Names;
use crate::switch::{Position, Switch};

pub fn endpoints() -> Vec<Endpoint> {
    let own = [
        Endpoint::get("/api/name", name).timed(),
        Endpoint::get("/api/state", state).and(Method::PUT, state).timed(),
        Endpoint::get("/api/replica", replica),
    ];
    own.into_iter().chain(Endpoint::probes()).collect()
}

async fn name(names: Data<Names>) -> Result<Json<Value>, ApiError> {
    Ok(Json(json!({"name": names.name().await?})))
}

async fn state(
    request: HttpRequest,
    body: Bytes,
    instance: Data<Instance>,
    switch: Data<Switch>,
    store: Data<Option<SharedLine>>,
) -> Result<HttpResponse, ApiError> {
    let setting = match requested_change::<Change>(&instance, &request, &body)? {
        None => switch.position().setting,
        Some(change) => {
            let setting = change.starting(SystemTime::now());
            match (store.get_ref(), &setting.replica) {
                (Some(store), _) => store.set(setting.to_string(), switch.reaches(setting.clone())).await?,
                (None, Some(replica)) if setting.fault_of(&instance.name) == Fault::Ok => {
                    return Err(unknown_replica(replica, &[&instance.name]).into());
                }
                (None, _) => switch.set(setting.clone(), "set through /api/state"),
            }
            setting
        }
    };
    Ok(HttpResponse::Ok()
        .insert_header((SWITCH_HEADER, as_told(&setting, &store).to_string()))
        .json(json!({"state": setting.fault.state()})))
}

/// With no ConfigMap a crash takes the switch with it, so no time is promised.
fn as_told(setting: &Setting, store: &Option<SharedLine>) -> Setting {
    if setting.fault == Fault::Crash && store.is_none() { setting.without_end() } else { setting.clone() }
}

async fn replica(
    instance: Data<Instance>,
    names: Data<Names>,
    switch: Data<Switch>,
    store: Data<Option<SharedLine>>,
) -> Json<Replica> {
    let Position { setting, fault, since, reason } = switch.position();
    let setting = as_told(&setting, &store);
    let report = SwitchReport {
        fault: fault.to_string(),
        line: setting.without_end().to_string(),
        seconds_left: setting.end.seconds_left(),
        problem: store.get_ref().as_ref().and_then(SharedLine::problem),
    };
    let detail = Detail::Name { switch: report };
    Json(instance.replica(fault.state(), since, reason, names.log.calls(), switch.marks.all(), detail))
}
