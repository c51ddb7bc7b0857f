//! The switch in a cluster: every change is written to a ConfigMap, and only the ConfigMap moves
//! a replica's switch.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use actix_web::http::StatusCode;
use halfopen_protocol::switch::{Line, Setting};
use halfopen_serving::client::root_cause;
use halfopen_serving::cluster::{self, View};
use halfopen_serving::{ApiError, Server};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::switch::Switch;

const NAME: &str = "name-service-switch";
const KEY: &str = "state";
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct ConfigMapStore {
    api: Api<ConfigMap>,
    switch: Arc<Switch>,
    problem: watch::Sender<Option<String>>,
}

impl ConfigMapStore {
    /// Waits briefly for the first reading, so that a new pod starts under the fault that is on.
    pub async fn follow(server: &mut Server, client: kube::Client, switch: Arc<Switch>) -> Self {
        let store = Self { api: Api::default_namespaced(client), switch, problem: watch::Sender::new(None) };
        let views = cluster::follow(
            server,
            store.api.clone(),
            watcher::Config::default().fields(&format!("metadata.name={NAME}")),
        );
        let mut first_reading = store.problem.subscribe();
        server.spawn(store.clone().obey(views));
        timeout(PATIENCE, first_reading.changed()).await.ok();
        store
    }

    pub fn problem(&self) -> Option<String> {
        self.problem.borrow().clone()
    }

    /// Returns once the setting is in force here.
    pub async fn set(&self, setting: Setting) -> Result<(), ApiError> {
        self.write(setting, None)
            .await
            .map_err(|problem| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, problem))?;
        timeout(PATIENCE, self.switch.reaches(setting)).await.map_err(|_| {
            let cause = self.problem().unwrap_or_else(|| "it may have been changed again".into());
            ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the change was stored but is not in force: {cause}"),
            )
        })
    }

    async fn obey(self, mut views: watch::Receiver<View<ConfigMap>>) -> anyhow::Error {
        let mut bad_value = None;
        loop {
            // A value that could not be dated is tried again.
            let retry = if bad_value.is_some() { PATIENCE * 2 } else { Duration::MAX };
            if let Ok(Err(ended)) = timeout(retry, views.changed()).await {
                return ended.into();
            }
            let View { objects, problem } = views.borrow_and_update().clone();
            if let Some(objects) = objects {
                let found = self.apply(objects.first().map(AsRef::as_ref)).await.err();
                if let Some(found) = found.as_ref().filter(|_| found != bad_value) {
                    tracing::warn!("{found}");
                }
                bad_value = found;
            }
            self.problem.send_replace(problem.or(bad_value.clone()));
        }
    }

    async fn apply(&self, stored: Option<&ConfigMap>) -> Result<(), String> {
        let text = stored.and_then(|map| map.data.as_ref()?.get(KEY)).map_or("", String::as_str);
        match text.parse().map_err(|error| format!("ConfigMap {NAME} is ignored: {error}"))? {
            Line::Setting(setting) => self.switch.set(setting, "the ConfigMap says so"),
            // Each restart would start `for=30s` afresh, so the first pod to see it writes its end in.
            Line::Undated(change) => {
                let version = stored.and_then(|map| map.metadata.resource_version.as_deref());
                self.write(change.starting(SystemTime::now()), version).await?;
            }
        }
        Ok(())
    }

    /// With a `version`, it leaves a ConfigMap that has changed since then alone.
    async fn write(&self, setting: Setting, version: Option<&str>) -> Result<(), String> {
        let patch = Patch::Apply(serde_json::json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": NAME, "resourceVersion": version},
            "data": {KEY: setting.to_string()},
        }));
        let cause =
            match timeout(PATIENCE, self.api.patch(NAME, &PatchParams::apply("halfopen").force(), &patch))
                .await
            {
                Ok(Ok(_)) => return Ok(()),
                Ok(Err(kube::Error::Api(status))) if version.is_some() && status.code == 409 => return Ok(()),
                Ok(Err(error)) => root_cause(&error),
                Err(_) => "the API server did not answer".into(),
            };
        Err(format!("cannot write ConfigMap {NAME}: {cause}"))
    }
}
