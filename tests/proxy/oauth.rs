//! Signing in to a remote server. One mock is both that server and its authorization server.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use agentsan_fixtures::home::*;
use agentsan_fixtures::web::{Incoming, WebServer, send};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

struct Mock {
    home: Home,
    server: WebServer,
    /// Set in each document that it serves.
    fields: Vec<(&'static str, Value)>,
}

impl Mock {
    fn new() -> Self {
        let home = Home::new();
        fs::write(home.path("browser"), "#!/bin/sh\necho \"$1\" > draft && mv draft page\n")
            .unwrap();
        fs::set_permissions(home.path("browser"), fs::Permissions::from_mode(0o700)).unwrap();
        Self { home, server: WebServer::new(), fields: Vec::new() }
    }

    fn ping(&self) -> Proxy {
        let mut proxy = self.home.proxy(&self.server.flag());
        let mut proxy = self.home.start(proxy.env("BROWSER", self.home.path("browser")));
        proxy.client.say(&request(1, "ping", json!({})));
        proxy
    }

    /// Expects the ping with `token`, and turns it away.
    fn refuse(&self, token: Option<&str>, status: u16, detail: &str) {
        let ping = self.server.expect("POST /mcp");
        assert_eq!(ping.header("authorization"), token);
        let metadata = format!("resource_metadata=\"{}/about\"", self.server.origin());
        ping.respond(status, &format!("www-authenticate: Bearer {metadata}, {detail}\r\n"), "");
    }

    /// Serves discovery and registration until `is_done`, or until another request comes.
    fn serve_until(&self, is_done: impl Fn() -> bool) -> Option<Incoming> {
        let origin = self.server.origin();
        eventually("the sign-in to go on", || {
            let Some(request) = self.server.try_next() else { return is_done().then_some(None) };
            assert!(request.header("user-agent").is_some());
            let mut document = match request.second_word() {
                "/about" => {
                    json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin]})
                }
                "/.well-known/oauth-authorization-server" => json!({
                    "issuer": origin,
                    "authorization_endpoint": format!("{origin}/authorize"),
                    "token_endpoint": format!("{origin}/token"),
                    "registration_endpoint": format!("{origin}/register"),
                    "response_types_supported": ["code"],
                    "code_challenge_methods_supported": ["S256"],
                }),
                "/register" => {
                    json!({"client_id": "c1", "redirect_uris": request.json()["redirect_uris"]})
                }
                _ => return Some(Some(request)),
            };
            self.fields.iter().for_each(|(key, value)| document[*key] = value.clone());
            request.respond_json(200, &document);
            None
        })
    }

    fn after_discovery(&self) -> Incoming {
        self.serve_until(|| false).unwrap()
    }

    /// Gives the query of the page that the proxy opens.
    fn page(&self) -> HashMap<String, String> {
        assert!(self.serve_until(|| self.home.path("page").exists()).is_none());
        let page = eventually("the browser", || fs::read_to_string(self.home.path("page")).ok());
        fs::remove_file(self.home.path("page")).unwrap();
        Url::parse(page.trim()).unwrap().query_pairs().into_owned().collect()
    }

    /// Consents as the user would, and gives the scope that was asked for.
    fn sign_in(&self, token: &str) -> String {
        let page = self.page();
        let resource = format!("{}/mcp", self.server.origin());
        assert_eq!([&page["resource"], &page["code_challenge_method"]], [&resource, "S256"]);
        let come_back = |query: &str| {
            let callback = format!("{}?{query}", page["redirect_uri"]);
            send("GET", &callback, "", "").response().second_word().to_owned()
        };
        assert_eq!(come_back("code=forged&state=guess"), "404");
        assert_eq!(come_back(&format!("code=k1&state={}", page["state"])), "200");
        let form = self.grant(token);
        assert_eq!([&form["code"], &form["resource"]], ["k1", &resource]);
        assert!(form["code_verifier"].len() >= 43);
        page["scope"].clone()
    }

    fn grant(&self, token: &str) -> HashMap<String, String> {
        let request = self.after_discovery();
        assert_eq!(request.second_word(), "/token");
        let form = form_urlencoded::parse(request.body.as_bytes()).into_owned().collect();
        let refresh = format!("renew-{token}");
        let tokens =
            json!({"access_token": token, "token_type": "Bearer", "refresh_token": refresh});
        request.respond_json(200, &tokens);
        form
    }

    fn accept(&self, token: &str, proxy: &Proxy) {
        let ping = self.server.expect("POST /mcp");
        assert_eq!(ping.header("authorization"), Some(&*format!("Bearer {token}")));
        ping.answer("ping", json!({"had": token, "next": format!("renew-{token}")}));
        let [had, next] =
            ["access", "refresh"].map(|it| format!("[masked by agentsan: {it}_token]"));
        assert_eq!(proxy.client.hear(), result(1, json!({"had": had, "next": next})));
        assert!(!proxy.stderr().contains(token));
    }
}

