use axum::{Router, error_handling::HandleErrorLayer, http::StatusCode};
use halfopen_breaker::{Breaker, Outcome, tower::BreakerLayer};

fn shedding(routes: Router, breaker: Breaker) -> Router {
    let busy = HandleErrorLayer::new(async |_| StatusCode::SERVICE_UNAVAILABLE);
    routes.layer((busy, BreakerLayer::new(breaker).classify(Outcome::of)))
}

mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use axum::body::Body;
    use axum::http::Request;
    use axum::routing::get;
    use tokio::task::JoinSet;
    use tokio::time::sleep;
    use tower::ServiceExt;

    use super::*;

    /// The 200s among 2,000 calls, 5 ms apart.
    async fn successes(path: impl Fn(u32) -> &'static str) -> usize {
        let worker = Arc::new(tokio::sync::Mutex::new(()));
        let work = async move || {
            let _turn = worker.lock().await;
            sleep(Duration::from_millis(10)).await;
        };
        let routes = Router::new().route("/well", get(async || ())).route("/slow", get(work));
        let routes = routes.route("/broken", get(async || StatusCode::INTERNAL_SERVER_ERROR));
        let (routes, mut calls) = (shedding(routes, crate::breaker()), JoinSet::new());
        for number in 0..2000 {
            calls.spawn(routes.clone().oneshot(Request::get(path(number)).body(Body::empty()).unwrap()));
            sleep(Duration::from_millis(5)).await;
        }
        calls.join_all().await.iter().flatten().filter(|response| response.status() == 200).count()
    }

    #[tokio::test(start_paused = true)]
    async fn it_sheds_overload_and_a_broken_route_does_not_shut_the_others() {
        assert_eq!(successes(|number| if number % 20 == 19 { "/well" } else { "/broken" }).await, 100);
        assert!(successes(|_| "/slow").await > 900);
    }
}
