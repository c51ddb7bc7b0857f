//! Steady greetings that one replica sends to the whole deployment.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::input::{BadInput, Fields, Requested, Span, WHOLE_NUMBER};

const MAX_RATE: u32 = 2000;
const LONGEST: Span = Span::secs(10 * 60);

/// Greetings a second, and for how much longer. A rate of 0 is no traffic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub rate: u32,
    pub seconds_left: f64,
    /// Why fewer are being sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

impl Requested for Traffic {
    fn from_fields(mut fields: Fields) -> Result<Self, BadInput> {
        let missing = || BadInput(format!("rate is missing; give greetings a second, from 0 to {MAX_RATE}"));
        let rate = fields.take("rate", WHOLE_NUMBER, 0..=MAX_RATE)?.ok_or_else(missing)?;
        let lasts = fields.take_span("for", LONGEST)?.unwrap_or(Span::secs(60));
        fields.finish("traffic", "rate, for")?;
        Ok(Self::new(rate, lasts.0))
    }

    fn needs_token(&self) -> bool {
        true
    }
}

impl Traffic {
    pub fn new(rate: u32, left: Duration) -> Self {
        if rate == 0 || left.is_zero() {
            Self::default()
        } else {
            Self { rate, seconds_left: left.as_secs_f64(), problem: None }
        }
    }
}
