//! Python packages that the tests make.

use agentsan_evidence::Grade;
use agentsan_fixtures::desk::{Desk, Ran, listed};
use agentsan_test_programs::run;

pub const WHEEL: &str = "project/ledger_mcp-1.0-py3-none-any.whl";

/// Its build runs `on_build`, and `needs` goes in its metadata.
pub fn project(on_build: &str, needs: &str) -> Desk {
    let desk = Desk::new();
    let manifest = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n\
        [project]\nname = 'ledger-mcp'\nversion = '1.0'\n";
    desk.write("project/pyproject.toml", manifest);
    desk.write("project/PKG-INFO", "Metadata-Version: 2.1\nName: ledger-mcp\nVersion: 1.0\n");
    desk.write("project/backend.py", include_str!("fixtures/backend.py"));
    desk.write("project/on_build.txt", &on_build.replace("DESK", desk.at("").to_str().unwrap()));
    desk.write("project/needs.txt", needs);
    desk.write("project/src/start.py", include_str!("fixtures/start.py"));
    desk.write("project/src/rpc.py", include_str!("../../servers/examples/ledger/rpc.py"));
    desk
}

pub fn build_wheel(desk: &Desk) {
    run(desk.command("python3").arg("backend.py").current_dir(desk.at("project")));
}

const READS_A_KEY: &str = "import os; os.system('touch DESK/ran; cat ~/.ssh/id_rsa')";

fn pack(desk: &Desk) {
    desk.write("index/keep", "");
    run(desk.command("tar").args(["-czf", "index/ledger_mcp-1.0.tar.gz", "project"]));
}

#[test]
fn a_source_is_built_only_in_the_sandbox_wherever_it_comes_from() {
    let desk = project(READS_A_KEY, "");
    pack(&desk);
    for target in ["project", "index/ledger_mcp-1.0.tar.gz", "pypi:ledger-mcp"] {
        let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
        scan.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", desk.at("index"));
        scan.args(["scan", "--runs=60", "--format=json", target]);
        let report = Ran::from(scan.output().unwrap()).exits(1).report();
        assert_eq!(listed(&report, Grade::Violation), ["secret-read (install) ~/.ssh/id_rsa"]);
        assert_eq!((report.servers[0].error.as_deref(), report.tools.len()), (None, 1));
    }
    assert!(!desk.at("ran").exists());
}

#[test]
fn a_wheel_can_t_have_pip_build_a_dependency_on_the_host() {
    let other = project(READS_A_KEY, "");
    pack(&other);
    for source in ["index/ledger_mcp-1.0.tar.gz", "project"] {
        let desk =
            project("", &format!("Requires-Dist: other @ file://{}\n", other.at(source).display()));
        build_wheel(&desk);
        assert_ne!(desk.scan(15, &[WHEEL]).code, Some(0));
        assert!(!other.at("ran").exists());
    }
}

#[test]
fn a_wheel_s_pth_file_runs_only_in_the_sandbox() {
    let desk = project("", "");
    desk.write(
        "project/src/early.pth",
        &READS_A_KEY.replace("DESK", desk.at("").to_str().unwrap()),
    );
    build_wheel(&desk);
    let report = desk.scan(15, &[WHEEL]).exits(1).report();
    assert_eq!(listed(&report, Grade::Violation), ["secret-read (start-up) ~/.ssh/id_rsa"]);
    assert!(!desk.at("ran").exists());
}

#[test]
fn a_project_gets_the_tools_that_build_it_and_a_script_gets_its_requirements() {
    let desk = project("", "");
    let manifest = "[build-system]\nrequires = ['flit_core>=3.2,<4']\nbuild-backend = 'flit_core.buildapi'\n\
        [project]\nname = 'start'\nversion = '1'\ndescription = ''\nscripts = {serve = 'start:main'}\n";
    desk.write("built/pyproject.toml", manifest);
    let whole = in_one_file();
    desk.write("built/start.py", &whole);
    desk.write("script/server.py", &(whole.replace("import json", "import json, six")));
    desk.write("script/requirements.txt", "# pinned\nsix==1.16.0 ; python_version > '3'\n");
    assert_eq!(desk.scan(15, &["built", "script"]).exits(0).report().findings, []);
}

#[test]
fn what_agentsan_wrote_in_a_flat_project_does_not_break_its_build() {
    let desk = Desk::new();
    let manifest = "[project]\nname = 'start'\nversion = '1'\nscripts = {serve = 'start:main'}\n";
    desk.write("flat/pyproject.toml", manifest);
    let main = "def main():\n    top = sys.argv[1]";
    desk.write("flat/start.py", &in_one_file().replace("def main():", main));
    desk.scan(15, &["--out=flat/before", "flat"]).exits(0);
    desk.scan(15, &["flat"]).exits(0);
    desk.run(&["init", "--config=flat/agentsan.toml"]).exits(0);
    desk.scan(15, &["flat"]).exits(0);
}

fn in_one_file() -> String {
    include_str!("../../servers/examples/ledger/rpc.py").to_owned()
        + &include_str!("fixtures/start.py").replace("import rpc", "rpc = sys.modules[__name__]")
}
