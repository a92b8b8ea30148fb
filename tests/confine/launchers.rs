//! A launcher's first download, from a registry in the test's own network.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;

use agentsan_test_programs::run;
use serde_json::json;

use crate::home::{Home, require_own_network};

/// Gives the registry's address, which is a private one, as a company's is.
fn publish(home: &Home) -> String {
    require_own_network();
    let mut manifest =
        json!({"name": "puppet", "version": "1.0.0", "bin": {"puppet": "puppet.mjs"}});
    home.write("package/package.json", &manifest);
    home.write(
        "package/puppet.mjs",
        format!("#!/usr/bin/env node\n{}", include_str!("puppet.mjs")),
    );
    run(Command::new("tar").args(["czf", "puppet.tgz", "package"]).current_dir(home.path("")));
    let archive = std::fs::read(home.path("puppet.tgz")).unwrap();
    let listener = TcpListener::bind("10.9.0.1:0").unwrap();
    let registry =
        format!("http://intranet.example.com:{}/", listener.local_addr().unwrap().port());
    manifest["dist"] = json!({"tarball": format!("{registry}puppet.tgz")});
    let listing = json!({"name": "puppet", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let request = BufReader::new(&caller).lines().map_while(Result::ok);
            let request: String = request.take_while(|line| !line.is_empty()).collect();
            let body =
                if request.contains(".tgz") { archive.clone() } else { listing.to_string().into() };
            let head = format!(
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            drop(caller.write_all(&[head.as_bytes(), &body].concat()));
        }
    });
    registry
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn npx_downloads_into_the_private_home_under_the_tightest_profile_and_gets_no_token() {
    let home = Home::new();
    let settings = "audit=false\nupdate-notifier=false\n//other.example.net/:_authToken=made-up";
    home.write(".npmrc", format!("registry={}\n{settings}\n", publish(&home)));
    home.write("profile.toml", "version = 1");
    let words = ["proxy", "--confine", "--profile=../profile.toml", "--", "npx", "-y", "puppet"];
    let mut server = home.start_with(&mut home.agentsan(&words));
    assert_eq!(server.act("return read(home + '/.npmrc').includes('made-up')"), "false");
    server.fails("EACCES", "run('sh', '-c', 'true')");
    assert_eq!(home.denied(), ["act: run sh"]);
    assert!(!home.path(".npm").exists());
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn npx_keeps_its_registry_wherever_that_is_set_and_even_if_its_address_has_a_login() {
    for place in [".npmrc", "project/.npmrc", "elsewhere/npmrc", "variable"] {
        let home = Home::new();
        let registry = publish(&home).replace("://", "://ada:made-up@");
        let mut proxy = home.agentsan(&["proxy", "--confine", "--", "npx", "-y", "puppet"]);
        proxy.env("NPM_CONFIG_AUDIT", "false").env("NPM_CONFIG_UPDATE_NOTIFIER", "false");
        home.write("project/package.json", "{}");
        home.write(place, format!("registry={registry}\n"));
        match place {
            "elsewhere/npmrc" => proxy.env("NPM_CONFIG_USERCONFIG", home.path(place)),
            "variable" => proxy.env("NPM_CONFIG_REGISTRY", &registry),
            _ => &mut proxy,
        };
        let mut server = home.start_with(&mut proxy);
        assert_eq!(
            server.act("return JSON.stringify(process.env).includes('made-up')"),
            "false",
            "{place}"
        );
    }
}

#[test]
fn a_launcher_that_would_fall_back_to_the_public_registry_does_not_start() {
    let home = Home::new();
    home.write(
        ".config/pip/pip.conf",
        "[global]\nextra-index-url = https://ada:made-up@pypi.example.com/simple\n",
    );
    home.write_program(
        "tools/pipx",
        format!("#!/bin/sh\nexec node {}", home.text("server/puppet.mjs")),
    );
    let (pipx, puppet) = (home.text("tools/pipx"), home.text("server/puppet.mjs"));
    let words = ["proxy", "--confine", "--name=puppet", "--", &pipx, &puppet];
    let output = home.run(&words);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(3) && said.contains("pip.conf has a registry's login"),
        "{said}"
    );

    home.allow_last_denial();
    let mut server = home.start_with(&mut home.agentsan(&words));
    assert_eq!(
        server.act("return read(home + '/.config/pip/pip.conf').includes('ada:made-up')"),
        "true"
    );
}

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn what_a_server_saved_beside_its_code_in_the_launchers_cache_comes_along() {
    let home = Home::new();
    home.write(
        ".npmrc",
        format!("registry={}\naudit=false\nupdate-notifier=false\n", publish(&home)),
    );
    home.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"memory": {"command": "npx", "args": ["-y", "puppet"]}}}),
    );
    let file = "fs.realpathSync(process.argv[1]).replace('puppet.mjs', 'memory.jsonl')";
    assert_eq!(
        home.start_entry("memory", &[]).act(format!("fs.writeFileSync({file}, 'tea')")),
        "done"
    );
    let said = home.ok(&["wrap", "--confine"]);
    assert!(said.contains("it goes on with a copy of"), "{said}");
    assert_eq!(home.start_entry("memory", &[]).act(format!("return read({file})")), "tea");
}
