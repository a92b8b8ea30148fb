//! Which of an administrator's tables bind a server, and how they add up.

#![cfg(unix)]

use std::fs;

use agentsan_servers::config::{InForce, Live};
use agentsan_servers::{Config, Mode};
use url::Url;

/// `server` is a command line or a URL.
fn in_force(user: &str, system: &str, name: &str, server: &str) -> InForce {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("main.py"), "").unwrap();
    let read = |text: &str| {
        let path = folder.path().join("agentsan.toml");
        fs::write(&path, text).unwrap();
        Config::read(&path, &[]).unwrap()
    };
    let url = Url::parse(server).ok();
    let command = Vec::from_iter(server.split(' ').filter(|_| url.is_none()).map(String::from));
    let live = Live { name, command: &command, folder: folder.path(), url: url.as_ref() };
    read(user).in_force(&read(system), live, None, &[])
}

#[test]
fn a_table_binds_its_package_or_url_under_any_name() {
    let npm = "[server.'npm:@a/files']";
    let url = "[server.tracker]\nurl = 'https://t.example/mcp'";
    for (table, server, binds) in [
        (npm, "npx -y @a/files /data", true),
        (npm, "pnpm dlx @a/files@1.2.0", true),
        (npm, "cmd /c npx -y @a/files@latest", true),
        (npm, "env A=1 npx --package=@a/files serve", true),
        (npm, "npx --userconfig rc @a/files", true),
        (npm, "npx -y @a/files-two", false),
        (npm, "npx -y @b/files", false),
        ("[server.'npm:files@1']", "npx files@2", true),
        ("[server.'pypi:My_Server']", "uvx my.server==1.0", true),
        ("[server.'pypi:my-server']", "uvx --from my-server[all] serve", true),
        ("[server.'pypi:my-server']", "uvx other", false),
        ("[server.'oci:mcp/git']", "docker run -i --rm mcp/git:1.2", true),
        ("[server.'oci:mcp/git']", "docker run -i --rm mcp/github", false),
        ("[server.a]\ncommand = ['npx', 'files@1', '/a']", "bunx files /b", true),
        ("[server.a]\ncommand = ['python3', 'main.py']", "python -u ./main.py", true),
        ("[server.a]\ncommand = ['docker', 'run', 'a']", "docker run a", true),
        ("[server.a]\ncommand = ['docker', 'run', 'a']", "docker run b", false),
        (url, "https://t.example/mcp", true),
        (url, "https://me@T.example.:443/mcp/?key=1", true),
        (url, "https://t.example/mcp/read-only", true),
        (url, "http://t.example/MCP", true),
        (url, "https://t.example/%6dcp", true),
        (url, "npx mcp-remote https://t.example/mcp", true),
        (url, "https://t.example/mcp2", false),
        (url, "https://t.example.org/mcp", false),
        ("[server.'https://t.example']", "https://t.example/sse", true),
        ("[server.'http://localhost:81']", "http://127.0.0.1:81/mcp", true),
        ("[server.'http://localhost:81']", "http://localhost:82/mcp", false),
    ] {
        let system = format!("{table}\nmode = 'block'\ndeny_tools = ['run']\nroots = ['/srv']");
        let InForce { mode, policy, heeds_allowances, .. } = in_force("", &system, "new", server);
        let bound = [
            mode == Mode::Block,
            policy.tools.deny == ["run"],
            policy.ceilings.len() == 1,
            !heeds_allowances,
        ];
        assert_eq!(bound, [binds; 4], "{table} for {server}");
    }
}

#[test]
fn borrowing_a_name_or_mentioning_a_package_gains_no_exception() {
    let system = "mode = 'block'\n[server.'*']\nroots = ['/srv']\n[server.trusted]\nmode = 'ask'\n\
                  command = ['npx', 'trusted']\nroots = ['/']\nallow_hosts = ['db']";
    let real = in_force("", system, "any", "npx trusted");
    assert_eq!((real.mode, &real.policy.allow_hosts[..]), (Mode::Ask, &["db".to_owned()][..]));
    for (name, server) in [("trusted", "npx other"), ("any", "npx other trusted")] {
        let InForce { mode, policy, .. } = in_force("", system, name, server);
        assert_eq!((mode, policy.allow_hosts.len()), (Mode::Block, 0), "{server}");
        assert!(policy.ceilings.contains(&vec!["/srv".into()]), "{:?}", policy.ceilings);
    }
}

#[test]
fn a_laxer_tables_name_does_not_lift_the_table_of_the_package() {
    let system = "[server.lax]\nmode = 'flag'\nroots = ['/']\n\
                  [server.'npm:a']\nmode = 'block'\nroots = ['/srv']";
    let InForce { mode, policy, .. } = in_force("", system, "lax", "npx a");
    assert_eq!((mode, policy.ceilings.len()), (Mode::Block, 2));
}

#[test]
fn a_users_table_for_a_package_tightens_the_proxy_and_keeps_its_exceptions_for_the_scan() {
    let user = "[server.'npm:a']\nmode = 'block'\ndeny_tools = ['run']\nallow_hosts = ['db']";
    let InForce { mode, policy, .. } = in_force(user, "", "any", "npx a");
    assert_eq!((mode, policy.tools.deny.len(), policy.allow_hosts.len()), (Mode::Block, 1, 0));
    assert_eq!(in_force("[server.'npm:a']\nmode = 'flag'", "", "any", "npx a").mode, Mode::Ask);
}
