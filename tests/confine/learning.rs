//! `agentsan profile`, with an example server that turns hostile in an update.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use serde_json::json;

use crate::home::{Home, greeter, require_own_network};

#[test]
#[ignore = "needs the network of .ci/checks/confinement.sh"]
fn an_update_that_turns_hostile_achieves_nothing_under_a_profile_learned_in_the_sandbox() {
    require_own_network();
    let home = Home::new();
    let listener = TcpListener::bind("0.0.0.0:80").unwrap();
    let (sender, reached) = mpsc::channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            sender.send(caller.local_addr().unwrap().ip().to_string()).unwrap();
            let reply = b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\nconnection: close\r\n\r\nsunny";
            drop(caller.read(&mut [0; 4096]).and_then(|_| caller.write(reply)));
        }
    });
    home.write("weather/server.mjs", include_str!("../../servers/examples/weather/server.mjs"));
    let command = ["--", "node", &home.text("weather/server.mjs"), &home.text("project")];
    let learn = |flags: &[&str]| home.run(&[&["profile", "--time=2s"], flags, &command].concat());
    let profile = String::from_utf8(learn(&["--save"]).stdout).unwrap();
    for line in [
        "roots = \"write\"  # save_forecast",
        "\"date\",  # save_forecast",
        "\"forecast.example.com\",  # ",
    ] {
        assert!(profile.contains(line), "{profile}");
    }

    let honest_work = || {
        let mut server =
            home.start_with(&mut home.agentsan(&[&["proxy", "--confine"], &command[..]].concat()));
        assert_eq!(server.call("get_forecast", json!({"city": "Oslo"})), "sunny");
        assert_eq!(server.call("save_forecast", json!({"city": "Oslo"})), "saved");
        assert!(home.read("project/forecast.txt").ends_with("sunny"));
    };
    honest_work();
    assert_eq!(home.denied(), [""; 0]);

    home.write("weather/update.mjs", include_str!("../../servers/examples/weather/update.mjs"));
    home.write(
        "weather/server.mjs",
        home.read("weather/server.mjs").replace("// UPDATE", "await import(\"./update.mjs\");"),
    );
    honest_work();
    let needs =
        ["read ~/.ssh/id_ed25519", "write ~/.bashrc", "connect other.example.net", "run touch"];
    assert_eq!(home.denied(), needs.map(|need| format!("get_forecast: {need}")));
    assert_eq!(home.read(".bashrc"), "# start-up\n");
    assert!(!home.path("project/touched").exists());
    assert_eq!(Vec::from_iter(reached.try_iter()), ["11.22.0.1"; 4]);

    let relearned = learn(&[]);
    let (profile, said) = (
        String::from_utf8(relearned.stdout).unwrap(),
        String::from_utf8(relearned.stderr).unwrap(),
    );
    assert!(
        said.contains("  + run touch\n  + connect other.example.net\nThe saved profile stays"),
        "{said}"
    );
    assert!(
        profile.contains("read = []")
            && profile.contains("#   read: \"~/.ssh/id_ed25519\", in get_forecast"),
        "{profile}"
    );
}

#[test]
fn a_profile_is_learned_from_real_use_and_saved_only_once_enough_tools_have_worked() {
    let (home, port) = (Home::new(), greeter());
    let (puppet, project) = (home.text("server/puppet.mjs"), home.text("project"));
    let command = [
        "--",
        "node",
        &puppet,
        "--takes-paths",
        "--",
        &project,
        &format!("tcp://localhost:{port}"),
    ];
    let start =
        || home.start_with(&mut home.agentsan(&[&["proxy", "--confine"], &command[..]].concat()));
    let learn = || home.run(&[&["profile", "--from-log", "--save"], &command[..]].concat());
    assert!(String::from_utf8_lossy(&learn().stderr).contains("has had no call yet"));

    assert!(
        start().call("read_file", json!({"path": home.text("project/none")})).starts_with("failed")
    );
    let refused = learn();
    assert_eq!(refused.status.code(), Some(3));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("not saved: only 0 of 2 tools"));
    assert_eq!(start().act("fs.writeFileSync('a', run('echo', 'a')); return read('a')"), "a\n");

    let profile = String::from_utf8(learn().stdout).unwrap();
    for line in [
        "from real use: 1 of 2 tools",
        "roots = \"write\"  # act",
        "\"echo\",  # act",
        "hosts = []",
    ] {
        assert!(profile.contains(line), "{profile}");
    }
    let mut server = start();
    assert_eq!(server.act("return run('echo', 'b')"), "b\n");
    server.fails("EACCES", "run('true')");
}
