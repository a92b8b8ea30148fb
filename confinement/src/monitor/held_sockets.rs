//! Our copies of a server's sockets, where we can't take one from it, as under Docker's filter.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::tree::entries;
use rustix::io::Errno;

/// Each that we made, by what a descriptor of it leads to, with the process that we gave it to.
#[derive(Default)]
pub struct HeldSockets(HashMap<PathBuf, (OwnedFd, i32)>);

impl HeldSockets {
    pub fn hold(&mut self, socket: OwnedFd, call: &Notification) -> io::Result<()> {
        let name = format!("socket:[{}]", rustix::fs::fstat(&socket)?.st_ino);
        self.0.insert(name.into(), (socket, call.thread.process().ok_or(Errno::SRCH)?));
        Ok(())
    }

    /// The one that is the call's first argument. One that we have let go is in use.
    pub fn of(&self, call: &Notification) -> io::Result<OwnedFd> {
        self.0.get(&name(call)?).ok_or(Errno::ISCONN)?.0.try_clone()
    }

    /// With our copy, it would stay open after the server has closed it.
    pub fn let_go(&mut self, call: &Notification) {
        name(call).ok().inspect(|name| drop(self.0.remove(name)));
    }

    /// Lets go of those that the server has closed, which may hold a port.
    pub fn prune(&mut self) {
        let mut open: HashMap<i32, Vec<PathBuf>> = HashMap::new();
        self.0.retain(|name, (_, process)| {
            let list = || {
                entries(format!("/proc/{process}/fd").as_ref())
                    .flat_map(|it| it.read_link())
                    .collect()
            };
            open.entry(*process).or_insert_with(list).contains(name)
        });
    }
}

fn name(call: &Notification) -> io::Result<PathBuf> {
    Ok(call.thread.link(format_args!("fd/{}", call.arguments[0] as i32)).or(Err(Errno::BADF))?)
}
