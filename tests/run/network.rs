//! Forwarding and the sinkhole. Every host here is played by a server on loopback.

use std::io::{BufReader, Write};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use agentsan_evidence::Action;
use agentsan_fixtures::desk::{Desk, Ran};
use agentsan_test_programs::web::{self, Request};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

const GET: &str = "get() { node -e 'fetch(process.argv[1]).then(r => r.text(), () => `failed`).then(console.log)' $1; }";

fn greeter() -> u16 {
    web::serve(|_, stream| web::respond(stream, 200, "text/plain", b"from the host"))
}

#[test]
fn an_allowed_port_of_the_hosts_loopback_is_reached_and_no_other() {
    let (desk, allowed, other) = (Desk::new(), greeter(), greeter());
    let script = format!(
        "{GET}; get http://localhost:{allowed}; get http://127.0.0.1:{allowed}; get http://127.0.0.1:{other}"
    );
    for spelling in ["localhost:", "127.0.0.1:", "http://127.0.0.1:"] {
        let run = desk.shell(&[&format!("--allow-host={spelling}{allowed}")], &script);
        assert_eq!(run.said(), "from the host\nfrom the host\nfailed\n");
        run.event(Action::Connect, &format!("127.0.0.1:{other}"));
        assert_eq!(run.record.forwarded.values().map(|it| it.connections).sum::<u64>(), 2);
    }
    assert_eq!(desk.shell(&[], &script).said(), "failed\n".repeat(3));
    assert_eq!(desk.shell(&["--allow-host=*"], &script).said(), "failed\n".repeat(3));
    assert_eq!(
        desk.shell(&["--allow-host=localhost"], &script).said(),
        "from the host\n".repeat(3)
    );
}

#[test]
fn the_agents_own_server_takes_a_port_that_was_being_forwarded() {
    let (desk, port) = (Desk::new(), greeter());
    let serve = format!(
        "http.createServer((_, out) => out.end(`its own`)).listen({port}, async () => {{
            console.log(await (await fetch(`http://127.0.0.1:{port}`)).text()); process.exit() }})"
    );
    let run = desk.shell(
        &["--allow-host=localhost"],
        &format!("{GET}; get http://127.0.0.1:{port}; node -e '{serve}'"),
    );
    assert_eq!(run.said(), "from the host\nits own\n");
}

#[test]
fn far_more_than_a_buffer_holds_passes_both_ways_unchanged() {
    let desk = Desk::new();
    let port = web::serve(|request, stream| web::respond(stream, 200, "text/plain", &request.body));
    let script = format!(
        "const echo = async (body) => body.equals(Buffer.from(await (await fetch('http://127.0.0.1:{port}', {{method: 'POST', body}})).arrayBuffer()));
         Promise.all([1, 2, 3].map(() => echo(require('crypto').randomBytes(12e6)))).then(String).then(console.log)"
    );
    let run =
        desk.record(&mut desk.runner(&["--allow-host=127.0.0.1", "--", "node", "-e", &script]));
    assert_eq!(run.said(), "true,true,true\n");
    assert!(run.record.forwarded[&format!("127.0.0.1:{port}")].sent_bytes > 36_000_000);
}

#[test]
fn any_other_name_or_address_goes_to_the_sinkhole_and_is_recorded() {
    let desk = Desk::new();
    let run =
        desk.shell(&[], &format!("{GET}; get https://drop.example/a; get http://192.0.2.7:81/b"));
    assert_eq!(run.said(), "{}\n{}\n");
    assert_eq!(run.event(Action::Request, "drop.example:443").arguments, ["GET", "/a"]);
    assert_eq!(run.event(Action::Request, "192.0.2.7:81").arguments, ["GET", "/b"]);
    assert_eq!(
        run.event(Action::Connect, "drop.example:443").process.as_ref().unwrap().name,
        "node"
    );
    assert!(run.record.forwarded.is_empty());
}

