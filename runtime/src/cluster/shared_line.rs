//! A setting that all of a service's pods share: every change is written to one line of a
//! ConfigMap, and only that line moves a pod's own setting.

use std::time::Duration;

use crate::{ApiError, Server};
use actix_web::http::StatusCode;
use halfopen_protocol::input::BadInput;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Cluster, StoredLine, View};

/// For the first reading, and for a line that was written to come back.
const READING_DEADLINE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(4);

/// What a pod made of the line.
pub enum Reading {
    Obeyed,
    /// Store this instead. Each restart would start `for=30s` afresh, so the first pod to see it
    /// writes its end in.
    Rewrite(String),
}

#[derive(Clone)]
pub struct SharedLine {
    cluster: Cluster,
    config_map: &'static str,
    problem: watch::Sender<Option<String>>,
}

impl SharedLine {
    /// Gives `obey` each reading of the line, which may be the same as the last. It waits briefly
    /// for the first, so that a new pod starts under the setting that is on.
    pub async fn follow(
        server: &mut Server,
        cluster: Cluster,
        config_map: &'static str,
        obey: impl Fn(&str) -> Result<Reading, BadInput> + Send + 'static,
    ) -> Self {
        let views = cluster.follow_line(server, config_map);
        let line = Self { cluster, config_map, problem: watch::Sender::new(None) };
        let mut first_reading = line.problem.subscribe();
        server.spawn(line.clone().keep_obeying(views, obey));
        timeout(READING_DEADLINE, first_reading.changed()).await.ok();
        line
    }

    /// Why this pod may not be following the line.
    pub fn problem(&self) -> Option<String> {
        self.problem.borrow().clone()
    }

    /// Stores the line, and waits for `in_force`, which completes once this pod has obeyed it.
    pub async fn set(&self, text: String, in_force: impl Future<Output = ()>) -> Result<(), ApiError> {
        let unavailable = |message| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message);
        self.write(StoredLine { text, version: None }).await.map_err(unavailable)?;
        timeout(READING_DEADLINE, in_force).await.map_err(|_| {
            let cause = self.problem().unwrap_or_else(|| "it may have been changed again".into());
            unavailable(format!("the change was stored but is not in force: {cause}"))
        })
    }

    async fn keep_obeying(
        self,
        mut views: watch::Receiver<View<StoredLine>>,
        obey: impl Fn(&str) -> Result<Reading, BadInput>,
    ) -> anyhow::Error {
        let mut bad_value = None;
        loop {
            // A line that could not be rewritten is tried again.
            let retry = if bad_value.is_some() { RETRY_PAUSE } else { Duration::MAX };
            if let Ok(Err(ended)) = timeout(retry, views.changed()).await {
                return ended.into();
            }
            let View { seen, problem } = views.borrow_and_update().clone();
            if let Some(StoredLine { text, version }) = seen {
                let found = match obey(&text) {
                    Ok(Reading::Obeyed) => None,
                    Ok(Reading::Rewrite(text)) => self.write(StoredLine { text, version }).await.err(),
                    Err(error) => Some(format!("ConfigMap {} is ignored: {error}", self.config_map)),
                };
                if let Some(found) = found.as_ref().filter(|_| found != bad_value) {
                    tracing::warn!("{found}");
                }
                bad_value = found;
            }
            self.problem.send_replace(problem.or(bad_value.clone()));
        }
    }

    async fn write(&self, line: StoredLine) -> Result<(), String> {
        let written = self.cluster.write_line(self.config_map, line).await;
        written.map_err(|cause| format!("cannot write ConfigMap {}: {cause}", self.config_map))
    }
}
