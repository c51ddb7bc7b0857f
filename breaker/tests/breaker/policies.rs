use std::time::Duration;

use halfopen_breaker::{Breaker, FailureRate, Outcome, Policy, State};

use crate::{Rig, TIMEOUT};

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[test]
fn the_scenario_holds_at_any_pace_and_any_number_of_times() {
    for pause in [0, 1, 30, 400, 999, 60_000].map(ms) {
        let rig = Rig::new(Policy::Adaptive);
        for _ in 0..50 {
            for (outcome, state) in [
                (Outcome::Success, State::Closed),
                (Outcome::Failure, State::Open),
                (Outcome::Success, State::Closed),
            ] {
                rig.clock.advance(pause);
                rig.call(outcome);
                assert_eq!(rig.state(), state, "with pauses of {pause:?}");
            }
        }
    }
}

fn waits_through_an_outage(rig: &Rig) -> Vec<Duration> {
    rig.trip();
    let probe = |_| {
        let wait = rig.wait();
        rig.sit_out_the_wait();
        rig.call(Outcome::Failure);
        wait
    };
    (0..40).map(probe).collect()
}

#[test]
fn waits_grow_to_a_cap_differ_between_replicas_and_start_small_again() {
    let [one, other] = [(); 2].map(|()| Rig::with(Breaker::builder(TIMEOUT)));
    let waits = waits_through_an_outage(&one);
    assert_eq!(waits[0], Duration::ZERO);
    assert!(waits[..12].is_sorted());
    assert!(waits[13..].iter().all(|wait| (ms(600)..=ms(800)).contains(wait)));
    assert_ne!(waits, waits_through_an_outage(&other));

    one.sit_out_the_wait();
    one.call(Outcome::Success);
    assert_eq!(one.state(), State::Closed);
    assert!(waits_through_an_outage(&one)[1] <= ms(10));
}

#[test]
fn classic_takes_its_three_settings() {
    let rig = Rig::new(Policy::Classic { failures: 2, wait: ms(700), probes: 2 });
    for outcome in [Outcome::Failure, Outcome::Success, Outcome::Timeout] {
        rig.call(outcome);
        assert_eq!(rig.state(), State::Closed);
    }
    rig.call(Outcome::Failure);
    assert_eq!(rig.wait(), ms(700));
    rig.sit_out_the_wait();
    let [first, second] = [(); 2].map(|()| rig.breaker.acquire().unwrap());
    first.record(Outcome::Success);
    assert!(rig.breaker.acquire().is_err());
    second.record(Outcome::Success);
    assert_eq!(rig.state(), State::Closed);
}

fn failure_rate(slow_call: Option<Duration>) -> Rig {
    Rig::new(Policy::FailureRate(FailureRate { min_calls: 4, slow_call, ..FailureRate::default() }))
}

#[test]
fn failure_rate_opens_at_its_share_of_enough_calls() {
    let rig = failure_rate(None);
    for outcome in [Outcome::Failure, Outcome::Success, Outcome::Success, Outcome::Success, Outcome::Failure]
    {
        rig.call(outcome);
        assert_eq!(rig.state(), State::Closed);
    }
    rig.call(Outcome::Failure);
    assert_eq!((rig.state(), rig.wait()), (State::Open, ms(5000)));
}

#[test]
fn failure_rate_forgets_old_failures() {
    for gap in [ms(4000), ms(3_600_000)] {
        let rig = failure_rate(None);
        for _ in 0..24 {
            rig.call(Outcome::Failure);
            rig.clock.advance(gap);
        }
        assert_eq!(rig.breaker.snapshot().entered.seq, 0);
    }
}

#[test]
fn failure_rate_counts_slow_calls() {
    for (takes, state) in [(ms(299), State::Closed), (ms(300), State::Open)] {
        let rig = failure_rate(Some(ms(300)));
        for _ in 0..4 {
            let permit = rig.breaker.acquire().unwrap();
            rig.clock.advance(takes);
            permit.record(Outcome::Success);
        }
        assert_eq!(rig.state(), state);
    }
}

#[test]
fn settings_that_cannot_work_are_named() {
    let usual = || Breaker::builder(TIMEOUT);
    let rate = |failure_rate, slow_call| {
        usual().policy(Policy::FailureRate(FailureRate { failure_rate, slow_call, ..FailureRate::default() }))
    };
    for (builder, message) in [
        (Breaker::builder(Duration::ZERO), "timeout must be from 1ms to 24h"),
        (Breaker::builder(Duration::MAX), "timeout must be from 1ms to 24h"),
        (usual().max_in_flight(0), "max_in_flight must be at least 1"),
        (
            usual().policy(Policy::Classic { failures: 0, wait: TIMEOUT, probes: 1 }),
            "failures must be at least 1",
        ),
        (rate(f64::NAN, None), "failure_rate must be above 0 and at most 1"),
        (rate(0.5, Some(TIMEOUT)), "slow_call must be shorter than timeout"),
    ] {
        assert_eq!(builder.build().unwrap_err().to_string(), message);
    }
}
