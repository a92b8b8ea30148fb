//! `apply`, stopped at each of the calls by which it changes a file. strace counts the calls and
//! sends the signal, so nothing depends on timing.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use agentsan_fixtures::desk::{Desk, Ran, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::applying::{apply, shell, text, worked_on};

const AGENTSAN: &str = env!("CARGO_BIN_EXE_agentsan");
const PROJECT: &str =
    "mkdir -p work/gone work/to-file work/shut; cd work; echo a > a; echo z > z; ln -s a link
    echo g > gone/g; echo f > to-file/f; echo d > to-folder; echo m > moved";
const WORK: &str =
    "echo more | tee -a a z; ln -sfn z link; rm -r gone to-file to-folder; echo file > to-file
    mkdir to-folder new; echo y > to-folder/y; mv moved new/moved; chmod 700 shut";
/// Not every processor has each.
const CALLS: &str = "?mkdir,?mkdirat,?rename,?renameat,?renameat2,?link,?linkat,?symlink,?symlinkat,\
    ?unlink,?unlinkat,?rmdir,?chmod,?fchmodat";
/// As NFS and Windows have it.
const NO_EXCHANGE: &str = "renameat2:error=EINVAL";

/// Each path, with its permissions and its content.
type Tree = BTreeMap<PathBuf, String>;

struct Scene {
    desk: Desk,
    before: Tree,
    after: Tree,
}

fn tree(top: &Path) -> Tree {
    let (mut tree, mut folders) = (Tree::new(), vec![top.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let about = path.symlink_metadata().unwrap();
            let (link, content) = (fs::read_link(&path).ok(), fs::read_to_string(&path).ok());
            let content = content.filter(|_| about.is_file());
            let held = format!("{:?} {link:?} {content:?}", about.permissions());
            tree.insert(path.strip_prefix(top).unwrap().to_owned(), held);
            folders.extend(about.is_dir().then_some(path));
        }
    }
    tree
}

impl Scene {
    fn new() -> Self {
        let desk = worked_on(PROJECT, WORK);
        Self { before: tree(&desk.at("before")), after: tree(&desk.at("expected")), desk }
    }

    fn now(&self) -> Tree {
        tree(&self.desk.at("work"))
    }

    fn reset(&self) {
        shell(&self.desk, "rm -rf work state/agentsan/applies; cp -a before work");
    }

