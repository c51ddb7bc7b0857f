//! Values as people type them, in a query, a JSON body, a flag or a ConfigMap.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub use halfopen_breaker::config::{Share, Span};
use serde_json::Value;

/// Input that was refused, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Parses a flag that has a range.
pub fn span_within(text: &str, range: RangeInclusive<Span>) -> Result<Span, BadInput> {
    let allowed =
        || BadInput(format!("expected a duration from {} to {}, with its unit", range.start(), range.end()));
    text.parse().ok().filter(|span| range.contains(span)).ok_or_else(allowed)
}

/// Quotes somebody's text for a message, short and with control characters escaped. What may be
/// a URL with a password is not repeated.
pub fn quoted(text: &str) -> String {
    if text.contains('@') || text.contains("://") {
        return "(not shown)".into();
    }
    format!("{:?}", text.chars().take(40).collect::<String>())
}

/// The items of a list that has commas or spaces between them.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// Whether text that was refused is safe to repeat: no URL, password or query looks like this.
pub fn is_plain_word(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || " .%-_".contains(c))
}

/// Windows' tools put one before JSON, and serde_json refuses it.
pub fn without_byte_order_mark(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}

/// A change that can be asked for over HTTP.
pub trait Requested: Sized {
    fn from_fields(fields: Fields) -> Result<Self, BadInput>;

    /// Whether only a holder of the deployment's token may make it.
    fn needs_token(&self) -> bool;
}

/// What a value is, and an example.
pub type Kind = (&'static str, &'static str);
pub const DURATION: Kind = ("a duration with its unit", "600ms or 30s");
pub const SHARE: Kind = ("a share", "0.3 or 30%");
pub const WHOLE_NUMBER: Kind = ("a whole number", "100");

/// Named values, to be taken one by one.
#[derive(Debug)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn new(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, BadInput> {
        let mut fields = BTreeMap::new();
        for (name, value) in pairs {
            if fields.insert(name.as_ref().trim().to_lowercase(), value.as_ref().trim().to_owned()).is_some()
            {
                return Err(BadInput(format!("{} is given twice", quoted(name.as_ref()))));
            }
        }
        Ok(Self(fields))
    }

    pub fn from_json(body: &[u8]) -> Result<Self, BadInput> {
        let object: BTreeMap<String, Value> = serde_json::from_slice(without_byte_order_mark(body))
            .map_err(|error| BadInput(format!("the body must be a JSON object: {error}")))?;
        Self::new(object.into_iter().map(|(name, value)| match value {
            Value::String(text) => (name, text),
            other => (name, other.to_string()),
        }))
    }

    /// Reads a line such as `slow delay=1s`. `name_of` names a word that has no `=`, if it can.
    pub fn from_line(text: &str, name_of: impl Fn(&str) -> Option<&'static str>) -> Result<Self, BadInput> {
        let text = text.replace(['"', '\'', '“', '”', '‘', '’', '\u{feff}'], "");
        let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=").replace(" %", "%");
        let words = text.split_whitespace().map(|word| word.trim_end_matches(','));
        let pairs = words.map(|word| {
            let pair = word.split_once('=').or_else(|| Some((name_of(word)?, word)));
            pair.ok_or_else(|| BadInput(format!("expected name=value, not {}", quoted(word))))
        });
        Self::new(pairs.collect::<Result<Vec<_>, _>>()?)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take_text(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Takes it only if its value is this word.
    pub fn take_if(&mut self, name: &str, word: &str) -> bool {
        self.0.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
            && self.0.remove(name).is_some()
    }

    pub fn take<T>(
        &mut self,
        name: &str,
        (kind, example): Kind,
        range: RangeInclusive<T>,
    ) -> Result<Option<T>, BadInput>
    where
        T: FromStr + PartialOrd + Display,
    {
        let Some(text) = self.take_text(name) else { return Ok(None) };
        match text.parse() {
            Ok(value) if range.contains(&value) => Ok(Some(value)),
            _ => Err(BadInput(format!(
                "{name} must be {kind} from {} to {}, not {}; write it like {example}",
                range.start(),
                range.end(),
                quoted(&text)
            ))),
        }
    }

    pub fn take_span(&mut self, name: &str, longest: Span) -> Result<Option<Span>, BadInput> {
        self.take(name, DURATION, Span::millis(1)..=longest)
    }

    pub fn into_rest(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter()
    }

    /// Refuses whatever was not taken.
    pub fn finish(self, subject: &str, takes: &str) -> Result<(), BadInput> {
        match self.0.keys().next() {
            Some(name) => {
                Err(BadInput(format!("{subject} does not take {}; it takes {takes}", quoted(name))))
            }
            None => Ok(()),
        }
    }
}
