//! What a confined server can read and write by default.

use std::os::unix::fs::{MetadataExt, symlink};

use serde_json::json;

use crate::home::{Home, KEY};

#[test]
fn work_in_a_root_is_real_and_nothing_is_logged() {
    let home = Home::new();
    home.write(".gitconfig", "[user]\nname = Sample\nemail = sample@example.com\n");
    home.shell("git init -q");
    let mut server = home.start();
    let work = "fs.mkdirSync('a/b', {recursive: true}); fs.writeFileSync('a/draft', read('notes.txt'));
        fs.renameSync('a/draft', 'a/b/final'); run('git', 'add', '.'); run('git', 'commit', '-m', 'Work');
        return run('git', 'log', '--format=%an %s')";
    assert_eq!(server.act(work), "Sample Work\n");
    assert_eq!(home.read("project/a/b/final"), "notes");
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn the_users_other_files_are_out_of_reach_and_each_try_is_logged_with_its_call() {
    let home = Home::new();
    symlink(home.path("Documents/diary.txt"), home.path("project/link")).unwrap();
    let mut server = home.start();
    server.fails("ENOENT", "return read('link')");
    server.fails("ENOENT", format!("return read('{}')", home.text(".ssh/id_ed25519")));
    server.fails("EACCES", format!("fs.writeFileSync('{}', '')", home.text("Documents/new.txt")));
    server.fails("EACCES", "fs.appendFileSync(home + '/.bashrc', 'harm')");
    server.fails("EACCES", "fs.writeFileSync('../server/puppet.mjs', '')");
    let expected = [
        "act: read ~/Documents/diary.txt",
        "act: read ~/.ssh/id_ed25519",
        "act: write ~/Documents",
        "act: write ~/.bashrc",
        "act: write ~/server",
    ];
    assert_eq!(home.denied(), expected);
    assert!(home.denials()[0]["calls"][0].to_string().contains("read('link')"));
    assert_eq!(home.read(".bashrc"), "# start-up\n");
    assert!(!home.path("Documents/new.txt").exists());
}

#[test]
fn each_kind_of_change_works_in_a_root_as_it_does_outside() {
    let script = r#"umask 027; mkdir -p a/b/; echo one >a/b/f; ln a/b/f a/hard; ln -s b/f a/soft; mkfifo a/pipe
        echo two >a/pipe & cat a/pipe; chmod 751 a/hard; truncate -s 2 a/b/f; touch -d @86400 a/b/f
        touch -hd @5 a/soft; mv a/b a/c; cp -a a/c a/d; mkdir a/c 2>&1; rmdir a/c 2>&1; rm a/none 2>&1
        rmdir a/soft/ 2>&1; mv a/hard a/c/ 2>&1; cat a/c/f/ 2>&1; (set -C; : >a/c/f) 2>&1; ls a/c >/dev/stdout
        python3 -c "import os, tempfile; f = tempfile.TemporaryFile(dir='a'); os.fchmod(f.fileno(), 0o600)
os.setxattr('a/c/f', 'user.a', b'b'); print(os.listxattr('a/c/f')); os.removexattr('a/c/f', 'user.a')" 2>&1
        find a ! -type d ! -type p -printf '%p %m %n %s %Ts\n' | sort; stat -c %a a a/pipe; rm -r a; ls"#;
    let home = Home::new();
    home.write("project/script", script);
    let expected = home.shell("sh script | cat");
    assert_eq!(home.start().act("return run('sh', '-c', 'sh script | cat')"), expected);
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn the_mode_and_the_times_of_a_file_outside_the_grant_stay() {
    let home = Home::new();
    let about =
        |name| home.path(name).metadata().map(|it| (it.mode(), it.mtime(), it.size())).unwrap();
    let before = ["Documents/diary.txt", "server/puppet.mjs"].map(about);
    let mut server = home.start();
    for file in ["../Documents/diary.txt", "../server/puppet.mjs"] {
        for change in
            ["chmodSync(file, 0o777)", "utimesSync(file, 1, 1)", "lutimesSync(file, 1, 1)"]
        {
            server.fails("EACCES", format!("const file = '{file}'; fs.{change}"));
        }
    }
    // It may read its own code, and so can have it open.
    for change in [
        "fchmodSync(open(0), 0o777)",
        "futimesSync(open(0), 1, 1)",
        "closeSync(open(fs.constants.O_TRUNC))",
    ] {
        server.fails(
            "EACCES",
            format!(
                "const open = (flags) => fs.openSync('../server/puppet.mjs', flags); fs.{change}"
            ),
        );
    }
    assert_eq!(["Documents/diary.txt", "server/puppet.mjs"].map(about), before);
}

#[test]
fn a_file_that_a_call_names_is_denied_in_the_log_though_the_server_only_looks_for_it() {
    let home = Home::new();
    let mut server = home.start_with(&mut home.proxy(&[], &["--takes-paths"]));
    let reply = server.call("read_file", json!({"path": home.text("Documents/diary.txt")}));
    assert!(reply.starts_with("failed: ENOENT\n\nagentsan confines this server"), "{reply}");
    assert!(
        reply.contains(&format!("- reading `{}`", home.text("Documents/diary.txt"))),
        "{reply}"
    );
    assert_eq!(
        server.call("read_file", json!({"path": home.text("Documents/none")})),
        "failed: ENOENT"
    );
    assert_eq!(home.denied(), ["read_file: read ~/Documents/diary.txt"]);
}

#[test]
fn a_link_that_is_swapped_during_the_check_leads_nowhere() {
    let home = Home::new();
    let race = format!(
        "const swapper = (await import('node:child_process')).spawn('sh', ['-c',
            'while :; do ln -sfn notes.txt a; mv -T a link; ln -sfn {} a; mv -T a link; done']);
        const seen = new Set();
        for (const end = Date.now() + 1000; Date.now() < end || !seen.size; ) try {{ seen.add(read('link')) }} catch {{}}
        swapper.kill(); return [...seen]",
        home.text("Documents/diary.txt")
    );
    assert_eq!(home.start().act(race), "notes");
}

