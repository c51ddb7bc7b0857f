use std::process::{Command, Output};

use super::project_path;

/// Runs a line of shell in the project's folder.
pub fn try_shell(line: &str) -> Output {
    Command::new("sh").args(["-c", line]).current_dir(project_path("")).output().unwrap()
}

/// What the line printed; it must succeed.
#[track_caller]
pub fn shell(line: &str) -> String {
    let Output { status, stdout, stderr } = try_shell(line);
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(status.success(), "{line}\n{stdout}{}", String::from_utf8_lossy(&stderr));
    stdout.trim().to_owned()
}

/// Runs a line when the test ends, pass or fail.
pub struct Finally(pub String);

impl Drop for Finally {
    fn drop(&mut self) {
        try_shell(&self.0);
    }
}
