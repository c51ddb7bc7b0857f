//! One server, and the way to it.

use std::net::SocketAddr;
use std::sync::OnceLock;

use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use reqwest::header::{HOST, HeaderMap, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use tower::{BoxError, ServiceExt, service_fn};

use crate::resolver::Resolver;
use crate::{BaseUrl, Connection, Connector, readable};

pub struct Origin {
    /// With the port to connect to.
    url: BaseUrl,
    headers: HeaderMap,
    resolver: Resolver,
    connector: Connector,
    /// Made on first use: most replicas of a large fleet never ask each other.
    client: OnceLock<Client>,
}

impl Origin {
    /// It is reached at `addresses`, under the name in `url`. With none, that is looked up each time.
    pub fn new(url: &BaseUrl, addresses: &[SocketAddr], connector: Connector) -> Self {
        let mut headers = readable();
        headers.insert(HOST, HeaderValue::from_str(url.host_header()).expect("a URL's host is ASCII"));
        Self {
            url: addresses.last().map_or(url.clone(), |address| url.with_port(address.port())),
            headers,
            resolver: Resolver(addresses.into()),
            connector,
            client: OnceLock::new(),
        }
    }

    pub fn request(&self, method: Method, path: &str, token: Option<&str>) -> RequestBuilder {
        let client = self.client.get_or_init(|| {
            let client = self.connector.client().dns_resolver(self.resolver.clone());
            client.build().expect("its TLS is set up already")
        });
        self.url.authorize(client.request(method, self.url.at(path)).headers(self.headers.clone()), token)
    }

    /// Opens a connection for getting `path`.
    pub async fn connect(&self, path: &str) -> Result<Connection, BoxError> {
        let request = hyper::Request::try_from(self.request(Method::GET, path, None).build()?)?;
        let resolver = self.resolver.clone();
        let resolve = move |name: Name| resolver.clone().addresses(name.as_str().into());
        let mut tcp = HttpConnector::new_with_resolver(service_fn(resolve));
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let stream = HttpsConnector::from((tcp, self.connector.tls())).oneshot(request.uri().clone()).await?;
        Ok(Connection::over(stream, request).await?)
    }
}
