//! name-service's replicas: which one gets a call, the call itself, and their switch.

pub mod call;
mod connections;
pub mod switch;

use std::sync::Arc;

use call::NameError;
use connections::Connections;
use halfopen_breaker::{Balancer, Outcome};

use crate::fleet::directory::Directory;
use crate::fleet::listing::Listing;

pub type NameBalancer = Balancer<Arc<Listing>>;

/// Gives the balancer the directory's replicas, now and whenever they change.
pub fn follow(directory: &Directory, balancer: NameBalancer) -> impl Future<Output = anyhow::Error> + use<> {
    let mut listings = directory.subscribe();
    balancer.set_replicas(listings.borrow_and_update().for_calls.clone());
    async move {
        loop {
            if let Err(ended) = listings.changed().await {
                return ended.into();
            }
            balancer.set_replicas(listings.borrow_and_update().for_calls.clone());
        }
    }
}

/// One worker's way to name-service.
pub struct Upstream {
    balancer: NameBalancer,
    connections: Connections,
}

impl Upstream {
    pub fn new(balancer: NameBalancer) -> Self {
        Self { balancer, connections: Connections::start() }
    }

    pub async fn fetch(&self) -> Result<String, NameError> {
        let classify = |reply: &Result<_, NameError>| {
            reply.as_ref().map_or_else(|error| error.tried, |_| Outcome::Success.into())
        };
        let send = async |replica: Arc<Listing>| call::fetch(&self.connections, &replica).await;
        let reply = self.balancer.call(send, classify).await;
        reply.unwrap_or_else(|| Err("name-service has no replicas".to_owned().into()))
    }
}
