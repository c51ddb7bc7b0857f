use std::process::Command;

#[test]
fn bad_or_contradictory_settings_end_it_with_a_message_that_names_them_all() {
    for (settings, allowed) in [
        ("TIMEOUT=1", "250ms, 1s or 2m"),
        ("TIMEOUT=0s", "from 1ms to 24h"),
        ("POLICY=strict", "adaptive, classic, failure-rate"),
        ("NAME_URL=tcp://name-service:8080", "http or https"),
        ("PEERS=one:8080,two", "expected host:port, not \"two\""),
        ("PEERS=one:8080 KUBERNETES=true", "set one"),
        ("FAILURES=5 POLICY=adaptive", "to be classic, not adaptive"),
        ("PROBES=5 MAX_IN_FLIGHT=4 | POLICY=classic", "no more than"),
        ("SLOW_CALL=2s TIMEOUT=1s | POLICY=failure-rate", "shorter than"),
        ("FAILURE_RATE=NaN | POLICY=failure-rate", "above 0 and at most 1"),
    ] {
        let variables = |text: &'static str| {
            text.split(' ')
                .filter_map(|word| word.split_once('='))
                .map(|(name, value)| (format!("HALFOPEN_{name}"), value))
        };
        let output = Command::new(env!("CARGO_BIN_EXE_greeting-service"))
            .env_clear()
            .envs(variables(settings))
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        let at_fault = settings.split('|').next().unwrap();
        assert!(!output.status.success() && message.contains(allowed), "{settings}: {message}");
        assert!(variables(at_fault).all(|(name, _)| message.contains(&name)), "{settings}: {message}");
    }
}
