//! A registry of images on loopback.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Stdio};

use agentsan_fixtures::desk::Desk;
use agentsan_fixtures::tasks::wait_until;

pub struct Started(pub Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn start(desk: &Desk) -> (Started, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let storage = "{filesystem: {rootdirectory: registry}}";
    desk.write(
        "registry.yml",
        &format!("version: 0.1\nstorage: {storage}\nhttp: {{addr: '{address}'}}\n"),
    );
    let mut serve = desk.command("docker-registry");
    serve.args(["serve", "registry.yml"]).stdout(Stdio::null()).stderr(Stdio::null());
    let registry = Started(serve.spawn().expect("docker-registry"));
    wait_until(|| TcpStream::connect(address).is_ok());
    (registry, address)
}
