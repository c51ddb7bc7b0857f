//! The service that calls name-service through the breaker. Read `greeter.rs` first.

mod breaker_settings;
mod fleet;
mod greeter;
mod routes;
mod telemetry;
mod upstream;

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use actix_web::web::Data;
use fleet::control::Control;
use fleet::directory::Directory;
use fleet::report::Reporter;
use fleet::spread::{Peers, Turns};
use fleet::status::Gatherer;
use fleet::traffic::{Generator, most_unanswered};
use greeter::Greeter;
use halfopen_breaker::Breaker;
use halfopen_protocol::status::Service;
use halfopen_runtime::client::BaseUrl;
use halfopen_runtime::cluster::Cluster;
use halfopen_runtime::{Options, Running, Server};
use telemetry::Telemetry;
use telemetry::hystrix::Hystrix;
use telemetry::viewers::Viewers;
use upstream::Upstream;
use upstream::switch::Forwarder;

pub use breaker_settings::{BreakerFlags, PolicyFlags, build_breaker};
pub use fleet::directory::Peer;
pub use fleet::traffic::Arrivals;
pub use routes::endpoints;

const FORWARDS_AT_ONCE: u32 = 8;

pub struct Settings {
    pub breaker: Breaker,
    pub name_urls: Vec<BaseUrl>,
    pub peers: Vec<Peer>,
    /// Finds the replicas of both services, in place of `peers`, and keeps live changes.
    pub cluster: Option<Cluster>,
    pub options: Options,
}

impl Settings {
    /// A replica on its own, with default options.
    pub fn new(breaker: Breaker, name_urls: Vec<BaseUrl>) -> Self {
        Self { breaker, name_urls, peers: Vec::new(), cluster: None, options: Options::default() }
    }
}

/// The most connections that a replica opens while it serves this many, and knows of `others`.
pub fn outgoing_connections(breaker: &Breaker, others: usize, connections: u32) -> u32 {
    let calls = connections.min(breaker.snapshot().settings.max_in_flight);
    calls + others as u32 + connections.min(FORWARDS_AT_ONCE) + most_unanswered(connections)
}

pub async fn start(listener: TcpListener, settings: Settings) -> anyhow::Result<Running> {
    let Settings { breaker, name_urls, peers, cluster, options } = settings;
    let mut server = Server::new(Service::Greeting, listener, options)?;
    server.grace = breaker.timeout() + Duration::from_secs(2);
    let instance = server.instance.clone();

    let directory = Directory::start(&mut server, &name_urls, peers, cluster.as_ref())?;
    let balancer = breaker.balancer();
    server.spawn(upstream::follow(&directory, balancer.clone()));

    let telemetry = Telemetry::observing(&breaker);
    breaker.register_metrics(&instance.registry)?;
    telemetry::metrics::register(&instance.registry, balancer.clone())?;
    tracing::info_span!("greeting", replica = %instance.name).in_scope(|| breaker.log_episodes());
    let hystrix = Data::new(Hystrix::new(breaker.clone(), telemetry.clone()));
    let viewers = Data::new(Viewers::new(instance.options.max_connections / 2));

    let peers = Peers { directory: directory.clone(), instance: instance.clone() };
    let traffic = Arc::new(Generator::new(peers.clone(), breaker.timeout()));
    let control = Arc::new(Control::start(&mut server, breaker.clone(), peers, cluster).await);
    let reporter = Reporter {
        instance,
        breaker: breaker.clone(),
        balancer: balancer.clone(),
        telemetry: telemetry.clone(),
        control: control.clone(),
        traffic: traffic.clone(),
    };
    let gatherer = Arc::new(Gatherer::new(reporter, directory.clone()));
    let forwarder =
        Data::new(Forwarder { directory, gatherer: gatherer.clone(), turns: Turns::new(FORWARDS_AT_ONCE) });

    server.start(endpoints, move |config| {
        let upstream = Upstream::new(balancer.clone());
        config
            .app_data(Data::new(Greeter { breaker: breaker.clone(), upstream, telemetry: telemetry.clone() }))
            .app_data(Data::from(gatherer.clone()))
            .app_data(Data::from(control.clone()))
            .app_data(Data::from(traffic.clone()))
            .app_data(forwarder.clone())
            .app_data(hystrix.clone())
            .app_data(viewers.clone());
    })
}
