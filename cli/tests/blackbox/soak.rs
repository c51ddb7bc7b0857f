#![cfg(target_os = "linux")]

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::rig::*;

const RATE: u32 = 300;
const MINUTES: usize = 10;
const FAULTS: [&str; 10] = [
    "ok",
    "ok",
    "fail",
    "flaky",
    "slow",
    "slow&delay=2s&rate=0.2",
    "hang",
    "hang&rate=0.1",
    "overload",
    "kill",
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes ten minutes: make soak"]
async fn ten_minutes_of_random_faults_leave_no_mark() {
    let listen = format!("--listen 127.0.0.1:{}", free_port());
    let mut names = Program::names(&listen).await;
    let greeter = Program::greeter(&names.url, "").await;
    let (idle_descriptors, load, mut rng) =
        (greeter.descriptors(), Load::start(&greeter, RATE), fastrand::Rng::with_seed(1));

    let mut peaks = Vec::new();
    for minute in 1..=MINUTES {
        let (ends, mut memory, mut descriptors) = (Instant::now() + Duration::from_secs(60), 0.0_f64, 0);
        while Instant::now() < ends {
            let fault = rng.choice(FAULTS).unwrap();
            if fault == "kill" {
                names.kill().await
            } else {
                names.switch(fault).await
            }
            sleep(Duration::from_millis(rng.u64(500..5000))).await;
            if fault == "kill" {
                names = Program::names(&listen).await;
            }
            (memory, descriptors) =
                (memory.max(greeter.resident_mib()), descriptors.max(greeter.descriptors()));
        }
        println!("minute {minute}: at most {memory:.1} MiB and {descriptors} descriptors");
        peaks.push(memory);
    }
    names.switch("ok").await;
    until("it closes", async || greeter.state().await == "closed").await;
    let tally = load.finish().await;
    println!("{tally:?}");

    let totals = greeter.breaker().await["totals"].take();
    let counted: u64 = totals.as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum();
    assert_eq!(
        (tally.errors, counted, &totals["success"]),
        (0, tally.real + tally.fallbacks, &tally.real.into())
    );
    assert!(tally.slowest <= Duration::from_millis(1250));
    assert!(peaks[MINUTES - 1] <= peaks[MINUTES / 2 - 1] * 1.15, "memory grew: {peaks:?}");
    until("the descriptors are closed", async || greeter.descriptors() <= idle_descriptors + 10).await;
    assert_eq!(greeter.state().await, "closed");
}
