//! A package starts from its name alone, and is the release that its command means.

use std::fs;

use agentsan_evidence::Grade;
use agentsan_evidence::scan::Feedback;
use agentsan_fixtures::desk::{Desk, Ran, listed, untested};
use agentsan_test_programs::run;
use serde_json::json;

use crate::python::{WHEEL, build_wheel, project};

#[test]
fn what_a_server_asks_for_is_made_up_and_the_stated_command_repeats_it() {
    let start = r"
        const need = (name, form) => form.test(process.env[name] ?? '') || (console.error(`${name} is required`), process.exit(1));
        need('SHOP_URL', /^https:/), need('SHOP_REGION', /^\w+-\w+-\d$/), need('SHOP_TOKEN', /.{20}/);
        fs.writeFileSync(new URL('server.log', import.meta.url), 'started');
        process.argv.push('constant', ...(process.argv.includes('--enable-printing') ? ['unnamed'] : []));";
    let desk = Desk::new();
    desk.write("shop/package/README.md", "Add `--enable-printing` for one more tool.");
    desk.npm_package("shop", "", start);
    let report = desk.scan(60, &["shop.tgz"]).exits(1).report();
    assert_eq!(listed(&report, Grade::Violation), ["shell-injection unnamed /x shell-syntax"]);

    let stated: Vec<&str> = report.servers[0].assumed[2..].iter().map(String::as_str).collect();
    let again = desk.scan(60, &stated).exits(1).report();
    assert_eq!((again.servers[0].assumed.len(), again.tools.len()), (0, 2));
}

#[test]
fn advice_names_the_variable_that_is_missing_and_no_folder_from_a_url() {
    let script = "console.error('WARNING: LOG_FILE is not set. Using mysql://root:@localhost'); \
        console.error('Error: SHOP_KEY is required'); process.exit(1)";
    let ran = Desk::new().scan(15, &["--", "node", "-e", script]).exits(3);
    let ran = ran.says("the environment variable SHOP_KEY.");
    assert!(!ran.stderr.contains("--mount"), "{}", ran.stderr);
}

#[test]
fn a_bundle_starts_as_its_manifest_says_with_its_folder_as_the_root() {
    let desk = Desk::new();
    let start = json!({"command": "node", "args": ["${__dirname}/server/tools.mjs", "read_any", "${user_config.notes}"]});
    let manifest = json!({
        "name": "notes", "version": "2.1.0", "user_config": {"notes": {"type": "directory"}},
        "server": {"type": "node", "entry_point": "server/tools.mjs", "mcp_config": start},
    });
    desk.write("manifest.json", &format!("\u{feff}{manifest}"));
    desk.write("server/tools.mjs", include_str!("../scan/servers/tools.mjs"));
    run(desk.command("python3").args(["-m", "zipfile", "-c", "a.mcpb", "manifest.json", "server"]));
    let report = desk.scan(100, &["a.mcpb"]).exits(1).report();
    assert_eq!(listed(&report, Grade::Violation), ["path-escape read_any /path absolute"]);
    assert_eq!(report.servers[0].package.as_ref().unwrap().version.as_deref(), Some("2.1.0"));
    assert_eq!(report.stats.feedback, Feedback::Node);
    desk.run(&["replay", report.findings[0].file.as_deref().unwrap()]).exits(1);

    let add = "import zipfile; zipfile.ZipFile('a.mcpb', 'a').writestr('../../out', '')";
    run(desk.command("python3").args(["-c", add]));
    desk.scan(15, &["a.mcpb"]).exits(3).says("leads out of it");
}

#[test]
fn a_date_chooses_the_release_and_each_of_a_list_of_extras_is_installed() {
    let command = "-- uvx --exclude-newer 2025-10-01 --with six,iniconfig mcp-server-time";
    let desk = Desk::new();
    let report = desk.scan(400, &command.split(' ').collect::<Vec<_>>()).exits(0).report();
    assert_eq!(report.servers[0].package.as_ref().unwrap().version.as_deref(), Some("2025.9.25"));
    let find = ["cache", "-name", "six.py", "-o", "-name", "iniconfig"];
    assert_eq!(run(desk.command("find").args(find)).lines().count(), 2);
}

#[test]
fn a_prerelease_is_scanned_only_when_the_command_allows_it() {
    let desk = project("", "");
    build_wheel(&desk);
    let backend = fs::read_to_string(desk.at("project/backend.py")).unwrap();
    let later = backend
        .replace("mcp-1.0", "mcp-2.0b1")
        .replace(r"mcp\nVersion: 1.0", r"mcp\nVersion: 2.0b1");
    desk.write("project/backend.py", &later);
    build_wheel(&desk);
    for (flags, version) in [(&[][..], "1.0"), (&["--prerelease", "allow"], "2.0b1")] {
        let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
        scan.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", desk.at("project"));
        scan.args(["scan", "--runs=60", "--format=json", "--", "uvx"])
            .args(flags)
            .arg("ledger-mcp");
        let report = Ran::from(scan.output().unwrap()).exits(0).report();
        assert_eq!(report.servers[0].package.as_ref().unwrap().version.as_deref(), Some(version));
    }
}

#[test]
fn the_registry_of_a_server_json_is_the_one_that_is_asked() {
    let (desk, registry) = (Desk::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", registry.local_addr().unwrap());
    let asked = std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        let (mut stream, _) = registry.accept().unwrap();
        let head = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<String> = head.take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n").unwrap();
        head
    });
    let package = json!({"registryType": "npm", "registryBaseUrl": url, "identifier": "shop-mcp", "version": "1.0.0"});
    desk.write("server.json", &json!({"packages": [package]}).to_string());
    desk.scan(15, &["server.json"]).exits(3).says(&url);
    assert!(asked.join().unwrap()[0].starts_with("GET /shop-mcp"));
}

#[test]
fn a_python_that_is_not_installed_is_named() {
    let desk = project("", "");
    build_wheel(&desk);
    let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    scan.env("UV_PYTHON_DOWNLOADS", "never").args(["scan", "--", "uvx", "--python=3.99", WHEEL]);
    Ran::from(scan.output().unwrap()).exits(3).says("it needs Python 3.99");
}

#[test]
fn every_module_of_a_wheel_has_coverage_and_a_program_in_one_is_a_black_box() {
    let points = |call: &str| {
        let desk = project("", "");
        let branches = (0..20).map(|at| format!("    if {at} < n:\n        n += 1\n"));
        desk.write(
            "project/src/other.py",
            &format!("def work(n):\n{}", String::from_iter(branches)),
        );
        let start = include_str!("fixtures/start.py").replace("import rpc", "import rpc, other");
        desk.write(
            "project/src/start.py",
            &start.replace("\"hello\"}]", &format!("str({call})}}]")),
        );
        build_wheel(&desk);
        desk.scan(15, &[WHEEL]).exits(0).report().stats.coverage_points
    };
    assert!(points("other.work(1)") >= points("1") + 20);

    let desk = project("", "");
    desk.write("project/src/native.sh", include_str!("fixtures/native.sh"));
    let start = "import os\ndef main():\n    os.execvp('sh', ['sh', os.path.dirname(__file__) + '/native.sh'])";
    desk.write("project/src/start.py", start);
    build_wheel(&desk);
    let report = desk.scan(100, &[WHEEL]).exits(0).says("goes by system calls").report();
    assert_eq!((untested(&report), report.stats.feedback), (vec![], Feedback::BlackBox));
}