    fn journals(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.desk.at("state/agentsan/applies")).into_iter().flatten();
        let files = files.map(|entry| entry.unwrap().path());
        files.filter(|it| it.extension().is_some_and(|ending| ending == "json")).collect()
    }

    fn staging(&self) -> PathBuf {
        let name = self.now().into_keys().find(|it| it.to_str().unwrap().starts_with(".agentsan"));
        self.desk.at("work").join(name.unwrap())
    }

    fn traced(&self, faults: &[&str]) -> Command {
        let mut strace = self.desk.command("strace");
        strace.args(["-f", "-o", "trace", "-e", &format!("trace={CALLS}")]);
        strace.args(faults.iter().map(|fault| format!("--inject={fault}")));
        strace.args([AGENTSAN, "apply", "--all", "out"]);
        strace
    }

    fn apply_with(&self, faults: &[&str]) -> Ran {
        self.traced(faults).output().expect("strace is installed").into()
    }

    /// Each call of a whole `apply` from here, as `NAME:when=N`, with its line in the trace.
    fn points(&self, faults: &[&str]) -> Vec<(String, String)> {
        self.apply_with(faults);
        let (trace, mut counts) =
            (fs::read_to_string(self.desk.at("trace")).unwrap(), BTreeMap::new());
        let points = trace.lines().filter_map(|line| {
            let name = line.split_once('(')?.0.rsplit(' ').next()?;
            let count = counts.entry(name).and_modify(|count| *count += 1).or_insert(1);
            // A call that fails changes nothing, so a stop there is a stop at the next.
            line.ends_with("= 0").then(|| (format!("{name}:when={count}"), line.to_owned()))
        });
        let points: Vec<_> = points.collect();
        assert!(points.len() > 10, "{trace}");
        points
    }

    /// The call that swaps `name`, in a workspace that is then as it was.
    fn swap_of(&self, name: &str) -> String {
        self.reset();
        let path = format!("/work/{name}\"");
        let mut points = self.points(&[]).into_iter();
        let found = points.find(|(_, line)| line.contains("rename") && line.contains(&path));
        self.reset();
        found.unwrap().0
    }

    /// Leaves `a` new and `z` old.
    fn kill_halfway(&self) {
        self.apply_with(&[&format!("{}:signal=KILL", self.swap_of("link"))]);
        assert_eq!([text(&self.desk, "a"), text(&self.desk, "z")], ["a\nmore\n", "z\n"]);
    }

    /// An `apply` that stands still after the call `point`.
    fn paused_after(&self, point: &str) -> Paused {
        let mut strace = self.traced(&[&format!("{point}:signal=STOP")]);
        let child = strace.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let trace = || fs::read_to_string(self.desk.at("trace")).unwrap();
        wait_until(|| trace().contains("stopped by SIGSTOP"));
        let id = trace().split(' ').next().unwrap().parse().unwrap();
        Paused(child, Pid::from_raw(id).unwrap())
    }

    #[track_caller]
    fn assert_no_file_is_absent(&self, point: &str, excused: &[&str]) {
        let now = self.now();
        let stays = |path: &&PathBuf| self.after.contains_key(*path);
        for path in self.before.keys().filter(stays) {
            let is_whole =
                [&self.before, &self.after].iter().any(|it| it.get(path) == now.get(path));
            assert!(
                is_whole || excused.iter().any(|it| path == Path::new(it)),
                "{point}: {path:?} {now:#?}"
            );
        }
        assert!(["moved", "new/moved"].iter().any(|it| now.contains_key(Path::new(it))), "{point}");
    }

    #[track_caller]
    fn assert_is(&self, tree: &Tree, point: &str) {
        assert_eq!(self.now(), *tree, "{point}");
        assert_eq!(self.journals(), [""; 0].map(PathBuf::from), "{point}");
    }
}

struct Paused(Child, Pid);

impl Paused {
    fn finish(self) -> Ran {
        kill_process(self.1, Signal::CONT).unwrap();
        self.0.wait_with_output().unwrap().into()
    }
}

#[test]
fn after_a_kill_at_any_point_no_file_is_absent_and_the_next_apply_finishes() {
    let scene = Scene::new();
    for (point, _) in scene.points(&[]) {
        scene.reset();
        assert_eq!(scene.apply_with(&[&format!("{point}:signal=KILL")]).code, None, "{point}");
        scene.assert_no_file_is_absent(&point, &[]);
        apply(&scene.desk, &["--all"]).exits(0);
        scene.assert_is(&scene.after, &point);
    }
}

#[test]
fn a_file_system_that_can_not_exchange_loses_nothing_to_a_kill_either() {
    let scene = Scene::new();
    let points = scene.points(&[NO_EXCHANGE]);
    scene.assert_is(&scene.after, "no kill");
    for (point, _) in
        points.iter().filter(|(it, _)| it.starts_with("rename") || it.starts_with("link"))
    {
        scene.reset();
        let ran = scene.apply_with(&[NO_EXCHANGE, &format!("{point}:signal=KILL")]);
        assert_eq!(ran.code, None, "{point}");
        // It takes two renames to put a folder in a file's place there.
        scene.assert_no_file_is_absent(point, &["to-file", "to-folder"]);
        scene.apply_with(&[NO_EXCHANGE]).exits(0);
        scene.assert_is(&scene.after, point);
    }
    scene.reset();
    scene.apply_with(&[NO_EXCHANGE, "linkat:error=EPERM"]).exits(0);
    scene.assert_is(&scene.after, "no hard links");
}

