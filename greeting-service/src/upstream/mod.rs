//! name-service's replicas: which one gets a call, the call itself, and their switch.

pub mod call;
mod clients;
pub mod switch;

use std::cell::Cell;
use std::sync::Arc;

use call::NameError;
use clients::Clients;
use halfopen_breaker::{Balancer, Outcome, Tried};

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
    clients: Clients,
}

impl Upstream {
    pub fn new(balancer: NameBalancer) -> Self {
        Self { balancer, clients: Clients::default() }
    }

    pub async fn fetch(&self) -> Result<String, NameError> {
        let classify = |reply: &Result<_, NameError>| {
            reply.as_ref().map_or_else(|error| error.tried, |_| Outcome::Success.into())
        };
        let lost_a_connection = Cell::new(false);
        let send = async |replica: Arc<Listing>| {
            let mut lent = if lost_a_connection.get() {
                Clients::lend_a_new_connection(&replica)
            } else {
                self.clients.lend(&replica)
            };
            let reply = call::fetch(&lent).await;
            lent.went_well = reply.is_ok();
            lost_a_connection.set(classify(&reply) == Tried::ConnectionLost);
            reply
        };
        let reply = self.balancer.call(send, classify).await;
        reply.unwrap_or_else(|| Err("name-service has no replicas".to_owned().into()))
    }
}
