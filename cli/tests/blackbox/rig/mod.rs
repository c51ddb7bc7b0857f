mod fake;
mod http;
mod load;
mod program;
pub mod prometheus;
pub mod rude;
mod shell;
mod steps;

use std::time::{Duration, Instant};

pub use fake::{Fake, answer, read_head, respond};
pub use http::{Http, Reply, next_json};
pub use load::Load;
pub use program::{Program, executable, free_port, run};
pub use shell::{Finally, shell, try_shell};
pub use steps::{CLOSED, STEPS, walk_with_curl};

pub const WORLD: &str = r#"{"content":"Hello, World!"}"#;
pub const FALLBACK: &str = r#"{"content":"Hello, Fallback!"}"#;

/// Both policies, with a timeout that a busy machine cannot hit by accident.
pub const BOTH: [&str; 2] = ["--timeout 30s", "--timeout 30s --policy classic --wait 50ms"];

/// Only a guard against hanging; no test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// name-service, and greeting-service with these arguments.
pub async fn pair(arguments: &str) -> (Program, Program) {
    let names = Program::names("").await;
    let greeter = Program::greeter(&names.url, arguments).await;
    (names, greeter)
}

/// greeting-service in this process, for a test that must hold its breaker.
pub async fn in_process(breaker: &halfopen_breaker::Breaker, name_url: &str) -> halfopen_runtime::Running {
    let listener = halfopen_runtime::bind(([127, 0, 0, 1], 0).into()).unwrap();
    greeting_service::start(
        listener,
        greeting_service::Settings::new(breaker.clone(), vec![name_url.parse().unwrap()]),
    )
    .await
    .unwrap()
}

pub fn project_path(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

pub fn project_file(path: &str) -> String {
    std::fs::read_to_string(project_path(path)).unwrap()
}
