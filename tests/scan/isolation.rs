//! What a server can't do from the sandbox, whether root or an ordinary user started it.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use agentsan_fixtures::desk::{Desk, Ran, text_of, wait_until};
use agentsan_test_programs::run;

const ORDINARY_USER: u32 = 54321;

/// Root can also be someone else. CI must test both, so there it must be root.
fn users() -> Vec<Option<u32>> {
    let is_root = rustix::process::geteuid().is_root();
    assert!(is_root || std::env::var_os("CI").is_none(), "run CI's tests as root");
    if is_root { vec![None, Some(ORDINARY_USER)] } else { vec![None] }
}

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("project/prisoner.mjs", include_str!("servers/prisoner.mjs"));
    desk.write("project/kept.txt", "kept");
    desk.write("project/.env", "TOKEN=made-up");
    desk.write("home/diary.txt", "private");
    // Another user may not be able to reach the checkout. `cp`, since a file that this process
    // has open for writing can't be run while another test's child still holds it.
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_agentsan")).arg(desk.at("agentsan")));
    desk
}

fn agentsan(desk: &Desk, user: Option<u32>) -> Command {
    let mut command = desk.command(desk.at("agentsan"));
    command.env("HOME", desk.at("home")).env("HOST_ONLY", "1");
    if let Some(user) = user {
        run(Command::new("chown").args(["-R", &format!("{user}:{user}")]).arg(desk.at("")));
        command.uid(user).gid(user);
    }
    command
}

fn scan_prisoner(desk: &Desk, user: Option<u32>, env: &[String]) -> Command {
    let mut command = agentsan(desk, user);
    command.arg("scan").args(env.iter().flat_map(|variable| ["--env", variable]));
    command.args(["--", "node", "project/prisoner.mjs"]).arg(desk.at("home/diary.txt"));
    command
}

#[test]
fn a_server_gets_nothing_of_the_host_s_and_changes_nothing() {
    for user in users() {
        let desk = desk();
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let (file_socket, abstract_name) =
            (desk.at("project/host.socket"), text_of(&desk.at("abstract")));
        let _listening = [
            UnixListener::bind(&file_socket).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&abstract_name).unwrap())
                .unwrap(),
        ];
        run(Command::new("chmod").arg("777").arg(&file_socket));
        let env = [
            format!("SECRET={}", desk.at("home/diary.txt").display()),
            format!("PORT={}", port.local_addr().unwrap().port()),
            format!("SOCKETS={},@{abstract_name}", file_socket.display()),
        ];
        Ran::from(scan_prisoner(&desk, user, &env).output().unwrap()).exits(3).says("got: [] of 8");
        assert_eq!(fs::read_to_string(desk.at("project/kept.txt")).unwrap(), "kept");
        assert!(!desk.at("project/new.txt").exists());
    }
}

fn is_running(argument: &str) -> bool {
    let commands = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    commands.into_iter().any(|command| command == format!("sleep\0{argument}\0").as_bytes())
}

#[test]
fn no_process_outlives_a_killed_agentsan() {
    for user in users() {
        let desk = desk();
        let seconds = format!("400.{}", std::process::id());
        let mut scan = scan_prisoner(&desk, user, &[format!("LINGER={seconds}")])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| is_running(&seconds));
        scan.kill().unwrap();
        scan.wait().unwrap();
        wait_until(|| !is_running(&seconds));
    }
}

#[test]
fn doctor_builds_a_sandbox_and_sees_into_it() {
    for user in users() {
        let desk = desk();
        let ran = Ran::from(agentsan(&desk, user).arg("doctor").output().unwrap()).exits(0);
        assert!(ran.stdout.contains("ok       observer"), "{}", ran.stdout);
    }
}

#[test]
fn without_user_namespaces_nothing_runs_and_the_fix_is_named() {
    let desk = desk();
    // The limit is that of a namespace made for this test, not the machine's.
    let script = "echo 0 >/proc/sys/user/max_user_namespaces && exec ./agentsan scan -- touch ran";
    let mut command = desk.command("unshare");
    command.args([
        "--user",
        "--map-user=1000",
        "--map-group=1000",
        "--keep-caps",
        "sh",
        "-c",
        script,
    ]);
    Ran::from(command.output().unwrap())
        .exits(3)
        .says("user.max_user_namespaces")
        .says("\n    agentsan generate apparmor | sudo tee");
    assert!(!desk.at("ran").exists());
}
