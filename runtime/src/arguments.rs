//! Reading flags and variables.

use std::net::{SocketAddr, ToSocketAddrs};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command};
use halfopen_protocol::input::is_plain_word;

/// Like `Parser::parse`, but it takes values as people and other tools write them, and repeats no secret.
pub fn parse_arguments<A: clap::Parser>() -> A {
    let words = std::env::args_os().map(|word| word.to_str().map_or(word.clone(), |text| text.trim().into()));
    let matches = with_tidy_variables(A::command()).try_get_matches_from(words);
    matches.and_then(|matches| A::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
        blame_the_variable(&mut error);
        hide_secrets(&mut error);
        error.exit()
    })
}

/// Compose and Helm write an unset variable as an empty one, and a file leaves its line's end.
fn with_tidy_variables(command: Command) -> Command {
    let tidy = |argument: Arg| {
        let value = argument.get_env().and_then(|name| std::env::var(name).ok());
        match value.as_deref().map(str::trim) {
            Some("") => argument.env(None),
            Some(trimmed) if Some(trimmed) != value.as_deref() => {
                let takes_value = argument.get_action().takes_values();
                argument.env(None).default_value(trimmed.to_owned()).hide_default_value(takes_value)
            }
            _ => argument.hide_env_values(true),
        }
    };
    command.mut_args(tidy).mut_subcommands(with_tidy_variables)
}

/// clap would name only the flag.
fn blame_the_variable(error: &mut clap::Error) {
    if let Some(ContextValue::String(usage)) = error.get(ContextKind::InvalidArg) {
        let flag = usage.trim_start_matches('-').split(' ').next().unwrap_or_default();
        if is_plain_word(flag) && std::env::var(variable(flag)).is_ok_and(|value| !value.trim().is_empty()) {
            error.insert(ContextKind::InvalidArg, ContextValue::String(flag_and_variable(flag)));
        }
    }
}

/// clap quotes what it refuses. A word that belongs to no flag may be half of a token.
fn hide_secrets(error: &mut clap::Error) {
    let words = std::env::args_os().map(|word| word.to_string_lossy().trim().to_owned());
    let after_token_flag = words.skip_while(|word| !word.contains("-tok")).skip(1).enumerate();
    let token: Vec<_> =
        after_token_flag.take_while(|(index, word)| *index == 0 || !word.starts_with('-')).collect();
    let is_near_token = |text: &str| {
        (text.starts_with("--token") && text != "--token")
            || token.iter().any(|(_, word)| word.starts_with(text))
    };
    let refused = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    let Some(ContextValue::String(text)) = error.get(refused) else { return };
    let is_stray = refused == ContextKind::InvalidArg && !text.starts_with('-');
    if !text.is_empty() && (is_stray || is_near_token(text) || !is_plain_word(text)) {
        error.insert(refused, ContextValue::String("(not shown)".into()));
        error.remove(ContextKind::Suggested);
    }
}

/// How a message names a setting: `--slow-call (HALFOPEN_SLOW_CALL)`.
pub fn flag_and_variable(setting: &str) -> String {
    format!("--{} ({})", setting.replace('_', "-"), variable(setting))
}

pub fn variable(setting: &str) -> String {
    format!("HALFOPEN_{}", setting.to_uppercase().replace('-', "_"))
}

pub fn parse_listen(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.trim().to_socket_addrs().into_iter().flatten();
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("expected host:port, such as 127.0.0.1:8080")
}
