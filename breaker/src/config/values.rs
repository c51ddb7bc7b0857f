//! Values as people write them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer};

/// A duration that reads and prints as `250ms`, `1.5s` or `2m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Span(pub Duration);

impl Span {
    /// That many milliseconds.
    pub const fn millis(millis: u64) -> Self {
        Self(Duration::from_millis(millis))
    }

    /// That many seconds.
    pub const fn secs(secs: u64) -> Self {
        Self(Duration::from_secs(secs))
    }
}

impl FromStr for Span {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let text = text.strip_prefix('.').map_or(text.clone(), |fraction| format!("0.{fraction}"));
        humantime::parse_duration(&text).map(Self).map_err(|_| "expected a duration such as 250ms, 1s or 2m")
    }
}

impl Display for Span {
    /// With no spaces, so that it stays one word of a line.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis();
        if (1000..60_000).contains(&millis) && self.0.subsec_nanos().is_multiple_of(1_000_000) {
            return f.pad(&format!("{}s", millis as f64 / 1000.0));
        }
        f.pad(&humantime::format_duration(self.0).to_string().replace(' ', ""))
    }
}

/// A share that reads as `0.3` or `30%`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Share(pub f64);

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Dividing would turn 33.3% into 0.33299999999999996.
        let number = text
            .trim()
            .strip_suffix('%')
            .map_or(text.trim().into(), |percent| format!("{}e-2", percent.trim()));
        number.parse().map(Self).map_err(|_| "expected a share such as 0.3 or 30%")
    }
}

impl Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A setting's value. The error says what is allowed.
pub(super) trait Value {
    fn read(&mut self, text: &str) -> Result<(), &'static str>;
    fn text(&self) -> String;
}

macro_rules! value {
    ($type:ty, $allowed:literal, $read:expr, $text:expr) => {
        impl Value for $type {
            fn read(&mut self, text: &str) -> Result<(), &'static str> {
                $read(text).map(|value| *self = value).map_err(|_| $allowed)
            }

            fn text(&self) -> String {
                $text(*self).to_string()
            }
        }
    };
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(|Span(duration)| duration)
}

value!(bool, "true or false", str::parse, bool::from);
value!(u32, "a whole number, such as 3", str::parse, u32::from);
value!(f64, "a share such as 0.3 or 30%", |text| Share::from_str(text).map(|share| share.0), Share);
value!(Duration, "a duration such as 250ms, 1s or 2m", duration, Span);
value!(
    Option<Duration>,
    "a duration such as 250ms, 1s or 2m, or none",
    |text| (text != "none").then(|| duration(text)).transpose(),
    |value: Self| value.map_or("none".into(), |duration| Span(duration).to_string())
);

/// A flat table as it was written, with `None` for a null. Numbers become text, since files, variables and
/// people differ on which is which.
#[derive(Default)]
pub struct Pairs(pub Vec<(String, Option<String>)>);

impl Pairs {
    /// Under names in lower case and with hyphens. The error is a name that comes twice.
    pub fn by_name(
        pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Result<BTreeMap<String, String>, String> {
        let mut values = BTreeMap::new();
        for (name, value) in pairs {
            let name = name.as_ref().trim().to_lowercase().replace('_', "-");
            if values.insert(name.clone(), value.as_ref().trim().to_owned()).is_some() {
                return Err(name);
            }
        }
        Ok(values)
    }
}

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum Written {
    Text(Option<String>),
    Number(f64),
    Bool(bool),
    Other(de::IgnoredAny),
}

impl<'de> Deserialize<'de> for Pairs {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Pairs {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings")
    }

    fn visit_map<M: de::MapAccess<'de>>(mut self, mut table: M) -> Result<Self, M::Error> {
        while let Some((name, value)) = table.next_entry()? {
            let text = match value {
                Written::Text(text) => text,
                Written::Number(number) => Some(number.to_string()),
                Written::Bool(flag) => Some(flag.to_string()),
                // No setting reads as this, so the error names it and says what it takes.
                Written::Other(_) => Some("[...]".into()),
            };
            self.0.push((name, text));
        }
        Ok(self)
    }
}
