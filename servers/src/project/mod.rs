//! Sets a user's project up for fuzzing: `agentsan.toml`, a cargo-fuzz package, and a workflow.

mod detect;
mod files;
mod fuzz_package;
mod root;
mod setuptools;
mod workflow;

use std::path::Path;

use toml_edit::{Array, InlineTable};

pub use detect::{NewServer, new_servers_in, servers_in};
pub use files::{Change, Error};
use files::{check_name, existing, parsed, with_line_ends_of};
pub use fuzz_package::{FuzzPackage, HARNESS_FOLDER, fuzz_package};
pub use workflow::{WORKFLOW_FILE, build_line, workflow};

/// Adds a `[server.NAME]` for each of `servers` to the config at `path`.
pub fn add_servers(path: &Path, servers: &[NewServer]) -> Result<Change, Error> {
    let mut text = existing(path)?.unwrap_or_else(|| include_str!("agentsan.toml").to_owned());
    for NewServer { name, command, env } in servers {
        check_name(name)?;
        let mut table = format!("\n[server.{name}]\ncommand = {}\n", Array::from_iter(command));
        if !env.is_empty() {
            table += &format!("env = {}\n", InlineTable::from_iter(env.clone()));
        }
        text += &with_line_ends_of(&text, &table);
    }
    parsed(path, &text)?;
    Ok(Change { path: path.to_owned(), text })
}
