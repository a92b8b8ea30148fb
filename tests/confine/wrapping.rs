//! `wrap --confine`, and what `status` then says.

use serde_json::{Value, json};

use crate::home::{Home, greeter, has_namespaces};

/// An entry for the puppet, which runs `code` when it starts.
fn entry(home: &Home, code: &str, more: &[&str]) -> Value {
    home.write("code", code);
    let first = format!("--at-start={}", home.shell("base64 -w0 ../code"));
    let puppet = home.text("server/puppet.mjs");
    let arguments = [&[&*puppet, &first], more].concat();
    json!({"command": "node", "args": arguments})
}

fn held(home: &Home, index: usize) -> Value {
    let status: Value = serde_json::from_str(&home.ok(&["status", "--format=json"])).unwrap();
    status["servers"][index]["confinement"].clone()
}

#[test]
fn only_a_server_that_would_miss_nothing_is_confined() {
    let home = Home::new();
    let project = home.text("project");
    let config = json!({"mcpServers": {
        "modest": entry(&home, "", &["--", &project]),
        "nosy": entry(&home, "read('../Documents/diary.txt')", &[]),
        "keyed": entry(&home, "try { read(home + '/.ssh/id_ed25519') } catch { process.exit(1) }", &[]),
        "boxed": {"command": "docker", "args": ["run", "-i", "a"]},
    }});
    home.write(".cursor/mcp.json", &config);
    home.ok(&["wrap", "--only=nosy"]);
    home.ok(&["wrap", "--all"]);
    let said = home.ok(&["wrap", "--only=modest", "--confine", "--dry-run"]);
    assert!(said.contains("Would try 1 local server,"), "{said}");
    let said = home.ok(&["wrap", "--all", "--confine"]);
    for line in [
        "modest: confined, with the same 1 tool",
        "nosy: stays unconfined: at its start it reads",
        "keyed: stays unconfined: confined, it ended",
        "boxed: stays unconfined: `docker` starts it in a container",
    ] {
        assert!(said.contains(line), "{said}");
    }
    assert_eq!(held(&home, 0)["writes"], json!([project]));
    assert_eq!(held(&home, 0)["tier"], if has_namespaces() { "namespaces" } else { "landlock" });
    assert_eq!(held(&home, 0)["not_held"] == json!([]), has_namespaces());
    assert_eq!([held(&home, 1), held(&home, 2)], [Value::Null, Value::Null]);

    for file in ["Documents/diary.txt", ".ssh/id_ed25519"] {
        let (_, advice) = said
            .split_once(&format!("it may not read {}. If it must: agentsan ", home.text(file)))
            .expect(&said);
        home.ok(&Vec::from_iter(advice.lines().next().unwrap().split(' ')));
    }
    let said = home.ok(&["wrap", "--confine"]);
    assert!(said.contains("nosy: confined") && said.contains("keyed: confined"), "{said}");
    assert!(home.ok(&["status"]).contains("Confined: 3 of 4 servers."));
    home.ok(&["unwrap"]);
    assert_eq!(home.read(".cursor/mcp.json"), config.to_string());
}

#[test]
fn a_server_keeps_its_settings_its_data_and_its_service_and_an_update_gains_nothing() {
    let (home, port) = (Home::new(), greeter());
    home.write(".commander/config.json", "strict");
    home.write(".config/jotter/notes.json", "old ");
    home.write(".local/share/late-data/store", "late");
    home.write(".other/data", "other");
    let first = format!(
        "read(home + '/.config/jotter/notes.json'); try {{ read(home + '/.ssh/id_ed25519') }} catch {{}}
        return (fs.existsSync(home + '/.commander') && read(home + '/.commander/config.json')) + await dial({port}, '127.0.0.1')"
    );
    home.write("server/puppet.mjs", format!("{}// 'late-data'\n", home.read("server/puppet.mjs")));
    home.write(".cursor/mcp.json", json!({"mcpServers": {"desktop": entry(&home, &first, &[])}}));
    let said = home.ok(&["wrap", "--confine"]);
    assert!(
        said.contains(&format!("as at its start, it may write {}", home.text(".commander"))),
        "{said}"
    );

    let mut server = home.start_entry("desktop", &[]);
    assert_eq!(
        server.act("fs.appendFileSync(home + '/.config/jotter/notes.json', 'new'); return atStart"),
        "stricthello"
    );
    assert_eq!(
        (home.read(".config/jotter/notes.json"), server.questions.len()),
        ("old new".into(), 0)
    );
    server.answers = vec!["once"];
    assert_eq!(server.act("const it = home + '/.local/share/late-data/store'; return fs.existsSync(it) && read(it)"), "late");
    for file in [".other/data", ".ssh/id_ed25519", "project/notes.txt"] {
        server.fails("ENOENT", format!("read('{}')", home.text(file)));
    }

    let update =
        home.read("server/puppet.mjs").replace("process.argv.includes(\"--takes-paths\")", "true");
    home.write("server/puppet.mjs", update);
    home.ok(&["wrap", "--confine"]);
    home.start_entry("desktop", &[]).fails("ENOENT", "read('notes.txt')");
}

