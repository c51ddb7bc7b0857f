//! Pods that come and go.

use std::time::{Duration, Instant};

use super::Cluster;
use super::namespace::timed;
use crate::rig::*;

pub async fn new_name_pods_get_traffic(cluster @ Cluster { namespace, greeter }: &Cluster) {
    let load = Load::start(greeter, 200);
    namespace.scale("name-service", 3).await;
    timed("status lists the new pod", async || cluster.all_names_are("ok", 3).await).await;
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
    let tally = load.finish().await;
    assert_eq!((tally.errors, tally.fallbacks), (0, 0), "{tally:?}");
}

pub async fn one_failing_pod_costs_no_greeting(cluster @ Cluster { namespace, greeter }: &Cluster) {
    let (pod, load) = (namespace.pod_names("name-service").remove(0), Load::start(greeter, 200));
    for fault in ["fail", "hang"] {
        greeter.switch(&format!("{fault}&replica={pod}")).await;
        let stored = namespace.run("get configmap name-service-switch -o 'jsonpath={.data.state}'");
        assert!(stored.starts_with(fault) && stored.ends_with(&format!(" replica={pod}")), "{stored}");
        let set_aside = async |callers: u32| {
            let rows = cluster.name_rows().await;
            rows.iter().any(|row| row["name"] == pod && row["balancing"]["set_aside_by"] == callers)
        };
        timed("the pod is set aside", async || set_aside(1).await).await;
        assert_eq!(cluster.name_rows().await.iter().filter(|row| row["state"] == "ok").count(), 1);
        greeter.switch("ok").await;
        timed("it is back", async || set_aside(0).await).await;
    }
    let tally = load.finish().await;
    println!("  {tally:?}");
    assert_eq!((tally.errors, tally.fallbacks), (0, 0));
}

pub async fn a_pod_that_is_killed_costs_only_the_calls_on_their_way_to_it(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    let (pod, load) = (namespace.pod_names("name-service").remove(0), Load::start(greeter, 200));
    // It exits in the middle of a call, and stays listed as ready until its node notices.
    greeter.switch(&format!("crash&replica={pod}")).await;
    until("it is gone", async || cluster.name_rows().await.iter().any(|row| row["ready"] == false)).await;
    namespace.run(&format!("delete pod {pod} --grace-period 0 --force"));
    greeter.switch("ok").await;
    namespace.settle("name-service").await;
    until("another has its place", async || cluster.all_names_are("ok", 2).await).await;
    let tally = load.finish().await;
    println!("  {tally:?}");
    assert!(tally.errors == 0 && tally.fallbacks <= 2);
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

pub async fn the_worst_crowds_get_no_pod_killed_within_512_mib_for_all(
    Cluster { namespace, greeter }: &Cluster,
) {
    let pods = || [namespace.pods("greeting-service"), namespace.pods("name-service")].concat();
    let limit = |pod: &serde_json::Value| {
        let limit = pod["spec"]["containers"][0]["resources"]["limits"]["memory"].as_str().unwrap();
        limit.strip_suffix("Mi").unwrap().parse::<u32>().unwrap()
    };
    assert!(pods().iter().map(limit).sum::<u32>() <= 512);
    if std::env::var("ON_A_NODE").as_deref() != Ok("yes") {
        return println!("  skipped: a crowd cannot go through a port-forward");
    }
    greeter.switch("hang").await;
    let headers = rude::header_lines(54) + &format!("Cookie: {}\r\n", "c".repeat(6500));
    for (pod, path) in pods().iter().step_by(2).zip(["/api/greeting", "/api/name"]) {
        let service = Http::new(&format!("http://{}:8080", pod["status"]["podIP"].as_str().unwrap()));
        let calls = [("calls", rude::get(path, &headers).repeat(50).into_bytes())];
        for (_, bytes) in calls.into_iter().chain(rude::kinds()) {
            let crowd =
                futures_util::future::join_all((0..1400).map(|_| rude::until_cut_off(&service, &bytes)));
            tokio::time::timeout(Duration::from_secs(1), crowd).await.ok();
        }
    }
    until("changes are taken again", async || greeter.get("/api/state?state=ok").await.status == 200).await;
    let containers = pods().into_iter().map(|mut pod| pod["status"]["containerStatuses"][0].take());
    assert!(
        containers.clone().all(|one| one["restartCount"] == 0 && one["state"]["running"].is_object()),
        "{containers:?}"
    );
    greeter.recover().await;
}
