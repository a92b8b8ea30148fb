//! Lists the fuzzing engine's source, which the program carries for `agentsan init`.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// `harness`, and the crates that it is built from.
const CRATES: [&str; 8] =
    ["analysis", "evidence", "harness", "sandbox", "sanitizers", "seedbank", "servers", "wire"];
const SHARED: [&str; 4] = ["Cargo.toml", "Cargo.lock", "LICENSE-APACHE", "LICENSE-MIT"];

pub fn list() -> io::Result<()> {
    let parts =
        CRATES.iter().flat_map(|name| [format!("{name}/Cargo.toml"), format!("{name}/src")]);
    let mut files = Vec::new();
    for part in parts.chain(SHARED.map(String::from)) {
        println!("cargo::rerun-if-changed={part}");
        add_files(part, &mut files)?;
    }
    files.sort();
    let entry = |file: &String| {
        format!(
            "({file:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?}))),\n"
        )
    };
    let list = format!("&[\n{}]", files.iter().map(entry).collect::<String>());
    fs::write(PathBuf::from_iter(env::var_os("OUT_DIR")).join("engine_source.rs"), list)
}

fn add_files(path: String, files: &mut Vec<String>) -> io::Result<()> {
    if !Path::new(&path).is_dir() {
        files.push(path);
        return Ok(());
    }
    for entry in fs::read_dir(&path)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        // What an editor or an interpreter leaves behind.
        if !name.starts_with('.') && name != "__pycache__" {
            add_files(format!("{path}/{name}"), files)?;
        }
    }
    Ok(())
}
