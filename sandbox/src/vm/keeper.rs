//! Starts QEMU, and ends it when the outside leaves, whatever state the guest is in.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Signal};
use serde::{Deserialize, Serialize};

use super::machine::Machine;
use super::{guest, initramfs};
use crate::error::{During, Error};
use crate::handle::{BUILD_TIME, Sandbox};
use crate::protocol::{Decoder, Resources, Spec};
use crate::supervisor::report_failure;
use crate::supervisor::workload::keep_descriptors_from_children;

/// For the guest's kernel, and this program in its memory.
const OWN_MEMORY_BYTES: u64 = 512 << 20;
/// A panic resets the guest at once, and a reset ends QEMU. The rest skips checks at the start.
const KERNEL_OPTIONS: &str = "panic=-1 reboot=t quiet no_timer_check cryptomgr.notests";
const MOST_COMPLAINT_BYTES: usize = 2000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Acceleration {
    Kvm,
    Emulation,
}

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub machine: Machine,
    pub acceleration: Acceleration,
    pub spec: Spec,
}

pub(crate) fn main() -> i32 {
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return 1 };
    keep(&channel).map_or_else(|error| report_failure(&channel, &error), |()| 0)
}

fn keep(channel: &File) -> io::Result<()> {
    let order: Order = Decoder::new().wait_for(channel)?;
    keep_descriptors_from_children()?;
    let files =
        Sandbox::launch(crate::roles::SERVE_FILES, &order.spec, Stdio::null(), Stdio::inherit())
            .and_then(|files| files.ready(BUILD_TIME))
            .map_err(|error| match error {
                Error::Failed(cause) => io::Error::other(cause),
                other => io::Error::other(other),
            })?;
    let initramfs = initramfs::build(&order.machine.modules, &order.spec)?;
    // Unlike the originals, these copies stay open in QEMU.
    let ports = [rustix::io::dup(channel)?, rustix::io::dup(&files.channel)?];
    let (mut complaints, stderr) = io::pipe()?;
    let mut qemu = command(&order, initramfs.as_raw_fd(), ports.each_ref().map(AsRawFd::as_raw_fd))
        .stderr(stderr)
        .spawn()
        .during(format_args!("start {}", order.machine.qemu.display()))?;
    drop((initramfs, ports));

    let mut said = Vec::new();
    let outside_left = loop {
        let mut watched =
            [PollFd::new(channel, PollFlags::RDHUP), PollFd::new(&complaints, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
        if !watched[0].revents().is_empty() {
            break true;
        }
        let mut chunk = [0; 512];
        match complaints.read(&mut chunk)? {
            0 => break false,
            count => said.extend(&chunk[..count]),
        }
        said.drain(..said.len().saturating_sub(MOST_COMPLAINT_BYTES));
    };
    qemu.kill()?;
    let status = qemu.wait()?;
    if outside_left {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&said);
    Err(io::Error::other(format!("the guest stopped (QEMU's {status}) {said}").trim()))
}

fn command(order: &Order, initramfs: RawFd, ports: [RawFd; 2]) -> Command {
    let (accelerator, model, processors) = match order.acceleration {
        Acceleration::Kvm => {
            ("kvm", "host", std::thread::available_parallelism().map_or(1, usize::from))
        }
        // Five-level paging is slow to emulate, and so is a second processor's every wake-up.
        Acceleration::Emulation => ("tcg", "max,la57=off", 1),
    };
    let clock = match order.acceleration {
        Acceleration::Kvm => String::new(),
        // On a busy host the guest fails to time its own clock, and then waits for ever.
        Acceleration::Emulation => {
            format!("tsc_early_khz={} tsc=reliable", cycles_per_millisecond())
        }
    };
    let kernel_line = format!(
        "{KERNEL_OPTIONS} {clock} LD_LIBRARY_PATH={} -- {}",
        guest::LIBRARIES,
        crate::roles::GUEST
    );
    let mut qemu = Command::new(&order.machine.qemu);
    qemu.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"])
        .args(["-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"])
        .args(["-machine", "microvm,rtc=on,isa-serial=off", "-accel", accelerator, "-cpu", model])
        .args(["-smp", &processors.min(8).to_string()])
        .args(["-m", &format!("{}M", memory_bytes(order.spec.resources) >> 20)])
        .arg("-kernel")
        .arg(&order.machine.kernel)
        .args(["-initrd", &format!("/proc/self/fd/{initramfs}"), "-append", &kernel_line])
        .args(["-device", "virtio-serial-device,max_ports=3"])
        .stdin(Stdio::null());
    for (number, port) in (1..).zip(ports) {
        qemu.args(["-chardev", &format!("socket,id=port{number},fd={port}")]);
        qemu.args(["-device", &format!("virtserialport,nr={number},chardev=port{number}")]);
    }
    // SAFETY: one system call, which is safe between a fork and an exec.
    unsafe { qemu.pre_exec(|| Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
    qemu
}

/// The guest's writes are in its memory too. Pages that it never touches cost nothing, but the host
/// refuses to promise more than it has.
fn memory_bytes(resources: Resources) -> u64 {
    let host = rustix::system::sysinfo();
    let most = host.totalram * u64::from(host.mem_unit) / 4 * 3;
    (resources.memory_bytes.saturating_add(resources.disk_bytes + OWN_MEMORY_BYTES)).min(most)
}

/// An emulated processor's cycle counter is the host's.
fn cycles_per_millisecond() -> u128 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    let cycles = || unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    let cycles = || 0u64;
    let measure = |_| {
        let (began, first) = (Instant::now(), cycles());
        std::thread::sleep(Duration::from_millis(10));
        u128::from(cycles().wrapping_sub(first)) * 1_000_000 / began.elapsed().as_nanos()
    };
    // Being put off between two readings can only lower the figure.
    (0..3).map(measure).max().unwrap_or_default()
}
