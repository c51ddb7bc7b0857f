use std::future::pending;

use halfopen_breaker::{CallError, Policy, Refusal, State};

use crate::{Rig, TIMEOUT};

#[tokio::test(start_paused = true)]
async fn a_call_ends_at_the_timeout() {
    let rig = Rig::new(Policy::Adaptive);
    let started = tokio::time::Instant::now();
    assert_eq!(rig.breaker.call(pending::<Result<(), ()>>()).await, Err(CallError::TimedOut));
    assert_eq!((started.elapsed(), rig.breaker.snapshot().totals.timeout), (TIMEOUT, 1));
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_ignored() {
    let rig = Rig::new(Policy::Adaptive);
    let call = rig.breaker.call(pending::<Result<(), ()>>());
    assert!(tokio::time::timeout(TIMEOUT / 2, call).await.is_err());
    let snapshot = rig.breaker.snapshot();
    assert_eq!((snapshot.state, snapshot.in_flight, snapshot.totals.ignored), (State::Closed, 0, 1));
}

#[tokio::test]
async fn a_refused_call_is_never_started() {
    let rig = Rig::new(Policy::Adaptive);
    rig.breaker.force_open();
    let result: Result<(), CallError<()>> =
        tokio::spawn(async move { rig.breaker.call(async { panic!("started") }).await }).await.unwrap();
    assert_eq!(result, Err(CallError::Refused(Refusal::ForcedOpen)));
}
