//! What a scan chooses so that a package starts: its program, its Node, its browser, its commit.

use agentsan_fixtures::desk::{Desk, text_of, untested};
use agentsan_test_programs::run;

const SERVE: &str = "process.argv.push('constant');";

/// A project whose `main.mjs` runs `start` and then serves the tools that `process.argv` names.
fn project(manifest: &str, start: &str) -> Desk {
    let desk = Desk::new();
    desk.npm_package("shop", "", start);
    let manifest = format!(r#"{{"name": "shop", "version": "1.0.0", {manifest}}}"#);
    desk.write("shop/package/package.json", &manifest);
    desk
}

fn assumed(desk: &Desk) -> String {
    desk.scan(30, &["shop/package"]).exits(0).report().servers[0].assumed.join(" ")
}

#[test]
fn of_several_programs_the_one_that_serves_is_scanned() {
    let desk = project(r#""bin": {"shop": "cli.mjs", "shop-daemon": "main.mjs"}"#, SERVE);
    desk.write("shop/package/cli.mjs", "console.log('3 orders');");
    assert!(assumed(&desk).ends_with("shop-daemon"));
}

#[test]
fn the_subcommand_that_the_usage_text_lists_is_tried() {
    let start = r"if (process.argv[2] !== 'up') {
        console.error('Usage: shop <command>\n\nCommands:\n  install  Add the MCP server\n  up  Speak MCP');
        process.exit(1);
    }";
    let desk = project(r#""bin": "main.mjs""#, &format!("{start}{SERVE}"));
    assert!(assumed(&desk).ends_with(" up"));
}

#[test]
fn a_made_up_value_that_stops_the_server_is_taken_back() {
    let start = "if (process.env.SHOP_MIRROR) throw new Error('SHOP_MIRROR is not valid');
        if (!process.env.SHOP_TOKEN) throw new Error('not set up');";
    let desk = project(r#""bin": "main.mjs""#, &format!("{start}{SERVE}"));
    let env = r#"{"SHOP_TOKEN": "your-token", "SHOP_MIRROR": "your-mirror"}"#;
    let config = format!(
        r#"{{"mcpServers": {{"shop": {{"command": "npx", "args": ["shop"], "env": {env}}}}}}}"#
    );
    desk.write("shop/package/README.md", &format!("```json\n{config}\n```"));
    let assumed = assumed(&desk);
    assert!(assumed.contains("SHOP_TOKEN") && !assumed.contains("SHOP_MIRROR"), "{assumed}");
}

#[test]
fn a_package_runs_on_the_node_that_it_asks_for() {
    let start = "if (!process.version.startsWith('v22.')) process.exit(1);";
    let desk = Desk::new();
    desk.npm_package("shop", r#""engines": {"node": "22.x"},"#, &format!("{start}{SERVE}"));
    desk.scan(30, &["shop.tgz"]).exits(0);
}

#[test]
fn a_server_that_looks_for_a_browser_gets_the_installed_chromium() {
    let desk = project(r#""bin": "main.mjs""#, "process.argv.push('render');");
    let report = desk.scan(40, &["shop/package"]).exits(0).report();
    assert_eq!(untested(&report), [""; 0]);
}

#[test]
fn a_repository_is_scanned_at_the_commit_that_is_named_and_its_hooks_never_run() {
    let desk = project(r#""bin": "main.mjs""#, SERVE);
    let git = |words: &str| {
        let who = ["-C", "shop/package", "-c", "user.name=a", "-c", "user.email=a@example.com"];
        run(desk.command("git").args(who).args(words.split(' '))).trim().to_owned()
    };
    let outside = desk.at("ran-outside");
    let script = format!(r#"{{"prepare": "touch {} || true"}}"#, outside.display());
    let manifest = format!(
        r#"{{"name": "shop", "version": "1.0.0", "bin": "main.mjs", "scripts": {script}}}"#
    );
    desk.write("shop/package/package.json", &manifest);
    for words in ["init -q", "add -A", "commit -qm first", "tag first"] {
        git(words);
    }
    let first = git("rev-parse HEAD");
    desk.write("shop/package/main.mjs", "process.exit(1)");
    git("commit -qam broken");

    let url = format!("git+file://{}", text_of(&desk.at("shop/package")));
    let report = desk.scan(30, &[&format!("{url}#first")]).exits(0).report();
    assert_eq!(report.servers[0].digest, Some(format!("commit {first}")));
    assert!(!outside.exists());
    desk.scan(30, &[&url]).exits(3);
    desk.scan(30, &[&format!("{url}#lost")]).says("no branch, tag or commit `lost`");
}

#[test]
fn a_reviewer_sees_the_digest_the_marks_and_what_a_release_adds() {
    let desk = Desk::new();
    desk.npm_package("shop", "", "process.argv.push('constant', 'view_by_post');");
    desk.scan(40, &["--out=old", "shop.tgz"]).exits(0);
    let tools = include_str!("../scan/servers/tools.mjs")
        .replace(r#"["Search", ["words"]"#, r#"["Search", ["words", "shelf"]"#);
    desk.write("shop/package/tools.mjs", &tools);
    run(desk.command("tar").args(["-czf", "shop.tgz", "-C", "shop", "package"]));
    let text =
        desk.run(&["scan", "--seed=1", "--runs=60", "--baseline=old", "shop.tgz"]).exits(0).stdout;
    for part in
        ["digest: sha", "api.example.com", "[read-only] Search", "takes the new argument `shelf`"]
    {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