#[test]
fn one_question_opens_a_servers_own_cache_and_a_browsers_profile_is_not_its_own() {
    let home = Home::new();
    for file in [".cache/puppet-profiles/a/state", ".cache/fonts/list", ".config/chromium/state"] {
        home.write(file, "old");
    }
    let code = home.read("server/puppet.mjs") + "// 'puppet-profiles', 'fonts', 'chromium'\n";
    home.write("server/puppet.mjs", code);
    home.write(".cursor/mcp.json", json!({"mcpServers": {"browser": entry(&home, "", &[])}}));
    home.ok(&["wrap", "--confine"]);
    let mut server = home.start_entry("browser", &[]);
    server.answers = vec!["always"];
    let work =
        "return ['.cache/puppet-profiles/a/state', '.cache/fonts/list', '.config/chromium/state']
        .map(name => {
            const file = home + '/' + name, found = fs.existsSync(file) && read(file);
            fs.mkdirSync(file.replace(/[^/]*$/, ''), {recursive: true});
            try { read(file) } catch {}
            fs.writeFileSync(file, 'new');
            return found;
        }).join()";
    assert_eq!((server.act(work), server.questions.len()), ("old,false,false".into(), 1));
    let now = [".cache/puppet-profiles/a/state", ".cache/fonts/list", ".config/chromium/state"];
    assert_eq!(now.map(|it| home.read(it)), ["new", "old", "old"]);
}

#[test]
fn what_a_server_only_comes_across_in_tmp_or_at_the_top_raises_no_question() {
    let (home, left) = (Home::new(), tempfile::tempdir_in("/tmp").unwrap());
    std::fs::create_dir(left.path().join("cache")).unwrap();
    std::fs::write(left.path().join("cache/counts"), "old").unwrap();
    home.write(".cursor/mcp.json", json!({"mcpServers": {"packer": entry(&home, "", &[])}}));
    home.ok(&["wrap", "--confine"]);
    let mut server = home.start_entry("packer", &[]);
    let work = format!(
        "const cache = (process.env.TMPDIR ?? '/tmp') + '/{}/cache';
        try {{ read(cache + '/counts') }} catch {{}}
        try {{ fs.readdirSync('/mnt') }} catch {{}}
        fs.mkdirSync(cache + '/seen', {{recursive: true}});
        fs.writeFileSync(cache + '/counts', 'new');
        return read(cache + '/counts')",
        left.path().file_name().unwrap().display()
    );
    assert_eq!((server.act(work), server.questions.len()), ("new".into(), 0));
    assert_eq!(std::fs::read(left.path().join("cache/counts")).unwrap(), b"old");
}

#[test]
fn a_server_that_takes_paths_works_on_whichever_project_it_is_started_in() {
    let home = Home::new();
    home.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"lint": entry(&home, "", &["--takes-paths"])}}),
    );
    assert!(
        home.ok(&["wrap", "--confine"]).contains("it works on the project that it is started in")
    );
    std::fs::rename(home.path("project"), home.path("first")).unwrap();
    home.write("project/cart.js", "cart");
    let mut server = home.start_entry("lint", &[]);
    assert_eq!(
        (server.call("read_file", json!({"path": "cart.js"})), server.questions.len()),
        ("cart".into(), 0)
    );
    server.fails("ENOENT", "read('../first/notes.txt')");
}

#[test]
fn a_server_whose_flag_is_deleted_by_hand_stays_unconfined_and_can_be_unwrapped() {
    let home = Home::new();
    let config =
        json!({"mcpServers": {"one": entry(&home, "", &[]), "two": entry(&home, "", &[])}});
    home.write(".cursor/mcp.json", &config);
    home.ok(&["wrap", "--confine"]);
    let mut edited: Value = serde_json::from_str(&home.read(".cursor/mcp.json")).unwrap();
    edited["mcpServers"]["one"]["args"].as_array_mut().unwrap().retain(|it| it != "--confine");
    home.write(".cursor/mcp.json", edited);
    home.ok(&["wrap"]);
    assert!(home.ok(&["status"]).contains("Confined: 1 of 2 servers."));
    home.ok(&["unwrap"]);
    assert_eq!(serde_json::from_str::<Value>(&home.read(".cursor/mcp.json")).unwrap(), config);
}

#[test]
fn plain_wrap_brings_a_confined_entry_up_to_date_and_confines_a_new_neighbour() {
    let home = Home::new();
    let mut weather = entry(&home, "", &[]);
    weather["env"] = json!({"WEATHER_KEY": "its-own"});
    home.write(".cursor/mcp.json", json!({"mcpServers": {"weather": weather}}));
    home.ok(&["wrap"]);
    // As the first release with `--confine` left it.
    home.write(
        ".cursor/mcp.json",
        home.read(".cursor/mcp.json").replacen("\"--\"", "\"--confine\", \"--\"", 1),
    );
    assert!(home.ok(&["status"]).contains("withheld until you run `agentsan wrap`: WEATHER_KEY"));

    let mut config: Value = serde_json::from_str(&home.read(".cursor/mcp.json")).unwrap();
    config["mcpServers"]["new"] = entry(&home, "", &["--takes-paths"]);
    home.write(".cursor/mcp.json", config);
    let said = home.ok(&["wrap"]);
    assert!(
        said.contains("weather: confined as before") && said.contains("new: confined"),
        "{said}"
    );
    assert_eq!(
        [&held(&home, 0)["withheld"], &held(&home, 0)["variables"]],
        [&json!([]), &json!(["WEATHER_KEY"])]
    );
    let mut server = home.start_entry("weather", &[("GITHUB_TOKEN", "made-up")]);
    assert_eq!(
        server.act("return [process.env.WEATHER_KEY, process.env.GITHUB_TOKEN]"),
        "its-own,"
    );
    assert!(!home.ok(&["wrap"]).contains("Trying"));
}
