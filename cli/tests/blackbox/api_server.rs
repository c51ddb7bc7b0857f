//! Both services against an API server that is in trouble.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use halfopen_breaker::Breaker;
use halfopen_runtime::Running;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::rig::*;

async fn both_services(api_server: &Fake) -> [Running; 2] {
    let cluster = halfopen_runtime::cluster::connect(kube::Config::new(api_server.url.parse().unwrap())).ok();
    let listen = || halfopen_runtime::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let names = name_service::start(
        listen(),
        name_service::Settings { cluster: cluster.clone(), ..Default::default() },
    )
    .await
    .unwrap();
    let settings = greeting_service::Settings::new(
        Breaker::builder(PATIENCE).build().unwrap(),
        vec![names.address().into()],
    );
    [
        names,
        greeting_service::start(listen(), greeting_service::Settings { cluster, ..settings }).await.unwrap(),
    ]
}

/// Replies so to lists and watches until it is mended, and then has the switch at `fail`.
async fn api_server(to_lists: Option<String>, to_watches: Option<String>, mended: Arc<AtomicBool>) -> Fake {
    Fake::start(move |mut stream| {
        let (to_lists, to_watches, mended) =
            (to_lists.clone(), to_watches.clone(), mended.load(Ordering::Relaxed));
        async move {
            let head = read_head(&mut stream).await?;
            let (trouble, body) = if head.contains("watch=true") {
                (to_watches, String::new())
            } else {
                let switch = json!({"metadata": {"name": "name-service-switch"}, "data": {"state": "fail"}});
                let items =
                    Vec::from_iter((mended && head.contains("name-service-switch")).then_some(switch));
                (to_lists, json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string())
            };
            let reply = trouble.filter(|_| !mended).unwrap_or(whole_reply("200 OK", &body));
            stream.write_all(reply.as_bytes()).await.ok()?;
            read_head(&mut stream).await.map(drop)
        }
    })
    .await
}

fn whole_reply(status: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn each_kind_of_trouble_is_named_in_the_status_until_it_is_over() {
    let (silence, only_a_head) = (Some(String::new()), Some("HTTP/1.1 200 OK\r\n\r\n".to_owned()));
    let event = r#"{"type":"ERROR","object":{"code":500,"message":"etcd is away"}}"#;
    let cases = [
        (Some(whole_reply("503 -", "no upstream\u{9b}")), None, "answered 503: no upstream\\u009b"),
        (Some(whole_reply("429 -", "slow down")), None, "answered 429: slow down"),
        (None, Some(whole_reply("504 -", "")), "answered 504"),
        (None, Some(whole_reply("200 OK", event)), "etcd is away"),
        (silence.clone(), None, "did not answer within 4s"),
        (only_a_head.clone(), None, "did not answer within 4s"),
        (None, silence, "did not answer within 4s"),
        (None, only_a_head, "did not answer within 14s"),
    ];
    let check = async |(to_lists, to_watches, cause): (_, _, &str)| {
        let mended = Arc::new(AtomicBool::new(false));
        let services = both_services(&api_server(to_lists, to_watches, mended.clone()).await).await;
        let [names, greeter] = services.each_ref().map(|service| Http::new(&service.url()));
        let problem = async |of_names: bool| match of_names {
            true => names.own_row().await["switch"]["problem"].as_str().map(str::to_owned),
            false => greeter.get("/api/status").await.json()["problem"].as_str().map(str::to_owned),
        };
        let is_named = |of_names| {
            until(cause, async move || problem(of_names).await.is_some_and(|said| said.contains(cause)))
        };
        tokio::join!(is_named(true), is_named(false));
        assert_eq!(greeter.greet().await.body, WORLD);

        mended.store(true, Ordering::Relaxed);
        until("the switch is obeyed", async || names.own_row().await["state"] == "fail").await;
        until("nothing is wrong", async || problem(true).await.or(problem(false).await).is_none()).await;
    };
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn a_failing_api_server_is_asked_again_only_after_a_pause_and_its_refusal_changes_nothing() {
    let refusal = r#"{"kind":"Status","status":"Failure","message":"configmaps is forbidden","reason":"Forbidden","code":403}"#;
    let api_server = Fake::answering("403 Forbidden\r\nConnection: close", refusal).await;
    let client =
        halfopen_runtime::cluster::connect(kube::Config::new(api_server.url.parse().unwrap())).unwrap();
    let started = Instant::now();
    let listener = halfopen_runtime::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let service =
        name_service::start(listener, name_service::Settings { cluster: Some(client), ..Default::default() })
            .await
            .unwrap();
    until("it has asked again", async || api_server.connections() >= 2).await;
    assert!(started.elapsed() >= Duration::from_secs(2));

    let names = Http::new(&service.url());
    names.get("/api/state?state=fail").await.assert_error(503, "configmaps is forbidden");
    assert_eq!(names.get("/api/name").await.status, 200);
}