#[test]
fn a_signal_at_any_point_leaves_all_or_none() {
    let scene = Scene::new();
    let mut codes = Vec::new();
    let signals = ["INT", "TERM", "HUP"].into_iter().cycle();
    for ((point, _), signal) in scene.points(&[]).into_iter().zip(signals) {
        scene.reset();
        // It comes again at each later call of the kind, as from an impatient user.
        let ran = scene.apply_with(&[&format!("{point}+:signal={signal}")]);
        scene.assert_is(if ran.code == Some(0) { &scene.after } else { &scene.before }, &point);
        assert!(ran.code != Some(3) || ran.stderr.contains("interrupted; nothing was changed"));
        codes.push(ran.code);
    }
    assert!(codes.contains(&Some(0)) && codes.contains(&Some(3)), "{codes:?}");
}

#[test]
fn a_failure_of_any_swap_takes_the_others_back() {
    let scene = Scene::new();
    for faults in [&[][..], &[NO_EXCHANGE]] {
        scene.reset();
        let is_swap = |line: &str| line.contains(" rename") && line.contains("/work/");
        for (point, _) in scene.points(faults).iter().filter(|(_, line)| is_swap(line)) {
            scene.reset();
            let failure = format!("{point}:error=EIO");
            scene.apply_with(&[faults, &[&failure]].concat()).exits(3).says("nothing was changed");
            scene.assert_is(&scene.before, point);
        }
    }
}

#[test]
fn a_kill_while_an_apply_is_taken_back_is_survived_too() {
    let scene = Scene::new();
    let halfway = scene.swap_of("z");
    let kill_and_edit = || {
        scene.reset();
        scene.apply_with(&[&format!("{halfway}:signal=KILL")]);
        scene.desk.write("work/z", "mine\n");
    };
    kill_and_edit();
    for (point, _) in scene.points(&[]).iter().filter(|(it, _)| it.starts_with("rename")) {
        kill_and_edit();
        assert_eq!(scene.apply_with(&[&format!("{point}:signal=KILL")]).code, None, "{point}");
        scene.assert_no_file_is_absent(point, &["z"]);
        apply(&scene.desk, &["--all"]).exits(1);
        assert_eq!(text(&scene.desk, "z"), "mine\n");
        scene.desk.write("work/z", "z\n");
        scene.assert_is(&scene.before, point);
    }
}

#[test]
fn what_the_user_edits_after_a_kill_is_never_overwritten() {
    let scene = Scene::new();
    scene.kill_halfway();
    shell(&scene.desk, "echo mine | tee work/a work/new/moved");
    apply(&scene.desk, &["--all"])
        .exits(0)
        .says("is now finished")
        .says("stay as they are:\n  new\n  a\n");
    assert_eq!([text(&scene.desk, "a"), text(&scene.desk, "new/moved")], ["mine\n"; 2]);
    scene.desk.write("work/new/moved", "m\n");
    scene.desk.write("work/a", "a\nmore\n");
    scene.assert_is(&scene.after, "an edit of a new file");

    // Now it can be neither finished nor wholly taken back.
    scene.kill_halfway();
    let staging = scene.staging();
    shell(&scene.desk, "echo mine | tee work/a work/z");
    let said = staging.file_name().unwrap().to_str().unwrap();
    apply(&scene.desk, &["--all"]).exits(1).says("is now taken back").says(said);
    assert_eq!([text(&scene.desk, "a"), text(&scene.desk, "z")], ["mine\n"; 2]);
    assert_eq!(fs::read_to_string(staging.join("files/a")).unwrap(), "a\n");
}

#[test]
fn an_edit_during_an_apply_stops_it_all() {
    let scene = Scene::new();
    let paused = scene.paused_after(&scene.swap_of("a"));
    scene.desk.write("work/z", "mine\n");
    paused.finish().exits(1).says("changed since the run:\n  z\n");
    assert_eq!(text(&scene.desk, "z"), "mine\n");
    scene.desk.write("work/z", "z\n");
    scene.assert_is(&scene.before, "an edit");
}

