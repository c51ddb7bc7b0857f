//! This replica's breaker under a live change.

use std::sync::Arc;

use halfopen_breaker::{Breaker, Mode, State};
use halfopen_protocol::breaker::Live;
use halfopen_runtime::Server;
use halfopen_runtime::cluster::Cluster;
use halfopen_runtime::held::{Cause, Held, Standing};
use halfopen_runtime::marks::Marks;

pub async fn start(
    server: &mut Server,
    breaker: Breaker,
    cluster: Option<Cluster>,
) -> (Arc<Held<Live>>, Arc<Marks>) {
    let (none, marks) = (Live::none(breaker.snapshot().settings), Arc::new(Marks::new("policy")));
    marks.add(none.in_short());
    let chart = marks.clone();
    let on_change = move |before: &Live, Standing { timed, cause, .. }: &Standing<Live>| {
        let live = timed.value;
        // Forced first and freed last, so that no call slips through between the two.
        if live.mode != Mode::Auto {
            breaker.set_mode(live.mode);
        }
        if live.policy() != before.policy() {
            breaker.set_policy(live.policy()).expect("it has been checked");
        }
        breaker.set_mode(live.mode);
        if live.is_none() && *cause != Cause::RanOut && breaker.state() != State::Closed {
            breaker.reset();
        }
        if live != *before {
            chart.add(live.in_short());
            tracing::info!(
                seconds_left = timed.seconds_left(),
                "the breaker's setting is now {}",
                live.in_short()
            );
        }
    };
    let config_map = cluster.map(|cluster| (cluster, "greeting-service-breaker"));
    (Held::start(server, none, config_map, on_change).await, marks)
}
