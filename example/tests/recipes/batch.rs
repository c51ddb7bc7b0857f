use futures_util::{StreamExt, stream};
use halfopen_breaker::Breaker;
use std::time::Duration;

async fn import(breaker: &Breaker, items: Vec<String>) -> Vec<anyhow::Result<()>> {
    let breaker = breaker.waiting(Duration::from_secs(300));
    stream::iter(items).map(|item| breaker.run(store(item))).buffer_unordered(32).collect().await
}

async fn store(url: String) -> anyhow::Result<()> {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(crate::client);
    Ok(CLIENT.get(url).send().await?.error_for_status().map(drop)?)
}

#[tokio::test]
async fn a_run_of_bad_items_costs_no_good_ones() {
    let url = crate::serve(axum::Router::new().route("/good", axum::routing::get(async || ()))).await;
    let item = |number| format!("{url}/{}", if (500..550).contains(&number) { "bad" } else { "good" });
    let results = import(&crate::breaker(), (0..2000).map(item).collect()).await;
    assert_eq!(results.iter().flatten().count(), 1950);
}
