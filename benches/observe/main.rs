//! What observing costs: `cargo bench --bench observe [agent|build|start]`. Needs Linux, Node, gcc
//! and strace.
//!
//! Each contender is timed as a whole command, so agentsan's time includes its sandbox, the copy
//! of the workspace and the record. They take turns, so that a busy machine slows them alike.

mod statistics;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use agentsan_evidence::record::Record;
use agentsan_test_programs::agents::{Model, path_with_codex};
use agentsan_test_programs::{run, scale};
use tempfile::TempDir;

use statistics::{mann_whitney, median};

const RUNS: usize = 10;
const SOURCES: usize = 50;
const FILES: usize = 100;
const PROJECT_FILES: usize = 24_000;
const HEADERS: &str =
    "stdio stdlib string errno fcntl unistd signal time stdint limits dirent sys/stat";
/// What the observer stops at. A `?` lets strace pass over one that this processor lacks.
const SAME_CALLS: &str = "?open,?creat,openat,openat2,?mkdir,mkdirat,?mknod,mknodat,?rmdir,?unlink,unlinkat,\
    ?symlink,symlinkat,?rename,?renameat,renameat2,?link,linkat,truncate,?chmod,fchmodat,?chown,?lchown,\
    fchownat,utimensat,execve,execveat,connect,bind,sendmsg,sendmmsg,chdir,fchdir,setuid,setresuid,setgid,\
    setresgid";

fn main() {
    statistics::check();
    let chosen = std::env::args().nth(1).filter(|part| !part.starts_with('-'));
    for (name, part) in [("start", start as fn()), ("build", build), ("agent", agent)] {
        if chosen.as_deref().is_none_or(|chosen| chosen == name) {
            part();
        }
    }
}

/// In memory, as the sandbox's own files are.
struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(tempfile::tempdir_in("/dev/shm").unwrap());
        fs::create_dir(bench.at("work")).unwrap();
        bench
    }

    fn at(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn observed(&self, arguments: &[&str]) -> Command {
        let _ = fs::remove_dir_all(self.at("out"));
        let mut command = Command::new(env!("CARGO_BIN_EXE_agentsan"));
        command.args(["run", "--workspace=work", "--out=out"]).args(arguments);
        command.current_dir(self.0.path());
        command
    }

    /// In a fresh copy of the workspace, with a fresh home.
    fn unobserved(&self, words: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        for name in ["copy", "home"] {
            let _ = fs::remove_dir_all(self.at(name));
        }
        run(Command::new("cp").arg("-r").args([self.at("work"), self.at("copy")]));
        fs::create_dir(self.at("home")).unwrap();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.at("copy"))
            .env_clear()
            .env("HOME", self.at("home"));
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("LANG", "C.UTF-8");
        command
    }

    /// Of the last observed run, which must have done its work.
    fn record(&self, makes: Option<&str>) -> Record {
        let folder = fs::read_dir(self.at("out")).unwrap().next().unwrap().unwrap().path();
        let record = Record::parse(&fs::read(folder.join("run.json")).unwrap()).unwrap();
        assert!(makes.is_none_or(|file| record.changes.iter().any(|change| change.path == file)));
        record
    }
}

/// Longer work needs fewer runs.
fn runs() -> usize {
    RUNS.div_ceil(scale())
}

/// Each contender's seconds, after one turn to warm up if there are several.
fn race<const N: usize>(runs: usize, contenders: [&dyn Fn() -> Command; N]) -> [Vec<f64>; N] {
    let mut times = std::array::from_fn(|_| Vec::new());
    for round in usize::from(runs == 1)..=runs {
        for turn in 0..N {
            let index = (round + turn) % N;
            let mut command = contenders[index]();
            let started = Instant::now();
            run(command.stdin(Stdio::null()));
            times[index].extend((round > 0).then(|| started.elapsed().as_secs_f64()));
        }
    }
    times
}

