//! What both services need in order to run: serving, outgoing calls and Kubernetes.

pub mod access;
pub mod arguments;
pub mod calls;
pub mod client;
pub mod cluster;
mod connection;
pub mod descriptors;
mod endpoint;
mod every_request;
pub mod held;
mod instance;
pub mod log;
pub mod marks;
mod options;
pub mod process;
pub mod request;
mod server;

pub use endpoint::Endpoint;
pub use instance::Instance;
pub use options::Options;
pub use request::ApiError;
pub use server::{Running, Server, bind};

/// How much of the past is kept: a minute, and a margin for the page's polling.
pub const HISTORY_SECONDS: u64 = 62;
