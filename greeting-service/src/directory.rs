//! Where the replicas of both services are: from settings and DNS, or from EndpointSlices.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use halfopen_protocol::input::quoted;
use halfopen_protocol::status::Service;
use halfopen_serving::Server;
use halfopen_serving::client::BaseUrl;
use halfopen_serving::cluster::{self, View};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use reqwest::{Client, RequestBuilder};
use tokio::sync::watch;

const LOOKUP_DEADLINE: Duration = Duration::from_millis(300);
const SERVICE_LABEL: &str = "kubernetes.io/service-name";

/// One `host:port` of `HALFOPEN_PEERS`.
#[derive(Clone, Debug)]
pub struct Peer(BaseUrl);

impl Peer {
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let parse = |word: &str| {
            let authority = word.trim_start_matches("http://").trim_end_matches('/');
            let has_port = authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let url = authority.parse().ok().filter(|_| has_port && !authority.contains(['/', '@', '#']));
            url.map(Self).ok_or_else(|| format!("expected host:port, not {}", quoted(word)))
        };
        text.split([',', ' ', '\t', '\r', '\n']).filter(|word| !word.is_empty()).map(parse).collect()
    }
}

impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self(address.into())
    }
}

/// A replica that ought to be there.
pub struct Listing {
    pub service: Service,
    pub pod: Option<String>,
    pub ready: bool,
    pub url: BaseUrl,
    /// The name that the address was found under, which a virtual host needs.
    host: Option<String>,
    /// Why its host has no address.
    pub unresolved: Option<String>,
}

impl Listing {
    fn at(service: Service, url: BaseUrl) -> Self {
        Self { service, pod: None, ready: true, url, host: None, unresolved: None }
    }

    pub fn get(&self, client: &Client, path: &str) -> RequestBuilder {
        self.host.iter().fold(client.get(self.url.at(path)), |request, host| request.header("host", host))
    }
}

pub struct Directory {
    peers: Vec<Peer>,
    name_url: BaseUrl,
    slices: Option<watch::Receiver<View<EndpointSlice>>>,
}

impl Directory {
    pub fn listed(peers: Vec<Peer>, name_url: BaseUrl) -> Self {
        Self { peers, name_url, slices: None }
    }

    pub fn in_cluster(server: &mut Server, client: kube::Client, name_url: BaseUrl) -> Self {
        let selection =
            watcher::Config::default().labels(&format!("{SERVICE_LABEL} in (greeting-service,name-service)"));
        Self {
            peers: Vec::new(),
            name_url,
            slices: Some(cluster::follow(server, Api::default_namespaced(client), selection)),
        }
    }

    pub fn problem(&self) -> Option<String> {
        self.slices.as_ref()?.borrow().problem.clone()
    }

    /// `None` outside a cluster, and until the API server has answered.
    pub fn pods(&self) -> Option<Vec<Listing>> {
        self.slices.as_ref()?.borrow().objects.as_deref().map(pods_in)
    }

    pub async fn listings(&self) -> Vec<Listing> {
        if let Some(pods) = self.pods() {
            return pods;
        }
        let peers = self.peers.iter().map(|peer| resolve(Service::Greeting, &peer.0));
        join_all(peers.chain([resolve(Service::Name, &self.name_url)])).await.into_iter().flatten().collect()
    }
}

async fn resolve(service: Service, url: &BaseUrl) -> Vec<Listing> {
    // A certificate is for the name, so an https host is asked as one.
    if url.is_https() {
        return vec![Listing::at(service, url.clone())];
    }
    let unresolved =
        |cause: String| vec![Listing { unresolved: Some(cause), ..Listing::at(service, url.clone()) }];
    let mut addresses: Vec<_> =
        match tokio::time::timeout(LOOKUP_DEADLINE, tokio::net::lookup_host(url.authority())).await {
            Ok(Ok(addresses)) => addresses.collect(),
            Ok(Err(error)) => return unresolved(error.to_string()),
            Err(_) => return unresolved("its host did not resolve in time".into()),
        };
    // A host with both kinds of address, such as localhost, is not twice as many replicas.
    if addresses.iter().any(SocketAddr::is_ipv4) {
        addresses.retain(SocketAddr::is_ipv4);
    }
    let listing = |address: SocketAddr| Listing {
        host: Some(url.authority()),
        ..Listing::at(service, url.with_ip(address.ip()))
    };
    addresses.into_iter().map(listing).collect()
}

fn pods_in(slices: &[Arc<EndpointSlice>]) -> Vec<Listing> {
    let of_slice = |slice: &EndpointSlice| {
        let label = slice.labels().get(SERVICE_LABEL)?;
        let service =
            [Service::Greeting, Service::Name].into_iter().find(|service| service.as_str() == label)?;
        let port = u16::try_from(slice.ports.as_ref()?.first()?.port?).ok()?;
        let pods = slice.endpoints.iter().filter_map(|endpoint| {
            let ip: IpAddr = endpoint.addresses.first()?.parse().ok()?;
            Some(Listing {
                pod: endpoint.target_ref.as_ref().and_then(|pod| pod.name.clone()),
                // Kubernetes says to read an unknown readiness as ready.
                ready: endpoint.conditions.as_ref().and_then(|conditions| conditions.ready).unwrap_or(true),
                ..Listing::at(service, SocketAddr::new(ip, port).into())
            })
        });
        Some(pods.collect::<Vec<_>>())
    };
    slices.iter().filter_map(|slice| of_slice(slice)).flatten().collect()
}
