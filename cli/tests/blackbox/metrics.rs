use crate::rig::*;

fn value(metrics: &str, series: &str) -> f64 {
    let found = metrics.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
    found.unwrap_or_else(|| panic!("no {series} in {metrics}"))
}

fn calls(metrics: &str, outcome: &str) -> f64 {
    value(metrics, &format!(r#"circuit_breaker_calls_total{{name="name-service",outcome="{outcome}"}}"#))
}

#[tokio::test]
async fn an_episode_between_two_scrapes_shows_in_counters_that_were_there_from_the_start() {
    let (names, greeter) = pair("").await;
    let before = greeter.get("/metrics").await.body;
    for outcome in ["success", "failure", "timeout", "ignored", "refused_open", "refused_limit"] {
        assert_eq!(calls(&before, outcome), 0.0);
    }
    names.switch("fail").await;
    greeter.greet().await;
    assert_eq!(value(&names.get("/metrics").await.body, r#"name_service_switch{state="fail"}"#), 1.0);
    names.switch("ok").await;
    greeter.greet().await;

    let after = greeter.get("/metrics").await.body;
    assert_eq!([calls(&after, "success"), calls(&after, "failure")], [1.0, 1.0]);
    for (series, was, is) in [
        (r#"circuit_breaker_state{name="name-service",state="closed"}"#, 1.0, 1.0),
        (r#"circuit_breaker_state{name="name-service",state="open"}"#, 0.0, 0.0),
        (r#"circuit_breaker_transitions_total{from="closed",name="name-service",to="open"}"#, 0.0, 1.0),
        (r#"circuit_breaker_call_duration_seconds_count{name="name-service"}"#, 0.0, 2.0),
        (r#"circuit_breaker_calls_in_flight{name="name-service"}"#, 0.0, 0.0),
        (r#"circuit_breaker_call_limit{name="name-service"}"#, 2048.0, 2048.0),
        (r#"http_requests_total{route="/api/greeting",status="200"}"#, 0.0, 2.0),
    ] {
        assert_eq!([value(&before, series), value(&after, series)], [was, is], "{series}");
    }
}

#[tokio::test]
async fn unknown_paths_add_no_series() {
    let (names, greeter) = pair("").await;
    for service in [names, greeter] {
        let before = service.get("/metrics").await.body.lines().count();
        for path in 0..10_000 {
            service.get(&format!("/{path}")).await;
        }
        let after = service.get("/metrics").await.body;
        assert_eq!(
            (after.lines().count(), value(&after, r#"http_requests_total{route="other",status="404"}"#)),
            (before, 10_000.0)
        );
    }
}
