//! This replica's own row of the status.

use std::sync::Arc;

use halfopen_breaker::{Breaker, Mode};
use halfopen_protocol::status::{BreakerReport, Detail, Replica, Transition, Upstream};
use halfopen_runtime::Instance;

use super::control::Control;
use super::traffic::Generator;
use crate::telemetry::Telemetry;
use crate::upstream::NameBalancer;

pub struct Reporter {
    pub instance: Arc<Instance>,
    pub breaker: Breaker,
    pub balancer: NameBalancer,
    pub telemetry: Arc<Telemetry>,
    pub control: Arc<Control>,
    pub traffic: Arc<Generator>,
}

impl Reporter {
    pub fn row(&self) -> Replica {
        let (snapshot, live) = (self.breaker.snapshot(), self.control.live.setting());
        let breaker = BreakerReport {
            entered: (&snapshot.entered).into(),
            opened: snapshot.opened.as_ref().map(Transition::from),
            mode: Some(snapshot.mode.as_str().into()),
            limit: snapshot.limit,
            in_flight: snapshot.in_flight,
            written_off: snapshot.written_off,
            failures_in_a_row: self.telemetry.failures_in_a_row(),
            changed: live != Default::default(),
            seconds_left: live.end.seconds_left(),
            problem: self.control.problem(),
            totals: snapshot.totals.by_outcome().map(|(outcome, calls)| (outcome.into(), calls)).into(),
            settings: serde_json::json!(snapshot.settings),
        };
        let upstreams = self.balancer.snapshot().into_iter().map(|replica| Upstream {
            address: replica.replica.address.clone(),
            share: (replica.share * 10_000.0).round() / 10_000.0,
            set_aside: replica.set_aside.as_ref().map(Transition::from),
        });
        let detail = Detail::Greeting {
            breaker: Box::new(breaker),
            next_probe_seconds: snapshot.next_probe_in.map(|wait| wait.as_secs_f64()),
            traffic: self.traffic.traffic(),
            upstreams: upstreams.collect(),
        };
        let mut calls = self.telemetry.calls.calls();
        calls.in_flight = snapshot.in_flight.into();
        // Through an outage each probe is a transition, and what matters is how it began.
        let began =
            snapshot.opened.as_ref().filter(|_| snapshot.mode == Mode::Auto).unwrap_or(&snapshot.entered);
        self.instance.replica(
            snapshot.state.as_str(),
            began.at,
            &began.reason,
            calls,
            self.control.live.marks.all(),
            detail,
        )
    }
}
