//! The switch in its ConfigMap.

use super::Cluster;
use super::namespace::timed;
use crate::rig::*;

pub async fn one_change_moves_every_pod_and_outlives_restarts_and_apply(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    namespace.scale("name-service", 3).await;
    until("three pods are listed", async || cluster.all_names_are("ok", 3).await).await;
    greeter.switch("fail").await;
    assert!(cluster.all_names_are("fail", 3).await, "the reply came before the change was in force");

    namespace.scale("name-service", 4).await;
    until("the fourth follows", async || cluster.all_names_are("fail", 4).await).await;
    let mut listed: Vec<_> =
        cluster.name_rows().await.iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect();
    listed.sort();
    assert_eq!(listed, namespace.pod_names("name-service"));

    shell(&format!("make deploy {}", namespace.variables));
    namespace.run("rollout restart deployment/name-service");
    namespace.settle("name-service").await;
    until("the new pods are listed", async || cluster.all_names_are("fail", 2).await).await;

    let (_tunnel, one_pod) = namespace.forward("deployment/name-service", 8080).await;
    one_pod.switch("ok").await;
    timed("a change at one pod has moved all", async || cluster.all_names_are("ok", 2).await).await;
}

pub async fn values_work_as_typed_and_nonsense_changes_nothing(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    namespace.patch_switch("\"Flaky\" rate=10%\n");
    timed("kubectl patch has moved all", async || cluster.all_names_are("flaky", 2).await).await;

    namespace.patch_switch("borken");
    let names_the_cause = |row: &serde_json::Value| {
        row["switch"]["problem"].as_str().is_some_and(|problem| problem.contains("borken"))
    };
    until("the nonsense is named", async || cluster.name_rows().await.iter().all(names_the_cause)).await;
    assert!(cluster.all_names_are("flaky", 2).await);

    namespace.run("delete configmap name-service-switch");
    until("no ConfigMap means ok", async || cluster.all_names_are("ok", 2).await).await;
    greeter.switch("fail").await;
    assert_eq!(namespace.run("get configmap name-service-switch -o 'jsonpath={.data.state}'"), "fail");

    for _again in 0..2 {
        namespace.patch_switch("hang for=3s");
        until("the fault is on", async || cluster.all_names_are("hang", 2).await).await;
        until("it has run out", async || cluster.all_names_are("ok", 2).await).await;
    }
}

pub async fn a_fault_leaves_probes_passing(Cluster { namespace, greeter }: &Cluster) {
    greeter.switch("hang").await;
    greeter.trip().await;
    for service in ["name-service", "greeting-service"] {
        for pod in namespace.pod_names(service) {
            let (_tunnel, pod) = namespace.forward(&format!("pod/{pod}"), 8080).await;
            assert_eq!([pod.get("/livez").await.status, pod.get("/readyz").await.status], [200, 200]);
        }
    }
    greeter.switch("ok").await;
    greeter.recover().await;
}

pub async fn crash_is_a_crash_loop_until_it_is_turned_off(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    let load = Load::start(greeter, 50);
    namespace.patch_switch("crash for=10m");
    until("a pod has crashed twice", async || {
        assert_eq!(greeter.get("/api/greeting?name=Ada").await.body, r#"{"content":"Hello, Ada!"}"#);
        namespace.pods("name-service").iter().any(|pod| {
            let container = &pod["status"]["containerStatuses"][0];
            container["restartCount"].as_u64() >= Some(1)
                && container["ready"] == false
                && container["state"]["running"].is_null()
        })
    })
    .await;
    namespace.patch_switch("ok");
    until("both pods are back", async || cluster.all_names_are("ok", 2).await).await;
    greeter.recover().await;
    assert_eq!(load.finish().await.errors, 0);
}

pub async fn without_its_role_or_the_api_server_it_says_so_and_catches_up(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    let all_say = async |words: &str| {
        let status = greeter.get("/api/status").await.json();
        let names = cluster.name_rows().await;
        let mut problems = names.iter().map(|row| &row["switch"]["problem"]).chain([&status["problem"]]);
        problems.all(|problem| problem.as_str().is_some_and(|problem| problem.contains(words)))
    };
    let carries_on_and_refuses_changes = async || {
        assert_eq!(greeter.greet().await.body, WORLD);
        greeter.get("/api/state?state=fail").await.assert_error(503, "cannot write ConfigMap");
        assert_eq!(greeter.greet().await.body, WORLD);
        namespace.patch_switch("slow delay=1ms");
    };
    let catches_up = async || {
        timed("it has caught up", async || {
            cluster.all_names_are("slow", 2).await
                && greeter.get("/api/status").await.json()["problem"].is_null()
        })
        .await;
        until("changes are taken again", async || greeter.get("/api/state?state=ok").await.status == 200)
            .await;
    };

    // The pods reach the API server through a relay that can be taken away.
    namespace.relay("api", "$KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT").await;
    let relay = namespace.run("get service api -o 'jsonpath={.spec.clusterIP}'");
    namespace.run("delete role name-service greeting-service");
    for service in ["name-service", "greeting-service"] {
        let detour = serde_json::json!({"spec": {"template": {"spec": {
            "hostAliases": [{"ip": relay, "hostnames": ["kubernetes.default.svc"]}],
            "containers": [{"name": service, "env": [
                {"name": "KUBERNETES_SERVICE_HOST", "value": "kubernetes.default.svc"},
                {"name": "KUBERNETES_SERVICE_PORT", "value": "8080"},
            ]}],
        }}}});
        namespace.run(&format!("patch deployment {service} -p '{detour}'"));
    }
    namespace.settle("name-service").await;
    namespace.settle("greeting-service").await;

    until("the missing Role is named", async || all_say("forbidden").await).await;
    carries_on_and_refuses_changes().await;
    shell(&format!("make deploy {}", namespace.variables));
    catches_up().await;

    namespace.scale("api", 0).await;
    until("the missing API server is named", async || all_say("cannot watch").await).await;
    carries_on_and_refuses_changes().await;
    namespace.scale("api", 1).await;
    catches_up().await;
}

pub async fn changes_that_cross_leave_the_config_map_and_every_pod_agreeing(
    cluster @ Cluster { namespace, greeter }: &Cluster,
) {
    for _ in 0..10 {
        tokio::join!(greeter.switch("fail"), greeter.switch("flaky"));
        let stored = namespace.run("get configmap name-service-switch -o 'jsonpath={.data.state}'");
        assert!(cluster.all_names_are(stored.split(' ').next().unwrap(), 2).await, "{stored}");
    }
    greeter.switch("ok").await;
}
