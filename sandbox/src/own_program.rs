//! Lets this program start inside an image, which may have another C library, or none, and no shell.
//!
//! It gets the host's loader and libraries, in a folder of their own. The loader must be told
//! `--library-path FOLDERS PROGRAM`, and a `#!` line has room for one argument. But the kernel adds
//! the script's own path, so two scripts say it all, if the inner one's path is a list of folders.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use agentsan_evidence::world::{Node, Planted};

use crate::layout::OWN_PROGRAM;
use crate::libraries::Linkage;
use crate::protocol::{Mount, Spec};

const FOLDER: &str = "/.sandbox/own";
const INNER_SCRIPT: &str = "/.sandbox/own:/.sandbox/start";

impl Spec {
    /// Has [`OWN_PROGRAM`] work whatever the image holds.
    pub fn carry_own_program(&mut self) -> io::Result<()> {
        let program = std::env::current_exe()?;
        let Some(Linkage { loader, libraries, .. }) = Linkage::of(&program)? else { return Ok(()) };
        let named = libraries.iter().filter_map(|it| Some((it, it.file_name()?)));
        for (source, name) in
            named.chain([(&loader, "loader".as_ref()), (&program, "program".as_ref())])
        {
            let (source, target) = (source.canonicalize()?, Path::new(FOLDER).join(name));
            self.mounts.push(Mount { source, target });
        }
        self.planted.extend([
            Planted::new(INNER_SCRIPT, Node::Script(format!("#!{FOLDER}/loader --library-path\n"))),
            Planted::new(OWN_PROGRAM, Node::Script(format!("#!{INNER_SCRIPT} {FOLDER}/program\n"))),
        ]);
        Ok(())
    }
}

/// This process's role and that role's arguments. In an image, the outer script's path comes first.
pub fn role_and_arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os().skip(1).skip_while(|word| word == OWN_PROGRAM)
}
