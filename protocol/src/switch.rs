//! The switch that makes name-service misbehave.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::input::{BadInput, Fields, Requested, SHARE, Share, Span, WHOLE_NUMBER, quoted};
use crate::line::{self, End, LONGEST};

pub const STATES: [&str; 7] = ["ok", "fail", "flaky", "slow", "hang", "overload", "crash"];

const LONGEST_DELAY: Span = Span::secs(60);
const LONGEST_NAME: usize = 300;
const CRASH_LASTS: Span = Span::secs(30);

/// What `/api/name` does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    Ok,
    Fail,
    Flaky {
        rate: f64,
    },
    Slow {
        delay: Duration,
        rate: f64,
    },
    Hang {
        rate: f64,
    },
    Overload {
        capacity: u32,
        queue: Queue,
    },
    Crash,
}

/// How an overloaded name-service works through its calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    InTurn,
    /// All at once, each of a random size.
    Shared,
}

impl Queue {
    fn named(name: &str) -> Result<Self, BadInput> {
        match &*name.to_lowercase().replace(['_', ' '], "-") {
            "in-turn" => Ok(Self::InTurn),
            "shared" => Ok(Self::Shared),
            _ => Err(BadInput(format!("queue must be in-turn or shared, not {}", quoted(name)))),
        }
    }
}

impl Fault {
    pub fn state(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Fail => "fail",
            Self::Flaky { .. } => "flaky",
            Self::Slow { .. } => "slow",
            Self::Hang { .. } => "hang",
            Self::Overload { .. } => "overload",
            Self::Crash => "crash",
        }
    }

    pub fn parameters(self) -> Vec<(&'static str, String)> {
        match self {
            Self::Ok | Self::Fail | Self::Crash => vec![],
            Self::Flaky { rate } | Self::Hang { rate } => vec![("rate", rate.to_string())],
            Self::Slow { delay, rate } => {
                vec![("delay", Span(delay).to_string()), ("rate", rate.to_string())]
            }
            Self::Overload { capacity, queue: Queue::InTurn } => vec![("capacity", capacity.to_string())],
            Self::Overload { capacity, queue: Queue::Shared } => {
                vec![("capacity", capacity.to_string()), ("queue", "shared".into())]
            }
        }
    }

    fn take(fields: &mut Fields) -> Result<Self, BadInput> {
        let rate = |fields: &mut Fields, default| -> Result<f64, BadInput> {
            Ok(fields.take("rate", SHARE, Share(0.0)..=Share(1.0))?.map_or(default, |share| share.0))
        };
        let state = fields.take_text("state").unwrap_or_default();
        Ok(match state.to_lowercase().as_str() {
            "ok" => Self::Ok,
            "fail" => Self::Fail,
            "flaky" => Self::Flaky { rate: rate(fields, 0.3)? },
            "slow" => Self::Slow {
                delay: fields.take_span("delay", LONGEST_DELAY)?.unwrap_or(Span::millis(600)).0,
                rate: rate(fields, 1.0)?,
            },
            "hang" => Self::Hang { rate: rate(fields, 1.0)? },
            "overload" => Self::Overload {
                capacity: fields.take("capacity", WHOLE_NUMBER, 1..=1_000_000)?.unwrap_or(100),
                queue: fields.take_text("queue").map_or(Ok(Queue::InTurn), |name| Queue::named(&name))?,
            },
            "crash" => Self::Crash,
            "" => return Err(BadInput(format!("state is missing; choose one of {}", STATES.join(", ")))),
            _ => {
                return Err(BadInput(format!(
                    "unknown state {}; choose one of {}",
                    quoted(&state),
                    STATES.join(", ")
                )));
            }
        })
    }
}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.state())?;
        self.parameters().iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

/// A request to move the switch.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub fault: Fault,
    /// Only the replica of this name has the fault.
    pub replica: Option<String>,
    pub lasts: Option<Duration>,
}

impl Change {
    /// The JSON body that asks for this change.
    pub fn to_body(&self) -> BTreeMap<&'static str, String> {
        let mut body = BTreeMap::from_iter(self.fault.parameters());
        body.insert("state", self.fault.state().into());
        body.extend(self.replica.clone().map(|replica| ("replica", replica)));
        body.extend(self.lasts.map(|lasts| ("for", Span(lasts).to_string())));
        body
    }

    pub fn starting(self, now: SystemTime) -> Setting {
        Setting { fault: self.fault, replica: self.replica, end: End::after(self.lasts, now) }
    }
}

