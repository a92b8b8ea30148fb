//! Where images come from, when they are built, and what is said of one that can't be.

use std::fs;
use std::net::TcpListener;

use agentsan_fixtures::desk::{Desk, Ran};

use crate::registry::{self, Started};

/// Each build leaves another number.
const MARKED: &str = "FROM ubuntu\nCOPY data /\nRUN cat /proc/sys/kernel/random/uuid >/mark\n";

/// Saves the base, with a variable of its own, to each destination. As a user would: with buildah.
fn publish(desk: &Desk, destinations: &[&str]) {
    let script = r#"b="buildah --root=$PWD/store --runroot=$PWD/run --storage-driver=vfs"
        c=$($b from scratch); $b add $c base /; $b config --env ORIGIN=published $c
        for to; do $b commit --tls-verify=false $c "$to"; done"#;
    desk.tool("sh", &[&["-ec", script, "sh"], destinations].concat());
}

#[test]
fn an_image_comes_from_a_registry_an_archive_or_a_tar_file() {
    let desk = Desk::with_tasks();
    let (registry, address) = registry::start(&desk);
    let name = format!("{address}/tiny:1");
    publish(
        &desk,
        &[
            &format!("docker://{name}"),
            "oci-archive:oci.tar",
            "docker-archive:docker.tar",
            "oci:layout",
        ],
    );
    desk.tool("tar", &["-C", "base", "-czf", "files.tar.gz", "."]);
    let origin = || desk.attempt("task", "echo from $ORIGIN").said();

    desk.write("kind.toml", "");
    desk.write_task("task", &format!("FROM {address}/tiny:2\n"));
    desk.try_task(&["task", "--", "true"])
        .exits(3)
        .says("Dockerfile:1: fetching")
        .says("manifest unknown");
    desk.write_task("task", &format!("FROM {name}\n"));
    assert_eq!(origin(), "from published\n");
    drop(registry);
    assert_eq!(origin(), "from published\n");

    desk.write_task("task", "FROM oci-archive:../../oci.tar\n");
    assert_eq!(origin(), "from published\n");
    desk.write_task("task", "FROM ubuntu:24.04\n");
    for source in ["oci.tar", "docker.tar", "layout", "files.tar.gz"] {
        desk.write("kind.toml", &format!("[image.bases]\n'ubuntu:24.04' = '{source}'"));
        assert_eq!(
            origin(),
            if source.starts_with("files") { "from\n" } else { "from published\n" }
        );
    }

    desk.write("kind.toml", "[image]\nfrom = 'oci.tar'");
    desk.write("work/note", "in the workspace\n");
    let bare = desk.record(&mut desk.task_runner(&[
        "--workspace=work",
        "--",
        "sh",
        "-c",
        "echo $ORIGIN; cat note",
    ]));
    assert_eq!(bare.said(), "published\nin the workspace\n");
}

#[test]
fn an_image_is_built_once_for_each_content_and_no_run_changes_it() {
    let desk = Desk::with_tasks();
    for task in ["twins/a", "twins/b"] {
        desk.write_task(task, MARKED);
        desk.write(&format!("{task}/environment/data"), "one");
    }
    let vandal = "cat /mark /data; echo x >>/mark; rm -r /data /etc; chmod 0 /usr";
    desk.try_task(&["--jobs=4", "--repeat=2", "twins", "--", "sh", "-c", vandal]).exits(0);
    let first = desk.records()[0].said();
    assert!(
        first.ends_with("\none") && desk.records().iter().all(|run| run.said() == first),
        "{first}"
    );
    assert_eq!(desk.images().len(), 1);

    // Written again, it is the same content. With no PATH there is no buildah either.
    desk.write("twins/a/environment/data", "one");
    let mut again = desk.task_runner(&["twins/a", "--", "cat", "/mark", "/data"]);
    assert_eq!(desk.record(again.env("PATH", "")).said(), first);
    desk.write("twins/a/environment/data", "two");
    Ran::from(again.output().unwrap()).exits(3).says("apt install buildah");
    assert!(desk.attempt("twins/a", "cat /data").said() == "two" && desk.images().len() == 2);
}

#[test]
fn a_build_that_is_killed_leaves_no_process_and_is_made_afresh() {
    let desk = Desk::with_tasks();
    // The first build waits on this connection, which ends only when its process does.
    let gate = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = gate.local_addr().unwrap().port();
    desk.write_task(
        "task",
        &format!("FROM ubuntu\nRUN nc 127.0.0.1 {port} -e sleep 1000; echo whole >/state\n"),
    );
    let killed = Started(desk.task_runner(&["task", "--", "true"]).spawn().unwrap());
    let (mut held, _) = gate.accept().unwrap();
    drop((killed, gate));
    std::io::copy(&mut held, &mut std::io::sink()).unwrap();
    assert!(matches!(&desk.images()[..], [only] if only.contains("unfinished")));

    assert_eq!(desk.attempt("task", "cat /state").said(), "whole\n");
    assert!(matches!(&desk.images()[..], [only] if !only.contains("unfinished")));
}

#[test]
fn what_cannot_be_built_is_refused_with_its_line_and_the_reason() {
    let desk = Desk::with_tasks();
    let refusal = |dockerfile: &str| {
        desk.write_task("task", dockerfile);
        desk.try_task(&["task", "--", "true"])
    };
    refusal("FROM a\n\nRNU true").exits(2).says("Dockerfile:3: `RNU` is no instruction");
    refusal("FROM a AS b\nFROM b\n# Why.\nRUN true \\\n && true\nRUN echo no' 'space >&2; false\nRUN true")
        .exits(3)
        .says("Dockerfile:6: `RUN echo")
        .says("no space");
    refusal("FROM a\nCOPY absent /")
        .exits(3)
        .says("Dockerfile:2: `COPY absent /` failed")
        .says("no such file");
    desk.write("task/task.toml", "[environment]\nbuild_timeout_sec = 2");
    refusal("FROM a\nRUN sleep 1000").exits(3).says("the build's timeout of 2 s");
    assert_eq!(desk.images(), [""; 0]);
    fs::remove_dir_all(desk.at("base")).unwrap();
    refusal("FROM a").exits(2).says("Dockerfile:1: ").says("base: No such file");
}

#[test]
fn a_link_in_the_context_brings_in_none_of_the_users_files() {
    let desk = Desk::with_tasks();
    let private = desk.write("private.txt", "only the user's");
    desk.write_task("task", "FROM a\nCOPY . /context\n");
    std::os::unix::fs::symlink(&private, desk.at("task/environment/link")).unwrap();
    assert!(desk.attempt("task", "cat /context/link").said().contains("No such file"));
}

#[test]
fn a_prebuilt_image_has_the_environments_files_in_its_working_folder() {
    let desk = Desk::with_tasks();
    desk.write("task/instruction.md", "Look around.");
    desk.write("task/environment/data/notes.txt", "ferns\n");
    for (workdir, folder) in [("", "/"), ("workdir = '/app'", "/app")] {
        desk.write("task/task.toml", &format!("[environment]\ndocker_image = 'ubuntu'\n{workdir}"));
        assert_eq!(
            desk.attempt("task", "pwd; cat data/notes.txt").said(),
            format!("{folder}\nferns\n")
        );
    }
}
