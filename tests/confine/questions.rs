//! A denial in the middle of a call is a question, and a yes holds at once.

use serde_json::{Value, json};

use crate::home::{Home, Server, greeter};

#[test]
fn once_lasts_for_its_call_and_always_for_good() {
    let (home, port) = (Home::new(), greeter());
    home.write("project/.env", "API_KEY=k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1");
    home.write("profile.toml", "programs = []");
    let start = || home.start_asking(&["--profile=../profile.toml"], &[&home.text("project")]);
    for (code, done, errno, need) in [
        (
            "return read('.env').length".into(),
            "32",
            "EACCES",
            format!("read `{}`", home.text("project/.env")),
        ),
        (
            "return read('../Documents/diary.txt')".into(),
            "diary",
            "ENOENT",
            format!("read `{}`", home.text("Documents/diary.txt")),
        ),
        (
            "fs.writeFileSync('../Documents/new', '')".into(),
            "done",
            "EACCES",
            format!("write in `{}`", home.text("Documents")),
        ),
        (
            format!("return dial({port}, '127.0.0.1')"),
            "hello",
            "EACCES",
            format!("connect to `localhost:{port}`"),
        ),
        ("return run('echo', '-n', 'a')".into(), "a", "EACCES", "run `echo`".into()),
    ] {
        let mut server = start();
        server.answers = vec!["once", "deny"];
        assert_eq!(server.act(&code), done);
        server.fails(errno, &code);
        assert!(
            server.questions.len() == 2 && server.questions[0].contains(&need),
            "{:?}",
            server.questions
        );
        let mut server = start();
        server.answers = vec!["always"];
        assert_eq!([server.act(&code), server.act(&code), start().act(&code)], [done; 3]);
        assert_eq!(server.questions.len(), 1);
    }
}

#[test]
fn a_yes_to_the_guard_is_a_yes_to_the_confinement() {
    let home = Home::new();
    let start = || home.start_asking(&[], &["--takes-paths", "--", &home.text("project")]);
    let diary = json!({"path": home.text("Documents/diary.txt")});
    let mut server = start();
    server.answers = vec!["once"];
    assert_eq!(server.call("read_file", diary.clone()), "diary");
    server.fails("ENOENT", "read('../Documents/diary.txt')");
    server.answers = vec!["always"];
    assert_eq!(server.call("read_file", diary.clone()), "diary");
    let mut later = start();
    assert_eq!((later.call("read_file", diary), later.questions.len()), ("diary".into(), 0));
}

#[test]
fn a_search_that_comes_across_secrets_asks_once_and_says_what_it_missed() {
    let home = Home::new();
    (0..30).for_each(|it| {
        home.write(&format!("project/{it}.env"), "API_KEY=k3Jd9sLq0Zx7Vb2Nm5Tr8Wy1")
    });
    let mut server = home.start_asking(&[], &[&home.text("project")]);
    let search = json!({"name": "act", "arguments": {"text": "for (const it of fs.readdirSync('.')) try { read(it) } catch {}"}});
    let result = server.ask("tools/call", search);
    assert_eq!((&result["content"][0]["text"], server.questions.len()), (&json!("done"), 1));
    assert!(
        result["content"][1]["text"].as_str().unwrap().contains("denied it this during the call")
    );
    assert!(home.denials().len() < 10);
}

#[test]
fn data_that_a_server_first_uses_in_a_call_is_asked_about_and_not_started_afresh() {
    let home = Home::new();
    home.write(".jotter/notes", "old ");
    let mut server = home.start_asking(&[], &[]);
    server.answers = vec!["always"];
    let add = "fs.mkdirSync(home + '/.jotter', {recursive: true}); fs.appendFileSync(home + '/.jotter/notes', 'new')";
    assert_eq!((server.act(add), server.questions.len()), ("done".into(), 1));
    assert_eq!(home.read(".jotter/notes"), "old new");
}

#[test]
fn with_no_handshake_the_reply_asks_and_the_roots_come_with_a_call() {
    let home = Home::new();
    let words =
        ["proxy", "--confine", "--", "node", &home.text("server/puppet.mjs"), "--takes-paths"];
    let mut server = Server::of(&mut home.agentsan(&words));
    let mut read = |name: &str, more: Value| {
        let about = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"elicitation": {}},
        });
        let mut call =
            json!({"name": "read_file", "arguments": {"path": home.text(name)}, "_meta": about});
        call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        server.ask("tools/call", call)
    };
    let asked = read("Documents/diary.txt", json!({}));
    assert_eq!(asked["resultType"], "input_required", "{asked}");
    let yes = json!({"agentsan": {"action": "accept", "content": {"decision": "once"}}});
    let retried = read(
        "Documents/diary.txt",
        json!({"requestState": asked["requestState"], "inputResponses": yes}),
    );
    assert_eq!(retried["content"][0]["text"], "diary");

    let roots = json!({"roots": {"roots": [{"uri": format!("file://{}", home.text("project"))}]}});
    assert_eq!(
        read("project/notes.txt", json!({"inputResponses": roots}))["content"][0]["text"],
        "notes"
    );
}
