use std::time::{Duration, SystemTime};

use fastrand::Rng;
use halfopen_protocol::input::{BadInput, Fields};
use halfopen_protocol::switch::{Change, Fault, Line, STATES, Setting};
use halfopen_protocol::traffic::Traffic;

fn json(body: &str) -> Result<Change, BadInput> {
    Change::from_fields(Fields::from_json(body.as_bytes())?)
}

fn lasting(fault: Fault) -> Result<Line, BadInput> {
    Ok(Line::Setting(Setting { fault, until: None }))
}

#[test]
fn every_fault_has_its_defaults() {
    let lines = STATES.map(|state| json(&format!(r#"{{"state":"{state}"}}"#)).unwrap().fault.to_string());
    assert_eq!(
        lines,
        [
            "ok",
            "fail",
            "flaky rate=0.3",
            "slow delay=600ms rate=1",
            "hang rate=1",
            "overload capacity=100",
            "crash"
        ]
    );
    assert_eq!(json(r#"{"state":"crash"}"#).unwrap().lasts, Some(Duration::from_secs(30)));
}

#[test]
fn a_line_works_as_people_type_it() {
    for text in ["fail", "FAIL", " Fail\n", "\"fail\"", "'fail'\r\n", "“fail”", "\u{feff}fail", "state=fail"]
    {
        assert_eq!(text.parse(), lasting(Fault::Fail), "{text:?}");
    }
    for text in
        ["slow delay=1500ms rate=0.5", "Slow, Rate = 50%, delay='1.5S'", "slow\ndelay=1s500ms\nrate=.5\n"]
    {
        assert_eq!(
            text.parse(),
            lasting(Fault::Slow { delay: Duration::from_millis(1500), rate: 0.5 }),
            "{text:?}"
        );
    }
    assert_eq!("\n".parse(), lasting(Fault::Ok));
}

/// The ConfigMap holds these lines, so every later version must read them.
#[test]
fn stored_lines_keep_their_meaning() {
    let until = Some(SystemTime::UNIX_EPOCH + Duration::from_millis(1_893_456_030_250));
    for (text, fault, until) in [
        ("ok", Fault::Ok, None),
        ("fail", Fault::Fail, None),
        ("flaky rate=0.3", Fault::Flaky { rate: 0.3 }, None),
        ("slow delay=1s500ms rate=1", Fault::Slow { delay: Duration::from_millis(1500), rate: 1.0 }, None),
        ("hang rate=0.05", Fault::Hang { rate: 0.05 }, None),
        ("overload capacity=100", Fault::Overload { capacity: 100 }, None),
        ("crash until=2030-01-01T00:00:30.250Z", Fault::Crash, until),
    ] {
        assert_eq!(text.parse(), Ok(Line::Setting(Setting { fault, until })));
        assert_eq!(Setting { fault, until }.to_string(), text);
    }
}

#[test]
fn bad_input_is_told_what_is_allowed() {
    for (body, message) in [
        ("{}", "state is missing; choose one of ok, fail, flaky, slow, hang, overload, crash"),
        (r#"{"state":"fial\n"}"#, "unknown state \"fial\"; choose one of ok, fail,"),
        (r#"{"state":"flaky","rate":"NaN"}"#, "rate must be a share from 0 to 1, not \"NaN\""),
        (r#"{"state":"flaky","rate":-0.1}"#, "rate must be a share from 0 to 1"),
        (r#"{"state":"flaky","rate":30}"#, "rate must be a share from 0 to 1"),
        (r#"{"state":"slow","delay":600}"#, "delay must be a duration with its unit from 1ms to 1m"),
        (r#"{"state":"overload","capacity":0}"#, "capacity must be a whole number from 1 to 1000000"),
        (r#"{"state":"fail","for":"99999999999999years"}"#, "for must be a duration"),
        (r#"{"state":"fail","rate":1}"#, "fail does not take \"rate\"; it takes for"),
        (r#"{"state":"ok","for":"1s"}"#, "ok does not take \"for\""),
        (r#"{"state":"ok","State":"fail"}"#, "\"state\" is given twice"),
        ("state=fail", "the body must be a JSON object"),
    ] {
        let error = json(body).unwrap_err().0;
        assert!(error.starts_with(message), "{body}: {error}");
    }
}

#[test]
fn any_text_is_refused_or_survives_a_round_trip() {
    let names = ["rate", "delay", "for", "capacity", "until", "state", "", "é"];
    let values = [
        "0",
        "1",
        "-0",
        "-1",
        "0.5",
        "1e-320",
        "1e999",
        "NaN",
        "inf",
        "%",
        "50",
        "ms",
        "s",
        "h",
        "ns",
        "years",
        ".",
        "=",
        " ",
        "\0",
        "İ",
        "18446744073709551615",
        "1000000000",
        "9999-12-31T23:59:60Z",
        "2030-01-01T00:00:00Z",
        "0000-00-00",
    ];
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let mut pairs = vec![("state", rng.choice(STATES).unwrap().to_owned())];
        for _ in 0..rng.u8(..3) {
            pairs.push((
                rng.choice(names).unwrap(),
                (0..rng.u8(1..5)).map(|_| rng.choice(values).unwrap()).collect(),
            ));
        }
        let text = pairs.iter().map(|(name, value)| format!("{name}={value} ")).collect::<String>();
        let setting = match text.parse() {
            Ok(Line::Setting(setting)) => setting,
            Ok(Line::Undated(change)) => {
                assert_eq!(json(&serde_json::to_string(&change.to_body()).unwrap()), Ok(change), "{text:?}");
                change.starting(SystemTime::now())
            }
            Err(error) => {
                assert!(!error.0.contains(char::is_control), "{text:?}: {error}");
                continue;
            }
        };
        accepted += 1;
        assert_eq!(setting.to_string().parse(), Ok(Line::Setting(setting)), "{text:?}");
        assert!(Fields::new(pairs).and_then(Traffic::from_fields).is_err(), "{text:?}");
    }
    assert!(accepted > 1000);
}