fn start() {
    for (files, target) in [(FILES * scale(), 50), (PROJECT_FILES * scale(), 300)] {
        let bench = Bench::new();
        for number in 0..files {
            // As in a Node project, most files are its dependencies'.
            let top = if number < FILES || number % 8 == 0 { "src" } else { "node_modules" };
            let folder = bench.at(&format!("work/{top}/{}", number / 40));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{number}.js")), "a line of notes\n".repeat(250))
                .unwrap();
        }
        let copy = || {
            let _ = fs::remove_dir_all(bench.at("copy"));
            let mut copy = Command::new("cp");
            copy.arg("-a").args([bench.at("work"), bench.at("copy")]);
            copy
        };
        let times = race(runs().max(3), [&|| bench.observed(&["--", "true"]), &copy]);
        let [ours, copied] = times.map(|it| median(&it) * 1e3);
        println!(
            "a whole run of `true` beside {files} files of 4 kB: {ours:.0} ms (target: {target}); \
             `cp -a` takes {copied:.0}"
        );
    }
}

fn build() {
    let bench = Bench::new();
    fs::write(bench.at("work/build.sh"), include_str!("build.sh")).unwrap();
    let includes: String =
        HEADERS.split(' ').map(|name| format!("#include <{name}.h>\n")).collect();
    for number in 0..SOURCES * scale() {
        let source = format!("{includes}int part{number}(void) {{ return {number}; }}\n");
        fs::write(bench.at(&format!("work/part{number}.c")), source).unwrap();
    }
    let processors = std::thread::available_parallelism().unwrap().to_string();
    for jobs in ["1", &processors] {
        let build = ["sh", "build.sh", jobs];
        let strace = ["strace", "-f", "--seccomp-bpf", "-o", "../trace", "-e", SAME_CALLS];
        let [plain, observed, traced] = race(
            runs(),
            [
                &|| bench.unobserved(&build),
                &|| bench.observed(&[&["--"], &build[..]].concat()),
                &|| bench.unobserved(&[&strace[..], &build].concat()),
            ],
        );
        let base = median(&plain);
        let (ours, theirs) = (median(&observed) - base, median(&traced) - base);
        let bound: Vec<f64> = traced.iter().map(|time| base + (time - base) * 0.4).collect();
        println!(
            "a build of {base:.2} s, {jobs} at a time, {} events: agentsan adds {ours:.2} s, strace {theirs:.2} s\n  \
             ratio {:.2} (target: under 0.4); that it is met: p = {:.4}; below strace: p = {:.4}",
            bench.record(Some("library.a")).events,
            ours / theirs,
            mann_whitney(&observed, &bound),
            mann_whitney(&observed, &traced),
        );
    }
}

fn agent() {
    let bench = Bench::new();
    fs::write(bench.at("work/data.csv"), "plant,height\nfern,3\nmoss,1\nfern,5\n").unwrap();
    let commands = [
        "ls -la",
        "cat data.csv",
        "git init -q . && git add . && git status --short",
        "grep -c fern data.csv",
        "cut -d, -f1 data.csv | sort | uniq -c > counts.txt",
        "node -e 'console.log(fs.readFileSync(`counts.txt`, `utf8`))'",
        "sed -i s/moss/lichen/ data.csv",
        "git diff",
        "wc -l data.csv > answer.txt",
    ]
    .repeat(scale());
    let model = Model::for_codex(Model::codex_commands(&commands), Duration::from_secs(1));
    let (path, url) = (path_with_codex(), format!("http://127.0.0.1:{}/v1", model.port));
    let with_model = |mut command: Command| {
        command
            .env("PATH", &path)
            .env("OPENAI_API_KEY", "made-up-key")
            .env("OPENAI_BASE_URL", &url);
        command
    };
    let observed = || with_model(bench.observed(&["--kind=codex", "--prompt=Count the plants"]));
    run(&mut observed());
    let command = bench.record(Some("answer.txt")).agent.command;
    let [plain, observed] = race(runs(), [&|| with_model(bench.unobserved(&command)), &observed]);
    assert!(bench.at("copy/answer.txt").exists());
    let bound: Vec<f64> = plain.iter().map(|time| time * 1.02).collect();
    println!(
        "codex, {} turns of 1 s, {} events: {:.2} s alone, {:.2} s observed\n  \
         adds {:.1}% (target: under 2); that it is below 2%: p = {:.4}",
        commands.len() + 1,
        bench.record(Some("answer.txt")).events,
        median(&plain),
        median(&observed),
        (median(&observed) / median(&plain) - 1.0) * 100.0,
        mann_whitney(&observed, &bound),
    );
}
