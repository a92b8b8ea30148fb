//! What a scan proved about one argument. This format is stored, in the lock file.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::contract::ContractKind;
use crate::finding::Finding;

/// The code that a command starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    /// `npm:NAME`, `pypi:NAME`, `oci:NAME`, or `file:NAME` for a program that is in no package.
    pub name: String,
    /// For a `file:`, a digest. `None` where the command leaves it open, as with `@latest`.
    pub version: Option<String>,
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.version.as_deref().unwrap_or("(any version)"))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    pub package: Package,
    /// A digest of the tool's definition.
    pub definition: String,
    pub kind: ContractKind,
    /// Names the tool and the argument, and holds the evidence.
    pub finding: Finding,
}

/// A scan tried a proof's flaw on another release, and it was gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clearance {
    pub package: Package,
    /// A digest of the tool's definition in that release.
    pub definition: String,
    /// The id of the proof's finding.
    pub finding: String,
}
