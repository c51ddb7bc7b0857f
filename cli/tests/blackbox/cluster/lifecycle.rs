//! Pods that come and go.

use std::time::{Duration, Instant};

use super::Cluster;
use super::namespace::timed;
use crate::rig::*;

pub async fn new_name_pods_get_traffic(cluster @ Cluster { namespace, greeter }: &Cluster) {
    // Slow calls keep several connections open, which a Service spreads one by one.
    greeter.switch("slow&delay=50ms").await;
    let load = Load::start(greeter, 200);
    namespace.scale("name-service", 3).await;
    timed("status lists the new pod", async || cluster.all_names_are("slow", 3).await).await;
    timed("every pod has calls", async || {
        cluster.name_rows().await.iter().all(|row| row["calls"]["per_second"]["success"].as_f64() > Some(0.0))
    })
    .await;
    namespace.run("scale deployment/name-service --replicas 2");
    timed("status shows a pod leaving", async || {
        cluster.name_rows().await.iter().filter(|row| row["ready"] == true).count() == 2
    })
    .await;
    namespace.settle("name-service").await;
    greeter.switch("ok").await;
    let tally = load.finish().await;
    assert_eq!((tally.errors, tally.fallbacks), (0, 0), "{tally:?}");
}

pub async fn rolling_restarts_lose_nothing(Cluster { namespace, greeter }: &Cluster) {
    // greeting-service first, so that its fresh breakers must have made no transition at all.
    for service in ["greeting-service", "name-service"] {
        let load = Load::start(greeter, 200);
        namespace.run(&format!("rollout restart deployment/{service}"));
        namespace.settle(service).await;
        let tally = load.finish().await;
        println!("  {service}: {tally:?}");
        assert!(tally.real > 200 && tally.errors + tally.fallbacks == 0);
        let rows = greeter.rows().await;
        assert!(
            rows.iter()
                .filter(|row| row["breaker"].is_object())
                .all(|row| row["breaker"]["entered"]["seq"] == 0),
            "{rows:?}"
        );
    }
}

pub async fn a_pod_serves_new_connections_after_sigterm(Cluster { namespace, .. }: &Cluster) {
    let pod = format!("pod/{}", namespace.pod_names("greeting-service")[0]);
    let (_tunnel, doomed) = namespace.forward(&pod, 8080).await;
    namespace.run(&format!("delete {pod} --wait=false"));
    until("readiness fails", async || doomed.get("/readyz").await.status == 503).await;
    let signalled = Instant::now();
    while signalled.elapsed() < Duration::from_secs(3) {
        assert_eq!(Http::new(&doomed.url).greet().await.body, WORLD);
    }
    namespace.settle("greeting-service").await;
}

pub async fn without_name_pods_greetings_fall_back(cluster @ Cluster { namespace, greeter }: &Cluster) {
    let load = Load::start(greeter, 200);
    namespace.run("delete pods -l app.kubernetes.io/name=name-service --grace-period 1");
    namespace.settle("name-service").await;
    namespace.scale("name-service", 0).await;
    until("it opens", async || {
        greeter.greet().await.fallback() == "open" || greeter.greet().await.fallback() == "limit"
    })
    .await;
    until("status lists no name pod", async || cluster.name_rows().await.is_empty()).await;

    namespace.run("scale deployment/name-service --replicas 2");
    until("a pod is ready", async || cluster.name_rows().await.iter().any(|row| row["ready"] == true)).await;
    timed("with a pod ready, real names are back", async || greeter.greet().await.body == WORLD).await;
    namespace.settle("name-service").await;
    let tally = load.finish().await;
    assert!(tally.fallbacks > 0 && tally.errors == 0, "{tally:?}");
    greeter.recover().await;
}
