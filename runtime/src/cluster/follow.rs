//! Following objects in Kubernetes. kube's own watcher sets no deadline on its list, and keeps a
//! watch that has gone silent to itself.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::pin::pin;
use std::time::Duration;

use crate::Server;
use crate::client::cause;
use futures_util::TryStreamExt;
use halfopen_protocol::terminal::printable;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::View;

const ANSWER_DEADLINE: Duration = Duration::from_secs(4);
/// The API server ends each watch after this, which is how we know that a quiet one was alive.
const WATCH_LASTS: Duration = Duration::from_secs(10);
const SHORTEST_ROUND: Duration = Duration::from_secs(1);
const GONE: u16 = 410;

/// The objects by name.
pub type Objects<K> = BTreeMap<String, K>;

struct Follower<K, T> {
    api: Api<K>,
    selection: ListParams,
    digest: fn(&Objects<K>) -> T,
    view: watch::Sender<View<T>>,
    /// If the last watch opened and then failed, that the next one opens proves nothing.
    failed_once_open: bool,
}

/// Keeps a digest of the selected objects for as long as the server runs.
pub fn follow<K, T>(
    server: &mut Server,
    api: Api<K>,
    selection: ListParams,
    digest: fn(&Objects<K>) -> T,
) -> watch::Receiver<View<T>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
    T: Send + Sync + 'static,
{
    let (view, receiver) = watch::channel(View { seen: None, problem: None });
    let mut follower = Follower { api, selection, digest, view, failed_once_open: false };
    server.spawn(async move {
        loop {
            let began = Instant::now();
            match follower.list_and_watch().await {
                Ok(()) => sleep_until(began + SHORTEST_ROUND).await,
                Err(cause) => {
                    follower.report(Some(format!("cannot watch {}: {cause}", K::plural(&()))));
                    sleep(Duration::from_millis(fastrand::u64(2000..4000))).await;
                }
            }
        }
    });
    receiver
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned, T> Follower<K, T> {
    async fn list_and_watch(&mut self) -> Result<(), String> {
        let doubt_opening = std::mem::take(&mut self.failed_once_open);
        let list = within(ANSWER_DEADLINE, self.api.list(&self.selection)).await?;
        let version = list.metadata.resource_version.unwrap_or_default();
        let mut objects = list.items.into_iter().map(|object| (object.name_any(), object)).collect();
        self.publish(&objects);

        let selection = WatchParams {
            label_selector: self.selection.label_selector.clone(),
            field_selector: self.selection.field_selector.clone(),
            ..WatchParams::default().timeout(WATCH_LASTS.as_secs() as u32)
        };
        let mut events = pin!(within(ANSWER_DEADLINE, self.api.watch(&selection, &version)).await?);
        if !doubt_opening {
            self.report(None);
        }
        let watching = async {
            while let Some(event) = events.try_next().await? {
                match event {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        objects.insert(object.name_any(), object)
                    }
                    WatchEvent::Deleted(object) => objects.remove(&object.name_any()),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(status) if status.code == GONE => break,
                    WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
                };
                self.publish(&objects);
                self.report(None);
            }
            self.report(None);
            Ok(())
        };
        let watched = within(WATCH_LASTS + ANSWER_DEADLINE, watching).await;
        self.failed_once_open = watched.is_err();
        watched
    }

    fn publish(&self, objects: &Objects<K>) {
        self.view.send_modify(|view| view.seen = Some((self.digest)(objects)));
    }

    fn report(&self, problem: Option<String>) {
        if self.view.borrow().problem == problem {
            return;
        }
        match &problem {
            Some(problem) => tracing::warn!("{problem}"),
            None => tracing::info!("watching {} again", K::plural(&())),
        }
        self.view.send_modify(|view| view.problem = problem);
    }
}

/// Every wait on the API server goes through this, and every failure comes out with its cause.
pub async fn within<T>(deadline: Duration, call: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    let cause = match timeout(deadline, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            format!("the API server answered {}: {:.300}", status.code, status.message.trim())
        }
        Ok(Err(error)) => cause(&error),
        Err(_) => format!("the API server did not answer within {deadline:?}"),
    };
    Err(printable(&cause))
}
