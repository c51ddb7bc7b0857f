//! Protects a call to a price service that goes away and comes back.

use std::time::Duration;

use halfopen_breaker::{Breaker, CallError, Outcome, State};

#[derive(Debug)]
enum PriceError {
    UnknownItem,
    Unavailable,
}

/// Stands for your HTTP, gRPC or database call.
async fn fetch_price(item: &str, service_is_up: bool) -> Result<u32, PriceError> {
    match item {
        _ if !service_is_up => Err(PriceError::Unavailable),
        "tea" => Ok(3),
        _ => Err(PriceError::UnknownItem),
    }
}

fn classify(result: &Result<u32, PriceError>) -> Outcome {
    match result {
        Ok(_) => Outcome::Success,
        Err(PriceError::UnknownItem) => Outcome::Ignored,
        Err(PriceError::Unavailable) => Outcome::Failure,
    }
}

async fn price_label(breaker: &Breaker, item: &str, service_is_up: bool) -> String {
    match breaker.call_with(fetch_price(item, service_is_up), classify).await {
        Ok(price) => format!("{item}: {price}"),
        Err(CallError::Failed(PriceError::UnknownItem)) => format!("{item}: not sold here"),
        Err(_) => format!("{item}: ask at the till"),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let breaker = Breaker::builder(Duration::from_millis(500)).build()?;

    let (_, mut transitions) = breaker.subscribe();
    for (item, service_is_up) in [("tea", true), ("gold", true), ("tea", false), ("tea", true)] {
        println!("{}", price_label(&breaker, item, service_is_up).await);
        while let Ok(transition) = transitions.try_recv() {
            println!("  now {}: {}", transition.state, transition.reason);
        }
    }
    assert_eq!(breaker.snapshot().transitions(State::HalfOpen, State::Closed), 1);
    Ok(())
}
