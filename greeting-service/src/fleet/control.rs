//! Live changes to the breaker: one setting, which holds on every replica.

use std::sync::Arc;
use std::time::SystemTime;

use halfopen_breaker::Breaker;
use halfopen_protocol::breaker::{Change, Setting};
use halfopen_protocol::{BREAKER_HEADER, NotReached};
use halfopen_runtime::cluster::{Cluster, SharedLine};
use halfopen_runtime::{ApiError, Server};
use reqwest::Method;

use super::live::Live;
use super::spread::{Asker, Peers, Turns, until_all_have};

const CONFIG_MAP: &str = "greeting-service-breaker";
const PATH: &str = "/api/breaker";

pub struct Control {
    pub live: Arc<Live>,
    store: Option<SharedLine>,
    peers: Peers,
    /// One at a time, since each change builds on the last.
    turns: Turns,
}

impl Control {
    pub async fn start(
        server: &mut Server,
        breaker: Breaker,
        peers: Peers,
        cluster: Option<Cluster>,
    ) -> Self {
        let live = Arc::new(Live::new(breaker));
        server.spawn(live.clone().end_changes_on_time());
        let store = match cluster {
            Some(cluster) => {
                let live = live.clone();
                Some(SharedLine::follow(server, cluster, CONFIG_MAP, move |line| live.obey(line)).await)
            }
            None => None,
        };
        Self { live, store, peers, turns: Turns::new(1) }
    }

    pub fn problem(&self) -> Option<String> {
        self.store.as_ref()?.problem()
    }

    pub async fn change(&self, change: Change, asker: Asker<'_>) -> Result<Vec<NotReached>, ApiError> {
        let Asker::User { token } = asker else {
            let setting = self.live.after(&change)?;
            self.live.update(|_| setting);
            return Ok(Vec::new());
        };
        let _turn = self.turns.take().await?;
        let setting = self.live.after(&change)?;
        if let Some(store) = &self.store {
            return self.store(store, setting).await;
        }
        self.live.update(|_| setting);
        let body = serde_json::json!(setting.as_change(SystemTime::now()).to_body());
        Ok(self.peers.pass_on(Method::PUT, PATH, Some(body), token).await)
    }

    pub async fn reset(&self, asker: Asker<'_>) -> Result<Vec<NotReached>, ApiError> {
        let Asker::User { token } = asker else {
            self.live.reset();
            return Ok(Vec::new());
        };
        let _turn = self.turns.take().await?;
        if let Some(store) = &self.store {
            self.store(store, Setting::default()).await?;
        }
        // A line that was empty already would close no breaker, so the peers are told in any case.
        self.live.reset();
        Ok(self.peers.pass_on(Method::DELETE, PATH, None, token).await)
    }

    async fn store(&self, store: &SharedLine, setting: Setting) -> Result<Vec<NotReached>, ApiError> {
        store.set(setting.to_string(), self.live.reaches(setting)).await?;
        Ok(until_all_have(&self.peers.all(), PATH, BREAKER_HEADER, Some(&setting.to_string())).await)
    }
}
