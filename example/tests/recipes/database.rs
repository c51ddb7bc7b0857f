use deadpool_postgres::{Config, Pool, tokio_postgres::NoTls};
use halfopen_breaker::Breaker;

fn pool(url: String) -> anyhow::Result<Pool> {
    let options = Some("-c statement_timeout=2s".into());
    Ok(Config { url: Some(url), options, ..Config::new() }.create_pool(None, NoTls)?)
}

async fn count(breaker: &Breaker, pool: &Pool, query: &str) -> anyhow::Result<i64> {
    breaker.run(async { Ok(pool.get().await?.query_one(query, &[]).await?.get(0)) }).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL at DATABASE_URL"]
async fn a_query_that_is_dropped_does_not_go_on_running() {
    let (breaker, pool) = (crate::breaker(), pool(std::env::var("DATABASE_URL").unwrap()).unwrap());
    count(&breaker, &pool, "select count(*) from pg_sleep(600)").await.unwrap_err();
    let asleep = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    let has_ended = async { while count(&breaker, &pool, asleep).await.ok() != Some(0) {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), has_ended).await.unwrap();
}
