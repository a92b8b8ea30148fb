//! What the supervisor does when the outside asks.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use agentsan_evidence::hosts::Hosts;
use rustix::thread::{CpuSet, Pid, sched_setaffinity};

use super::checkpoint::Checkpoint;
use super::reads::Reads;
use super::{Supervisor, files, workload};
use crate::error::During;
use crate::network::listeners;
use crate::protocol::{FILE_CHUNK, Program, Report, Request, Stream, TerminalSize};
use crate::stand_in;

/// Children that outlive their call pile up; past this many, the sandbox is no longer as it was.
const MOST_SURVIVORS: usize = 8;

impl Supervisor {
    pub(super) fn obey(
        &mut self,
        request: Request,
        bytes: &[u8],
        channel: &File,
    ) -> io::Result<()> {
        match request {
            Request::Build(_) => return Err(io::Error::other("the sandbox is built already")),
            Request::Spawn(stream, program) => self.spawn(stream, &program, true, None)?,
            Request::SpawnOnTerminal(stream, program, size) => {
                self.spawn(stream, &program, true, Some(size))?;
            }
            Request::Resize(stream, size) => self.streams.resize(stream, size),
            Request::SpawnUnobserved(stream, program) => {
                self.spawn(stream, &program, false, None)?
            }
            Request::Stop(stream) => {
                for (pid, _) in self.spawned.iter().filter(|(_, spawned)| **spawned == stream) {
                    self.observer.family.doom(*pid);
                }
            }
            Request::Connect(stream, address) => {
                if self.streams.connect(stream, address).is_err() {
                    self.report(&Report::Closed(stream), &[])?;
                }
            }
            Request::Listeners => {
                let all = listeners::all().into_iter().map(|(address, _)| address);
                let theirs = all.filter(|address| !self.services.listens_at(address));
                self.report(&Report::Listeners(theirs.collect()), &[])?;
            }
            Request::Write(stream) => self.streams.write(stream, bytes),
            Request::Close(stream) => self.streams.close(stream),
            Request::Finish(stream) => self.streams.finish(stream),
            Request::Taken(stream, count) => self.streams.taken(stream, count),
            Request::Forward(patterns) => {
                self.services.forward(Hosts::parse(&patterns).map_err(io::Error::other)?);
            }
            Request::SetWorld(world) => {
                // A workload that broke these files only loses its own stand-ins.
                if world.replaced != self.world.replaced {
                    let _ = stand_in::replace(&world.replaced);
                }
                if world.programs != self.world.programs {
                    let _ = stand_in::set_answer(&world.programs);
                }
                self.world = world;
            }
            Request::SupplyStandIns(supply) => self.stand_ins.supply = supply,
            Request::Checkpoint(folders) => {
                self.checkpoint = Checkpoint::take(folders);
                self.processes_at_checkpoint = self.observer.family.pids().count();
                self.counters.find_native(self.observer.family.pids());
                self.report(&Report::Done, &[])?;
            }
            Request::WatchReads(canaries) => self.reads = Reads::of(canaries),
            Request::Restore => {
                let processes = self.observer.family.pids().count();
                let crowded = processes > self.processes_at_checkpoint + MOST_SURVIVORS;
                let restored = self.checkpoint.restore() && !crowded;
                self.reads.reset();
                self.report(&Report::Restored(restored), &[])?;
            }
            Request::KeepToCore(number) => self.keep_to_core(number),
            Request::TakeCounters => self.report_counters()?,
            Request::FollowCounters => self.counters.is_followed = true,
            Request::ReadFile(path, offset) => {
                self.report(&Report::Done, &read_chunk(&path, offset).unwrap_or_default())?;
            }
            Request::Put(item) => {
                let what = format!("create {}", item.path.display());
                let outcome = self.files.put(item, bytes).during(what);
                self.refuse_on_error(outcome)?;
            }
            Request::Append => {
                let outcome = self.files.append(bytes).during("write a file");
                self.refuse_on_error(outcome)?;
            }
            Request::Remove(path) => {
                let outcome =
                    files::remove(&path).during(format_args!("remove {}", path.display()));
                self.refuse_on_error(outcome)?;
            }
            Request::Synchronize => self.report(&Report::Clock(self.micros()), &[])?,
            Request::Survey(folder) => {
                let project_files = self.files.survey(folder);
                self.report(&Report::Surveyed(project_files), &[])?;
            }
            Request::Changes => {
                let mut surveyed = std::mem::take(&mut self.files);
                self.send_files(channel, |send| surveyed.changes(send))?;
            }
            Request::Export(path) => self.send_files(channel, |send| files::export(&path, send))?,
        }
        Ok(())
    }

    fn spawn(
        &mut self,
        stream: Stream,
        program: &Program,
        is_observed: bool,
        terminal: Option<TerminalSize>,
    ) -> io::Result<()> {
        self.files.close();
        let (pid, ends) =
            workload::spawn(program, &self.spec, is_observed, terminal, &mut self.observer)?;
        self.records_services = is_observed;
        self.spawned.insert(pid, stream);
        self.streams.add_process(stream, ends)
    }

    fn keep_to_core(&self, number: usize) {
        let mut only = CpuSet::new();
        only.set(number);
        // Thread 0 is our own.
        for thread in self.observer.family.threads().chain([0]) {
            // One that has ended, or can't be bound, only costs time.
            let _ = sched_setaffinity(Pid::from_raw(thread), &only);
        }
    }

    fn refuse_on_error(&mut self, outcome: io::Result<()>) -> io::Result<()> {
        outcome.or_else(|error| self.report(&Report::Refused(error.to_string()), &[]))
    }

    fn send_files(
        &mut self,
        channel: &File,
        find: impl FnOnce(files::Send) -> io::Result<()>,
    ) -> io::Result<()> {
        find(&mut |found, content| {
            self.report(&Report::Found(found), content)?;
            if self.reports.len() >= 1 << 20 { self.flush(channel) } else { Ok(()) }
        })?;
        self.report(&Report::Done, &[])
    }
}

fn read_chunk(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    // The workload may have put a pipe there, or a link to our own /proc files.
    let mut file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(FILE_CHUNK).read_to_end(&mut bytes)?;
    Ok(bytes)
}
