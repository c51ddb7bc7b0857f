//! The most memory that clients can make a service take under its manifest's limit on connections,
//! which must be within its manifest's limit on memory.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/blackbox/rig/mod.rs"]
mod rig;

use std::time::Duration;

use rig::rude::{get, header_lines};
use rig::*;

/// All that it accepts beyond those that it serves, and more.
const SPARE: usize = 1100;

fn number_in_manifest(service: &str, after: &str) -> usize {
    let manifest = project_file(&format!("k8s/base/{service}.yaml"));
    let rest = manifest.split_once(after).unwrap().1;
    rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty()).unwrap().parse().unwrap()
}

/// What the kernel holds for a service's sockets, which counts against a container's limit too.
fn socket_mib(service: &Http) -> f64 {
    let sockets = shell(&format!("ss -Htmn state established src {}", service.address()));
    let fields = sockets
        .split([',', '('])
        .filter_map(|field| field.strip_prefix(['r', 'w', 'f'])?.parse::<f64>().ok());
    fields.sum::<f64>() / 1024.0 / 1024.0
}

/// The peak of resident and socket memory together, while a crowd sends this and reads nothing.
async fn crowd(service: &Program, size: usize, what: &str, bytes: &[u8]) -> f64 {
    let (idle, mut clients) = (service.descriptors(), Vec::new());
    for _ in 0..size {
        let client = rude::connect(service).await;
        client.set_zero_linger().unwrap();
        client.try_write(bytes).ok();
        clients.push(client);
    }
    let (mut resident, mut sockets, mut total, mut open) = (0.0_f64, 0.0_f64, 0.0_f64, 0);
    for _ in 0..8 {
        let now = (service.resident_mib(), socket_mib(service));
        (resident, sockets, total) = (resident.max(now.0), sockets.max(now.1), total.max(now.0 + now.1));
        open = open.max(service.descriptors());
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    println!("  {what:<30} {resident:>4.0} MiB resident, {sockets:>4.0} in sockets, {open} descriptors");
    drop(clients);
    until("the crowd has gone", async || service.descriptors() < idle + 50).await;
    total
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for (name, endpoints) in
        [("greeting-service", greeting_service::endpoints()), ("name-service", name_service::endpoints())]
    {
        let connections = number_in_manifest(name, "HALFOPEN_MAX_CONNECTIONS");
        let limit = format!("--max-connections {connections}");
        let names = Program::names(&limit).await;
        names.switch("hang").await;
        let greeter = Program::greeter(&names.url, &format!("--timeout 1m {limit}")).await;
        let service = if name == "name-service" { &names } else { &greeter };
        println!("{name}, one crowd after another:");
        let paths =
            endpoints.iter().map(|endpoint| endpoint.path).filter(|path| !path.starts_with("/assets/"));
        // The largest head that any number of clients may send.
        let headers = header_lines(54) + &format!("Cookie: {}\r\n", "c".repeat(6500));
        let mut cases: Vec<_> =
            paths.clone().take(1).map(|path| ("plain calls", get(path, "").into_bytes())).collect();
        cases.extend(paths.map(|path| (path, get(path, &headers).into())));
        let trickle =
            get("/livez", &format!("{}Transfer-Encoding: chunked\r\n", &headers[header_lines(1).len()..]));
        cases.push((
            "that head and an endless body",
            (trickle + &"1\r\nx\r\n".repeat(4000) + "1;" + &"x".repeat(50_000)).into(),
        ));
        cases.extend(rude::kinds());
        let mut worst = 0.0_f64;
        for (what, bytes) in cases {
            worst = worst.max(crowd(service, connections + SPARE, what, &bytes).await);
        }
        let limit = number_in_manifest(name, "500m, memory") as f64;
        println!("  at most {:.0} MiB resident, and {worst:.0} with sockets, of {limit}", service.peak_mib());
        assert!(worst.max(service.peak_mib()) < limit);
    }
}
