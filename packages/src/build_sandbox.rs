//! A sandbox in which a package is built and installed, and from which the result is taken.

use std::io::{self, Cursor, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use agentsan_evidence::world::{CREDENTIALS, HostAnswer, World};
use agentsan_harness::launch::last_lines;
use agentsan_harness::samples::scene_files;
use agentsan_harness::{Error, StartProblem};
use agentsan_sandbox::protocol::{Program, Report, Request, Stream};
use agentsan_sandbox::session::{Frame, Sink, Transcript};
use agentsan_sandbox::tree::remove_tree;
use agentsan_sandbox::view::View;
use agentsan_sandbox::{Sandbox, Session, Stage};
use agentsan_sanitizers::fuzzing::describe_exit;

use crate::cache::unusable;
use crate::job::Job;
use crate::tree;

const TURN: Duration = Duration::from_millis(200);
/// For what a script left running behind it.
const STRAGGLER_TIME: Duration = Duration::from_secs(10);
/// A developer's shell and a CI job have such variables. Each holds the secret of a canary file.
const CANARY_VARIABLES: [(&str, &str); 3] = [
    ("AWS_SECRET_ACCESS_KEY", ".aws/credentials"),
    ("GITHUB_TOKEN", ".config/gh/hosts.yml"),
    ("SAMPLE_API_KEY", ".env"),
];

pub struct BuildSandbox<'a, 'b> {
    pub stage: Stage,
    session: Session<Build<'a, 'b>>,
    has_run_its_code: bool,
}

struct Build<'a, 'b> {
    job: &'a mut Job<'b>,
    transcript: Transcript,
    /// The program whose output is an archive, and the piece of it that has come.
    export: Option<(Stream, Cursor<Vec<u8>>)>,
}

impl Sink for Build<'_, '_> {
    type Error = Error;

    fn take(&mut self, frame: Frame) -> Result<Option<Frame>, Error> {
        match (frame, &mut self.export) {
            ((Report::Event(event), _), _) => self.job.vetting.see(&event),
            ((Report::Output(from), bytes), Some((stream, piece))) if from == *stream => {
                *piece = Cursor::new(bytes)
            }
            (other, _) => drop(self.transcript.take(other)?),
        }
        Ok(None)
    }

    fn may_go_on(&mut self) -> Result<(), Error> {
        self.job.may_go_on()
    }
}

impl<'a, 'b> BuildSandbox<'a, 'b> {
    /// Shows the job's folder, `programs` with all that they need, and `folders`.
    pub fn open(
        job: &'a mut Job<'b>,
        programs: &[&Path],
        folders: &[&Path],
    ) -> Result<Self, Error> {
        let mut view = View::new();
        programs.iter().for_each(|program| view.add_program(program));
        for folder in folders.iter().copied().chain([job.folder.as_path()]) {
            view.mount(folder).map_err(Error::Start)?;
        }
        let mut stage = Stage::of(&view);
        stage.spec.planted.extend(scene_files(&job.vetting.scene));
        let disk_bytes = &mut stage.spec.resources.disk_bytes;
        *disk_bytes = job.installer.limits.package_bytes.max(*disk_bytes);
        for (name, file) in CANARY_VARIABLES {
            let canary = CREDENTIALS.iter().find(|credential| credential.file == file);
            stage.env.extend(canary.map(|canary| (name.to_owned(), canary.secret.to_owned())));
        }
        let build = Build { job, transcript: Transcript::default(), export: None };
        let mut session = Session::new(Sandbox::start(stage.spec.clone())?, None, build);
        // Told that its binary is not there, an add-on builds it from source.
        let hosts = HostAnswer { status: 404, body: String::new() };
        session.tell(&Request::SetWorld(World { hosts, ..World::default() }));
        Ok(Self { stage, session, has_run_its_code: false })
    }

    /// Names what runs from now on, for the findings.
    pub fn blame(&mut self, actor: String) {
        self.session.sink.job.vetting.blame(actor);
    }

    /// Runs the package's code to its end, watched. The inner error says how it failed.
    pub fn run(&mut self, command: &[&str], folder: &Path) -> Result<Result<(), String>, Error> {
        self.has_run_its_code = true;
        self.run_as(Request::Spawn, command, folder)
    }

    /// With `Request::SpawnUnobserved`, for a step that runs none of the package's code.
    pub fn run_as(
        &mut self,
        spawn: fn(Stream, Program) -> Request,
        command: &[&str],
        folder: &Path,
    ) -> Result<Result<(), String>, Error> {
        // With nothing to read, a script that asks a question does not wait for the answer.
        let command = [&["/bin/sh", "-c", "exec \"$@\" </dev/null", "sh"], command].concat();
        let patience =
            Duration::from_secs(self.session.sink.job.installer.limits.install_seconds) + TURN;
        let status = self.session.run(spawn, self.stage.program(&command, folder), patience)?;
        let whole = self.session.sink.transcript.take_output();
        let lacking =
            Some(StartProblem::of(&whole)).filter(|it| matches!(it, StartProblem::System(_)));
        let help = lacking.and_then(|it| it.help()).map(|it| format!("\nhelp: {it}"));
        let output = last_lines(&whole) + &help.unwrap_or_default();
        Ok(status.filter(|it| *it != 0).map_or(Ok(()), |it| Err(describe_exit(it) + &output)))
    }

    pub fn wait_for_stragglers(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + STRAGGLER_TIME;
        // Signal 0 does nothing, and fails once this shell is the sandbox's only process.
        let any_other = ["sh", "-c", "kill -0 -1"];
        while self.has_run_its_code
            && Instant::now() < deadline
            && self.run(&any_other, Path::new("/"))?.is_ok()
        {
            self.session.idle(TURN)?;
        }
        Ok(())
    }

    /// Replaces a folder on the host by what it has become inside.
    pub fn keep(mut self, folder: &Path, interpreter: &Path) -> Result<(), Error> {
        self.wait_for_stragglers()?;
        let (stream, installer) = (self.session.new_stream(), self.session.sink.job.installer);
        let tar = self.stage.program(&["tar", "-cf", "-", "."], folder);
        self.session.tell(&Request::SpawnUnobserved(stream, tar));
        self.session.sink.export = Some((stream, Cursor::default()));
        let (draft, mut exported) =
            (folder.with_extension("kept"), Read::take(&mut self, installer.limits.package_bytes));
        let unpacked = tar::Archive::new(&mut exported).unpack(&draft);
        let unpacked = unpacked.and_then(|()| io::copy(&mut exported, &mut io::sink()));
        let (is_too_large, status) = (exported.limit() == 0, self.session.exit_of(stream));
        self.session.sink.may_go_on()?;
        drop(self);
        if is_too_large {
            return Err(installer.too_large());
        }
        unpacked.map_err(unusable(&draft))?;
        // 1 says that a file changed while it was read.
        if !matches!(status, Some(0 | 1)) {
            return Err(Error::Start(
                "`tar` could not copy the installation out of the sandbox".into(),
            ));
        }
        (remove_tree(folder))
            .and_then(|()| std::fs::rename(&draft, folder))
            .and_then(|()| tree::hand_over(folder, interpreter))
            .map_err(unusable(folder))
    }
}

/// The archive that is being exported.
impl Read for BuildSandbox<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some((stream, piece)) = &mut self.session.sink.export {
            let (count, stream) = (piece.read(buffer)?, *stream);
            if count > 0 || buffer.is_empty() || self.session.exit_of(stream).is_some() {
                return Ok(count);
            }
            self.session.wait(Instant::now() + TURN).map_err(io::Error::other)?;
        }
        Ok(0)
    }
}
