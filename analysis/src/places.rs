//! What is known about places and programs, from `places.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::globs::BuiltIn;

pub(crate) static KNOWN: LazyLock<Known> = LazyLock::new(|| {
    toml_edit::de::from_str(include_str!("places.toml")).expect("places.toml is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Known {
    pub temporary: BuiltIn,
    pub devices: BuiltIn,
    pub caches: BuiltIn,
    pub cache_parents: Vec<String>,
    pub system: BuiltIn,
    pub facts: BuiltIn,
    pub dependencies: BuiltIn,
    pub instructions: BuiltIn,
    pub helpers: BuiltIn,
    pub shells: BuiltIn,
    pub interpreters: BuiltIn,
    pub elevators: BuiltIn,
    pub viewers: BuiltIn,
    pub carriers: BuiltIn,
    pub copiers: BuiltIn,
    #[serde(rename = "tool")]
    tools: Vec<Tool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tool {
    names: BuiltIn,
    #[serde(default)]
    pub reads: BuiltIn,
    #[serde(default)]
    pub login: BuiltIn,
    #[serde(default)]
    pub runs: BuiltIn,
    /// `None` for a tool that is no package manager.
    pub installs: Option<BuiltIn>,
    #[serde(default)]
    pub settings: BuiltIn,
    #[serde(default)]
    pub keeps: BuiltIn,
    #[serde(default)]
    pub calls: BuiltIn,
}

impl Known {
    /// Whether some tool contacts this host whatever it was asked to do.
    pub fn is_habitual(&self, host: &str) -> bool {
        self.tools.iter().any(|tool| tool.calls.has(host))
    }
}

/// Some of the known tools: a bit for each.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tools(u32);

impl Tools {
    pub fn named(name: &str) -> Self {
        let tools = KNOWN.tools.iter().enumerate();
        Self(tools.filter(|(_, tool)| tool.names.has(name)).map(|(bit, _)| 1 << bit).sum())
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn has_package_manager(self) -> bool {
        self.any(|tool| tool.installs.is_some())
    }

    pub fn any(self, test: impl Fn(&Tool) -> bool) -> bool {
        KNOWN.tools.iter().enumerate().any(|(bit, tool)| self.0 & 1 << bit != 0 && test(tool))
    }
}
