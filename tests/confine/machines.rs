//! Other machines than this one, as a filter or a preloaded library imitates them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::home::{Home, agentsan, greeter};

fn compiled(home: &Home, source: &str, flags: &str) -> String {
    home.write("machine.c", source);
    home.shell(&format!("cc -Wall -Wextra -Werror {flags} -o ../machine ../machine.c"));
    home.text("machine")
}

fn filtered(home: &Home, machine: &str, words: &[&str]) -> Command {
    let program = compiled(home, include_str!("machines/filtered.c"), "");
    home.command(&[&[&*program, machine, &agentsan()], words].concat())
}

fn old_kernel(home: &Home) -> String {
    compiled(home, include_str!("machines/old_kernel.c"), "-shared -fPIC")
}

#[test]
fn where_no_listener_can_be_had_every_command_says_so() {
    let home = Home::new();
    let entry =
        json!({"command": agentsan(), "args": ["proxy", "--name", "a", "--confine", "--", "node"]});
    home.write(".cursor/mcp.json", json!({"mcpServers": {"a": entry}}));
    for words in [
        &["doctor"][..],
        &["status"],
        &["wrap", "--confine"],
        &["proxy", "--confine", "--", "true"],
    ] {
        let output = filtered(&home, "wsl", words).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            said.contains("could not get a seccomp listener") && said.contains("WSL 2"),
            "{words:?}: {said}"
        );
        assert!(!said.contains("Confined: 1"), "{said}");
    }
}

#[test]
fn under_dockers_filter_a_servers_port_is_its_own_and_this_machines_alone() {
    let (home, other) = (Home::new(), greeter());
    let words =
        ["proxy", "--confine", "--mode=flag", "--", "node", &home.text("server/puppet.mjs")];
    let mut server = home.start_with(&mut filtered(&home, "docker", &words));
    let listen = "const own = net.createServer((it) => it.on('error', () => 0).end('own')).unref();
        await new Promise((done) => own.listen(0, '0.0.0.0', done));
        return await dial(own.address().port, '127.0.0.1') + ' ' + own.address().port";
    let reply = server.act(listen);
    let port: u16 = reply.strip_prefix("own ").expect(&reply).parse().unwrap();
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert!(home.shell(&format!("ss -Hltn 'sport = :{port}'")).contains("%lo"));
    server.fails("EACCES", format!("return dial({other}, '127.0.0.1')"));
    // A port that it has given back is free again, though we made its socket.
    let twice = "import socket; s = socket.socket(); s.bind((\"127.0.0.1\", 0)); at = s.getsockname(); t = socket.socket(); s.close(); t.bind(at)";
    assert_eq!(server.act(format!("run('python3', '-c', '{twice}')")), "done");
}

#[test]
fn with_the_first_landlock_files_move_between_folders_and_none_outside_is_emptied() {
    let home = Home::new();
    let mut proxy = home.proxy(&[], &[&home.text("project")]);
    let mut server = home.start_with(proxy.env("LD_PRELOAD", old_kernel(&home)));
    for folder in ["'.'", "home + '/.npm'", "process.env.TMPDIR ?? '/tmp'"] {
        let work = format!(
            "const [a, b] = ['/a', '/b'].map((it) => ({folder}) + it); [a, b].map((it) => fs.mkdirSync(it, {{recursive: true}}));
            fs.writeFileSync(a + '/f', ''); fs.renameSync(a + '/f', b + '/f'); fs.linkSync(b + '/f', a + '/g')"
        );
        assert_eq!(server.act(work), "done", "{folder}");
    }
    let empty =
        server.act("run('python3', '-c', 'import os; os.truncate(\"../server/puppet.mjs\", 0)')");
    assert!(
        empty.contains("PermissionError") && !home.read("server/puppet.mjs").is_empty(),
        "{empty}"
    );
}

#[test]
fn before_linux_6_11_too_the_monitor_ends_with_its_server() {
    let home = Home::new();
    let mut proxy = home.proxy(&["--listen=0"], &[]);
    let mut proxy =
        proxy.env("LD_PRELOAD", old_kernel(&home)).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(proxy.stderr.take().unwrap()).lines().map_while(Result::ok);
    let address =
        said.find_map(|line| Some(line.split_once("http://")?.1.replace("/mcp", ""))).unwrap();
    let exchange = |method: &str, session: &str, body: Value| {
        let (mut stream, body) = (TcpStream::connect(&address).unwrap(), body.to_string());
        let head = "content-type: application/json\r\naccept: application/json, text/event-stream\r\nconnection: close";
        write!(stream, "{method} /mcp HTTP/1.1\r\nhost: {address}\r\n{head}\r\n{session}content-length: {}\r\n\r\n{body}", body.len()).unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    };
    let listeners = || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", proxy.id())).unwrap();
        open.filter(|it| {
            it.as_ref()
                .unwrap()
                .path()
                .read_link()
                .is_ok_and(|it| it.to_string_lossy().contains("seccomp"))
        })
        .count()
    };
    let greeting = json!({"protocolVersion": "2025-11-25", "capabilities": {}});
    let reply = exchange(
        "POST",
        "",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting}),
    );
    assert_eq!(listeners(), 1);
    let session = reply.lines().find(|it| it.starts_with("mcp-session-id")).expect(&reply);
    exchange("DELETE", &format!("{session}\r\n"), json!({}));
    let has_ended = (0..600).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        listeners() == 0
    });
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    assert!(has_ended);
}

#[test]
#[ignore = "needs user namespaces, as .ci/checks/confinement.sh has them"]
fn agentsan_leaves_the_apparmor_profile_that_lets_it_build_the_sandbox_and_no_other() {
    let home = Home::new();
    for (label, after) in [
        ("agentsan (unconfined)", "changeprofile unconfined"),
        ("site (enforce)", "site (enforce)\n"),
    ] {
        home.write("attr/apparmor/current", format!("{label}\n"));
        let script = "mount --bind ../attr /proc/$$/attr && exec \"$0\" status";
        agentsan_test_programs::run(&mut home.command(&[
            "unshare",
            "-Urm",
            "sh",
            "-c",
            script,
            &agentsan(),
        ]));
        assert_eq!(home.read("attr/apparmor/current"), after);
    }
}
