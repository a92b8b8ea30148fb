//! Installs the servers of package.json, running none of their code.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=package.json");
    println!("cargo::rerun-if-changed=node_modules/@modelcontextprotocol");
    let flags = ["install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock"];
    let status =
        Command::new("npm").args(flags).status().expect("`npm` is needed to install the servers");
    assert!(status.success(), "`npm install` failed");
}
