//! Settings as they really come, mistakes included.

use tokio::process::Command;

use crate::rig::*;

#[tokio::test]
async fn no_secret_is_printed_however_it_is_mistyped() {
    let mut lines = Vec::new();
    for url in [
        "http://u:s3cret@host?x",
        "htp://u:s3cret@host",
        "http:/u:s3cret@host",
        "http://u:s3cret/x@host",
        "http://s3cret/x@host",
        "http://s3cret#x@host",
        "u:s3cret@host:port",
        "http://u:s3cret",
        "http://host/?key=s3cret",
    ] {
        lines.extend([
            format!("greeting-service --name-url {url}"),
            format!("greeting-service --name_url={url}"),
            format!("greeting-service --peers {url}"),
            format!("greeting-service --listen {url}"),
            format!("greeting-service --kubernetes={url}"),
            format!("greeting-service {url}"),
            format!("HALFOPEN_NAME_URL={url} greeting-service"),
            format!("HALFOPEN_PEERS={url} HALFOPEN_NAME_URL={url} greeting-service --help"),
            format!("HALFOPEN_URL={url} halfopen status --help"),
            format!("halfopen status --url {url}"),
            format!("halfopen fault {url}"),
            format!("halfopen {url}"),
        ]);
    }
    for token in [
        "--token s3creté",
        "--token my s3cret",
        "--token --s3cret",
        "--tokens3cret",
        "--token:s3cret",
        "--tokn s3cret",
        "-token=s3cret",
    ] {
        lines.extend(
            ["name-service", "halfopen demo", "halfopen fault", "halfopen fault hang"]
                .map(|program| format!("{program} {token}")),
        );
    }
    lines.push("HALFOPEN_TOKEN=s3creté name-service".into());
    for line in lines {
        let (code, output) = run(&line).await;
        assert!(!output.contains("s3cret") && (code != 0 || line.ends_with("--help")), "{line}: {output}");
    }
    assert!(run("name-service --bogus").await.1.contains("'--bogus'"));

    let mut watch =
        Program::spawn(&format!("halfopen watch --url http://u:s3cret@127.0.0.1:{}", free_port()));
    watch.says("trying again").await;
    watch.kill().await;
    assert!(!watch.output().contains("s3cret"));
}

#[tokio::test]
async fn an_empty_variable_is_an_unset_one() {
    let names = Program::names("").await;
    let service = format!("greeting-service --listen 127.0.0.1:0 --name-url {}", names.url);
    for line in [&service, "halfopen demo --port 0"] {
        let help = run(&format!("{line} --help")).await.1;
        let variables = help
            .split("HALFOPEN_")
            .skip(1)
            .map(|rest| format!("HALFOPEN_{}= ", rest.split(['=', ']']).next().unwrap()));
        let greeter =
            Program::spawn(&(variables.collect::<String>() + line)).listening("greeting-service").await;
        let settings = greeter.breaker().await["settings"].take();
        assert_eq!(settings, pair("").await.1.breaker().await["settings"]);
        assert_eq!(greeter.greet().await.body, WORLD);
    }
}

#[tokio::test]
async fn spaces_and_line_ends_round_a_variable_do_not_matter() {
    let with = |variables: &[(&str, &str)]| {
        let mut command = Command::new(executable("greeting-service"));
        Program::from(command.args(["--listen", "127.0.0.1:0"]).env_clear().envs(variables.iter().copied()))
    };
    let variables = [
        ("HALFOPEN_POLICY", "Classic\r\n"),
        ("HALFOPEN_MAX_IN_FLIGHT", " 7 "),
        ("HALFOPEN_KUBERNETES", "false\n"),
        ("HALFOPEN_FAILURES", "2\n"),
        ("HALFOPEN_WAIT", " "),
    ];
    let greeter = with(&variables).listening("greeting-service").await;
    let (_names, clean) = pair("--policy classic --max-in-flight 7 --failures 2").await;
    assert_eq!(greeter.breaker().await["settings"], clean.breaker().await["settings"]);

    let mut refused = with(&[("HALFOPEN_WORKERS", "0\n")]);
    refused.says("HALFOPEN_WORKERS").await;
    assert_eq!(refused.exit_code().await, 2);
}

#[tokio::test]
async fn a_password_in_a_url_and_the_token_both_arrive() {
    let names = Program::names("--token t0ken").await;
    let greeter = Program::greeter(&format!("http://u:pw@{}", names.address()), "--token t0ken").await;
    assert_eq!(
        greeter.get_with("/api/state?state=hang", &[("authorization", "Bearer t0ken")]).await.status,
        200
    );
    let fault =
        |token| format!("halfopen fault flaky --url http://u:pw@{} --token {token}", greeter.address());
    assert_eq!(run(&fault("t0ken")).await, (0, "flaky rate=0.3\n".into()));
    assert!(run(&fault("other")).await.1.contains("not this deployment's token"));

    let guarded = Fake::start(|mut stream| async move {
        let head = read_head(&mut stream).await?;
        let is_let_in = head.matches("authorization:").count() == 1 && head.contains("Basic dTpwdw==");
        let body = if is_let_in { r#"{"version":1,"line":"hang"}"# } else { "" };
        answer(&mut stream, if is_let_in { "200 OK\r\nConnection: close" } else { "401 -" }, body).await
    });
    let greeter = Program::greeter(&guarded.await.url.replace("//", "//u:pw@"), "").await;
    assert_eq!(
        greeter.get_with("/api/state?state=hang", &[("authorization", "Bearer t0ken")]).await.status,
        200
    );
}

#[tokio::test]
async fn allowed_hosts_work_as_they_are_pasted_or_are_refused_with_the_form() {
    let hosts =
        "https://A.example.test/,*.wild.test:8080,,http://*.other.test,.dotted.test,rooted.test.,bücher.test";
    let names = Program::names(&format!("--allowed-hosts {hosts}")).await;
    let allowed = [
        "a.example.test",
        "x.wild.test",
        "x.y.other.test",
        "x.dotted.test",
        "rooted.test",
        "xn--bcher-kva.test",
    ];
    for host in allowed.into_iter().chain(["b.example.test", "notwild.test", "x.wild.test.evil.test"]) {
        let reply = names
            .get_with("/api/state?state=ok", &[("host", host), ("origin", &format!("http://{host}"))])
            .await;
        assert_eq!(reply.status, if allowed.contains(&host) { 200 } else { 403 }, "{host}");
    }
    for hosts in ["*", "a.*.test", "*example.test", "a.test;b.test", "https://"] {
        let (code, output) = run(&format!("name-service --allowed-hosts {hosts}")).await;
        assert!(code == 2 && output.contains("*.example.com"), "{hosts}: {output}");
    }
}

#[tokio::test]
async fn a_certificate_file_that_cannot_be_used_is_named() {
    let (code, output) = run("SSL_CERT_FILE=/no/such.pem halfopen status --url https://127.0.0.1:1").await;
    assert!(code == 1 && output.contains("SSL_CERT_FILE") && output.contains("/no/such.pem"), "{output}");
}

#[test]
fn the_address_in_the_manifests_takes_both_kinds_of_caller() {
    let listener = halfopen_runtime::bind("[::]:0".parse().unwrap()).unwrap();
    let address = listener.local_addr().unwrap();
    assert!(std::net::TcpStream::connect(halfopen_runtime::client::dialable(address)).is_ok());
    let has_ipv6 = std::net::TcpListener::bind("[::1]:0").is_ok();
    assert_eq!(std::net::TcpStream::connect(("::1", address.port())).is_ok(), has_ipv6);
}
