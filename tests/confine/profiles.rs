//! Profiles that a person wrote.

use crate::home::{Home, greeter, require_own_network};

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn a_profile_narrows_roots_programs_and_hosts_and_widens_reads() {
    require_own_network();
    let (home, port) = (Home::new(), greeter());
    let profile = "\u{feff}version = 1\r\nroots = 'read'\r\nread = ['~/Documents']\r\n\
                   programs = ['echo']\r\nhosts = ['api.example.com', 'rebound.example.com']\r\n";
    home.write("project/profile.toml", profile);
    let mut server =
        home.start_with(&mut home.proxy(&["--profile=profile.toml"], &[&home.text("project")]));
    assert_eq!(
        server.act("return read('notes.txt') + read('../Documents/diary.txt')"),
        "notesdiary"
    );
    assert_eq!(server.act("return run('echo', 'a') + run(process.execPath, '-p', '1')"), "a\n1\n");
    assert_eq!(server.act(format!("return dial({port}, 'api.example.com')")), "hello");
    assert_eq!(home.denied(), [""; 0]);
    server.fails("EACCES", "fs.writeFileSync('notes.txt', '')");
    server.fails("EACCES", "run('sh', '-c', 'true')");
    for host in ["other.example.net", "11.22.0.2", "rebound.example.com"] {
        assert!(
            server.act(format!("return dial({port}, '{host}')")).starts_with("failed"),
            "{host}"
        );
    }
    assert_eq!(home.denied()[..2], ["act: write ~/project", "act: run sh"]);
    assert!(home.denials()[1]["message"].as_str().unwrap().contains(r#"programs = ["sh"]"#));
}

#[test]
fn a_server_cannot_change_its_profile_inside_its_root() {
    let home = Home::new();
    home.write("project/profile.toml", "version = 1");
    let mut server =
        home.start_with(&mut home.proxy(&["--profile=profile.toml"], &[&home.text("project")]));
    server.fails("EACCES", "fs.writeFileSync('profile.toml', '')");
    server.fails("EACCES", "fs.unlinkSync('profile.toml')");
}

#[test]
fn a_version_managers_own_programs_need_no_grant_and_the_servers_do() {
    let home = Home::new();
    let shim = "#!/bin/sh\nversion=$(cat \"$(dirname \"$0\")/../version\")\nexec env \"$version\" \"$@\"\n";
    home.write_program(".manager/shims/node", shim);
    home.write(
        ".manager/version",
        agentsan_test_programs::run(std::process::Command::new("which").arg("node")),
    );
    home.write("profile.toml", "version = 1");
    let mut proxy = home.proxy(&["--profile=../profile.toml"], &[]);
    let mut server = home
        .start_with(proxy.env("PATH", home.text(".manager/shims:/usr/local/bin:/usr/bin:/bin")));
    server.fails("EACCES", "run('cat', '/etc/passwd')");
    assert_eq!(home.denied(), ["act: run cat"]);
}

#[test]
fn a_wrong_or_newer_profile_is_exit_2_with_its_line() {
    let home = Home::new();
    for (profile, problem) in [
        ("# new\nversion = 2\nmore = 1", "line 2: this file has version 2"),
        ("version = 1\nhost = []", "line 2: unknown field `host`"),
        ("version = 1\nhosts = [\n'https://example.com/a']", "line 3: a host is like"),
        ("read = ['data']", "line 1: a path starts with"),
        ("roots = 'none'", "line 1: unknown variant `none`"),
        ("programs = ['git'", "line 1"),
    ] {
        home.write("project/profile.toml", profile);
        let output = home.proxy(&["--profile=profile.toml"], &[]).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(problem), "{profile}: {said}");
    }
    assert_eq!(
        home.proxy(&["--profile=missing.toml"], &[]).output().unwrap().status.code(),
        Some(2)
    );
    assert_eq!(
        home.run(&["proxy", "--confine", "--", "docker", "run", "a"]).status.code(),
        Some(2)
    );
}
