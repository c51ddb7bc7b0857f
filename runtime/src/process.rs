//! What belongs to the whole process: its start, signals and the exit status.

use std::io::Write;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::time::Duration;

use crate::client::{Connector, dialable};
use anyhow::Context;
use halfopen_protocol::terminal::printable;
use tokio::signal::unix::{SignalKind, signal};

use crate::Running;
use crate::log::{Log, LogFlag, write_last_words};

/// The status that a shell gives a program that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Process")]
pub struct Process {
    #[command(flatten)]
    log: LogFlag,

    /// Ask the running service whether it is ready, and exit: a health check that needs no shell
    #[arg(long)]
    check_health: bool,
}

impl Process {
    /// Serves what `start` starts until a stop signal comes.
    pub async fn run(
        self,
        listen: SocketAddr,
        start: impl AsyncFnOnce(TcpListener) -> anyhow::Result<Running>,
    ) -> anyhow::Result<()> {
        if self.check_health {
            return check_health(listen).await;
        }
        let log = Log::start(self.log);
        let stop = stop_signal()?;
        let listener = crate::bind(listen).with_context(|| {
            format!("cannot listen on {listen}; choose another address with --listen (HALFOPEN_LISTEN)")
        })?;
        let service = start(listener).await?;
        log.count_dropped_lines_in(&service);
        service.serve_until(stop).await?;
        tracing::info!("stopped");
        Ok(())
    }
}

async fn check_health(listen: SocketAddr) -> anyhow::Result<()> {
    let client = Connector::plain().client().timeout(Duration::from_secs(2)).build()?;
    client.get(format!("http://{}/readyz", dialable(listen))).send().await?.error_for_status()?;
    Ok(())
}

/// Completes on SIGTERM or Ctrl-C. Both are caught from the moment that this is called.
/// A Ctrl-C after that ends the process at once.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tokio::spawn(async move {
            if interrupt.recv().await.is_some() {
                std::process::exit(INTERRUPTED);
            }
        });
    })
}

/// Prints an error with its causes on one line, and no backtrace.
pub fn exit_code(result: anyhow::Result<()>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let message = printable(&format!("{error:#}"));
            write_last_words(move || drop(writeln!(std::io::stderr(), "error: {message}")));
            ExitCode::FAILURE
        }
    }
}