impl Requested for Change {
    fn from_fields(mut fields: Fields) -> Result<Self, BadInput> {
        let fault = Fault::take(&mut fields)?;
        if fault == Fault::Ok {
            return fields.finish("ok", "no parameters").map(|()| fault.into());
        }
        let lasts = fields.take_span("for", LONGEST)?.or((fault == Fault::Crash).then_some(CRASH_LASTS));
        let replica = fields.take_text("replica").map(replica_name).transpose()?;
        let mut takes: Vec<_> = fault.parameters().into_iter().map(|(name, _)| name).collect();
        takes.extend(matches!(fault, Fault::Overload { queue: Queue::InTurn, .. }).then_some("queue"));
        takes.extend(["for", "replica"]);
        fields.finish(fault.state(), &takes.join(", "))?;
        Ok(Self { fault, replica, lasts: lasts.map(|span| span.0) })
    }

    /// The scenario is open to everyone; the harsher faults are not.
    fn needs_token(&self) -> bool {
        !matches!(self.fault, Fault::Ok | Fault::Fail)
    }
}

/// It has to stay one word of a line, and fit in a header.
fn replica_name(name: String) -> Result<String, BadInput> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_:[]".contains(c);
    if (1..=LONGEST_NAME).contains(&name.len()) && name.chars().all(is_plain) {
        return Ok(name);
    }
    Err(BadInput(format!("replica must be a name from the status, not {}", quoted(&name))))
}

/// The refusal of a `replica` that is none of `names`.
pub fn unknown_replica(replica: &str, names: &[&str]) -> BadInput {
    BadInput(format!("replica {} is not known; choose one of {}", quoted(replica), names.join(", ")))
}

impl From<Fault> for Change {
    fn from(fault: Fault) -> Self {
        Self { fault, replica: None, lasts: None }
    }
}

/// Where the switch stands. As text: `slow delay=600ms rate=1 replica=a until=2030-01-01T00:00:30.000Z`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    pub fault: Fault,
    pub replica: Option<String>,
    pub end: End,
}

impl Setting {
    /// `ok` if it has run out.
    pub fn at(self, now: SystemTime) -> Self {
        if self.end.has_come(now) { Self::default() } else { self }
    }

    pub fn fault_of(&self, replica: &str) -> Fault {
        let is_meant = self.replica.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(replica));
        if is_meant { self.fault } else { Fault::Ok }
    }

    pub fn without_end(&self) -> Self {
        Self { end: End::default(), ..self.clone() }
    }
}

impl Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fault.fmt(f)?;
        if let Some(replica) = &self.replica {
            write!(f, " replica={replica}")?;
        }
        self.end.fmt(f)
    }
}

/// One line of text: a state and its parameters.
#[derive(Clone, Debug, PartialEq)]
pub enum Line {
    Setting(Setting),
    /// It lasts `for` a time whose start the text does not give.
    Undated(Change),
}

/// A value can go without its name where its form tells, as in `slow 600ms` and `5% hang`.
pub fn fields_in(line: &str) -> Result<Fields, BadInput> {
    let is = |state| line.to_lowercase().contains(state);
    Fields::from_line(line, |word| match word {
        _ if Queue::named(word).is_ok() => Some("queue"),
        _ if word.starts_with(char::is_alphabetic) => Some("state"),
        _ if is("overload") && word.parse::<i64>().is_ok() => Some("capacity"),
        _ if word.parse::<Share>().is_ok() => Some("rate"),
        _ if word.parse::<Span>().is_ok() => Some(if is("slow") { "delay" } else { "for" }),
        _ => None,
    })
}

impl FromStr for Line {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let mut fields = fields_in(text)?;
        if fields.is_empty() {
            return Ok(Self::Setting(Setting::default()));
        }
        let end = line::take_until(&mut fields)?;
        let change = Change::from_fields(fields)?;
        Ok(match end {
            None if change.lasts.is_some() => Self::Undated(change),
            _ => Self::Setting(Setting { fault: change.fault, replica: change.replica, end: End(end) }),
        })
    }
}
