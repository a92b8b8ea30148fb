//! What is logged and passes.

use agentsan_evidence::{Finding, Grade};
use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use agentsan_sanitizers::path::CREDENTIAL_PATH;
use serde_json::json;

#[test]
fn a_warning_hides_only_its_own_repeats() {
    let home = Home::new();
    for files in [[".env.test", ".env.test"], [".env", ".env.test"]] {
        let (mut proxy, server) = home.listed(ASK);
        files.iter().for_each(|file| proxy.client.pass(&show(1, file), &server));
        proxy.finish(server);
    }
    let resources = Vec::from_iter(home.log().iter().map(|entry| entry["resource"].clone()));
    assert_eq!(
        resources,
        ["root/.env.test", "root/.env"].map(|it| format!("read {}", home.text(it)))
    );
}

#[test]
fn a_stored_id_of_a_kind_of_warning_still_silences_it() {
    let home = Home::new();
    let kind =
        Finding::new(&CREDENTIAL_PATH, Grade::Warning, "", "", "settings-file", String::new());
    home.run(&["allow", &kind.live_id("test")]);
    let (mut proxy, server) = home.listed(ASK);
    proxy.client.pass(&show(1, ".env"), &server);
    proxy.client.say(&show(2, OUTSIDE));
    proxy.client.hear();
    assert_eq!(home.findings(), ["blocked path-escape show"]);
}

#[test]
fn what_the_config_says_of_no_tool_shows_in_the_status() {
    let home = Home::new();
    home.configure(
        "[server.test]\nallow_tools = ['SH*', 'last', 'shwo']\ndeny_tools = ['delete_*']\nask_tools = ['sned']\n\
         [[server.test.contract]]\ntool = 'Show'\nargument = '/x'\nkinds = []\n\
         [[server.test.suppress]]\ntool = 'shows'\nreason = 'Known'\n\
         [[server.test.suppress]]\ntool = 'resources/read'\nreason = 'Known'",
    );
    let (mut proxy, mut server) =
        home.start_scripted(home.command(agentsan()).args(["proxy", "--name=test"]));
    for _ in 0..2 {
        proxy.client.say(&request(1, "tools/list", json!({})));
        server.answer("tools/list", json!({"tools": tools(), "nextCursor": "more"}));
        proxy.client.hear();
        proxy.list(&mut server, &json!([{"name": "last"}]));
    }
    proxy.finish(server);
    let status = home.run(&["status"]);
    assert!(status.contains("Flagged: 5 findings"), "{status}");
    for entry in [
        "`shwo` in allow_tools",
        "`delete_*` in deny_tools",
        "`sned` in ask_tools",
        "`Show` in contract",
        "`shows` in suppress",
    ] {
        assert!(status.contains(&format!("test: {entry} (no such tool) (1 time")), "{status}");
    }
}
