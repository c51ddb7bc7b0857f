//! The breaker's flags and variables. The library reads their values, as it does a config file's.

use anyhow::anyhow;
use clap::builder::PossibleValuesParser;
use halfopen_breaker::config::Config;
use halfopen_breaker::{Breaker, Policy};
use halfopen_protocol::status::Service;
use halfopen_runtime::arguments::flag_and_variable;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Breaker")]
pub struct BreakerFlags {
    /// The longest that a whole call may take, a second try included [default: 1s]
    #[arg(long, env = "HALFOPEN_TIMEOUT")]
    timeout: Option<String>,

    #[command(flatten)]
    policy: PolicyFlags,

    /// The cap on calls in flight [default: 2048]
    #[arg(long, env = "HALFOPEN_MAX_IN_FLIGHT")]
    max_in_flight: Option<String>,

    /// The longest wait that a Retry-After header can ask for; 0s ignores it [default: 30s]
    #[arg(long, env = "HALFOPEN_MAX_RETRY_AFTER")]
    max_retry_after: Option<String>,
}

/// Those that can also be changed while it runs.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Breaker")]
pub struct PolicyFlags {
    /// The rule that opens and closes the breaker [default: adaptive]
    #[arg(long, env = "HALFOPEN_POLICY", ignore_case = true, value_parser = PossibleValuesParser::new(Policy::ALL.map(Policy::name)))]
    policy: Option<String>,

    /// classic: failures in a row that open it [default: 3]
    #[arg(long, env = "HALFOPEN_FAILURES")]
    failures: Option<String>,

    /// classic, failure-rate: how long it stays open [default: 5s]
    #[arg(long, env = "HALFOPEN_WAIT")]
    wait: Option<String>,

    /// classic, failure-rate: calls on trial, which must all succeed [default: 1]
    #[arg(long, env = "HALFOPEN_PROBES")]
    probes: Option<String>,

    /// failure-rate: the share of calls that opens it [default: 0.5]
    #[arg(long, env = "HALFOPEN_FAILURE_RATE")]
    failure_rate: Option<String>,

    /// failure-rate: how far back calls count [default: 10s]
    #[arg(long, env = "HALFOPEN_WINDOW")]
    window: Option<String>,

    /// failure-rate: with fewer calls in the window it stays closed [default: 20]
    #[arg(long, env = "HALFOPEN_MIN_CALLS")]
    min_calls: Option<String>,

    /// failure-rate: a success this slow counts as a failure [default: none]
    #[arg(long, env = "HALFOPEN_SLOW_CALL")]
    slow_call: Option<String>,
}

impl PolicyFlags {
    pub fn config(&self) -> Config {
        let flags = [
            ("policy", &self.policy),
            ("failures", &self.failures),
            ("wait", &self.wait),
            ("probes", &self.probes),
            ("failure_rate", &self.failure_rate),
            ("window", &self.window),
            ("min_calls", &self.min_calls),
            ("slow_call", &self.slow_call),
        ];
        with_flags(Config::default(), &flags)
    }
}

impl BreakerFlags {
    pub fn config(&self) -> Config {
        let flags = [
            ("timeout", &self.timeout),
            ("max_in_flight", &self.max_in_flight),
            ("max_retry_after", &self.max_retry_after),
        ];
        with_flags(self.policy.config(), &flags)
    }
}

fn with_flags(mut config: Config, flags: &[(&str, &Option<String>)]) -> Config {
    for (setting, value) in flags {
        if let Some(value) = value {
            config.set(setting, value).expect("each flag is named for a setting");
        }
    }
    config
}

/// Builds the breaker for name-service. An error names the flags and variables at fault.
pub fn build_breaker(config: &Config) -> anyhow::Result<Breaker> {
    let built = config.builder().and_then(|builder| builder.name(Service::Name.as_str()).build());
    built.map_err(|error| anyhow!(error.naming(flag_and_variable)))
}
