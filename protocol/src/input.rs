//! Values as people type them, in a query, a JSON body, a flag or a ConfigMap.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use halfopen_breaker::config::Pairs;
pub use halfopen_breaker::config::{Share, Span};

/// Input that was refused, and why. With a field, the two make one sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct BadInput {
    pub field: Option<String>,
    pub problem: String,
}

impl BadInput {
    pub fn new(problem: impl ToString) -> Self {
        Self { field: None, problem: problem.to_string() }
    }

    pub fn of(field: &str, problem: impl ToString) -> Self {
        Self { field: Some(field.into()), ..Self::new(problem) }
    }
}

impl Display for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "{field} "))?;
        f.write_str(&self.problem)
    }
}

/// Parses a flag that has a range.
pub fn span_within(text: &str, range: RangeInclusive<Span>) -> Result<Span, String> {
    let allowed = || format!("expected a duration from {} to {}, with its unit", range.start(), range.end());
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

/// What a value is, and an example.
pub type Kind = (&'static str, &'static str);
pub const DURATION: Kind = ("a duration with its unit", "600ms or 30s");
pub const SHARE: Kind = ("a share", "0.3 or 30%");
pub const WHOLE_NUMBER: Kind = ("a whole number", "100");

/// Named values, whatever they came in. As JSON, the body that asks for them.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Fields(pub BTreeMap<String, String>);

impl Fields {
    pub fn new(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<Self, BadInput> {
        Pairs::by_name(pairs).map(Self).map_err(|name| BadInput::new(quoted(&name) + " is given twice"))
    }

    pub fn from_json(body: &[u8]) -> Result<Self, BadInput> {
        let Pairs(pairs) = serde_json::from_slice(without_byte_order_mark(body))
            .map_err(|error| BadInput::new(format!("the body must be a JSON object: {error}")))?;
        Self::new(pairs.into_iter().map(|(name, value)| (name, value.unwrap_or("null".into()))))
    }

    /// Reads a line such as `slow delay=1s`. `name_of` names a word that has no `=`, if it can.
    pub fn from_line(text: &str, name_of: impl Fn(&str) -> Option<&'static str>) -> Result<Self, BadInput> {
        let text = text.replace(['"', '\'', '“', '”', '‘', '’', '\u{feff}'], "");
        let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=").replace(" %", "%");
        let words = text.split_whitespace().map(|word| word.trim_end_matches(','));
        let pairs = words.map(|word| {
            let pair = word.split_once('=').or_else(|| Some((name_of(word)?, word)));
            pair.ok_or_else(|| BadInput::new(format!("expected name=value, not {}", quoted(word))))
        });
        Self::new(pairs.collect::<Result<Vec<_>, _>>()?)
    }

    /// With those of these that have a value.
    pub fn and<const N: usize>(self, more: [(&str, Option<String>); N]) -> Result<Self, BadInput> {
        let more = more.into_iter().filter_map(|(name, value)| Some((name.to_string(), value?)));
        Self::new(self.0.into_iter().chain(more))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn read<T: FromStr + PartialOrd + Display>(
        &self,
        name: &str,
        (kind, example): Kind,
        range: RangeInclusive<T>,
    ) -> Result<T, BadInput> {
        let value = self.get(name).and_then(|text| text.parse().ok()).filter(|value| range.contains(value));
        value.ok_or_else(|| {
            let (least, most) = range.into_inner();
            let given = self.get(name).map_or("left out".into(), quoted);
            BadInput::of(
                name,
                format!("must be {kind} from {least} to {most}, not {given}; write it like {example}"),
            )
        })
    }

    /// Refuses any name that `subject` does not take.
    pub fn allow(&self, subject: &str, takes: &[&str]) -> Result<(), BadInput> {
        let Some(name) = self.0.keys().find(|name| !takes.contains(&name.as_str())) else { return Ok(()) };
        let takes = if takes.is_empty() { "nothing".into() } else { takes.join(", ") };
        Err(BadInput::new(format!("{subject} does not take {}; it takes {takes}", quoted(name))))
    }
}
