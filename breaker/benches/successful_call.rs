//! The cost of one successful call, beside failsafe's default breaker.

use std::hint::black_box;
use std::time::{Duration, Instant};

use failsafe::CircuitBreaker;
use halfopen_breaker::{Breaker, Outcome};

const CALLS: u32 = 2_000_000;
const RUNS: usize = 9;

/// Nanoseconds that a call takes its thread while `threads` share the breaker.
fn time(threads: usize, call: &(impl Fn() + Sync)) -> f64 {
    let started = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| (0..CALLS).for_each(|_| call()));
        }
    });
    started.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
}

fn median(mut runs: [f64; RUNS]) -> f64 {
    runs.sort_by(f64::total_cmp);
    runs[RUNS / 2]
}

fn main() {
    let ours = Breaker::builder(Duration::from_secs(1)).build().unwrap();
    let theirs = failsafe::Config::new().build();
    let call_ours = || ours.acquire().unwrap().record(black_box(Outcome::Success));
    let call_theirs = || theirs.call(|| black_box(Ok::<(), ()>(()))).unwrap();
    for threads in [1, 2] {
        let runs = [(); RUNS].map(|()| (time(threads, &call_ours), time(threads, &call_theirs)));
        let (ours, theirs) = (median(runs.map(|run| run.0)), median(runs.map(|run| run.1)));
        println!("A successful call, {threads} thread(s): {ours:.0} ns; failsafe {theirs:.0} ns");
    }
}
