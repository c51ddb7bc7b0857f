//! The scenario's eight steps.

use super::{FALLBACK, WORLD, shell};

pub const CLOSED: &str = r#"{"state":"closed"}"#;

pub const STEPS: [(&str, &str); 8] = [
    ("/api/cb-state", CLOSED),
    ("/api/greeting", WORLD),
    ("/api/state?state=fail", r#"{"state":"fail"}"#),
    ("/api/greeting", FALLBACK),
    ("/api/cb-state", r#"{"state":"open"}"#),
    ("/api/state?state=ok", r#"{"state":"ok"}"#),
    ("/api/greeting", WORLD),
    ("/api/cb-state", CLOSED),
];

#[track_caller]
pub fn walk_with_curl(url: &str, steps: &[(&str, &str)]) {
    for (path, answer) in steps {
        assert_eq!(shell(&format!("curl -sSf --noproxy '*' --max-time 30 '{url}{path}'")), *answer, "{path}");
    }
}
