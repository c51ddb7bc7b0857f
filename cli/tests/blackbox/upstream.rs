//! Whatever may stand at name-service's address.

use std::time::{Duration, SystemTime};

use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::rig::*;

const NAME: &str = r#"{"name":"World"}"#;

#[tokio::test]
async fn whatever_is_not_a_name_is_a_failure() {
    let elsewhere = Fake::answering("200 OK", NAME).await;
    let (redirect, long_name) =
        (format!("302 Found\r\nLocation: {}", elsewhere.url), format!(r#"{{"name":"{}"}}"#, "a".repeat(257)));
    for (status, body) in [
        ("500 Oops", NAME),
        ("429 Slow Down", NAME),
        ("404 Not Found", NAME),
        (&redirect, NAME),
        ("200 OK", "<html>Bad gateway</html>"),
        ("200 OK", "{}"),
        ("200 OK", ""),
        ("200 OK", r#"{"name":" "}"#),
        ("200 OK", r#"{"name":7}"#),
        ("200 OK", r#"["World"]"#),
        ("200 OK", &long_name),
        ("nonsense", NAME),
    ] {
        let names = Fake::answering(status, body).await;
        for policy in BOTH {
            let greeter = Program::greeter(&names.url, policy).await;
            let reply = greeter.greet().await;
            assert_eq!((&*reply.body, reply.fallback()), (FALLBACK, "error"), "{status} {body}");
            assert_eq!(greeter.breaker().await["totals"]["failure"], 1);
        }
    }
    assert_eq!(elsewhere.connections(), 0);
}

#[tokio::test]
async fn it_asks_for_what_it_can_read_and_takes_a_byte_order_mark() {
    let names = Fake::start(|mut stream| async move {
        let head = read_head(&mut stream).await?;
        let is_exact =
            head.contains("accept: application/json") && head.contains("accept-encoding: identity");
        answer(&mut stream, "200 OK", &if is_exact { format!("\u{feff}{NAME}") } else { "<name/>".into() })
            .await
    });
    let greeter = Program::greeter(&names.await.url, "--timeout 30s").await;
    assert_eq!(greeter.greet().await.body, WORLD);
    assert_eq!(greeter.put("/api/traffic", "\u{feff}{\"rate\":0}").await.status, 200);
}

#[tokio::test]
async fn retry_after_is_honoured_up_to_the_cap() {
    let in_an_hour = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    let by_its_clock = |now: SystemTime| {
        let [date, retry] = [now, now + Duration::from_secs(20)].map(httpdate::fmt_http_date);
        format!("{retry}\r\nDate: {date}")
    };
    let minute = Duration::from_secs(60);
    for (value, waits) in [
        (&*by_its_clock(SystemTime::now() - minute), 10.0..=20.0),
        (&by_its_clock(SystemTime::now() + minute), 10.0..=20.0),
        ("19.5", 10.0..=19.5),
        ("20", 10.0..=20.0),
        ("18446744073709551615", 20.0..=30.0),
        (&in_an_hour, 20.0..=30.0),
        ("-1", 0.0..=0.0),
        ("soon", 0.0..=0.0),
    ] {
        let names = Fake::answering(&format!("503 Busy\r\nRetry-After: {value}"), "").await;
        let greeter = Program::greeter(&names.url, "").await;
        greeter.greet().await;
        let wait = greeter.own_row().await["next_probe_seconds"].as_f64().unwrap();
        assert!(waits.contains(&wait), "{value}: {wait}");
    }
}

#[tokio::test]
async fn a_kept_alive_connection_that_closes_as_it_is_reused_costs_one_more_attempt() {
    for (policy, reset) in BOTH.into_iter().zip([false, true]) {
        let names = Fake::start(move |mut stream| async move {
            respond(&mut stream, "200 OK", NAME).await?;
            read_head(&mut stream).await?;
            reset.then(|| stream.set_zero_linger().unwrap())
        });
        let names = names.await;
        let greeter = Program::greeter(&names.url, policy).await;
        for _ in 0..20 {
            assert_eq!(greeter.greet().await.body, WORLD);
        }
        assert_eq!((names.connections(), &greeter.breaker().await["totals"]["failure"]), (20, &0.into()));
    }

    let slams_every_door =
        Fake::start(|mut stream| async move { read_head(&mut stream).await.map(drop) }).await;
    let greeter = Program::greeter(&slams_every_door.url, "").await;
    assert_eq!((greeter.greet().await.fallback(), slams_every_door.connections()), ("error", 2));
}

#[tokio::test]
async fn the_request_has_the_urls_path_host_and_password_and_the_reply_may_come_in_chunks() {
    let (heads, mut heard) = mpsc::unbounded_channel();
    let names = Fake::start(move |mut stream| {
        let heads = heads.clone();
        async move {
            heads.send(read_head(&mut stream).await?).ok()?;
            let reply = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n\
                8\r\n{\"name\":\r\n8\r\n\"World\"}\r\n0\r\nExpires: 0\r\n\r\n";
            stream.write_all(reply.as_bytes()).await.ok()
        }
    });
    let host = names.await.url.replace("http://127.0.0.1", "localhost");
    let greeter = Program::greeter(&format!("http://u:p%40w@{host}/v1/"), "--timeout 30s").await;
    assert_eq!(greeter.greet().await.body, WORLD);
    let head = heard.recv().await.unwrap();
    assert!(head.starts_with("GET /v1/api/name HTTP/1.1\r\n"), "{head}");
    for header in [&format!("host: {host}"), "authorization: Basic dTpwQHc="] {
        assert!(head.lines().any(|line| line == header), "{head}");
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_and_one_that_name_service_closes_costs_no_try() {
    for name_service_closes in [true, false] {
        let (closes, mut closed) = mpsc::unbounded_channel();
        let names = Fake::start(move |mut stream| {
            let closes = closes.clone();
            async move {
                respond(&mut stream, "200 OK", NAME).await?;
                if name_service_closes {
                    stream.shutdown().await.ok()?;
                }
                closes.send(read_head(&mut stream).await).ok()
            }
        });
        let names = names.await;
        let greeter = Program::greeter(&names.url, "--timeout 30s --workers 1").await;
        assert_eq!(greeter.greet().await.body, WORLD);
        assert_eq!(tokio::time::timeout(PATIENCE, closed.recv()).await, Ok(Some(None)));
        assert_eq!(greeter.greet().await.body, WORLD);
        let metrics = greeter.get("/metrics").await.body;
        let failures =
            metrics.lines().find(|line| line.starts_with("name_replica_tries_total{outcome=\"failure\""));
        assert!(failures.unwrap().ends_with(" 0"), "{failures:?}");
    }
}

#[tokio::test]
async fn proxy_variables_are_not_used() {
    let (proxy, (names, peer)) = (Fake::answering("502 Proxy", "").await, pair("").await);
    let variables = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .map(|name| format!("{name}={}", proxy.url))
        .join(" ");
    let line = format!(
        "{variables} greeting-service --listen 127.0.0.1:0 --name-url {} --peers {}",
        names.url,
        peer.address()
    );
    let greeter = Program::spawn(&line).listening("greeting-service").await;
    assert_eq!(greeter.greet().await.body, WORLD);
    let (code, output) = run(&format!("{variables} halfopen status --url {}", greeter.url)).await;
    assert_eq!((code, proxy.connections()), (0, 0), "{output}");
}

#[tokio::test]
async fn a_host_that_does_not_resolve_gives_a_fallback_and_says_why_without_the_password() {
    // A label too long for DNS fails without asking any server.
    let greeter =
        Program::greeter(&format!("http://user:secret@{}.invalid", "x".repeat(70)), "--timeout 30s").await;
    assert_eq!(greeter.greet().await.fallback(), "error");
    greeter.says("failed to lookup address").await;
    let shown = [greeter.get("/api/status").await.body, greeter.get("/api/state").await.body];
    assert!(
        shown.iter().all(|text| text.contains("failed to lookup address") && !text.contains("secret")),
        "{shown:?}"
    );
    assert!(!greeter.output().contains("secret"));
}

#[tokio::test]
async fn a_body_that_stalls_trickles_or_never_ends_is_one_failure() {
    for (chunk, pause, outcome) in [(0, 100, "timeout"), (1, 100, "timeout"), (65_536, 0, "failure")] {
        let names = Fake::start(move |mut stream| async move {
            read_head(&mut stream).await?;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
            loop {
                stream.write_all(&vec![b' '; chunk]).await.ok()?;
                tokio::time::sleep(Duration::from_millis(pause)).await;
            }
        });
        let names = names.await;
        let greeter = Program::greeter(&names.url, "").await;
        assert_eq!(greeter.greet().await.body, FALLBACK);
        let calls = greeter.own_row().await["calls"].take();
        assert_eq!(
            (&calls["totals"][outcome], &calls["asked"], names.connections()),
            (&1.into(), &1.into(), 1),
            "{calls}"
        );
    }
}

#[tokio::test]
async fn no_mangled_reply_upsets_greetings_status_or_the_switch() {
    let (real_names, peer) = pair("").await;
    peer.greet().await;
    let originals = [
        NAME.to_owned(),
        real_names.get("/api/replica").await.body,
        peer.get("/api/replica").await.body,
        r#"{"version":1,"line":"slow 1s until=2230-01-01T00:00:00Z"}"#.into(),
    ];
    let rng = std::sync::Mutex::new(fastrand::Rng::with_seed(1));
    let names = Fake::start(move |mut stream| {
        let mut rng = rng.lock().unwrap();
        let original = rng.choice(&originals).unwrap();
        let mut reply =
            format!("HTTP/1.1 200 OK\r\nRetry-After: 0\r\nConnection: close\r\n\r\n{original}").into_bytes();
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..reply.len());
            reply.splice(
                at..=at,
                rng.choice(["", "9", "-", "\"", "\0", "é", "e999", "18446744073709551615"]).unwrap().bytes(),
            );
        }
        async move {
            read_head(&mut stream).await?;
            stream.write_all(&reply).await.ok()
        }
    });
    let names = names.await;
    let peers = vec![names.url.as_str(); 100].join(",");
    let greeter =
        Program::greeter(&names.url, &format!("--policy classic --failures 100000 --peers {peers}")).await;
    for round in 0..300 {
        assert!(greeter.greet().await.json()["content"].is_string());
        assert!(greeter.get("/api/state").await.json().is_object());
        assert!(round % 30 != 0 || greeter.get("/api/status").await.json()["replicas"].is_array());
    }
    assert!(!greeter.output().contains("panicked"), "{}", greeter.output());
}
