//! Signing in against a real authorization server, which rotates its refresh tokens.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::*;
use agentsan_fixtures::web::send;
use agentsan_test_programs::{checkout, npm, run};
use serde_json::{Value, json};

struct Site {
    home: Home,
    origin: String,
    _server: Proxy,
}

impl Site {
    fn new(variables: &[(&str, &str)]) -> Self {
        let (home, script) = (Home::new(), checkout().join("tests/proxy/peers/authorization.mjs"));
        home.write("browser", format!("#!/bin/sh\nexec node {script:?} \"$1\"\n"));
        fs::set_permissions(home.path("browser"), fs::Permissions::from_mode(0o700)).unwrap();
        let mut node = home.command("node");
        let server = home
            .start(node.arg(script).arg(npm(&["oidc-provider@9.16.1"])).envs(variables.to_vec()));
        Self { origin: server.client.hear().as_str().unwrap().into(), home, _server: server }
    }

    /// Wraps these entries for the server, and gives what `wrap` said.
    fn wrap(&self, names: &[&str], oauth: &Value) -> String {
        let entry =
            json!({"type": "remote", "url": format!("{}/mcp", self.origin), "oauth": oauth});
        self.home.write(
            "opencode.json",
            json!({"mcp": Value::from_iter(names.iter().map(|it| (*it, entry.clone())))}),
        );
        self.home.run(&["wrap"])
    }

    fn login(&self, name: &str) {
        run(self
            .home
            .command(agentsan())
            .args(["login", name])
            .env("BROWSER", self.home.path("browser")));
    }

    /// Starts an entry as its client would. It has no browser.
    fn start(&self, name: &str) -> Proxy {
        let config: Value =
            serde_json::from_slice(&fs::read(self.home.path("opencode.json")).unwrap()).unwrap();
        let entry = &config["mcp"][name];
        let words = entry["command"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        let env = entry["environment"].as_object().into_iter().flatten();
        let mut command = self.home.command(agentsan());
        self.home.start(
            command.args(words.skip(1)).envs(env.map(|(name, it)| (name, it.as_str().unwrap()))),
        )
    }

    /// Also makes the token endpoint answer 503 once. Gives the server's counts.
    fn expire_tokens(&self) -> Value {
        serde_json::from_str(
            &send("GET", &format!("{}/expire", self.origin), "", "").response().rest(),
        )
        .unwrap()
    }
}

fn accounts(proxies: &mut [Proxy]) -> Vec<Value> {
    proxies.iter_mut().for_each(|proxy| proxy.client.say(&request(1, "ping", json!({}))));
    let outcome = |reply: Value| reply.get("result").unwrap_or(&reply).clone();
    proxies.iter().map(|proxy| outcome(proxy.client.hear())).collect()
}

#[test]
fn eight_proxies_share_one_rotating_token_through_outages() {
    let site = Site::new(&[]);
    assert!(site.wrap(&["notes"], &json!({})).contains("agentsan login notes"));
    site.login("notes");
    assert!(!site.home.run(&["wrap"]).contains("agentsan login"));
    let mut proxies = [(); 8].map(|()| site.start("notes"));
    for refreshes in 0..4 {
        assert_eq!(accounts(&mut proxies), ["account-1"; 8]);
        let counts =
            json!({"registrations": 1, "signIns": 1, "refreshes": refreshes, "anonymous": 0});
        assert_eq!(site.expire_tokens(), counts);
    }
}

#[test]
fn two_entries_for_one_url_have_their_own_accounts_as_a_client_that_was_registered_beforehand() {
    let site = Site::new(&[("CLOSED", "1")]);
    let client = json!({"clientId": "known", "clientSecret": "made-up", "redirectUri": "http://127.0.0.1/callback"});
    site.wrap(&["work", "personal"], &client);
    ["work", "personal"].into_iter().for_each(|name| site.login(name));
    site.expire_tokens();
    assert_eq!(
        accounts(&mut ["work", "personal"].map(|it| site.start(it))),
        ["account-1", "account-2"]
    );

    site.home.run(&["logout", "work"]);
    let after = accounts(&mut ["work", "personal"].map(|it| site.start(it)));
    assert!(after[0]["error"]["message"].as_str().unwrap().contains("`agentsan login work`"));
    assert_eq!(after[1], "account-2");
}

#[test]
fn a_server_that_takes_only_known_clients_says_what_to_set_and_the_config_can_set_it() {
    let site = Site::new(&[("CLOSED", "1")]);
    let table = format!("[server.notes]\nurl = '{}/mcp'\n", site.origin);
    site.home.configure(&table);
    let refused = site.home.command(agentsan()).args(["login", "notes"]).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("client_id"));
    site.home.configure(&(table + "oauth = { client_id = 'known', client_secret = 'made-up' }"));
    site.login("notes");
    let mut proxy = site.home.command(agentsan());
    let proxy = site.home.start(proxy.args(["proxy", "--url", &format!("{}/mcp", site.origin)]));
    assert_eq!(accounts(&mut [proxy]), ["account-1"]);
}
