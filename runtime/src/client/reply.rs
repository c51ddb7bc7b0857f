//! Reading a reply, and saying why there is none.

use std::error::Error;

use halfopen_protocol::input::without_byte_order_mark;
use reqwest::Response;
use serde::de::DeserializeOwned;

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

/// The cause of a failed call in a few words, without the URL.
pub fn cause(error: &(dyn Error + 'static)) -> String {
    if error.downcast_ref().is_some_and(reqwest::Error::is_timeout) {
        return "no answer in time".into();
    }
    causes(error).last().unwrap_or(error).to_string()
}

/// Whether the call failed because this machine had no descriptor, port or memory for it. Having
/// no port looks like having no way to that kind of address, unless it `has_answered` before.
pub fn is_local_shortage(error: &(dyn Error + 'static), has_answered: bool) -> bool {
    let mut codes = causes(error).filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
    codes.any(|code| {
        [libc::EMFILE, libc::ENFILE, libc::ENOBUFS, libc::ENOMEM].contains(&code)
            || (has_answered && code == libc::EADDRNOTAVAIL)
    })
}

pub fn header_in<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Reads a JSON body of at most `limit` bytes. The error never quotes the body.
pub async fn read_json<T: DeserializeOwned>(mut response: Response, limit: usize) -> Result<T, String> {
    // Copied as it comes: each piece that is kept would hold on to a whole read buffer.
    let mut text = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(|error| cause(&error))? {
        if text.len() + piece.len() > limit {
            return Err(format!("the answer is longer than {limit} bytes"));
        }
        text.extend_from_slice(&piece);
    }
    serde_json::from_slice(without_byte_order_mark(&text))
        .map_err(|_| "the answer is not the JSON that was expected".into())
}