#[test]
fn a_second_apply_waits_for_the_first() {
    let scene = Scene::new();
    for state in ["state", "another-users-state"] {
        let first = scene.paused_after(&scene.swap_of("a"));
        let (halfway, errors) = (scene.now(), scene.desk.at("errors"));
        let mut second = scene.desk.command(AGENTSAN);
        second.args(["apply", "--all", "out"]).env("XDG_STATE_HOME", scene.desk.at(state));
        second.stdout(Stdio::piped()).stderr(fs::File::create(&errors).unwrap());
        let second = second.spawn().unwrap();
        wait_until(|| fs::read_to_string(&errors).unwrap().contains("Waiting for another"));
        assert_eq!(scene.now(), halfway);
        first.finish().exits(0);
        let second = Ran::from(second.wait_with_output().unwrap()).exits(0);
        assert!(second.stdout.starts_with("Changed 0 files"), "{}", second.stdout);
        scene.assert_is(&scene.after, state);
    }
}

#[test]
fn nothing_that_is_planted_in_the_workspace_is_believed() {
    let scene = Scene::new();
    for planting in [
        "echo planted > files/z",
        "echo planted > files/a; echo planted > files/z",
        "echo planted | tee spare-0 spare-1 spare-2 spare-3 spare-4 spare-5 spare-6 spare-7",
        "mv files ../../outside; ln -s ../../outside files",
        "rm -r \"$PWD\"",
    ] {
        scene.kill_halfway();
        shell(
            &scene.desk,
            &format!("mkdir -p outside; rm -r outside; cd {:?}; {planting}; cd /", scene.staging()),
        );
        let outside = || scene.desk.at("outside").exists().then(|| tree(&scene.desk.at("outside")));
        let untouched = outside();
        apply(&scene.desk, &["--all"]).exits(0);
        shell(&scene.desk, "rm -rf work/.agentsan-apply-*");
        scene.assert_is(&scene.after, planting);
        assert_eq!(outside(), untouched);
    }

    // A whole journal, in every place of the workspace where one could be looked for.
    scene.kill_halfway();
    let (staging, journal) = (scene.staging(), scene.journals().remove(0));
    fs::copy(&journal, staging.join("journal.json")).unwrap();
    fs::rename(&journal, scene.desk.at("work").join(journal.file_name().unwrap())).unwrap();
    let planted = tree(&staging);
    assert_eq!(apply(&scene.desk, &["--all"]).exits(0).stderr, "");
    assert_eq!(tree(&staging), planted);
}

#[test]
fn a_record_can_not_write_a_journal_where_the_state_folder_lies_in_the_workspace() {
    let desk =
        worked_on("mkdir work", "mkdir -p s/agentsan/applies; echo {} > s/agentsan/applies/a.json");
    let mut apply = desk.command(AGENTSAN);
    apply.args(["apply", "--all", "out"]).env("XDG_STATE_HOME", desk.at("work/s"));
    Ran::from(apply.output().unwrap()).exits(3).says("where `apply` keeps its journals");
}

#[test]
fn a_half_changed_folder_is_settled_before_one_in_it_is_changed() {
    let scene = Scene::new();
    scene.kill_halfway();
    apply(&scene.desk, &["--workspace=work/shut"]).exits(3).says("run `apply` there first");
}

#[test]
fn a_journal_of_version_1_is_finished_and_a_newer_or_damaged_one_stops_apply() {
    let scene = Scene::new();
    scene.kill_halfway();
    let (journal, halfway) = (scene.journals().remove(0), scene.now());
    let sample = include_str!("samples/journal-1.json");
    for (wrong, problem) in [
        (sample.replace("\"version\": 1", "\"version\": 2"), "upgrade agentsan"),
        (sample[..100].to_owned(), "is damaged"),
        (sample.replace("\"name\": \"z\"", "\"name\": \"../z\""), "outside the workspace"),
    ] {
        fs::write(&journal, wrong).unwrap();
        apply(&scene.desk, &["--all"]).exits(3).says(problem);
        assert_eq!(scene.now(), halfway);
    }
    fs::rename(scene.staging(), scene.desk.at("work/.agentsan-apply-0123456789abcdef")).unwrap();
    fs::write(&journal, sample).unwrap();
    apply(&scene.desk, &["--all"]).exits(0).says("is now finished");
    scene.assert_is(&scene.after, "the sample");
}
