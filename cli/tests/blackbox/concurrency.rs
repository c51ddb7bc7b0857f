use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::future::{join, join_all};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::rig::*;

/// A name-service whose every answer the test gives by hand.
struct Puppet {
    fake: Fake,
    calls: Mutex<mpsc::UnboundedReceiver<oneshot::Sender<u16>>>,
}

impl Puppet {
    async fn start() -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let fake = Fake::start(move |mut stream| {
            let sender = sender.clone();
            async move {
                read_head(&mut stream).await?;
                let (answer, status) = oneshot::channel();
                sender.send(answer).ok()?;
                let reply = format!(
                    "HTTP/1.1 {} -\r\nConnection: close\r\n\r\n{{\"name\":\"World\"}}",
                    status.await.ok()?
                );
                stream.write_all(reply.as_bytes()).await.ok()
            }
        });
        Self { fake: fake.await, calls: Mutex::new(calls) }
    }

    async fn next_call(&self) -> oneshot::Sender<u16> {
        tokio::time::timeout(PATIENCE, self.calls.lock().await.recv()).await.unwrap().unwrap()
    }

    async fn trip(&self, greeter: &Http) {
        let failing = async {
            loop {
                self.next_call().await.send(500).unwrap();
            }
        };
        tokio::select! { () = greeter.trip() => {}, () = failing => {} }
    }
}

fn greet_in_background(greeter: &Http) -> tokio::task::JoinHandle<Reply> {
    let greeter = greeter.clone();
    tokio::spawn(async move { greeter.greet().await })
}

#[tokio::test]
async fn a_probe_whose_caller_resets_frees_its_slot() {
    for policy in BOTH {
        let (names, greeter) = pair(policy).await;
        names.switch("fail").await;
        greeter.trip().await;
        names.switch("hang").await;
        let caller = greeter.impatient_caller().await;
        names.until_in_flight(1).await;
        drop(caller);
        greeter.until_in_flight(0).await;
        names.switch("ok").await;
        assert_eq!((&*greeter.greet().await.body, &*greeter.state().await), (WORLD, "closed"));
    }
}

#[tokio::test]
async fn a_probe_that_hangs_times_out_and_the_next_one_closes_it() {
    for policy in ["", "--policy classic --wait 50ms"] {
        let (names, greeter) = pair(policy).await;
        names.switch("fail").await;
        greeter.trip().await;
        names.switch("hang").await;
        assert_eq!((greeter.greet().await.fallback(), &*greeter.state().await), ("timeout", "open"));
        names.switch("ok").await;
        greeter.recover().await;
    }
}

#[tokio::test]
async fn of_a_crowd_at_the_end_of_the_wait_only_the_probe_goes_through() {
    for policy in [halfopen_breaker::Policy::Adaptive, halfopen_breaker::Policy::CLASSIC] {
        // Time stands still, or a slow machine would earn a second probe.
        let (names, clock) = (Puppet::start().await, halfopen_breaker::ManualClock::default());
        let breaker =
            halfopen_breaker::Breaker::builder(PATIENCE).policy(policy).clock(clock.clone()).build().unwrap();
        let service = in_process(&breaker, &names.fake.url).await;
        while let Ok(permit) = breaker.acquire() {
            permit.record(halfopen_breaker::Outcome::Failure);
        }
        clock.advance(breaker.snapshot().next_probe_in.unwrap());

        let greeter = Http::new(&service.url());
        let mut greetings: FuturesUnordered<_> = (0..200).map(|_| greeter.greet()).collect();
        for _ in 0..199 {
            assert_eq!(greetings.next().await.unwrap().fallback(), "limit");
        }
        let (_, probe) = join(async { names.next_call().await.send(200) }, greetings.next()).await;
        assert_eq!((&*probe.unwrap().body, names.fake.connections()), (WORLD, 1));
    }
}

#[tokio::test]
async fn a_call_from_before_the_trip_gets_its_name_and_moves_nothing() {
    for policy in BOTH {
        let names = Puppet::start().await;
        let greeter = Program::greeter(&names.fake.url, policy).await;
        let early = [greet_in_background(&greeter), greet_in_background(&greeter)];
        let [first, second] = [names.next_call().await, names.next_call().await];
        names.trip(&greeter).await;
        first.send(200).unwrap();
        greeter.until_in_flight(1).await;
        assert_eq!(greeter.state().await, "open");

        let _probe = (greet_in_background(&greeter), names.next_call().await);
        second.send(200).unwrap();
        assert!(join_all(early).await.into_iter().all(|reply| reply.unwrap().body == WORLD));
        assert_eq!(greeter.state().await, "half-open");
    }
}

