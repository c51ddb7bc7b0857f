//! One replica that ought to be there, and the way to it.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use halfopen_protocol::NotReached;
use halfopen_protocol::status::Service;
use halfopen_runtime::client::{BaseUrl, Connector, Origin};
use tokio::sync::watch;

/// What was found of a replica.
#[derive(Clone, PartialEq)]
pub struct Place {
    pub service: Service,
    /// As it was given, with the name that a certificate or a virtual host needs.
    pub url: BaseUrl,
    /// Where to connect, the last being the one to show. With none, the name is looked up each time.
    pub addresses: Vec<SocketAddr>,
    pub pod: Option<String>,
    pub ready: bool,
}

impl Place {
    pub fn by_name(service: Service, url: &BaseUrl) -> Self {
        Self { service, url: url.clone(), addresses: Vec::new(), pod: None, ready: true }
    }
}

pub struct Listing {
    pub id: u64,
    pub place: Place,
    /// `host:port`, which is safe to show.
    pub address: String,
    pub origin: Origin,
    has_answered: AtomicBool,
    doubts: watch::Sender<()>,
}

impl Listing {
    pub fn new(id: u64, place: Place, connector: Connector, doubts: watch::Sender<()>) -> Self {
        Self {
            id,
            address: place.addresses.last().map_or(place.url.authority(), ToString::to_string),
            origin: Origin::new(&place.url, &place.addresses, connector),
            place,
            has_answered: AtomicBool::new(false),
            doubts,
        }
    }

    pub fn name(&self) -> &str {
        self.place.pod.as_deref().unwrap_or(&self.address)
    }

    pub fn not_reached(&self, error: impl Display) -> NotReached {
        NotReached { replica: self.name().into(), error: error.to_string() }
    }

    /// After a failure, it may have moved.
    pub fn doubt_address(&self) {
        self.doubts.send_replace(());
    }

    pub fn note_answer(&self) {
        // Read first, so that workers do not take its cache line from each other.
        if !self.has_answered() {
            self.has_answered.store(true, Relaxed);
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }
}

impl PartialEq for Listing {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}
