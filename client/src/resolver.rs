//! From a host's name to its addresses.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use reqwest::dns::{Name, Resolve, Resolving};
use tokio::net::TcpSocket;

/// A host's addresses, those of IPv4 last: the one tried last gives the error, and having no IPv6
/// is the less likely cause.
pub async fn look_up(authority: &str) -> io::Result<Vec<SocketAddr>> {
    // With no descriptor to be had, the system's resolver says that the name is unknown.
    let found = tokio::net::lookup_host(authority).await;
    let mut addresses: Vec<_> = found.map_err(|error| TcpSocket::new_v4().err().unwrap_or(error))?.collect();
    addresses.sort_by_key(|address| (address.is_ipv4(), *address));
    addresses.dedup();
    Ok(addresses)
}

/// Gives these addresses for any name, or with none looks the name up.
#[derive(Clone, Default)]
pub(crate) struct Resolver(pub Arc<[SocketAddr]>);

impl Resolver {
    pub async fn addresses(self, host: String) -> io::Result<std::vec::IntoIter<SocketAddr>> {
        let addresses =
            if self.0.is_empty() { look_up(&format!("{host}:0")).await? } else { self.0.to_vec() };
        Ok(addresses.into_iter())
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let addresses = self.clone().addresses(name.as_str().into());
        Box::pin(async { Ok(Box::new(addresses.await?) as _) })
    }
}

/// Where to connect to reach a listener that may be on all interfaces.
pub fn dialable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        // Ours take IPv4 on [::] too, and not every host has an IPv6 loopback.
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}
