//! Notices that a server's package has changed its version.

use agentsan_evidence::proof::Package;
use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::{Finding, Grade};
use agentsan_guard::reporter::degraded;
use agentsan_sanitizers::message::PACKAGE_CHANGED;
use agentsan_sanitizers::resource;
use agentsan_state::PinFile;
use agentsan_wire::json;

/// A package whose version the launcher picks, as for `@latest`.
pub struct Floating {
    pub package: Package,
    /// Can tell only once the server runs.
    pub version: Box<dyn FnOnce() -> Option<String>>,
}

impl Floating {
    /// Where the version can't be seen, as in a container, the one in the server's `result` counts.
    pub(crate) fn notice(self, file: &PinFile, result: &str) -> Option<Finding> {
        let version = (self.version)().or_else(|| claimed_version(result));
        notice_of_update(file, &Package { version, ..self.package })
    }
}

fn claimed_version(result: &str) -> Option<String> {
    let about = json::at(result, &["serverInfo"])
        .or_else(|| json::at(result, &["_meta", "io.modelcontextprotocol/serverInfo"]))?;
    Some(printable(&clipped(&json::string(json::at(about, &["version"])?)?, 60)))
}

/// A program that is in no package has no version, and changes with each edit.
pub fn notice_of_update(file: &PinFile, package: &Package) -> Option<Finding> {
    package.version.as_ref().filter(|_| !package.name.starts_with("file:"))?;
    let earlier = match file.note_package(package) {
        Ok(earlier) => earlier?,
        Err(error) => return Some(degraded("pin", format!("an update can't be noticed: {error}"))),
    };
    let resource = resource(&format!("{earlier} to {package}"));
    let message = format!("the server has changed from {}", resource.shown);
    let finding = Finding::new(&PACKAGE_CHANGED, Grade::Warning, "", "", "version", message);
    Some(Finding { resource, ..finding })
}
