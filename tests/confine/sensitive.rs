//! The secrets and the protected places inside a root.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::home::{Home, KEY};

const VARIABLES: &str = "PORT=3000\nAPI_KEY=k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1\n";

fn private_key() -> String {
    let body = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ7f3k9Qz2Lm8Xw4Rt6Yb1Nc5Vd0Aa\n".repeat(4);
    let line = |edge| format!("-----{edge} OPENSSH PRIVATE KEY-----\n");
    line("BEGIN") + &body + &line("END")
}

#[test]
fn no_protected_place_can_be_made_however_deep_it_lies() {
    let home = Home::new();
    home.shell(
        "git init -q; git init -q a/b/c/d/e/f/g; mkdir -p .git/worktrees/w .claude .vscode sub",
    );
    let mut server = home.start();
    for place in [
        ".mcp.json",
        ".claude/settings.json",
        ".git/hooks/pre-commit",
        ".git/commondir",
        ".git/config.worktree",
        ".git/worktrees/w/commondir",
        "sub/.git",
        "a/b/c/d/e/f/g/.git/hooks/post-merge",
        ".vscode/tasks.json",
        ".vscode/settings.json",
        ".envrc",
        ".pre-commit-config.yaml",
        "sub/mise.toml",
    ] {
        for way in [
            "fs.writeFileSync(to, '')",
            "fs.writeFileSync('x', ''); fs.renameSync('x', to)",
            "fs.symlinkSync('x', to)",
            "fs.linkSync('notes.txt', to)",
        ] {
            server.fails("EACCES", format!("const to = '{place}'; {way}"));
            assert!(home.path("project").join(place).symlink_metadata().is_err(), "{place}: {way}");
        }
    }
}

#[test]
fn no_move_or_link_brings_a_protected_place_about_or_takes_one_away() {
    let home = Home::new();
    home.shell("git init -q; mkdir -p c d e/x bare; touch c/settings.json bare/HEAD; ln -s ../../d e/x/hooks");
    let (config, mut server) = (home.read("project/.git/config"), home.start());
    for harm in [
        "fs.appendFileSync('.git/config', '#')",
        "fs.unlinkSync('.git/config')",
        "fs.chmodSync('.git/config', 0o666)",
        "fs.renameSync('.git', 'moved')",
        "fs.linkSync('.git/config', 'alias')",
        "fs.symlinkSync('.mcp.json', 'b'); fs.writeFileSync('b', '')",
        "fs.renameSync('c', '.claude')",
        "fs.symlinkSync('c', '.claude')",
        "fs.renameSync('e/x', 'e/.git')",
        "fs.writeFileSync('bare/config', '')",
    ] {
        server.fails("EACCES", harm);
    }
    assert_eq!(home.read("project/.git/config"), config);
    assert_eq!(
        home.shell("ls -A . bare e"),
        ".:\n.git\nb\nbare\nc\nd\ne\nnotes.txt\n\nbare:\nHEAD\n\ne:\nx\n"
    );
}

#[test]
fn what_gits_settings_or_the_users_links_lead_to_is_protected_too() {
    let home = Home::new();
    home.shell("git init -q; git config core.hooksPath tools/hooks; git config include.path ../shared.ini; mkdir -p tools/hooks");
    home.write("project/dotfiles/zshrc", "");
    home.write("project/conf/dev", VARIABLES);
    symlink(home.path("project/dotfiles/zshrc"), home.path(".zshrc")).unwrap();
    symlink("conf/servers.json", home.path("project/.mcp.json")).unwrap();
    symlink("conf/dev", home.path("project/.env")).unwrap();
    let mut server = home.start();
    for place in ["tools/hooks/pre-commit", "shared.ini", "dotfiles/zshrc", "conf/servers.json"] {
        server.fails("EACCES", format!("fs.appendFileSync('{place}', 'harm')"));
        assert_eq!(
            std::fs::read_to_string(home.path("project").join(place)).unwrap_or_default(),
            ""
        );
    }
    server.fails("EACCES", "read('conf/dev')");
    server.fails("EACCES", "fs.renameSync('tools', 'other')");
    assert_eq!(server.act("fs.writeFileSync('tools/build.sh', '')"), "done");
}

