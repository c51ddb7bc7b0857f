use std::time::{Duration, SystemTime};

use fastrand::Rng;
use halfopen_breaker::{Mode, Policy};
use halfopen_protocol::breaker;
use halfopen_protocol::input::{BadInput, Fields, Requested};
use halfopen_protocol::latency::Latency;
use halfopen_protocol::line::End;
use halfopen_protocol::switch::{Change, Fault, Line, Queue, STATES, Setting};
use halfopen_protocol::traffic::Traffic;

fn json(body: &str) -> Result<Change, BadInput> {
    Change::from_fields(Fields::from_json(body.as_bytes())?)
}

fn lasting(fault: Fault) -> Result<Line, BadInput> {
    Ok(Line::Setting(Setting { fault, ..Setting::default() }))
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
        ("overload capacity=100", Fault::Overload { capacity: 100, queue: Queue::InTurn }, None),
        ("overload capacity=7 queue=shared", Fault::Overload { capacity: 7, queue: Queue::Shared }, None),
        ("crash until=2030-01-01T00:00:30.250Z", Fault::Crash, until),
    ] {
        assert_eq!(text.parse(), Ok(Line::Setting(Setting { fault, replica: None, end: End(until) })));
        assert_eq!(
            Setting { fault, replica: None, end: End(until) }.to_string(),
            text.replace("1s500ms", "1.5s")
        );
    }
}

#[test]
fn bad_input_is_told_what_is_allowed() {
    for (body, message) in [
        ("{}", "state is missing; choose one of ok, fail, flaky, slow, hang, overload, crash"),
        (r#"{"state":"fial\n"}"#, "unknown state \"fial\"; choose one of ok, fail,"),
        (r#"{"state":"flaky","rate":"NaN"}"#, "rate must be a share from 0 to 1, not \"NaN\""),
        (r#"{"state":"flaky","rate":-0.1}"#, "rate must be a share from 0 to 1"),
        (
            r#"{"state":"flaky","rate":30}"#,
            "rate must be a share from 0 to 1, not \"30\"; write it like 0.3 or 30%",
        ),
        (r#"{"state":"fail","replica":"a b"}"#, "replica must be a name from the status"),
        (r#"{"state":"slow","delay":600}"#, "delay must be a duration with its unit from 1ms to 1m"),
        (r#"{"state":"overload","queue":"lifo"}"#, "queue must be in-turn or shared"),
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
    let names = ["rate", "delay", "for", "capacity", "until", "state", "replica", "", "é"];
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
                assert_eq!(
                    json(&serde_json::to_string(&change.to_body()).unwrap()),
                    Ok(change.clone()),
                    "{text:?}"
                );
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

#[test]
fn a_value_needs_no_name_where_its_form_tells() {
    for (text, means) in [
        ("slow 600ms", "slow delay=600ms rate=1"),
        ("slow .5s 33.3%", "slow delay=500ms rate=0.333"),
        ("flaky 30 %", "flaky rate=0.3"),
        ("5% hang", "hang rate=0.05"),
        ("overload 50", "overload capacity=50"),
        ("Shared overload 50", "overload capacity=50 queue=shared"),
        ("overload queue=in_turn", "overload capacity=100"),
        ("fail replica=Pod-1:8081", "fail replica=Pod-1:8081"),
    ] {
        let Ok(Line::Setting(setting)) = text.parse() else { panic!("{text}") };
        assert_eq!(setting.to_string(), means);
    }
    assert!(matches!("fail 30s".parse(), Ok(Line::Undated(Change { lasts: Some(_), .. }))));
}

#[test]
fn a_fault_for_one_replica_is_ok_for_the_others() {
    let Ok(Line::Setting(setting)) = "fail replica=a".parse() else { panic!() };
    assert_eq!(
        ["a", "A", "b"].map(|replica| setting.fault_of(replica)),
        [Fault::Fail, Fault::Fail, Fault::Ok]
    );
}

#[test]
fn a_latency_has_the_median_and_the_percentile_that_it_was_given() {
    let (latency, mut rng) = ("40ms..400ms".parse::<Latency>().unwrap(), Rng::with_seed(1));
    let mut drawn: Vec<_> = (0..100_000).map(|_| latency.draw([rng.f64(), rng.f64()]).as_millis()).collect();
    drawn.sort();
    assert!((39..=40).contains(&drawn[50_000]) && (380..420).contains(&drawn[99_000]));
    assert_eq!("40ms".parse::<Latency>().unwrap().draw([0.9, 0.1]), Duration::from_millis(40));
    assert!(["40", "400ms..40ms", "0s..1s", "2m", ".."].iter().all(|text| text.parse::<Latency>().is_err()));
}

/// The ConfigMap holds these lines, so every later version must read them.
#[test]
fn the_breakers_line_keeps_its_meaning() {
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_893_456_000);
    let read = |line, start_up| breaker::Setting::read(line, start_up, now);
    assert_eq!(read(" \n", Policy::Adaptive), Ok((breaker::Setting::default(), false)));
    assert_eq!(read("closed", Policy::Adaptive).unwrap().0.mode, Mode::Closed);
    for (line, start_up, means, is_undated) in [
        ("open for=5m", Policy::Adaptive, "open until=2030-01-01T00:05:00.000Z", true),
        (
            "auto policy=classic wait=3s",
            Policy::Adaptive,
            "auto policy=classic failures=3 wait=3s probes=1",
            false,
        ),
        ("Wait = '3S'", Policy::CLASSIC, "auto policy=classic failures=3 wait=3s probes=1", false),
        ("none", Policy::Adaptive, "auto policy=none", false),
        (
            "open policy=failure-rate failure_rate=30% until=2030-01-02T00:00:00Z",
            Policy::None,
            "open policy=failure-rate failure-rate=0.3 window=10s min-calls=20 slow-call=none wait=5s probes=1 until=2030-01-02T00:00:00.000Z",
            false,
        ),
    ] {
        let (setting, undated) = read(line, start_up).unwrap();
        assert_eq!((setting.to_string().as_str(), undated), (means, is_undated));
        assert_eq!(read(means, Policy::Adaptive), Ok((setting, false)));
    }
}

#[test]
fn a_row_with_fields_and_values_from_another_version_is_still_read() {
    let row = serde_json::json!({
        "service": "greeting-service", "name": "a", "address": "a:1", "reachable": true, "ready": true, "novelty": 1,
        "id": "1", "uptime_seconds": 1.0, "state": "ajar", "since": "2030-01-01T00:00:00Z", "reason": "why not",
        "calls": {"in_flight": 0, "asked": 1, "sent": 1, "spared": 0, "totals": {"hedged": 1}, "per_second": {}, "latency_ms": null, "recent": [], "errors": []},
        "breaker": {
            "entered": {"state": "ajar", "from": null, "seq": 0, "at": "2030-01-01T00:00:00Z", "reason": "why not"},
            "limit": 1, "in_flight": 0, "totals": {}, "settings": {"policy": {"name": "psychic"}},
        },
        "next_probe_seconds": null, "traffic": {"rate": 0, "seconds_left": 0.0},
    });
    let row: halfopen_protocol::status::Replica = serde_json::from_value(row).unwrap();
    assert_eq!(row.report.unwrap().state, "ajar");
}
