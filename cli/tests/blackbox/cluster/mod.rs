//! The manifests on a real cluster, in steps that share one deployment.

mod control;
mod lifecycle;
mod namespace;
mod switch;

use serde_json::Value;

use crate::rig::prometheus::{query, until_the_dashboard_has_data};
use crate::rig::*;
use namespace::Namespace;

struct Cluster {
    namespace: Namespace,
    /// Reaches greeting-service through its Service, as a caller in the cluster does.
    greeter: Http,
}

impl Cluster {
    async fn name_rows(&self) -> Vec<Value> {
        self.greeter.rows().await.into_iter().filter(|row| row["service"] == "name-service").collect()
    }

    async fn all_names_are(&self, state: &str, pods: usize) -> bool {
        let rows = self.name_rows().await;
        rows.len() == pods && rows.iter().all(|row| row["state"] == state && row["ready"] == true)
    }
}

macro_rules! steps {
    ($cluster:expr, $($step:path),+ $(,)?) => {$(
        println!("{}", stringify!($step));
        $step($cluster).await;
    )+};
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a cluster: make test-cluster"]
async fn a_deployment_holds_up() {
    let namespace = Namespace::create();
    let printed = shell(&format!("make deploy MONITORING=yes {}", namespace.variables));
    assert!(
        printed.contains("Using context") && printed.contains("port-forward service/greeting-service"),
        "{printed}"
    );
    let (_tunnel, greeter) = if std::env::var("ON_A_NODE").is_ok_and(|value| value == "yes") {
        let address = namespace.run("get service greeting-service -o 'jsonpath={.spec.clusterIP}'");
        (None, Http::new(&format!("http://{address}:8080")))
    } else {
        // A port-forward to the Service itself would pick one pod and bypass it.
        namespace.relay("caller", "greeting-service 8080").await;
        let (tunnel, greeter) = namespace.forward("deployment/caller", 8080).await;
        (Some(tunnel), greeter)
    };
    let cluster = Cluster { namespace, greeter };

    steps!(
        &cluster,
        the_scenario_and_the_drill_pass_through_the_service_and_a_port_forward,
        prometheus_scrapes_every_pod,
        switch::changes_that_cross_leave_the_config_map_and_every_pod_agreeing,
        lifecycle::the_worst_crowds_get_no_pod_killed_within_512_mib_for_all,
        switch::one_change_moves_every_pod_and_outlives_restarts_and_apply,
        switch::values_work_as_typed_and_nonsense_changes_nothing,
        switch::a_fault_leaves_probes_passing,
        lifecycle::new_name_pods_get_traffic,
        lifecycle::one_failing_pod_costs_no_greeting,
        lifecycle::a_pod_that_is_killed_costs_only_the_calls_on_their_way_to_it,
        lifecycle::rolling_restarts_lose_nothing,
        control::a_change_holds_on_every_pod_and_across_a_rollout,
        control::the_line_works_as_typed_and_nonsense_changes_nothing,
        lifecycle::a_pod_serves_new_connections_after_sigterm,
        lifecycle::without_name_pods_greetings_fall_back,
        switch::crash_is_a_crash_loop_until_it_is_turned_off,
        switch::without_its_role_or_the_api_server_it_says_so_and_catches_up,
        the_openshift_overlay_runs_under_any_uid_with_a_token,
        undeploy_leaves_nothing,
    );
}

async fn the_scenario_and_the_drill_pass_through_the_service_and_a_port_forward(cluster: &Cluster) {
    until("the Service answers", async || cluster.greeter.try_get("/readyz").await.is_some()).await;
    until("both name pods are listed", async || cluster.all_names_are("ok", 2).await).await;
    until("name-service's Service answers", async || cluster.greeter.get("/api/state").await.status == 200)
        .await;
    let (_tunnel, forwarded) = cluster.namespace.forward("service/greeting-service", 8080).await;
    for greeter in [&cluster.greeter, &forwarded] {
        (0..3).for_each(|_| walk_with_curl(&greeter.url, &STEPS));
    }
    for greeter in [&cluster.greeter, &forwarded] {
        let (code, output) = run(&format!("halfopen drill --url {}", greeter.url)).await;
        assert_eq!(code, 0, "{output}");
    }
}

async fn prometheus_scrapes_every_pod(Cluster { namespace, greeter }: &Cluster) {
    let (_tunnel, prometheus) = namespace.forward("service/halfopen-prometheus", 9090).await;
    for row in greeter.rows().await {
        let up = format!("up{{job={}, instance={}}}", row["service"], row["address"]);
        until(&up, async || query(&prometheus, &up).await == [1.0]).await;
    }
    assert_eq!(query(&prometheus, "count(up)").await, [4.0]);
    greeter.switch("fail").await;
    greeter.trip().await;
    greeter.switch("ok").await;
    greeter.recover().await;
    until_the_dashboard_has_data(&prometheus).await;
    assert_eq!(namespace.run("get deployment halfopen-grafana -o 'jsonpath={.status.readyReplicas}'"), "1");
}

async fn the_openshift_overlay_runs_under_any_uid_with_a_token(Cluster { namespace, greeter }: &Cluster) {
    assert!(
        !shell("kubectl kustomize k8s/openshift && kubectl kustomize k8s/monitoring").contains("runAsUser")
    );
    if !namespace.run("api-resources -o name").contains("routes.route.openshift.io") {
        return println!("  skipped: this cluster has no Routes");
    }
    shell(&format!("make deploy PLATFORM=openshift BUILD=here {}", namespace.variables));
    for service in ["name-service", "greeting-service"] {
        namespace.run(&format!(r#"patch deployment {service} -p '{{"spec":{{"template":{{"spec":{{"securityContext":{{"runAsUser":1000740000}}}}}}}}}}'"#));
    }
    namespace.settle("name-service").await;
    namespace.settle("greeting-service").await;
    assert_eq!(namespace.run("get route greeting-service -o 'jsonpath={.spec.tls.termination}'"), "edge");

    until("name-service's pods are known", async || greeter.get("/api/state").await.status == 200).await;
    walk_with_curl(&greeter.url, &STEPS);
    greeter.get("/api/state?state=hang").await.assert_error(401, "needs the token");
    let token = namespace.run("get secret halfopen-token -o 'jsonpath={.data.token}' | base64 -d");
    assert_eq!(
        run(&format!("halfopen fault hang --url {} --token {token}", greeter.url)).await,
        (0, "hang rate=1\n".into())
    );
}

async fn undeploy_leaves_nothing(Cluster { namespace, .. }: &Cluster) {
    shell(&format!("make undeploy {}", namespace.variables));
    let left = namespace.run("get deployments,services,configmaps,secrets,roles,rolebindings,serviceaccounts,poddisruptionbudgets -o name");
    assert!(!["-service", "halfopen"].iter().any(|ours| left.contains(ours)), "{left}");
}

#[test]
#[ignore = "needs kubectl: make test-cluster"]
fn deploying_keeps_the_annotations_that_a_user_has_given_a_pod() {
    let copy =
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("annotated-{:x}", fastrand::u64(..)));
    let _remove = Finally(format!("rm -rf '{}'", copy.display()));
    shell(&format!("mkdir '{0}' && cp -R Makefile k8s '{0}'", copy.display()));
    let manifest = project_file("k8s/base/name-service.yaml");
    let annotated = manifest.replace("      labels:", "      annotations: { theirs: kept }\n      labels:");
    std::fs::write(copy.join("k8s/base/name-service.yaml"), annotated).unwrap();
    let variables = format!("CONTEXT=other REAL_KUBECTL={}", shell("command -v kubectl"));
    let (succeeded, applied) = crate::deploy::deploy_in(&copy, "docker", &variables);
    assert!(succeeded && applied.contains("image-id: 0123456789abcdef\n        theirs: kept"), "{applied}");
}
