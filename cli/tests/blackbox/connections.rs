//! What a connection may cost, whatever its client does.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use crate::rig::rude::{get, header_lines};
use crate::rig::*;

/// Shorter than the 30 s after which even a well-behaved idle connection is closed.
const CUT_OFF_WITHIN: Duration = Duration::from_secs(25);

#[cfg(target_os = "linux")]
#[tokio::test]
async fn clients_that_misbehave_are_cut_off_and_fit_under_a_cap_on_memory() {
    let names = Program::names("").await;
    let line = format!("greeting-service --listen 127.0.0.1:0 --timeout 30s --name-url {}", names.url);
    let greeter = Program::spawn_after("ulimit -d 98304", &line).listening("greeting-service").await;
    let twenty_of = async |(kind, bytes): (&str, Vec<u8>)| {
        let clients = join_all((0..20).map(|_| rude::until_cut_off(&greeter, &bytes)));
        assert!(timeout(CUT_OFF_WITHIN, clients).await.is_ok(), "still connected: {kind}");
    };
    let (_, reply) = tokio::join!(join_all(rude::kinds().into_iter().map(twenty_of)), greeter.greet());
    assert_eq!((&*reply.body, &*greeter.greet().await.body), (WORLD, WORLD));
    assert!(greeter.peak_mib() < 64.0, "{} MiB", greeter.peak_mib());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn requests_piled_up_behind_one_that_hangs_spin_nothing_and_end_with_their_connection() {
    let names = Program::names("").await;
    names.switch("hang").await;
    let (before, requests) = (names.cpu_micros(), get("/api/name", "").repeat(50_000));
    timeout(CUT_OFF_WITHIN, rude::until_cut_off(&names, requests.as_bytes())).await.unwrap();
    assert!(names.cpu_micros() - before < 1e6, "it was busy while it waited");

    let leaves = names.send_raw(&get("/api/name", "").repeat(2)).await;
    names.until_in_flight(1).await;
    drop(leaves);
    names.until_in_flight(0).await;
}

#[tokio::test]
async fn pipelined_requests_are_all_answered_in_order_however_they_are_cut_up() {
    let (_names, greeter) = pair("").await;
    let mut rng = fastrand::Rng::with_seed(1);
    let request = |index| {
        let path = format!("/api/greeting?name=n{index}");
        match index % 5 {
            0 => get(&path, "Content-Length: 6\r\n") + "a\n\nb\n\n",
            1 => get(&path, "Transfer-Encoding: chunked\r\n") + "2\r\nab\r\n0\r\n\r\n",
            2 => format!("\r\n\r\n{}", get(&path, &header_lines(50))),
            3 => get("/metrics", "") + &get(&path, ""),
            _ => get(&path, &format!("Cookie: {}\r\n", "c".repeat(5000))),
        }
    };
    let requests: String = (0..300).map(request).collect();
    let (mut reader, mut writer) = rude::connect(&greeter).await.into_split();
    writer.as_ref().set_nodelay(true).unwrap();
    let send = async {
        let mut rest = requests.as_bytes();
        while !rest.is_empty() {
            let piece = rest.split_off(..rng.usize(1..2000).min(rest.len())).unwrap();
            writer.write_all(piece).await.unwrap();
            tokio::task::yield_now().await;
        }
        writer.shutdown().await.unwrap();
    };
    let mut answers = String::new();
    tokio::join!(send, timeout(PATIENCE, reader.read_to_string(&mut answers))).1.unwrap().unwrap();
    let greeted = answers.split("Hello, n").skip(1).map(|rest| rest.split('!').next().unwrap().parse());
    assert_eq!(greeted.collect::<Result<Vec<usize>, _>>().unwrap(), Vec::from_iter(0..300));
}

#[tokio::test]
async fn only_so_many_large_heads_are_held_at_once_and_ordinary_requests_pass_them() {
    let names = Program::names("").await;
    names.switch("hang").await;
    let many_headers = get("/api/name", &header_lines(56));
    let mut held = join_all((0..256).map(|_| names.send_raw(&many_headers))).await;
    names.until_in_flight(256).await;

    let of_length = |length: usize| get("/livez", &format!("A: {}\r\n", "b".repeat(length - 40)));
    assert_eq!(of_length(7168).len(), 7168);
    assert_eq!(names.status_of(&get("/livez", &header_lines(55))).await, 200);
    assert_eq!(names.status_of(&get("/livez", &header_lines(56))).await, 503);
    assert_eq!(names.status_of(&of_length(7168)).await, 200);
    assert_eq!(names.status_of(&of_length(7169)).await, 408);

    let mut waits = names.send_raw(&of_length(7169)).await;
    held.pop();
    assert!(read_head(&mut waits).await.unwrap().starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn a_crowd_that_asks_for_the_switch_takes_few_connections_to_name_service() {
    let names = Fake::answering("200 OK", r#"{"version":0,"line":"ok"}"#).await;
    let greeter = Program::greeter(&names.url, "").await;
    let replies = join_all((0..300).map(|_| greeter.get("/api/state"))).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    assert!(names.connections() <= 30, "{}", names.connections());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn only_so_many_answers_wait_for_clients_that_do_not_read() {
    let greeter = Program::greeter("127.0.0.1:1", "").await;
    let (started, requests) = (Instant::now(), get("/", "").repeat(25));
    let cut_off_at_once = async |_| {
        rude::until_cut_off(&greeter, requests.as_bytes()).await;
        started.elapsed() < Duration::from_secs(5)
    };
    let at_once = timeout(CUT_OFF_WITHIN, join_all((0..256 + 10).map(cut_off_at_once))).await.unwrap();
    // On a busy machine, some of the ten come too late to tell them from the rest.
    assert!((1..=10).contains(&at_once.into_iter().filter(|at_once| *at_once).count()));
}
