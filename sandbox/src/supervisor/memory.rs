//! Holds the workload as a whole under its memory limit, with no cgroup to rely on.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

/// Ends the largest process if together they are past the limit, and says which it was.
pub fn enforce(pids: impl Iterator<Item = i32>, most_bytes: u64) -> Option<i32> {
    let sizes: Vec<(u64, i32)> = pids.filter_map(|pid| Some((private_bytes(pid)?, pid))).collect();
    if sizes.iter().map(|(bytes, _)| bytes).sum::<u64>() <= most_bytes {
        return None;
    }
    let (_, largest) = sizes.into_iter().max()?;
    kill_process(Pid::from_raw(largest)?, Signal::KILL).ok()?;
    Some(largest)
}

/// Leaves out mapped files, which the kernel can drop and which processes share.
fn private_bytes(pid: i32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.lines().filter_map(|line| {
        let size = line.strip_prefix("RssAnon:").or_else(|| line.strip_prefix("RssShmem:"))?;
        size.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    Some(kibibytes.sum::<u64>() << 10)
}
