//! The programs that a confined server can start.

use crate::home::Home;

const SCRIPT: &str = "#!/bin/sh -e\necho \"$0 $# $1 $-\"\n";

#[test]
fn a_roots_scripts_and_programs_run_as_they_do_outside_also_if_they_are_new() {
    let home = Home::new();
    home.write_program("project/node_modules/.bin/tool", SCRIPT);
    let mut server = home.start();
    home.write_program("project/build", SCRIPT);
    home.write_program("project/bare", "echo bare");
    home.write("project/plain", SCRIPT);
    let line = "./build 'a b' c; node_modules/.bin/tool; ./bare; cp /bin/echo new; ./new new; ./plain 2>&1 || echo $?; \
                t=$(mktemp); cp build $t; chmod +x $t; $t | wc -w";
    home.write("project/all", line);
    assert_eq!(server.act("return run('sh', 'all')"), home.shell("sh all"));
    assert_eq!(server.act("return run('./build', 'a')"), "./build 1 a e\n");
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn an_unlisted_program_is_refused_by_any_name_and_a_listed_scripts_interpreter_is_not_listed() {
    let home = Home::new();
    home.write("profile.toml", "programs = ['echo', 'build']");
    home.write_program("project/build", SCRIPT);
    home.shell("ln -s /bin/true echo; cp /bin/true copy");
    let mut server =
        home.start_with(&mut home.proxy(&["--profile=../profile.toml"], &[&home.text("project")]));
    assert_eq!(server.act("return run('echo', 'a') + run('./build', 'b')"), "a\n./build 1 b e\n");
    for program in ["true", "/usr/../proc/self/root/usr/bin/true", "./echo", "./copy", "sh"] {
        server.fails("EACCES", format!("run('{program}')"));
    }
}

#[test]
fn a_program_that_is_allowed_later_runs_at_once() {
    let home = Home::new();
    home.write("profile.toml", "programs = []");
    let mut server = home.start_with(&mut home.proxy(&["--profile=../profile.toml"], &[]));
    server.fails("EACCES", "run('echo')");
    home.allow_last_denial();
    assert_eq!(server.act("return run('echo', 'a')"), "a\n");
    server.fails("EACCES", "run('true')");
}

#[test]
fn a_server_that_is_a_shell_script_is_held_to_its_list_once_it_has_answered() {
    let home = Home::new();
    home.write("profile.toml", "programs = ['env']");
    let reply =
        r#"echo "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"tools\":[],\"codes\":\"$codes\"}}""#;
    let work = r#"env >/dev/null; codes=$?; env true; codes="$codes $?""#;
    let script =
        format!("while read -r line; do case $line in *ping*) {work};; esac; {reply}; done");
    home.write("server/loop.sh", script);
    let words =
        ["proxy", "--confine", "--profile=../profile.toml", "--", "sh", "../server/loop.sh"];
    let mut server = home.start_with(&mut home.agentsan(&words));
    assert_eq!(server.ask("ping", serde_json::json!({}))["codes"], "0 126");
}