#[test]
fn one_sign_in_serves_later_runs_and_is_refreshed_and_widened_as_the_server_asks() {
    let mock = Mock::new();
    let proxy = mock.ping();
    mock.refuse(None, 401, "scope=\"read\"");
    assert_eq!(mock.sign_in("first-token"), "read");
    mock.accept("first-token", &proxy);

    mock.accept("first-token", &mock.ping());

    let proxy = mock.ping();
    mock.refuse(Some("Bearer first-token"), 401, "error=\"invalid_token\"");
    assert_eq!(mock.grant("second-token")["refresh_token"], "renew-first-token");
    mock.accept("second-token", &proxy);

    let proxy = mock.ping();
    mock.refuse(Some("Bearer second-token"), 403, "error=\"insufficient_scope\", scope=\"write\"");
    assert_eq!(mock.sign_in("third-token"), "read write");
    mock.accept("third-token", &proxy);
}

#[test]
fn a_user_who_declines_gives_the_client_an_error() {
    let mock = Mock::new();
    let proxy = mock.ping();
    mock.refuse(None, 401, "scope=\"read\"");
    let page = mock.page();
    let callback = format!("{}?error=access_denied&state={}", page["redirect_uri"], page["state"]);
    send("GET", &callback, "", "").response();
    assert!(proxy.client.hear()["error"]["message"].as_str().unwrap().contains("access_denied"));
}

#[test]
fn a_secret_from_registration_is_kept_for_the_refresh() {
    let mock = Mock { fields: vec![("client_secret", "s1".into())], ..Mock::new() };
    let proxy = mock.ping();
    mock.refuse(None, 401, "scope=\"read\"");
    mock.sign_in("first-token");
    mock.accept("first-token", &proxy);
    let _proxy = mock.ping();
    mock.refuse(Some("Bearer first-token"), 401, "error=\"invalid_token\"");
    assert_eq!(mock.after_discovery().header("authorization"), Some("Basic YzE6czE="));
}

#[test]
fn a_metadata_document_stands_in_for_registration_and_an_issuer_may_be_a_template() {
    let mut mock = Mock::new();
    let issuer = format!("{}/{{tenantid}}/v2.0", mock.server.origin());
    mock.fields =
        vec![("issuer", issuer.into()), ("client_id_metadata_document_supported", true.into())];
    mock.home
        .configure("[server.'*'.oauth]\nclient_metadata_url = 'https://example.com/client.json'");
    let _proxy = mock.ping();
    mock.refuse(None, 401, "scope=\"read\"");
    assert_eq!(mock.page()["client_id"], "https://example.com/client.json");
}

#[test]
fn another_issuers_page_is_not_opened_for_a_token_endpoint_of_the_servers_own() {
    let fields =
        [("issuer", "https://a.example"), ("authorization_endpoint", "https://a.example/in")];
    let mock = Mock { fields: fields.map(|(key, url)| (key, url.into())).into(), ..Mock::new() };
    let proxy = mock.ping();
    mock.refuse(None, 401, "scope=\"read\"");
    mock.serve_until(|| proxy.stderr().contains("could not sign in"));
    assert!(proxy.client.hear()["error"]["message"].as_str().unwrap().contains("issuer"));
}
