//! A server that dials a database gets a real one. `.ci/checks/packages.sh` installs them.

use agentsan_fixtures::desk::{Desk, Ran, untested};

const CLIENTS: &str =
    r#""dependencies": {"pg": "^8", "mysql2": "^3", "mongodb": "^6", "ioredis": "^5"},"#;
const TOOLS: [&str; 4] = ["ask_postgres", "ask_mysql", "ask_mongo", "ask_redis"];

#[test]
fn each_database_is_started_with_data_and_a_missing_one_is_named() {
    let desk = Desk::new();
    desk.npm_package("store", CLIENTS, "");
    let report = desk.scan(12, &[&["store.tgz", "--"][..], &TOOLS].concat()).report();
    assert_eq!(untested(&report), [""; 0], "{:#?}", report.tools);

    let path = std::env::var_os("PATH").unwrap();
    let others = std::env::split_paths(&path).filter(|folder| !folder.join("mongod").exists());
    let mut scan = desk.command(env!("CARGO_BIN_EXE_agentsan"));
    scan.env("PATH", std::env::join_paths(others).unwrap());
    scan.args(["scan", "--runs=2", "--format=json", "store.tgz", "--", "ask_mongo"]);
    let report = Ran::from(scan.output().unwrap()).exits(3).report();
    assert!(report.tools[0].advice.as_ref().unwrap().contains("conda-forge's `mongodb`"));
}
