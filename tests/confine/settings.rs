//! The variables and the settings that a confined server gets.

use crate::home::Home;

#[test]
fn a_server_gets_plain_variables_and_its_own_and_the_log_names_the_rest() {
    let home = Home::new();
    home.write(".config/agentsan/agentsan.toml", "[server.puppet]\nenv = {REGION = 'north'}");
    let mut proxy = home.proxy(&["--keep-env", "WEATHER_KEY"], &[]);
    let names = ["WEATHER_KEY", "GITHUB_TOKEN", "LANG", "NPM_CONFIG__AUTH", "SSH_AUTH_SOCK"];
    let mut server = home.start_with(proxy.envs(names.map(|it| (it, "a"))));
    let given = server
        .act("return Object.keys(process.env).filter((it) => it != 'TMPDIR').sort().join(' ')");
    assert_eq!(given, "HOME LANG PATH REGION WEATHER_KEY");
    let log = home.ok(&["log"]);
    assert!(log.contains("does not get GITHUB_TOKEN, NPM_CONFIG__AUTH. If it needs one"));
    let title = log[..log.find("does not get").unwrap()].lines().rev().nth(1);
    let id = title.and_then(|it| it.split_whitespace().nth(2));
    assert_eq!(home.run(&["allow", id.expect(&log)]).status.code(), Some(3));
}

#[test]
fn git_has_the_users_includes_ignores_hooks_and_author_but_no_login() {
    let home = Home::new();
    home.write(
        ".gitconfig",
        "[user]\nname = Sample\n[include]\npath = dotfiles/git\n[includeIf \"gitdir:~/project/\"]\npath = ~/.gitconfig-work\n\
         [url \"https://made-up@example.com/\"]\ninsteadOf = short:\n[github]\ntoken = made-up\n",
    );
    home.write(
        "dotfiles/git",
        format!("[core]\nexcludesFile = {}\nhooksPath = ~/.hooks\n", home.text("dotfiles/ignore")),
    );
    home.write("dotfiles/ignore", "*.secret\n");
    home.write(".gitconfig-work", "[user]\nemail = work@example.com\n");
    home.write_program(".hooks/commit-msg", "#!/bin/sh\necho Checked >\"$1\"\n");
    home.shell("git init -q; touch a.secret; git add notes.txt; git commit -qm Start; git worktree add -q ../linked");
    home.write("linked/b.secret", "");
    let work = "fs.writeFileSync('new', ''); run('git', 'add', '.'); run('git', 'commit', '-m', 'Work');
        return run('git', 'show', '--format=%an %ae %s', '--name-only') + run('git', 'config', '-l').includes('made-up')";
    for folder in ["project", "linked"] {
        let mut proxy = home.proxy(&[], &[&home.text(folder)]);
        assert_eq!(
            home.start_with(proxy.current_dir(home.path(folder))).act(work),
            "Sample work@example.com Checked\n\nnew\nfalse"
        );
    }
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn a_package_manager_that_the_server_starts_finds_each_registry_and_no_login() {
    let home = Home::new();
    let files = [
        ("project/.npmrc", "registry=https://ada:made-up@a.example/\n"),
        (".config/pnpm/rc", "registry=https://a.example/\n//a.example/:_authToken=made-up\n"),
        (
            ".bunfig.toml",
            "[install]\nregistry = { url = 'https://a.example/', token = 'made-up' }\n",
        ),
        (".config/uv/uv.toml", "index-url = 'https://ada:made-up@a.example/'\n"),
    ];
    files.iter().for_each(|(name, text)| home.write(name, text));
    let mut server = home.start();
    for (name, _) in files {
        let text = server.act(format!("return read('{name}'.replace(/^project\\//, process.cwd() + '/').replace(/^\\./, home + '/.'))"));
        assert!(text.contains("https://a.example/") && !text.contains("made-up"), "{name}: {text}");
    }
}
