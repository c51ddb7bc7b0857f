use reqwest::Method;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;

use crate::rig::*;

const BROWSER: [(&str, &str); 2] = [("user-agent", "Mozilla/5.0"), ("accept-language", "en")];

#[tokio::test]
async fn a_page_from_another_site_changes_nothing() {
    let (names, greeter) = pair("").await;
    let foreign: [&[(&str, &str)]; 8] = [
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site")],
        &[("sec-fetch-site", "none"), ("sec-purpose", "prefetch")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", "null")],
        &[("referer", "http://other.example/page")],
        &[("host", "rebound.example"), ("origin", "http://rebound.example")],
        &BROWSER,
    ];
    for headers in foreign {
        for service in [&names, &greeter] {
            assert_eq!(service.get_with("/api/state?state=fail", headers).await.status, 403, "{headers:?}");
        }
        let request =
            headers.iter().fold(greeter.request(Method::PUT, "/api/traffic"), |request, (name, value)| {
                request.header(*name, *value)
            });
        assert_eq!(Reply::to(request.body(r#"{"rate":1}"#)).await.status, 403, "{headers:?}");
    }
    assert_eq!(names.get("/api/state").await.json()["state"], "ok");
}

#[tokio::test]
async fn our_own_page_may_make_changes_under_any_of_our_names() {
    let (_names, greeter) = pair("--allowed-hosts Demo.example:8080").await;
    let own: [&[(&str, &str)]; 7] = [
        &[("sec-fetch-site", "same-origin")],
        &[("sec-fetch-site", "none")],
        &[("origin", &greeter.url)],
        &[("host", "localhost:9"), ("referer", "http://localhost:9/")],
        &[("host", "demo.example:8080"), ("origin", "http://demo.example:8080")],
        &[("host", "route.example"), ("origin", "https://route.example")],
        &[("x-forwarded-host", "route.example"), ("origin", "https://route.example")],
    ];
    for headers in own {
        assert_eq!(
            greeter.get_with("/api/state?state=fail", &[headers, &BROWSER].concat()).await.status,
            200,
            "{headers:?}"
        );
    }
}

#[tokio::test]
async fn only_our_own_page_may_read_the_websocket() {
    let (_names, greeter) = pair("").await;
    for (origin, allowed) in [(&*greeter.url, true), ("https://other.example", false)] {
        let mut request = format!("ws://{}/api/cb-state", greeter.address()).into_client_request().unwrap();
        request.headers_mut().insert("origin", origin.parse().unwrap());
        assert_eq!(tokio_tungstenite::connect_async(request).await.is_ok(), allowed, "{origin}");
    }
}

#[tokio::test]
async fn a_token_on_either_service_guards_all_but_ok_and_fail() {
    for (at_names, at_greeter) in [("--token s3cret", ""), ("", "--token s3cret")] {
        let names = Program::names(at_names).await;
        let greeter = Program::greeter(&names.url, at_greeter).await;
        greeter.switch("fail").await;
        greeter.switch("ok").await;
        for state in ["flaky", "slow", "hang", "overload", "CRASH"] {
            let reply = greeter.get(&format!("/api/state?state={state}")).await;
            reply.assert_error(401, "needs the token");
            assert_eq!(reply.header("www-authenticate"), "Bearer");
        }
        greeter
            .get_with("/api/state?state=hang", &[("authorization", "Bearer s3cre")])
            .await
            .assert_error(401, "not this");
        assert_eq!(names.get("/api/state").await.json()["state"], "ok");
        assert_eq!(
            greeter.get_with("/api/state?state=hang", &[("authorization", "bearer s3cret")]).await.status,
            200
        );
        assert_eq!(
            greeter.put("/api/traffic", r#"{"rate":0}"#).await.status,
            if at_greeter.is_empty() { 200 } else { 401 }
        );
        assert!(
            !(names.output() + &greeter.output() + &greeter.get("/api/status").await.body).contains("s3cret")
        );
    }
}
