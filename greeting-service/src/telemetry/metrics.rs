//! What the balancer makes of each name-service replica. The series are made at each scrape, so
//! they go when a replica does.

use halfopen_breaker::prometheus::{counter, family, gauge};
use halfopen_runtime::Instance;
use prometheus::proto::MetricType;

use crate::upstream::NameBalancer;

pub fn publish(instance: &Instance, balancer: NameBalancer) {
    let snapshot = move || balancer.snapshot().into_iter();
    let replicas = snapshot.clone();
    instance.publish(move || {
        let series = replicas().map(|one| gauge(&[("replica", one.replica.name())], one.set_aside.is_some()));
        let help = "1 until the replica is back in full service.";
        family("name_replica_set_aside", MetricType::GAUGE, help, series.collect())
    });
    instance.publish(move || {
        let series = snapshot().flat_map(|one| {
            let [success, failure, timeout, ..] = one.totals.by_outcome();
            [success, failure, timeout].map(|(outcome, tries)| {
                counter(&[("outcome", outcome), ("replica", one.replica.name())], tries)
            })
        });
        let help = "First and second tries sent to the replica.";
        family("name_replica_tries_total", MetricType::COUNTER, help, series.collect())
    });
}
