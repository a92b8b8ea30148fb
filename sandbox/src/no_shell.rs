//! Takes the shell's place in an image that has none. Injected code needs no shell to do harm, but
//! a probe starts its canary through one. So this starts a stand-in that is named alone, and no more.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::layout::OWN_PROGRAM;
use crate::own_program::role_and_arguments;
use crate::{roles, stand_in};

/// As a shell exits when it finds no such program.
const NOT_FOUND: i32 = 127;

pub fn script() -> String {
    format!("#!{OWN_PROGRAM} {}\n", roles::NO_SHELL)
}

pub(crate) fn main() -> i32 {
    let program = Path::new("/usr/bin").join(role_and_arguments().last().unwrap_or_default());
    let (expected, mut start) = (stand_in::script(), String::new());
    let read = File::open(&program)
        .and_then(|file| file.take(expected.len() as u64).read_to_string(&mut start));
    if read.is_ok() && start == expected {
        let _ = Command::new(program).exec();
    }
    eprintln!("the image has no shell");
    NOT_FOUND
}
