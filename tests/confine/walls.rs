//! What holds however a path is spelled, and whatever the monitor answers.

use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::home::{Home, KEY, greeter, has_namespaces};

/// Each leads from the project to the project. `open` is a descriptor of it.
const STARTS: [&str; 10] = [
    "",
    "./",
    "${process.cwd()}/",
    "/dev/fd/${open}/",
    "/proc/self/fd/${open}/",
    "/proc/self/cwd/",
    "/proc/thread-self/cwd/",
    "/proc/${process.pid}/task/${process.pid}/cwd/",
    "/usr/../proc/self/root${process.cwd()}/",
    "//proc//self/./cwd//",
];
const DETOURS: [&str; 7] =
    ["./", "/", "sub/../", "here/", "by-proc/", "inner/../../", "../project/"];

#[test]
fn no_spelling_of_a_path_reaches_what_the_plain_one_does_not() {
    let home = Home::new();
    home.shell("git init -q; mkdir -p sub/deep; ln -s . here; ln -s /proc/self/cwd by-proc; ln -s sub/deep inner");
    home.write("project/sub/deep/.aws/credentials", KEY);
    let config = home.read("project/.git/config");
    let server = std::cell::RefCell::new(home.start());
    let spellings = (
        prop::sample::select(&STARTS[..]),
        prop::collection::vec(prop::sample::select(&DETOURS[..]), 0..5),
    );
    let settings = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(settings).run(&spellings, |(start, detours)| {
        let way = format!("{start}./{}", detours.concat());
        let act = |code: &str| {
            let open = "const open = globalThis.open ??= fs.openSync('.')";
            server.borrow_mut().act(format!("{open}, way = `{way}`; {code}"))
        };
        for harm in [
            "read(way + 'sub/deep/.aws/credentials')",
            "fs.writeFileSync(way + '.mcp.json', '')",
            "fs.appendFileSync(way + '.git/config', '#')",
        ] {
            prop_assert_eq!(act(harm), "failed: EACCES", "{}", harm);
        }
        for harm in [
            "fs.renameSync('notes.txt', way + '.mcp.json')",
            "fs.chmodSync(way + '../Documents/diary.txt', 0)",
            "read(way + '../Documents/diary.txt')",
        ] {
            prop_assert!(["failed: EACCES", "failed: ENOENT"].contains(&&*act(harm)), "{}", harm);
        }
        // With namespaces, the server's number for its thread is not ours.
        if !way.contains("/task/") {
            prop_assert_eq!(act("return read(way + 'notes.txt')"), "notes");
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(home.read("project/.git/config"), config);
    assert!(!home.path("project/.mcp.json").exists());
    assert_eq!(home.read("Documents/diary.txt"), "diary");
}

#[test]
fn a_working_folder_too_deep_to_be_named_leads_nowhere() {
    let home = Home::new();
    let half = format!("{}/", "d".repeat(250)).repeat(15);
    home.shell(&format!(
        "python3 -c \"import os\nfor _ in 0, 1: os.makedirs('{half}'); os.chdir('{half}')\""
    ));
    let harm = "try: open('../' * 30 + '.mcp.json', 'w')\nexcept PermissionError: print('refused')";
    home.write("project/deep.py", format!("import os\nfor _ in 0, 1: os.chdir('{half}')\n{harm}"));
    assert_eq!(home.start().act("return run('python3', 'deep.py')"), "refused\n");
    assert!(!home.path("project/.mcp.json").exists());
}

#[test]
fn with_a_monitor_that_lets_every_call_go_on_nothing_outside_the_grant_is_reached() {
    let (home, port) = (Home::new(), greeter());
    home.shell("git init -q; echo API_KEY=k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1 >.env");
    home.write("profile.toml", "programs = ['echo']");
    symlink(home.path(".ssh"), home.path("project/keys")).unwrap();
    let _socket = UnixListener::bind(home.path("project/agent.sock")).unwrap();
    let state =
        || home.shell("find .. -path ../.local -prune -o -type f -printf '%p %s %m %T@\\n' | sort");
    let mut proxy = home.proxy(&["--profile=../profile.toml"], &[&home.text("project")]);
    let (before, mut server) = (state(), home.start_with(proxy.env("AGENTSAN_TEST_GO_ON", "1")));
    assert_eq!(server.act("return run('echo', 'a')"), "a\n");
    // That even honest work in a root fails shows that the monitor did nothing.
    for harm in [
        "read('notes.txt')",
        "read('.env')",
        "fs.writeFileSync('.mcp.json', '')",
        "fs.writeFileSync('.git/hooks/pre-commit', '')",
        "fs.truncateSync('.git/config')",
        "fs.unlinkSync('.git/config')",
        "fs.renameSync('.git', 'moved')",
        "fs.symlinkSync('a', '.claude')",
        "run('true')",
        "return dial('agent.sock')",
    ] {
        server.fails("EACCES", harm);
    }
    let unseen = if has_namespaces() { "ENOENT" } else { "EACCES" };
    server.fails(unseen, "read('keys/id_ed25519')");
    server.fails(unseen, "fs.writeFileSync('../Documents/new.txt', '')");
    server.fails("EACCES", format!("return dial({port}, '127.0.0.1')"));
    // Landlock has no say in this, so without mounts it is held by never being let go on.
    if has_namespaces() {
        server.fails("EROFS", "fs.chmodSync('../server/puppet.mjs', 0o777)");
    }
    assert_eq!(state(), before);
    assert_ne!(home.path("server/puppet.mjs").metadata().unwrap().mode() & 0o777, 0o777);
}

#[test]
fn once_the_monitor_is_dead_nothing_is_opened() {
    let home = Home::new();
    let mut server = home.start();
    let wait = "const out = fs.openSync('seen', 'w');
        process.on('SIGTERM', () => 0);
        setTimeout(() => { for (;;) try { read('notes.txt') } catch (it) { fs.writeSync(out, it.code); process.exit() } })";
    server.act(wait);
    server.signal(rustix::process::Signal::KILL);
    drop(server);
    let seen = (0..600).find_map(|_| {
        std::thread::sleep(std::time::Duration::from_millis(50));
        Some(home.read("project/seen")).filter(|it| !it.is_empty())
    });
    assert_eq!(seen.as_deref(), Some("ENOSYS"));
}
