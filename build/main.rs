//! libFuzzer needs the C++ library. Loading that as a shared object would cost every proxy time and
//! memory at start, so it is linked in where the compiler has a static copy.

use std::env::var;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-env-changed=CXX");
    if var("TARGET") != var("HOST")
        || !var("TARGET").is_ok_and(|target| target.ends_with("linux-gnu"))
    {
        return;
    }
    let compiler = var("CXX").unwrap_or_else(|_| "c++".into());
    let Ok(answer) = Command::new(compiler).arg("-print-file-name=libstdc++.a").output() else {
        return;
    };
    let library = String::from_utf8_lossy(&answer.stdout);
    if let Some(folder) = Path::new(library.trim()).parent().filter(|folder| folder.is_absolute()) {
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-lib=static=stdc++");
    }
}