#[tokio::test]
async fn twenty_concurrent_failures_are_one_opening() {
    for policy in BOTH {
        let names = Puppet::start().await;
        let greeter = Program::greeter(&names.fake.url, policy).await;
        let _greetings: Vec<_> = (0..20).map(|_| greet_in_background(&greeter)).collect();
        greeter.until_in_flight(20).await;
        for left in (0..20).rev() {
            names.next_call().await.send(500).unwrap();
            greeter.until_in_flight(left).await;
        }
        greeter.says("the breaker is open").await;
        assert_eq!(greeter.breaker().await["entered"]["seq"], 1);
        assert_eq!(greeter.output().matches("the breaker is").count(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn under_a_flickering_fault_each_transition_starts_where_the_last_ended() {
    for policy in BOTH {
        let (names, greeter) = pair(policy).await;
        let mut socket = greeter.websocket().await;
        let (done, answered) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicUsize::new(0)));
        let callers = [(); 64].map(|()| {
            let (greeter, done, answered) = (greeter.clone(), done.clone(), answered.clone());
            tokio::spawn(async move {
                while !done.load(Ordering::Relaxed) {
                    greeter.greet().await;
                    answered.fetch_add(1, Ordering::Relaxed);
                }
            })
        });
        for state in ["fail", "ok"].repeat(100) {
            names.switch(state).await;
            let before = answered.load(Ordering::Relaxed);
            until("more greetings are answered", async || answered.load(Ordering::Relaxed) > before + 64)
                .await;
        }
        greeter.recover().await;
        done.store(true, Ordering::Relaxed);
        assert!(join_all(callers).await.iter().all(Result::is_ok));
        greeter.recover().await;

        let end = greeter.breaker().await["entered"].take();
        let mut last = next_json(&mut socket).await.unwrap();
        while last["seq"] != end["seq"] {
            let next = next_json(&mut socket).await.unwrap();
            assert_eq!(
                (&next["from"], next["seq"].as_u64()),
                (&last["state"], last["seq"].as_u64().map(|seq| seq + 1))
            );
            last = next;
        }
        assert!(last["seq"].as_u64() >= Some(3), "{last}");
    }
}

#[tokio::test]
async fn callers_who_leave_early_are_no_failure() {
    for policy in BOTH {
        let (names, greeter) = pair(policy).await;
        names.switch("slow&delay=20s").await;
        let callers = join_all((0..100).map(|_| greeter.impatient_caller())).await;
        greeter.until_in_flight(100).await;
        drop(callers);
        greeter.until_in_flight(0).await;
        let breaker = greeter.breaker().await;
        assert_eq!(
            (&breaker["totals"]["ignored"], &breaker["in_flight"], &breaker["entered"]["seq"]),
            (&100.into(), &0.into(), &0.into())
        );
    }
}

#[tokio::test]
async fn a_silent_name_service_meets_the_cap_and_its_sockets_are_closed() {
    for policy in ["adaptive", "classic"] {
        let (names, greeter) = pair(&format!("--policy {policy} --max-in-flight 100")).await;
        names.switch("hang").await;
        assert_eq!(greeter.put("/api/traffic", r#"{"rate":2000,"for":"10s"}"#).await.status, 200);
        until("calls have timed out and been refused", async || {
            let breaker = greeter.breaker().await;
            assert!(breaker["in_flight"].as_u64() <= Some(100), "{breaker}");
            assert_eq!([greeter.get("/readyz").await.status, names.get("/livez").await.status], [200, 200]);
            breaker["totals"]["timeout"].as_u64() >= Some(100)
                && breaker["totals"]["refused_limit"].as_u64() > Some(0)
        })
        .await;
        greeter.put("/api/traffic", r#"{"rate":0}"#).await;
        // name-service ends a hanging call only when its socket closes.
        names.until_in_flight(0).await;
    }
}

#[tokio::test]
async fn a_thousand_greetings_while_open_are_kept_from_name_service_and_log_next_to_nothing() {
    for (policy, most_probes) in [("", 100), ("--policy classic --wait 1h", 0)] {
        let (names, greeter) = pair(&format!("--timeout 30s {policy}")).await;
        names.switch("fail").await;
        until("it refuses", async || greeter.greet().await.fallback() == "open").await;
        let asked = async || names.own_row().await["calls"]["asked"].as_u64().unwrap();
        let before = asked().await;
        let replies = greeter.greet_together(1000).await;
        let refused =
            replies.iter().filter(|reply| matches!(reply.fallback(), "open" | "limit")).count() as u64;
        assert!(replies.iter().all(|reply| reply.body == FALLBACK));
        assert!(1000 - refused <= most_probes, "{refused}");
        assert_eq!(asked().await - before, 1000 - refused);
        let output = greeter.output();
        assert!(output.lines().count() < 100, "{output}");
    }
}
