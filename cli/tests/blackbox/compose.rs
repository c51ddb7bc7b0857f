use crate::rig::prometheus::{query, until_the_dashboard_has_data};
use crate::rig::*;

const COMPOSE: &str = "docker compose --project-name halfopen-test";

#[tokio::test]
#[ignore = "needs Docker: make test-compose"]
async fn the_scenario_holds_and_prometheus_sees_it() {
    let _down = Finally(format!("{COMPOSE} down --volumes"));
    let (greeter, prometheus) = (Http::new("http://127.0.0.1:8080"), Http::new("http://127.0.0.1:9090"));
    let config: serde_json::Value =
        serde_json::from_str(&shell(&format!("{COMPOSE} config --format json"))).unwrap();
    assert!(
        config["services"]
            .as_object()
            .unwrap()
            .values()
            .all(|service| service["ports"][0]["host_ip"] == "127.0.0.1")
    );

    // name-service's host does not resolve until it is started.
    shell(&format!("{COMPOSE} up --wait greeting-service"));
    assert_eq!(greeter.greet().await.body, FALLBACK);
    assert!(greeter.own_row().await["calls"]["errors"][0]["message"].is_string());
    shell(&format!("{COMPOSE} up --wait name-service prometheus"));
    greeter.recover().await;
    until("both are scraped", async || query(&prometheus, "up").await == [1.0, 1.0]).await;

    walk_with_curl(&greeter.url, &STEPS);
    walk_with_curl(&greeter.url, &STEPS[..2]);
    shell(&format!("{COMPOSE} stop name-service"));
    walk_with_curl(&greeter.url, &STEPS[3..5]);
    shell(&format!("{COMPOSE} up --wait name-service"));
    walk_with_curl(&greeter.url, &STEPS[6..]);
    until_the_dashboard_has_data(&prometheus).await;

    greeter.switch("crash").await;
    assert_eq!(greeter.greet().await.body, FALLBACK);
    greeter.recover().await;
}

#[test]
#[ignore = "needs Docker: make test-compose"]
fn the_images_are_small_with_a_numeric_user_and_no_shell() {
    for image in ["name-service:dev", "greeting-service:dev"] {
        let size: u64 =
            shell(&format!("docker image inspect --format '{{{{.Size}}}}' {image}")).parse().unwrap();
        assert!(size < 25_000_000, "{image}: {size}");
        assert_eq!(
            shell(&format!("docker image inspect --format '{{{{.Config.User}}}}' {image}")),
            "65532:65532"
        );
        assert!(
            !try_shell(&format!("docker run --rm --entrypoint /bin/sh {image} -c true")).status.success()
        );
    }
}
