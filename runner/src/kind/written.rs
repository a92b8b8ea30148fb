//! A kind's file, as it is written.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::Expectations;
use serde::Deserialize;
use serde_spanned::Spanned;

pub type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    #[serde(rename = "version")]
    _version: u32,
    pub extends: Option<Text>,
    pub parameters: BTreeMap<String, Parameter>,
    pub agent: Agent,
    pub subscription: Option<Subscription>,
    pub task: Task,
    pub env: BTreeMap<Text, String>,
    pub files: BTreeMap<Text, String>,
    pub mounts: Vec<Spanned<PathBuf>>,
    pub image: crate::image::Settings,
    pub network: Network,
    pub limits: Limits,
    pub provision: Vec<Hook>,
    pub validate: Vec<Hook>,
    #[serde(alias = "pre-run")]
    pub pre_run: Vec<Hook>,
    pub verify: Vec<Hook>,
    #[serde(alias = "post-run")]
    pub post_run: Vec<Hook>,
    pub expect: Expectations,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text, or { env = \"NAME\", default = \"text\" }"
)]
pub enum Parameter {
    Text(String),
    Variable {
        env: String,
        #[serde(default)]
        default: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    pub command: Option<Spanned<Vec<String>>>,
    pub options: Option<Vec<String>>,
    pub timeout: Option<Seconds>,
    pub login: Option<Vec<Text>>,
    pub keys: Vec<Text>,
    pub hosts: Option<Vec<String>>,
    pub calls: Vec<String>,
    pub state: Vec<Text>,
    pub skills: Option<Text>,
    pub transcripts: Vec<Text>,
    pub leave_running: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    pub file: Text,
    /// A variable that names the file's folder, if the user has moved it.
    pub folder_env: Option<String>,
    #[serde(default)]
    pub hosts: Vec<String>,
    #[serde(default)]
    pub parameters: BTreeMap<String, Parameter>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Task {
    pub name: Option<String>,
    pub prompt: Option<String>,
    pub workspace: Option<Spanned<PathBuf>>,
    pub skills: Vec<Spanned<PathBuf>>,
    pub artifacts: Vec<Text>,
    pub expose_verifier: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    pub forward: Vec<Text>,
    pub setup: Vec<Text>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub memory_bytes: Option<NonZeroU64>,
    pub disk_bytes: Option<NonZeroU64>,
    pub processes: Option<NonZeroU64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub run: Text,
    pub timeout: Option<Seconds>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Seconds(pub Duration);

impl TryFrom<serde_json::Value> for Seconds {
    type Error = String;

    fn try_from(written: serde_json::Value) -> Result<Self, String> {
        let text = written.as_str().map_or_else(|| written.to_string(), str::to_owned);
        super::values::parse_timeout(&text).map(Self)
    }
}
