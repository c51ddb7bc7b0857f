use futures_util::future::join_all;
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn an_open_a_killed_and_a_frozen_replica_get_a_row_each() {
    let names = Program::names("").await;
    let [open, mut killed, frozen] = [
        Program::greeter(&names.url, "").await,
        Program::greeter(&names.url, "").await,
        Program::greeter(&names.url, "").await,
    ];
    let peers = [&open, &killed, &frozen].map(|peer| peer.address()).join(",");
    let greeter = Program::greeter(&names.url, &format!("--peers {peers},")).await;
    names.switch("fail").await;
    open.trip().await;
    killed.kill().await;
    frozen.signal("STOP");

    let expected = json!([[true, "closed"], [true, "open"], [false, null], [false, null], [true, "fail"]]);
    until("the rows are right", async || {
        let rows = greeter.rows().await;
        let row = |service: &Program| {
            rows.iter()
                .find(|row| row["address"] == service.address())
                .map(|row| json!([row["reachable"], row["state"]]))
        };
        rows.len() == 5 && json!([&greeter, &open, &killed, &frozen, &names].map(row)) == expected
    })
    .await;
    assert_eq!(open.breaker().await["entered"]["seq"], 1, "asking moved a breaker");

    let (code, table) = run(&format!("halfopen status --url {}", greeter.url)).await;
    assert!(
        code == 1 && table.contains("no answer in time") && table.contains("Connection refused"),
        "{table}"
    );
}

#[tokio::test]
async fn a_replica_listed_under_several_names_is_one_row() {
    let names = Program::names("").await;
    let port = free_port();
    let name_url = names.url.replace("127.0.0.1", "localhost");
    let greeter = Program::greeter(
        &name_url,
        &format!("--listen 127.0.0.1:{port} --peers localhost:{port},127.0.0.1:{port}"),
    )
    .await;
    until("there are two rows", async || {
        let rows = greeter.rows().await;
        rows.len() == 2 && rows.iter().all(|row| row["reachable"] == true)
    })
    .await;
}

#[tokio::test]
async fn a_row_tells_what_was_asked_sent_and_spared_and_the_settings_in_force() {
    let (_names, greeter) = pair("--policy classic --failures 2 --wait 1h").await;
    greeter.greet().await;
    greeter.switch("fail").await;
    for _ in 0..5 {
        greeter.greet().await;
    }
    let status = greeter.get("/api/status").await.json();
    let (row, name_row) = (&status["replicas"][0], &status["replicas"][1]);
    let calls = &row["calls"];
    assert_eq!(
        json!([calls["asked"], calls["sent"], calls["spared"], name_row["calls"]["asked"]]),
        json!([6, 3, 3, 3])
    );
    assert_eq!(
        json!([calls["errors"][0]["message"], calls["errors"][0]["count"]]),
        json!(["it answered 500 Internal Server Error", 2])
    );
    assert_eq!(
        json!([calls["recent"][0]["outcome"], row["reason"]]),
        json!(["refused_open", "2 calls in a row failed"])
    );
    assert_eq!(
        row["breaker"]["settings"]["policy"],
        json!({"name": "classic", "failures": 2, "wait": "1h", "probes": 1})
    );
    assert!(
        calls["latency_ms"]["p50"].as_f64() > Some(0.0)
            && calls["per_second"]["failure"].as_f64() > Some(0.0)
    );
    assert_eq!(
        status["history"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|second| second["refused"].as_u64())
            .sum::<u64>(),
        3
    );
}

#[tokio::test]
async fn it_answers_while_greetings_hang_at_the_cap() {
    let (names, greeter) = pair("--timeout 10m --max-in-flight 200").await;
    names.switch("hang").await;
    let _callers = join_all((0..200).map(|_| greeter.impatient_caller())).await;
    names.until_in_flight(200).await;
    assert_eq!(greeter.greet().await.fallback(), "limit");
    until("both rows show it", async || {
        greeter.rows().await.iter().all(|row| row["calls"]["in_flight"] == 200)
    })
    .await;
}

#[tokio::test]
async fn traffic_reaches_all_of_fifty_replicas_and_ends_by_itself() {
    let demo = Program::demo("--replicas 50").await;
    demo.put("/api/traffic", r#"{"rate":2001}"#).await.assert_error(400, "from 0 to 2000");
    demo.put("/api/traffic", r#"{"rate":1,"for":"11m"}"#).await.assert_error(400, "to 10m");
    demo.put("/api/traffic", r#"{"rate":1,"url":"http://127.0.0.1:1"}"#)
        .await
        .assert_error(400, "does not take \"url\"");

    let started = demo.put("/api/traffic", r#"{"rate":300}"#).await.json();
    assert!(started["rate"] == 300 && (30.0..=60.0).contains(&started["seconds_left"].as_f64().unwrap()));
    until("every replica has had greetings", async || {
        let rows = demo.rows().await;
        rows.len() == 51 && rows.iter().all(|row| row["calls"]["asked"].as_u64() > Some(0))
    })
    .await;
    demo.put("/api/traffic", r#"{"rate":300,"for":"100ms"}"#).await;
    until("it ends", async || demo.get("/api/traffic").await.json()["rate"] == 0).await;
    let asked = async || demo.rows().await[50]["calls"]["asked"].take();
    until("the greetings stop", async || {
        let before = asked().await;
        // Longer than the status is cached.
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        before.is_u64() && before == asked().await
    })
    .await;
}

#[tokio::test]
async fn a_replica_that_dies_keeps_its_name_its_place_and_its_past() {
    let (names, mut peer) = pair("").await;
    let greeter = Program::greeter(&names.url, &format!("--peers {}", peer.address())).await;
    peer.greet_together(7).await;
    let names_and_past = async || {
        let status = greeter.get("/api/status").await.json();
        let all = |list: &str, field: &str| {
            status[list].as_array().unwrap().iter().map(|item| item[field].clone()).collect::<Vec<_>>()
        };
        (all("replicas", "name"), all("history", "real").iter().filter_map(|real| real.as_u64()).sum::<u64>())
    };
    let before = names_and_past().await;
    peer.kill().await;
    until("it is missed", async || greeter.rows().await.iter().any(|row| row["reachable"] == false)).await;
    assert_eq!(before.1, 7);
    assert_eq!(names_and_past().await, before);
}

#[tokio::test]
async fn an_upstream_that_is_not_ours_is_not_called_unreachable() {
    let names = Fake::answering("200 OK", r#"{"name":"World"}"#).await;
    let greeter = Program::greeter(&names.url, "").await;
    let (code, table) = run(&format!("halfopen status --url {}", greeter.url)).await;
    assert!(
        code == 0 && table.contains("it answers, but gives no report") && !table.contains("unreachable"),
        "{table}"
    );
}
