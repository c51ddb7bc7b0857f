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
pub struct Resolver(pub Arc<[SocketAddr]>);

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let given = self.0.to_vec();
        Box::pin(async move {
            let addresses =
                if given.is_empty() { look_up(&format!("{}:0", name.as_str())).await? } else { given };
            Ok(Box::new(addresses.into_iter()) as _)
        })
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
