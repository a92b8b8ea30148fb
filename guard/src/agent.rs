//! Which agent this process serves, and for whom.

use std::path::Path;

use agentsan_state::ledger::Ledger;
use agentsan_state::{Caller, State};

/// The same for every proxy and hook that one run of a client starts, and for no other.
pub fn ledger(state: &State) -> Ledger {
    let identity = identity();
    let client = identity.split('-').next().unwrap_or_default();
    // The random addresses that Linux gave the client end with it, and are on no disk.
    let secret = [format!("/proc/{client}/auxv"), "/proc/sys/kernel/random/boot_id".into()];
    state.ledger(&identity, secret.iter().flat_map(std::fs::read).flatten().collect())
}

fn identity() -> String {
    #[cfg(unix)]
    {
        let parent = std::os::unix::process::parent_id();
        client_above(parent).unwrap_or_else(|| parent.to_string())
    }
    // With no parent to go by, a process keeps to itself.
    #[cfg(not(unix))]
    std::process::id().to_string()
}

/// Where there is a `/proc`, passes the shells and launchers that only start agentsan.
#[cfg(unix)]
fn client_above(mut id: u32) -> Option<String> {
    loop {
        let status = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        // An id is used again, but not with the same start.
        let (parent, start) = (fields.nth(1)?.parse().ok()?, fields.nth(17)?);
        let line = std::fs::read(format!("/proc/{id}/cmdline")).unwrap_or_default();
        let line = String::from_utf8_lossy(&line).replace('\0', " ");
        let rest = line.split_once("agentsan").unwrap_or_default().1;
        if parent <= 1 || !rest.contains(" proxy ") && !rest.contains(" hook ") {
            return Some(format!("{id}-{start}"));
        }
        id = parent;
    }
}

/// `client` is empty until it is known.
pub fn caller(client: &str, project: &Path) -> Caller {
    let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
    let home = || Some(std::env::home_dir()?.file_name()?.to_string_lossy().into_owned());
    #[cfg(unix)]
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    #[cfg(not(unix))]
    let machine = variable("COMPUTERNAME").unwrap_or_default();
    Caller {
        user: ["USER", "LOGNAME", "USERNAME"]
            .into_iter()
            .find_map(variable)
            .or_else(home)
            .unwrap_or_default(),
        machine,
        client: client.to_owned(),
        project: project.display().to_string(),
    }
}

/// The addresses that the project's repository pulls from and pushes to.
pub(crate) fn remotes(project: &Path) -> String {
    let top = project.join(".git");
    // A worktree or a submodule names the folder that stands for its `.git`.
    let link = std::fs::read_to_string(&top).ok();
    let top =
        link.and_then(|it| Some(project.join(it.strip_prefix("gitdir:")?.trim()))).unwrap_or(top);
    let settings = top
        .ancestors()
        .take(3)
        .take_while(|it| *it != project)
        .find_map(|it| std::fs::read_to_string(it.join("config")).ok());
    let settings = settings.unwrap_or_default();
    let pairs = settings.lines().filter_map(|line| line.split_once('='));
    Vec::from_iter(pairs.filter(|(key, _)| key.trim().ends_with("url")).map(|it| it.1)).join("\n")
}