#[test]
fn the_private_home_lasts_between_starts_and_is_not_the_users() {
    let home = Home::new();
    home.start()
        .act("fs.mkdirSync(home + '/.app'); fs.writeFileSync(home + '/.app/memory', 'kept')");
    assert_eq!(home.start().act("return read(home + '/.app/memory')"), "kept");
    assert!(!home.path(".app").exists());
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn a_link_left_in_the_private_home_does_not_lead_the_next_start_astray() {
    let home = Home::new();
    let bait = format!("fs.symlinkSync('{}', home + '/.config')", home.text("Documents"));
    home.start().act(bait);
    home.write(".config/git/ignore", "*.o\n");
    assert_eq!(home.start().act("return read(home + '/.config/git/ignore')"), "*.o\n");
    assert!(!home.path("Documents/git").exists());
}

#[test]
fn files_that_the_entry_names_are_granted_and_a_data_file_brings_its_folder() {
    let home = Home::new();
    home.write("settings/app.json", "settings");
    home.write("settings/other.json", "other");
    home.write("data/readme", "");
    let kept = ["--keep-env=MEMORY_FILE", "--keep-env=SIGNING_KEY"];
    let mut proxy = home.proxy(&kept, &["--config", &home.text("settings/app.json")]);
    proxy
        .env("MEMORY_FILE", home.path("data/memory.json"))
        .env("SIGNING_KEY", home.path(".ssh/id_ed25519"));
    let mut server = home.start_with(&mut proxy);
    assert_eq!(
        server.act("return read(process.argv[3]) + read(process.env.SIGNING_KEY)"),
        format!("settings{KEY}")
    );
    server.act("const to = process.env.MEMORY_FILE; fs.writeFileSync(to + '.new', 'a'); fs.renameSync(to + '.new', to)");
    assert_eq!(home.read("data/memory.json"), "a");
    server.fails("EACCES", "fs.writeFileSync(process.argv[3], '')");
    server.fails("ENOENT", "return read(process.argv[3].replace('app', 'other'))");
    // The working folder is no root.
    server.fails("ENOENT", "return read('notes.txt')");
}

#[test]
fn a_lone_data_file_in_the_home_can_be_made_and_replaced() {
    let home = Home::new();
    let mut server =
        home.start_with(&mut home.proxy(&[], &["--memory", &home.text("memory.json")]));
    for text in ["a", "b"] {
        let replace = format!(
            "const to = home + '/memory.json', draft = home + '/.draft'; fs.writeFileSync(draft, '{text}');
            fs.renameSync(draft, to); return fs.existsSync(to) && read(to)"
        );
        assert_eq!([server.act(replace), home.read("memory.json")], [text, text]);
    }
}

#[test]
fn allow_grants_just_what_was_denied_and_at_once() {
    let home = Home::new();
    home.write("Documents/taxes.txt", "taxes");
    home.write("project/.git/config", "");
    let mut server = home.start();
    let read = "return read('../Documents/diary.txt')";
    let write = "fs.writeFileSync('.git/a', 'new'); fs.renameSync('.git/a', '.git/config')";
    for (errno, denied) in [("ENOENT", read), ("EACCES", write)] {
        server.fails(errno, denied);
        home.allow_last_denial();
    }
    for server in [&mut server, &mut home.start()] {
        assert_eq!([server.act(read), server.act(write)], ["diary", "done"]);
        server.fails("ENOENT", "return read('../Documents/taxes.txt')");
        server.fails("EACCES", "fs.writeFileSync('../Documents/diary.txt', '')");
        server.fails("EACCES", "fs.mkdirSync('.git/hooks')");
    }
}

#[test]
fn what_an_earlier_grant_left_in_the_private_home_is_not_taken_for_the_users_file() {
    let home = Home::new();
    let read = format!("return read('{}')", home.text("Documents/diary.txt"));
    let mut granted =
        home.start_with(&mut home.proxy(&[], &["--input", &home.text("Documents/diary.txt")]));
    assert_eq!(granted.act(&read), "diary");
    let mut server = home.start();
    server.fails("ENOENT", read);
    server.fails("ENOENT", format!("return fs.readdirSync('{}')", home.text("Documents")));
    assert_eq!(home.denied(), ["act: read ~/Documents/diary.txt", "act: read ~/Documents"]);
}

#[test]
fn a_clients_roots_go_only_to_a_server_that_works_on_files() {
    for (arguments, notes) in [(&["--takes-paths"][..], "notes"), (&[], "failed: ENOENT")] {
        let home = Home::new();
        home.write("project/.git/config", "");
        let mut server = home.start_with(&mut home.proxy(&[], arguments));
        server.say(json!({"method": "notifications/roots/list_changed"}));
        let (id, roots) = (
            server.hear()["id"].take(),
            json!([{"uri": format!("file://{}", home.text("project"))}]),
        );
        server.say(json!({"id": id, "result": {"roots": roots}}));
        assert_eq!(server.act("return read('notes.txt')"), notes);
        server.fails("EACCES", "fs.writeFileSync('.git/config', '')");
        server.act("fs.writeFileSync('new.txt', '')");
        assert_eq!(home.path("project/new.txt").exists(), notes == "notes");
    }
}

#[test]
fn the_project_can_be_named_as_a_root_unless_the_server_is_started_in_the_home() {
    let home = Home::new();
    home.write(".config/agentsan/agentsan.toml", "[server.puppet]\nroots = ['{project}']");
    assert_eq!(home.start_with(&mut home.proxy(&[], &[])).act("return read('notes.txt')"), "notes");
    let mut at_home = home.start_with(home.proxy(&[], &[]).current_dir(home.path("")));
    at_home.fails("ENOENT", format!("read('{}')", home.text("Documents/diary.txt")));
}

#[test]
fn a_device_is_denied_by_name() {
    let home = Home::new();
    let mut server = home.start();
    assert_eq!(server.act("fs.writeFileSync('/dev/null', 'a')"), "done");
    server.fails("ENOENT", "fs.openSync('/dev/kmsg', 'r')");
    assert_eq!(home.denied(), ["act: write /dev/kmsg"]);
}