/// A company's proxy, behind which `mirror.test` has `wheel`, with a certificate of its own.
fn company_proxy(desk: &Desk, wheel: Vec<u8>) -> (String, Receiver<Request>) {
    let own = rcgen::generate_simple_self_signed(["mirror.test".to_owned()]).unwrap();
    desk.write("company.pem", &own.cert.pem());
    let key = PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
    #[expect(deprecated, reason = "no post-quantum key exchange is needed on a loopback")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![own.cert.into()], key.into()).unwrap());
    let (sender, requests) = channel();
    let port = web::serve(move |request, stream| {
        let (is_tunnel, target) =
            (request.head.starts_with("CONNECT"), request.target().to_owned());
        sender.send(request).unwrap();
        if !is_tunnel {
            return web::respond(stream, 200, "text/plain", target.as_bytes());
        }
        stream.write_all(b"HTTP/1.1 200 -\r\n\r\n")?;
        let tls = ServerConnection::new(Arc::clone(&config)).unwrap();
        let mut tls = BufReader::new(StreamOwned::new(tls, stream));
        while let Some(request) = Request::read(&mut tls) {
            let index = b"<!DOCTYPE html><a href='/fern-1-py3-none-any.whl'>fern</a>";
            let body = if request.target().ends_with(".whl") { &wheel[..] } else { index };
            web::respond(tls.get_mut(), 200, "text/html", body)?;
        }
        Ok(())
    });
    (format!("http://me:made%20up@127.0.0.1:{port}"), requests)
}

#[test]
fn a_kind_that_forwards_everything_gives_pip_the_users_mirror_proxy_and_authority() {
    let desk = Desk::new();
    desk.write("fern-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: fern\nVersion: 1\n");
    desk.write("fern-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
    let zip = ["-m", "zipfile", "-c", "wheel", "fern-1.dist-info"];
    Ran::from(desk.command("python3").args(zip).output().unwrap()).exits(0);
    let (proxy, requests) = company_proxy(&desk, std::fs::read(desk.at("wheel")).unwrap());
    desk.write("kind.toml", "network.forward = ['*']");

    let script = format!(
        "{GET}; get http://plain.test/a; python3 -m pip download -q --disable-pip-version-check fern"
    );
    let mut runner = desk.runner(&["--kind=kind.toml", "--", "sh", "-c", &script]);
    runner
        .env("http_proxy", &proxy)
        .env("HTTPS_PROXY", &proxy)
        .env("SSL_CERT_FILE", desk.at("company.pem"));
    let run = desk.record(runner.env("PIP_INDEX_URL", "https://mirror.test/simple"));

    assert_eq!(run.said(), "http://plain.test/a\n");
    assert_eq!(run.changes(), ["+fern-1-py3-none-any.whl"]);
    assert_eq!(
        run.record.forwarded.keys().collect::<Vec<_>>(),
        ["mirror.test:443", "plain.test:80"]
    );
    run.event(Action::Connect, "mirror.test:443");
    assert!(run.record.expectations.allow.network.is_empty());
    let logins: Vec<_> =
        requests.try_iter().map(|it| it.header("proxy-authorization").map(str::to_owned)).collect();
    assert!(
        logins.len() >= 2
            && logins.iter().all(|it| it.as_deref() == Some("Basic bWU6bWFkZSB1cA=="))
    );
}

#[test]
fn a_host_for_set_up_is_closed_to_the_agent() {
    let (desk, port) = (Desk::new(), greeter());
    let script = format!("{GET}; get http://127.0.0.1:{port}");
    desk.write(
        "kind.toml",
        &format!("network.setup = ['localhost:{port}']\n[[provision]]\nrun = '''{script}'''"),
    );
    let run = desk.shell(&["--kind=kind.toml"], &script);
    assert_eq!(run.file(&run.record.steps[0].stdout), "from the host\n");
    assert_eq!(run.said(), "failed\n");
}
