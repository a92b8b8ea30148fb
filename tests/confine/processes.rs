//! A confined server among other processes, and how it ends.

use std::io::Read;
use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use crate::home::{Home, has_namespaces};

#[test]
fn the_users_other_processes_are_out_of_reach() {
    let home = Home::new();
    let mut other = Command::new("sleep").arg("60").env("OTHER_SECRET", "a").spawn().unwrap();
    let mut server = home.start();
    let [unread, unsent] = if has_namespaces() { ["ENOENT", "ESRCH"] } else { ["EACCES", "EPERM"] };
    server.fails(unread, format!("return read('/proc/{}/environ')", other.id()));
    server.fails(unsent, format!("process.kill({})", other.id()));
    server.fails("EACCES", "return read(`/proc/${process.ppid}/environ`)");
    assert_eq!(other.try_wait().unwrap(), None);
    other.kill().and_then(|()| other.wait()).unwrap();
}

#[test]
fn the_servers_exit_code_is_the_proxys() {
    let home = Home::new();
    let mut server = home.start();
    server.act("setTimeout(() => process.exit(7), 10)");
    assert_eq!(server.exit_code(), Some(7));
}

#[test]
fn a_server_can_clean_up_when_the_proxy_is_asked_to_stop() {
    let home = Home::new();
    let mut server = home.start();
    server.act("setInterval(() => 0, 1000); process.on('SIGTERM', () => process.exit(fs.writeFileSync('saved', 'a') ?? 5))");
    server.signal(Signal::TERM);
    assert_eq!((server.exit_code(), home.read("project/saved")), (Some(5), "a".into()));
}

#[test]
fn no_process_outlives_a_proxy_that_is_killed() {
    let (home, listener) = (Home::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("tcp://{}", listener.local_addr().unwrap());
    let mut server = home.start_with(&mut home.proxy(&[], &[&address]));
    let stray = format!(
        "process.on('SIGTERM', () => 0); net.connect({}, '127.0.0.1')",
        listener.local_addr().unwrap().port()
    );
    server.act(format!(
        "(await import('node:child_process')).spawn('node', ['-e', {stray:?}], {{detached: true, stdio: 'ignore'}})"
    ));
    let (mut connection, _) = listener.accept().unwrap();
    server.signal(Signal::KILL);
    connection.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert_eq!(connection.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_signal_never_makes_a_file_look_missing() {
    let home = Home::new();
    home.write(
        "project/count.py",
        "import os, signal, subprocess
signal.signal(signal.SIGCHLD, lambda *_: None)
missing = 0
for _ in range(30):
    child = subprocess.Popen(['true'])
    while child.poll() is None:
        missing += not os.path.exists('notes.txt')
print(missing)",
    );
    assert_eq!(home.start().act("return run('python3', 'count.py')"), "0\n");
}

#[test]
fn a_path_past_the_kernels_bounds_fails_only_its_own_call() {
    let home = Home::new();
    let mut server = home.start();
    server.fails("ENAMETOOLONG", "read('/proc/self/root'.repeat(6800) + '/x')");
    server.fails("ENAMETOOLONG", "fs.mkdirSync('a/'.repeat(8000))");
    server.fails("ELOOP", "read('/proc/self/root'.repeat(50) + '/x')");
    assert_eq!(server.act("return read('notes.txt')"), "notes");
}
