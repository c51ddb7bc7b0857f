//! One server, and the way to it.

use std::net::SocketAddr;
use std::sync::OnceLock;

use reqwest::header::{HOST, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};

use super::resolver::Resolver;
use super::{BaseUrl, Connector};

pub struct Origin {
    /// With the port to connect to.
    url: BaseUrl,
    host: HeaderValue,
    resolver: Resolver,
    connector: Connector,
    /// Made on first use: most replicas of a large fleet never ask each other.
    shared_client: OnceLock<Client>,
}

impl Origin {
    /// It is reached at `addresses`, under the name in `url`. With none, that is looked up each time.
    pub fn new(url: &BaseUrl, addresses: &[SocketAddr], connector: Connector) -> Self {
        Self {
            url: addresses.last().map_or(url.clone(), |address| url.with_port(address.port())),
            host: HeaderValue::from_str(url.host_header()).expect("a URL's host is ASCII"),
            resolver: Resolver(addresses.into()),
            connector,
            shared_client: OnceLock::new(),
        }
    }

    /// A client of its own, which keeps up to that many connections for other calls.
    pub fn client(&self, most_idle: usize) -> Client {
        let client = self.connector.client().dns_resolver(self.resolver.clone());
        client.pool_max_idle_per_host(most_idle).build().expect("its TLS is set up already")
    }

    pub fn request_on(&self, client: &Client, method: Method, path: &str) -> RequestBuilder {
        client.request(method, self.url.at(path)).header(HOST, &self.host)
    }

    pub fn request(&self, method: Method, path: &str, token: Option<&str>) -> RequestBuilder {
        let client = self.shared_client.get_or_init(|| self.client(usize::MAX));
        self.url.authorize(self.request_on(client, method, path), token)
    }
}
