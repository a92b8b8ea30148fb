//! A place to build images in. Unlike a sandbox it has the host's network, observes nothing, and
//! keeps what is written to one folder. Its programs are root, and see no other file of the user's.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mount;
use rustix::process::{self, WaitOptions};
use serde::{Deserialize, Serialize};

use crate::error::{During, Error};
use crate::handle::Sandbox;
use crate::protocol::{Decoder, Program, Report, Spec, encode};
use crate::seccomp::Filter;
use crate::supervisor::namespaces::{self, Identity, Reach, Side};
use crate::supervisor::report_failure;
use crate::supervisor::root::{self, Sources};
use crate::supervisor::workload::keep_descriptors_from_children;

const GLANCE: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
pub struct BuildRoot {
    /// Only its files count.
    pub spec: Spec,
    /// Shown at [`Self::WORK_FOLDER`], and really written to. It must belong to
    /// [`crate::host_identity`].
    pub work_folder: PathBuf,
}

impl BuildRoot {
    pub const WORK_FOLDER: &str = "/bench";

    /// Gives the exit code, or `None` once `should_stop` says so. Either way, no process is left.
    pub fn run(
        &self,
        program: &Program,
        stdout: &File,
        stderr: &File,
        should_stop: impl Fn() -> bool,
    ) -> Result<Option<i32>, Error> {
        let (stdout, stderr) = (stdout.try_clone()?.into(), stderr.try_clone()?.into());
        let mut inside =
            Sandbox::launch(crate::roles::BUILD_IMAGE, &(self, program), stdout, stderr)?;
        while !should_stop() {
            if let Some((Report::Exited(_, code), _)) = inside.receive(Instant::now() + GLANCE)? {
                return Ok(Some(code));
            }
        }
        Ok(None)
    }
}

pub(crate) fn main() -> i32 {
    let Ok(channel) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return 1 };
    serve(&channel).unwrap_or_else(|error| report_failure(&channel, &error))
}

fn serve(mut channel: &File) -> io::Result<i32> {
    let (BuildRoot { spec, work_folder }, program) = Decoder::new().wait_for(channel)?;
    let open = || Ok((Sources::open(&spec)?, root::open_path(&work_folder)?));
    let (sources, work_folder) = match namespaces::enter(Identity::ROOT, Reach::HostNetwork, open)?
    {
        Side::Inside(opened) => opened,
        Side::Outside(code) => return Ok(code),
    };
    root::assemble(&spec, sources, Vec::new())?;
    root::mount_kernel_folders()?;
    bind(&root::descriptor_path(&work_folder), BuildRoot::WORK_FOLDER)?;
    // Builders show it to each step, and a new one can be had only with a network of one's own.
    bind(Path::new("/sys"), "/sys")?;
    drop(work_folder);
    root::move_in()?;

    let Some(code) = supervise(&program, channel)? else { return Ok(1) };
    let mut frame = Vec::new();
    encode(&mut frame, &Report::Exited(0, code), &[])?;
    channel.write_all(&frame)?;
    Ok(0)
}

fn bind(source: &Path, target: &str) -> io::Result<()> {
    let at = root::inside(target)?;
    fs::create_dir_all(&at)?;
    mount::mount_bind_recursive(source, at).during(format_args!("show {target}"))
}

/// Reaps, as PID 1 must, until the program ends or the outside leaves.
fn supervise(program: &Program, channel: &File) -> io::Result<Option<i32>> {
    let (name, arguments) = program.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    process::setsid()?;
    keep_descriptors_from_children()?;
    Filter::pretending().install()?;
    let started = Command::new(name)
        .args(arguments)
        .envs(&program.env)
        .current_dir(&program.folder)
        .stdin(Stdio::null())
        .spawn()
        .during(format_args!("start {name}"))?
        .id();
    let period = Timespec::try_from(GLANCE).map_err(io::Error::other)?;
    loop {
        match process::wait(WaitOptions::NOHANG)? {
            Some((pid, status)) if pid.as_raw_pid() as u32 == started => {
                return Ok(status.exit_status().or(status.terminating_signal().map(|it| -it)));
            }
            Some(_) => {}
            None if poll(&mut [PollFd::new(channel, PollFlags::IN)], Some(&period))? > 0 => {
                return Ok(None);
            }
            None => {}
        }
    }
}
