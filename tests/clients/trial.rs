//! Runs a client before and after `wrap`, among servers that note how they were reached.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentsan_fixtures::agentsan;
use agentsan_fixtures::home::{Home, result};
use agentsan_fixtures::web::{Incoming, WebServer};
use agentsan_test_programs::agents::Model;
use agentsan_test_programs::{example_server, run};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};

type Seen = Arc<Mutex<BTreeSet<String>>>;

pub struct Trial {
    home: Home,
    path: OsString,
    command: &'static [&'static str],
    /// It is the HTTP proxy too, so nothing that a client sends leaves loopback.
    http: String,
    https: String,
    seen: Seen,
}

impl Trial {
    pub fn new(path: OsString, command: &'static [&'static str]) -> Self {
        let (home, seen) = (Home::new(), Seen::default());
        let (notes, started) = (example_server("notes-safe"), home.text("started"));
        home.write(
            "server",
            format!("#!/bin/sh\necho \"$* $MARK\" >> {started}\nexec {notes:?} .\n"),
        );
        fs::set_permissions(home.path("server"), fs::Permissions::from_mode(0o755)).unwrap();
        let http = serve(WebServer::new(), &seen);
        let https = serve(under_private_authority(&home), &seen).replace("http:", "https:");
        Self { home, path, command, http, https, seen }
    }

    pub fn write(&self, name: &str, config: impl ToString) {
        let config =
            config.to_string().replace("{https}", &self.https).replace("{http}", &self.http);
        let config = config.replace("{server}", &self.home.text("server"));
        self.home.write(name, config.replace("{project}", &self.home.text("root")));
    }

    /// Has git track the project's files, so that `wrap` leaves them.
    pub fn commit(&self) {
        run(self.program("sh").args(["-c", "git init -q && git add ."]));
    }

    pub fn codex_model(&self) -> String {
        let port = Model::for_codex(Vec::new(), Duration::from_secs(3)).port;
        let config = include_str!("../manage/samples/codex-scripted.toml");
        config[..config.find("[mcp_servers").unwrap()].replace("MODEL_PORT", &port.to_string())
    }

    fn program(&self, name: &str) -> Command {
        let mut command = self.home.command(name);
        command.env("PATH", &self.path).current_dir(self.home.path("root"));
        command
            .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &self.http)))
            .env("NO_PROXY", "127.0.0.1");
        command.envs(
            ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE"]
                .map(|it| (it, self.home.path("ca.pem"))),
        );
        command.envs(
            ["TOKEN", "WORD", "ANTHROPIC_API_KEY", "NPM_TOKEN", "MADE_UP_KEY"]
                .map(|it| (it, it.to_lowercase())),
        );
        // Copilot starts its servers only for a conversation, here with a model that refuses it.
        command.env("COPILOT_PROVIDER_BASE_URL", &self.http);
        command.envs(["COPILOT_OFFLINE", "COPILOT_ALLOW_ALL"].map(|name| (name, "true")));
        command
    }

    /// How each server was started or greeted, and what the client said.
    fn observe(&self) -> (BTreeSet<String>, String) {
        self.home.write("started", "");
        let output = self.program(self.command[0]).args(&self.command[1..]).output().unwrap();
        let mut seen = std::mem::take(&mut *self.seen.lock().unwrap());
        seen.extend(
            fs::read_to_string(self.home.path("started")).unwrap().lines().map(str::to_owned),
        );
        (seen, String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
    }

    /// `reached` has each server's path or first argument, and `unguarded` the entries that `status`
    /// must not call guarded.
    #[track_caller]
    pub fn is_the_same_after_wrap(&self, reached: &[&str], unguarded: &[&str]) {
        let (before, said) = self.observe();
        let names = before.iter().map(|line| line.split([' ', '?']).next().unwrap());
        assert_eq!(Vec::from_iter(names), reached, "{said}");
        let wrapped = run(self.program(agentsan()).arg("wrap"));
        let (after, said) = self.observe();
        assert_eq!(after, before, "{wrapped}{said}");

        let status: Value =
            serde_json::from_str(&run(self.program(agentsan()).args(["status", "--format=json"])))
                .unwrap();
        let servers =
            status["servers"].as_array().unwrap().iter().filter(|it| it["guarded"] == false);
        let mut names = Vec::from_iter(servers.map(|server| server["name"].as_str().unwrap()));
        names.sort_unstable();
        assert_eq!(names, unguarded, "{wrapped}");
        run(self.program(agentsan()).arg("unwrap"));
    }
}

fn serve(server: WebServer, seen: &Seen) -> String {
    let (origin, seen) = (server.origin(), Arc::clone(seen));
    std::thread::spawn(move || server.into_requests().for_each(|request| answer(request, &seen)));
    origin
}

fn answer(request: Incoming, seen: &Seen) {
    let message: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let outcome = match message["method"].as_str() {
        None => return request.respond(405, "", ""),
        Some(_) if message["id"].is_null() => return request.respond(202, "", ""),
        Some("initialize") => {
            let headers = ["authorization", "x-key", "x-unset"].map(|name| request.header(name));
            let path = request.second_word().trim_start_matches("http://mcp.invalid");
            seen.lock().unwrap().insert(format!("{path} {headers:?}"));
            let about = json!({"name": "trial", "version": "1"});
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about})
        }
        Some("tools/list") => json!({"tools": []}),
        Some("ping") => json!({}),
        Some(_) => {
            let error = json!({"code": -32601, "message": "no such method"});
            return request.respond_json(
                200,
                &json!({"jsonrpc": "2.0", "id": message["id"], "error": error}),
            );
        }
    };
    request.respond_json(200, &result(message["id"].clone(), outcome));
}

fn under_private_authority(home: &Home) -> WebServer {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "trial");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    home.write("ca.pem", authority.pem());
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["127.0.0.1".to_owned()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "the only provider that is compiled in will do")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![own.der().clone()], key).unwrap());
    WebServer::wrapping(move |stream| {
        let tls = rustls::ServerConnection::new(Arc::clone(&config)).unwrap();
        Box::new(rustls::StreamOwned::new(tls, stream))
    })
}
