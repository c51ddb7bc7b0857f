use halfopen_protocol::Spread;
use halfopen_protocol::input::{Fields, Requested};
use halfopen_protocol::switch::{Change, STATES, fields_in};

use crate::deployment::{Deployment, Target};
use crate::output::{self, for_another};

#[derive(clap::Args)]
pub struct Arguments {
    /// ok, fail, flaky, slow, hang, overload or crash, with any parameters: slow 600ms, flaky 30%,
    /// hang rate=0.5. Without it, it shows the switch
    #[arg(value_name = "FAULT", value_parser = word)]
    state: Vec<String>,

    /// flaky, slow, hang: the share of calls, as 0.3 or 30% [default: 0.3 for flaky, otherwise 1]
    #[arg(long, requires = "state", allow_negative_numbers = true)]
    rate: Option<String>,

    /// slow: how long [default: 600ms]
    #[arg(long, requires = "state")]
    delay: Option<String>,

    /// overload: calls served a second [default: 100]
    #[arg(long, requires = "state", allow_negative_numbers = true)]
    capacity: Option<String>,

    /// overload: in-turn, or shared to work on all calls at once [default: in-turn]
    #[arg(long, requires = "state")]
    queue: Option<String>,

    /// End the fault after this long [default: 30s for crash, otherwise never]
    #[arg(long = "for", value_name = "DURATION", requires = "state")]
    lasts: Option<String>,

    /// Only this replica, named as in the status, has the fault
    #[arg(long, value_name = "NAME", requires = "state")]
    replica: Option<String>,

    /// Print the answer as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

/// Refused here, a stray word is not repeated: it may be half of a token.
fn word(text: &str) -> Result<String, String> {
    let state = fields_in(text).map(|mut fields| fields.take_text("state"));
    match state {
        Ok(state) if state.as_ref().is_none_or(|state| STATES.contains(&&*state.to_lowercase())) => {
            Ok(text.into())
        }
        _ => Err(format!("expected one of {}, a value or name=value", STATES.join(", "))),
    }
}

pub async fn run(
    Arguments { state, rate, delay, capacity, queue, lasts, replica, json, target }: Arguments,
) -> anyhow::Result<()> {
    let flags = [
        ("rate", rate),
        ("delay", delay),
        ("capacity", capacity),
        ("queue", queue),
        ("for", lasts),
        ("replica", replica),
    ];
    let flags = flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let fields = Fields::new(fields_in(&state.join(" "))?.into_rest().chain(flags))?;
    let change = (!state.is_empty()).then(|| Change::from_fields(fields)).transpose()?;

    let Spread { in_force: setting, not_reached } = Deployment::new(target)?.switch(change.as_ref()).await?;
    let (line, seconds_left) = (setting.without_end().to_string(), setting.end.seconds_left());
    let in_force = serde_json::json!({
        "state": setting.fault.state(), "fault": line, "replica": setting.replica, "seconds_left": seconds_left,
    });
    output::print_change(&Spread { in_force, not_reached }, json, line + &for_another(seconds_left))
}
