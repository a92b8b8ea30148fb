//! What a confined server can connect to.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::net::UnixListener;

use crate::home::{Home, greeter, has_namespaces, require_own_network};

fn greet_at(home: &Home, name: &str) -> String {
    let listener = UnixListener::bind(home.path(name)).unwrap();
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut it| drop(it.write(b"hello")))
    });
    home.text(name)
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn public_hosts_are_reached_and_private_ones_are_not_whatever_their_name() {
    require_own_network();
    let (home, port) = (Home::new(), greeter());
    let mut server = home.start();
    for host in ["api.example.com", "11.22.0.2"] {
        assert_eq!(server.act(format!("return dial({port}, '{host}')")), "hello");
    }
    for host in [
        "localhost",
        "0.0.0.0",
        "::ffff:127.0.0.1",
        "10.9.0.1",
        "rebound.example.com",
        "intranet.example.com",
    ] {
        assert_eq!(
            server.act(format!("return dial({port}, '{host}')")),
            "failed: EACCES",
            "{host}"
        );
    }
    let last = if has_namespaces() { "intranet.example.com" } else { "10.9.0.1" };
    let denied = home.denied();
    assert_eq!(denied[0], format!("act: connect localhost:{port}"));
    assert_eq!(denied.last(), Some(&format!("act: connect {last}:{port}")));
    assert!(server.act("return dial(80, 'missing.example.com')").starts_with("failed"));
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn a_service_that_the_entry_names_is_reached_and_its_neighbour_is_not() {
    require_own_network();
    let (home, [named, inside, other]) = (Home::new(), [greeter(), greeter(), greeter()]);
    let (socket, other_socket) =
        (greet_at(&home, "db.sock"), greet_at(&home, "project/agent.sock"));
    let mut proxy = home.proxy(
        &["--keep-env=API_URL", "--keep-env=DB_SOCKET"],
        &[&home.text("project"), &format!("postgres://ada@localhost:{named}/app")],
    );
    proxy
        .env("API_URL", format!("http://intranet.example.com:{inside}/v1"))
        .env("DB_SOCKET", &socket);
    let mut server = home.start_with(proxy.env("SSH_AUTH_SOCK", &other_socket));
    for address in [
        format!("{named}, 'localhost'"),
        format!("{inside}, 'intranet.example.com'"),
        format!("'{socket}'"),
    ] {
        assert_eq!(server.act(format!("return dial({address})")), "hello", "{address}");
    }
    server.fails("EACCES", format!("return dial({other}, '127.0.0.1')"));
    server.fails("EACCES", format!("return dial('{other_socket}')"));
    assert_eq!(
        home.denied(),
        [
            format!("act: connect localhost:{other}"),
            "act: connect unix:~/project/agent.sock".into()
        ]
    );
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn allow_hosts_and_allow_open_a_private_host_at_once() {
    require_own_network();
    let (home, [listed, allowed, other]) = (Home::new(), [greeter(), greeter(), greeter()]);
    home.write(".config/agentsan/agentsan.toml", "[server.puppet]\nallow_hosts = ['10.9.0.1']");
    let mut server = home.start();
    assert_eq!(server.act(format!("return dial({listed}, '10.9.0.1')")), "hello");
    let dial = |port| format!("return dial({port}, '127.0.0.1')");
    server.fails("EACCES", dial(allowed));
    home.allow_last_denial();
    assert_eq!(server.act(dial(allowed)), "hello");
    server.fails("EACCES", dial(other));
}

#[test]
fn a_server_reaches_what_it_listens_on_itself_and_so_does_the_users_browser() {
    let home = Home::new();
    let mut server = home.start();
    let listen = |at: &str| {
        format!(
            "const own = net.createServer((it) => it.on('error', () => 0).end('own')).unref();
            await new Promise((done) => own.listen({at}, done)); const at = own.address();
            return await (at.port ? dial(at.port, '127.0.0.1') : dial(at)) + ' ' + at.port"
        )
    };
    for path in ["'own.sock'", "(process.env.TMPDIR ?? '/tmp') + '/' + 'long'.repeat(16)"] {
        assert_eq!(server.act(listen(path)), "own undefined");
    }
    let port: u16 = server.act(listen("0")).strip_prefix("own ").unwrap().parse().unwrap();
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn listening_beside_a_service_does_not_open_its_port() {
    let (home, service) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = service.local_addr().unwrap().port();
    let trick = format!(
        "await new Promise((done) => net.createServer().unref().listen({port}, '127.0.0.2', done));
        return dial({port}, '127.0.0.1')"
    );
    assert_eq!(home.start().act(trick), "failed: EACCES");
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn a_datagram_is_refused_and_named() {
    require_own_network();
    let home = Home::new();
    let send = "const socket = dgram.createSocket('udp4').unref();
        await new Promise((done, fail) => socket.send('a', 9, '11.22.0.1', (it) => it ? fail(it) : done()))";
    home.start().fails("ENETUNREACH", send);
    assert_eq!(home.denied(), ["act: send 11.22.0.1:9"]);
}

#[test]
fn a_variable_that_is_only_inherited_opens_no_port() {
    let (home, port) = (Home::new(), greeter());
    let mut proxy = home.proxy(&[], &[]);
    proxy.env("DATABASE_URL", format!("postgres://127.0.0.1:{port}"));
    proxy.env("OLLAMA_HOST", format!("127.0.0.1:{port}"));
    proxy.env("NPM_CONFIG_REGISTRY", format!("http://localhost:{port}/"));
    home.start_with(&mut proxy).fails("EACCES", format!("return dial({port}, '127.0.0.1')"));
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn a_socket_that_was_connected_to_learn_a_route_sends_nothing() {
    require_own_network();
    let (home, listener) = (Home::new(), std::net::UdpSocket::bind("11.22.0.1:0").unwrap());
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "import socket; s = socket.socket(type=2); s.connect((\"11.22.0.1\", {port})); s.send(b\"a\")"
    );
    let outcome = home.start().act(format!("run('python3', '-c', '{script}')"));
    // With namespaces it is sent, into a network of its own.
    assert!(has_namespaces() || outcome.contains("BrokenPipeError"), "{outcome}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.recv(&mut [0]).is_err());
}
