use std::sync::Arc;

use halfopen_protocol::input::{Span, span_within};
use tokio::sync::Semaphore;

use crate::access::{Hosts, Token};

/// The settings that both services share.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Options {
    /// Threads that serve requests
    #[arg(long, env = "HALFOPEN_WORKERS", default_value_t = Self::default().workers, value_parser = clap::value_parser!(u16).range(1..=256))]
    pub workers: u16,

    /// Bearer token needed for every change other than ok and fail
    #[arg(long, env = "HALFOPEN_TOKEN", default_value = "", hide_default_value = true)]
    pub token: Token,

    /// Public host names under which a browser may make changes over plain http; *.example.com covers a domain
    #[arg(long, env = "HALFOPEN_ALLOWED_HOSTS", value_name = "HOST,...")]
    pub allowed_hosts: Vec<Hosts>,

    /// Open connections beyond which requests get a 503; half may be websockets or streams
    #[arg(long, env = "HALFOPEN_MAX_CONNECTIONS", default_value_t = Self::default().max_connections, value_parser = clap::value_parser!(u32).range(2..=1_000_000))]
    pub max_connections: u32,

    /// How long to keep serving after a stop signal, while readiness fails
    #[arg(long, env = "HALFOPEN_DRAIN", default_value_t = Self::default().drain, value_parser = |text: &str| span_within(text, Span::secs(0)..=Span::secs(300)))]
    pub drain: Span,

    /// For servers in one process that must stay within `max_connections` together.
    #[arg(skip)]
    pub shared_slots: Option<Arc<Semaphore>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            workers: 2,
            token: Token::default(),
            allowed_hosts: Vec::new(),
            max_connections: 10_000,
            drain: Span::secs(0),
            shared_slots: None,
        }
    }
}
