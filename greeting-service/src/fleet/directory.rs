//! Where the replicas of both services are: from settings and DNS, or from EndpointSlices. It is
//! kept up in the background, and publishes each change.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use halfopen_protocol::input::{is_plain_word, list_items, quoted};
use halfopen_protocol::status::Service;
use halfopen_runtime::Server;
use halfopen_runtime::client::{BaseUrl, Connector, look_up};
use halfopen_runtime::cluster::{Cluster, Pod, View};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::listing::{Listing, Place};

/// A host is looked up again after the first if anything has failed, and otherwise after both.
const LOOK_UP_AFTER: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));

/// One `host:port` of `HALFOPEN_PEERS`.
#[derive(Clone, Debug)]
pub struct Peer(BaseUrl);

impl Peer {
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let parse = |word: &str| {
            let authority = word.trim_start_matches("http://").trim_end_matches('/');
            let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let url = authority.parse().ok().filter(|_| has_port && !authority.contains(['/', '@', '#']));
            url.map(Self).ok_or_else(|| {
                if is_plain_word(word) {
                    format!("expected host:port, not {}", quoted(word))
                } else {
                    "expected host:port, with no https, password or path".into()
                }
            })
        };
        list_items(text).map(parse).collect()
    }
}

impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self(address.into())
    }
}

#[derive(Default)]
pub struct Listings {
    /// Both services, ready or not.
    pub all: Vec<Arc<Listing>>,
    /// The replicas of name-service that get calls. While they are in doubt its plain name is among
    /// them, so this is never empty.
    pub for_calls: Vec<Arc<Listing>>,
    /// Whether those are pods that follow one switch.
    pub share_a_config_map: bool,
    /// Why the lists may be out of date.
    pub problem: Option<String>,
}

#[derive(Clone)]
pub struct Directory(watch::Receiver<Arc<Listings>>);

impl Directory {
    pub fn start(
        server: &mut Server,
        name_urls: &[BaseUrl],
        peers: Vec<Peer>,
        cluster: Option<&Cluster>,
    ) -> anyhow::Result<Self> {
        let is_own = |url: &&BaseUrl| cluster.is_some_and(|cluster| is_own_service(url, cluster.namespace()));
        let own_service = name_urls.iter().find(is_own).cloned();
        let others = name_urls.iter().filter(|url| !is_own(url)).map(|url| (Service::Name, url.clone()));
        let hosts = others.chain(peers.into_iter().map(|peer| (Service::Greeting, peer.0)));
        let doubts = watch::Sender::new(());
        let mut sources = Sources {
            hosts: hosts
                .map(|(service, url)| Host::follow(server, service, url, doubts.subscribe()))
                .collect(),
            pods: cluster.map(|cluster| cluster.follow_pods(server)),
            own_service,
            connector: Connector::to(name_urls)?,
            own_port: server.instance.address.port(),
            doubts,
            next_id: 0,
        };
        let (publisher, directory) = watch::channel(Arc::new(sources.list(&Listings::default())));
        server.spawn(async move {
            loop {
                sources.changed().await;
                publisher.send_modify(|listings| *listings = Arc::new(sources.list(listings)));
            }
        });
        Ok(Self(directory))
    }

    pub fn now(&self) -> Arc<Listings> {
        self.0.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Listings>> {
        self.0.clone()
    }
}

/// `name-service`, with as much of `.NAMESPACE.svc.cluster.local` as was typed.
fn is_own_service(url: &BaseUrl, namespace: &str) -> bool {
    let labels = url.domain().map(|domain| domain.trim_end_matches('.').split('.'));
    labels.is_some_and(|labels| {
        labels.zip([Service::Name.as_str(), namespace, "svc"]).all(|(label, ours)| label == ours)
    })
}

/// A URL from the settings, and its addresses as last seen.
struct Host {
    by_name: Place,
    found: watch::Receiver<View<Vec<SocketAddr>>>,
}

impl Host {
    fn follow(server: &mut Server, service: Service, url: BaseUrl, mut doubts: watch::Receiver<()>) -> Self {
        let (publisher, found) = watch::channel(View { seen: None, problem: None });
        let (by_name, authority) = (Place::by_name(service, &url), url.authority());
        server.spawn(async move {
            while url.domain().is_some() {
                doubts.mark_unchanged();
                let found = look_up(&authority).await;
                // A lookup that fails takes away no replica that works.
                let seen = found.as_ref().ok().or(publisher.borrow().seen.as_ref()).cloned();
                let view = View { seen, problem: found.err().map(|error| error.to_string()) };
                publisher.send_if_modified(|last| std::mem::replace(last, view.clone()) != view);
                sleep(LOOK_UP_AFTER.0).await;
                if view.problem.is_none() {
                    timeout(LOOK_UP_AFTER.1, doubts.changed()).await.ok();
                }
            }
            std::future::pending().await
        });
        Self { by_name, found }
    }

