use std::net::SocketAddr;
use std::process::ExitCode;

use clap::Parser;
use halfopen_protocol::latency::Latency;
use halfopen_runtime::arguments::{parse_arguments, parse_listen};
use halfopen_runtime::descriptors::fit_to_descriptors;
use halfopen_runtime::executable::Executable;
use halfopen_runtime::process::exit_code;
use name_service::Settings;

#[derive(Parser)]
#[command(version, about = "Answers with a name, or misbehaves as its switch says")]
struct Arguments {
    /// Address to serve on
    #[arg(long, env = "HALFOPEN_LISTEN", default_value = "127.0.0.1:8081", value_parser = parse_listen)]
    listen: SocketAddr,

    /// How long an answer takes when it is well: 40ms, or a median and a 99th percentile as in 40ms..400ms
    #[arg(long, env = "HALFOPEN_LATENCY", default_value = "0s")]
    latency: Latency,

    #[command(flatten)]
    executable: Executable,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Arguments { listen, latency, executable } = parse_arguments();
    let start = async |listener, options, cluster| {
        let options = fit_to_descriptors(options, 1, |_| 0)?;
        name_service::start(listener, Settings { options, cluster, latency, seed: None }).await
    };
    exit_code(executable.run(listen, start).await)
}