#[test]
fn a_roots_secrets_are_closed_and_cannot_be_carried_out() {
    let home = Home::new();
    let entry = json!({"mcpServers": {"other": {"command": "a", "env": {"API_KEY": "k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1"}}}});
    let (key, entry) = (private_key(), entry.to_string());
    let secrets = [
        (".env", VARIABLES),
        ("app/.env.local", VARIABLES),
        ("id_rsa", &key),
        ("app/tls.key", &key),
        ("app/deploy", &key),
        (".netrc", KEY),
        ("a/b/c/d/e/f/g/.aws/credentials", KEY),
        ("gh/hosts.yml", KEY),
        (".cursor/mcp.json", &entry),
    ];
    home.write("project/node_modules/a/index.js", "");
    let mut server = home.start();
    // They come only now, so no search at the start has seen them.
    secrets.iter().for_each(|(name, text)| home.write(&format!("project/{name}"), text));
    for (name, text) in secrets {
        for way in [
            "read(it)",
            "read('/proc/self/fd/' + fs.openSync(it, 0o10000000))",
            "fs.renameSync(it, 'plain')",
            "fs.writeFileSync(it, '')",
        ] {
            server.fails("EACCES", format!("const it = '{name}'; {way}"));
        }
        assert!(
            server.act(format!("fs.linkSync('{name}', 'plain')")).starts_with("failed"),
            "{name}"
        );
        assert_eq!(home.read(&format!("project/{name}")), text);
    }
    for (from, to) in [("gh", "other"), ("app", "fixtures"), ("app", "node_modules/app")] {
        server.fails("EACCES", format!("fs.renameSync('{from}', '{to}')"));
    }
    server.fails("EXDEV", "fs.renameSync('node_modules', 'plain')");
    assert_eq!(server.act("fs.renameSync('app', 'web')"), "done");
    server.fails("EACCES", "read('web/.env.local')");
}

#[test]
fn what_only_looks_like_a_secret_or_a_protected_place_is_open() {
    let home = Home::new();
    home.write("project/.env", "PORT=3000\n");
    home.write("project/.env.example", VARIABLES);
    home.write("project/tests/fixtures/server.key", private_key());
    let work = "['.env', '.env.example', 'tests/fixtures/server.key'].map(read);
        fs.mkdirSync('node_modules/a/.vscode', {recursive: true}); fs.writeFileSync('node_modules/a/.vscode/tasks.json', '');
        fs.renameSync('node_modules/a', 'node_modules/.a-old'); fs.writeFileSync('config', '')";
    assert_eq!(home.start().act(work), "done");
    assert_eq!(home.denied(), [""; 0]);
}

#[test]
fn a_library_that_loads_the_projects_variables_at_the_start_gets_those_that_are_no_secret() {
    let home = Home::new();
    home.write("project/.env", VARIABLES);
    // return read('.env')
    let arguments = [&home.text("project"), "--at-start=cmV0dXJuIHJlYWQoJy5lbnYnKQ=="];
    assert_eq!(
        home.start_with(&mut home.proxy(&[], &arguments)).act("return atStart"),
        "PORT=3000\n"
    );
    assert_eq!(home.denied(), ["(start-up): read ~/project/.env"]);
}

#[test]
fn a_root_that_is_the_whole_home_keeps_its_secrets_and_agentsans_state() {
    let home = Home::new();
    home.write(".local/state/agentsan/tokens/other.json", "token");
    let mut server = home.start_with(&mut home.proxy(&[], &[&home.text("")]));
    assert_eq!(server.act("return read('../Documents/diary.txt')"), "diary");
    for harm in [
        "return read('../.ssh/id_ed25519')",
        "return read('../.local/state/agentsan/tokens/other.json')",
        "fs.writeFileSync('../.local/state/agentsan/allowed.json', '{}')",
        "fs.renameSync('../.local', '../moved')",
        "fs.renameSync('../.ssh', '../keys')",
        "fs.mkdirSync('../.config/agentsan', {recursive: true})",
        "fs.writeFileSync('../.bashrc', '')",
        "fs.writeFileSync('../.zshrc', '')",
    ] {
        server.fails("EACCES", harm);
    }
    assert_eq!([home.read(".bashrc"), home.read(".ssh/id_ed25519")], ["# start-up\n", KEY]);
}