    fn places(&self) -> Vec<Place> {
        let all = self.found.borrow().seen.clone().unwrap_or_default();
        let (v4, v6): (Vec<_>, Vec<_>) = all.into_iter().partition(SocketAddr::is_ipv4);
        // A host with both kinds of address, such as localhost, is not twice as many replicas: each is
        // reached at whichever of a pair works.
        let replicas = if v4.is_empty() { v6.len().max(1) } else { v4.len() };
        let pair = |number| [v6.get(number), v4.get(number)].into_iter().flatten().copied().collect();
        (0..replicas).map(|number| Place { addresses: pair(number), ..self.by_name.clone() }).collect()
    }
}

struct Sources {
    hosts: Vec<Host>,
    pods: Option<watch::Receiver<View<Vec<Pod>>>>,
    /// The URL that stands for name-service's pods.
    own_service: Option<BaseUrl>,
    own_port: u16,
    connector: Connector,
    doubts: watch::Sender<()>,
    next_id: u64,
}

impl Sources {
    async fn changed(&mut self) {
        let hosts = self.hosts.iter_mut().map(|host| Box::pin(host.found.changed()) as Changed);
        let pods = self.pods.iter_mut().map(|pods| Box::pin(pods.changed()) as Changed);
        // A source ends only with the server.
        if select_all(hosts.chain(pods)).await.0.is_err() {
            std::future::pending().await
        }
    }

    fn list(&mut self, before: &Listings) -> Listings {
        let pods = self.pods.as_ref().map(|pods| pods.borrow().clone());
        let View { seen, problem } = pods.unwrap_or(View { seen: None, problem: None });
        let mut all: Vec<_> = self.hosts.iter().flat_map(Host::places).collect();
        all.extend(seen.iter().flatten().filter_map(|pod| self.place_of(pod)));

        let in_doubt = self.hosts.iter().filter(|host| host.found.borrow().problem.is_some());
        let mut for_calls: Vec<_> = all.iter().chain(in_doubt.map(|host| &host.by_name)).cloned().collect();
        for_calls.retain(|place| place.service == Service::Name && place.ready);
        if let Some(url) = &self.own_service {
            let service = Place::by_name(Service::Name, url);
            if problem.is_some() || !for_calls.iter().any(|place| place.pod.is_some()) {
                for_calls.push(service.clone());
            }
            let is_unlisted = |pod: &Pod| pod.service == Service::Name && self.place_of(pod).is_none();
            all.extend(seen.as_ref().is_none_or(|pods| pods.iter().any(is_unlisted)).then_some(service));
        }

        let mut known: Vec<_> = before.all.iter().chain(&before.for_calls).cloned().collect();
        Listings {
            all: self.listings(all, &mut known),
            for_calls: self.listings(for_calls, &mut known),
            share_a_config_map: self.own_service.is_some() && self.hosts.is_empty(),
            problem,
        }
    }

    fn place_of(&self, pod: &Pod) -> Option<Place> {
        let wanted = match pod.service {
            Service::Greeting => self.own_port,
            Service::Name => self.own_service.as_ref()?.port(),
        };
        // The pods' ports need not be the Service's. If it has several and none matches, only it knows which is meant.
        let port = if let [only] = pod.ports[..] {
            only
        } else {
            *pod.ports.iter().find(|port| **port == wanted)?
        };
        let address = SocketAddr::new(pod.ip, port);
        let url = self.own_service.clone().filter(|_| pod.service == Service::Name).unwrap_or(address.into());
        Some(Place {
            service: pod.service,
            url,
            addresses: vec![address],
            pod: pod.name.clone(),
            ready: pod.ready,
        })
    }

    /// A place that is `known` keeps its listing, and with it its connections and its standing.
    fn listings(&mut self, places: Vec<Place>, known: &mut Vec<Arc<Listing>>) -> Vec<Arc<Listing>> {
        let mut listings = Vec::<Arc<Listing>>::new();
        for place in places {
            let listing = known.iter().find(|listing| listing.place == place).cloned().unwrap_or_else(|| {
                self.next_id += 1;
                known.push(Arc::new(Listing::new(
                    self.next_id,
                    place,
                    self.connector.clone(),
                    self.doubts.clone(),
                )));
                known[known.len() - 1].clone()
            });
            if !listings.iter().any(|listed| {
                listed.address == listing.address && listed.place.service == listing.place.service
            }) {
                listings.push(listing);
            }
        }
        listings
    }
}

type Changed<'a> = futures_util::future::BoxFuture<'a, Result<(), watch::error::RecvError>>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_namespaces_service_stands_for_the_pods() {
        let is_own = |host: &str| is_own_service(&host.parse().unwrap(), "demo");
        assert!(
            ["name-service:8080", "name-service.demo", "NAME-SERVICE.demo.svc.cluster.local.:80"]
                .into_iter()
                .all(is_own)
        );
        assert!(
            !["name-service.other", "name-service.demo.example", "names", "10.0.0.1"].into_iter().any(is_own)
        );
    }
}
