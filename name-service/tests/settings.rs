use std::process::Command;

#[test]
fn a_bad_setting_ends_it_with_a_message_that_names_it() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (variable, value, allowed) in [
        ("HALFOPEN_LISTEN", "8081", "host:port"),
        ("HALFOPEN_LISTEN", &taken.local_addr().unwrap().to_string(), "choose another address"),
        ("HALFOPEN_WORKERS", "0", "1..=256"),
        ("HALFOPEN_DRAIN", "5", "with its unit"),
        ("HALFOPEN_LOG_FORMAT", "xml", "text, json"),
        ("HALFOPEN_KUBERNETES", "true", "only in a pod"),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_name-service"))
            .env_clear()
            .env(variable, value)
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && message.contains(variable) && message.contains(allowed),
            "{message}"
        );
    }
}
