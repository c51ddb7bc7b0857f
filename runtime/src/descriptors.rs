//! Making a process's limits fit the files that it may open.

use std::sync::Arc;

use anyhow::Context;
use tokio::sync::Semaphore;

use crate::Options;
use crate::server::most_accepted;

/// Standard streams, the main runtime, signals, and a few for DNS and the API server.
const FOR_THE_PROCESS: u32 = 16;
const FOR_A_SERVER: u32 = 3;
const FOR_A_WORKER: u32 = 5;
const FEWEST_CONNECTIONS: u32 = 2;

/// Each call in flight takes a descriptor at both ends, and many systems start a process at 1,024.
pub fn raise_descriptor_limit() -> anyhow::Result<u64> {
    rlimit::increase_nofile_limit(1 << 21).context("cannot raise the limit on open files")
}

/// Lowers the limit on connections, and says so, if this many servers could run out of descriptors.
/// Servers that are given the result share that limit. `outgoing` says how many descriptors the
/// calls made for a number of connections can take.
pub fn fit_to_descriptors(
    options: Options,
    servers: u32,
    outgoing: impl Fn(u32) -> u32,
) -> anyhow::Result<Options> {
    let available = raise_descriptor_limit()?;
    let idle = FOR_THE_PROCESS + servers * (FOR_A_SERVER + FOR_A_WORKER * u32::from(options.workers));
    let needed = |connections| u64::from(idle + most_accepted(connections) + outgoing(connections));
    let wanted = needed(options.max_connections);
    if wanted <= available {
        return Ok(options);
    }
    let fits = |connections: &u32| needed(*connections) <= available;
    let connections = (FEWEST_CONNECTIONS..=options.max_connections).rev().find(fits).with_context(|| {
        format!(
            "this process may open only {available} files, and needs at least {}; raise the hard limit (ulimit -Hn), or run fewer replicas or --workers",
            needed(FEWEST_CONNECTIONS)
        )
    })?;
    tracing::warn!(
        "this process may open only {available} files, so it takes {connections} connections at once; its settings need a hard limit (ulimit -Hn) of {wanted}"
    );
    let shared_slots = Some(Arc::new(Semaphore::new(connections as usize)));
    Ok(Options { max_connections: connections, shared_slots, ..options })
}
