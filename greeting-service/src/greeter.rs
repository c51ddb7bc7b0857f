//! The pattern itself: call through the breaker, and fall back when that gives no name.

use std::cell::Cell;

use halfopen_breaker::{Breaker, CallError, Refusal, State};
use halfopen_runtime::calls::CallLog;

use crate::clients::Clients;
use crate::upstream::{NameBalancer, classify, fetch_name};

/// Each worker has one: its own connections, and everything else shared.
pub struct Greeter {
    pub breaker: Breaker,
    pub balancer: NameBalancer,
    pub clients: Clients,
    pub calls: CallLog,
}

pub struct Answer {
    /// The name to greet, or the reason to fall back.
    pub name: Result<String, &'static str>,
    pub was_probe: bool,
}

impl Greeter {
    pub async fn name(&self) -> Answer {
        let was_probe = Cell::new(false);
        let call = async {
            was_probe.set(self.breaker.state() == State::HalfOpen);
            fetch_name(&self.balancer, &self.clients).await
        };
        let name = self.breaker.call_with(call, |reply| classify(reply).outcome()).await;
        let name = name.map_err(|error| match error {
            CallError::Failed(error) => self.failed("error", &error.cause),
            CallError::TimedOut => self.failed("timeout", "no answer within the timeout"),
            CallError::Refused(Refusal::Limit { .. }) => "limit",
            CallError::Refused(_) => "open",
        });
        Answer { name, was_probe: was_probe.get() }
    }

    /// Logs a cause once for each outage.
    fn failed(&self, fallback: &'static str, cause: &str) -> &'static str {
        if self.calls.note_error(cause) {
            tracing::warn!(cause, "a call to name-service failed");
        }
        fallback
    }
}
