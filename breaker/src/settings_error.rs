use std::fmt;

/// Settings that cannot work.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingsError {
    /// One setting is out of its range.
    Range {
        /// Its name.
        setting: &'static str,
        /// The range.
        allowed: &'static str,
    },
    /// Two settings contradict each other.
    Conflict {
        /// The name of one.
        setting: &'static str,
        /// How it must compare.
        relation: &'static str,
        /// The name of the other.
        other: &'static str,
    },
    /// The policy would ignore a setting.
    Ignored {
        /// Its name.
        setting: &'static str,
        /// The policies that take it.
        policies: Vec<&'static str>,
        /// The one that was chosen.
        policy: &'static str,
    },
    /// There is no such setting.
    #[cfg(feature = "serde")]
    Unknown {
        /// The name that was given.
        setting: String,
    },
}

impl SettingsError {
    /// The message, with each setting under the name that `name` gives it, such as its flag's.
    #[doc(hidden)]
    pub fn naming(&self, name: impl Fn(&str) -> String) -> String {
        match self {
            Self::Range { setting, allowed } => format!("{} must be {allowed}", name(setting)),
            Self::Conflict { setting, relation, other } => {
                format!("{} must be {relation} {}", name(setting), name(other))
            }
            Self::Ignored { setting, policies, policy } => {
                format!(
                    "{} needs {} to be {}, not {policy}",
                    name(setting),
                    name("policy"),
                    policies.join(" or ")
                )
            }
            #[cfg(feature = "serde")]
            Self::Unknown { setting } => {
                let all = [crate::config::Config::common_settings(), crate::Policy::all_settings()].concat();
                let names: Vec<_> = all.iter().map(|known| known.name).chain(["policy"]).map(name).collect();
                format!("unknown setting {setting:?}; there are {}", names.join(", "))
            }
        }
    }
}

impl fmt::Display for SettingsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.naming(str::to_owned))
    }
}

impl std::error::Error for SettingsError {}
