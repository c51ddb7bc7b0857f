//! How long name-service takes when it is well.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use crate::input::{BadInput, Span};

const LONGEST: Span = Span::secs(60);
/// The 99th percentile of a normal distribution, in standard deviations.
const P99_DEVIATIONS: f64 = 2.326;

/// `40ms`, or a median and a 99th percentile as in `40ms..400ms`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Latency {
    pub median: Duration,
    pub p99: Duration,
}

impl Latency {
    /// Draws from a log-normal distribution, given two numbers from 0 to 1.
    pub fn draw(self, [radius, angle]: [f64; 2]) -> Duration {
        if self.median == self.p99 {
            return self.median;
        }
        let deviations = (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos();
        let factor = self.p99.div_duration_f64(self.median).powf(deviations / P99_DEVIATIONS);
        Duration::from_secs_f64((self.median.as_secs_f64() * factor).min(LONGEST.0.as_secs_f64()))
    }
}

impl FromStr for Latency {
    type Err = BadInput;

    fn from_str(text: &str) -> Result<Self, BadInput> {
        let (median, p99) = text.split_once("..").unwrap_or((text, text));
        match (median.parse::<Span>(), p99.parse::<Span>()) {
            (Ok(median), Ok(p99))
                if p99 <= LONGEST && (median == p99 || (Span::millis(0) < median && median < p99)) =>
            {
                Ok(Self { median: median.0, p99: p99.0 })
            }
            _ => Err(BadInput::new(format!(
                "expected a duration up to {LONGEST}, as in 40ms, or a median and a longer 99th percentile, as in 40ms..400ms"
            ))),
        }
    }
}

impl Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Span(self.median).fmt(f)?;
        if self.p99 != self.median {
            write!(f, "..{}", Span(self.p99))?;
        }
        Ok(())
    }
}
