//! The file's shape, as the user wrote it, with the places that errors point to.

use std::collections::BTreeMap;

use agentsan_evidence::{ContractKind, Expectations, Limits};
use serde::Deserialize;
use serde_json::Value;
use serde_spanned::Spanned;

use super::settings::OAuth;
use agentsan_evidence::Mode;

pub(super) type Text = Spanned<String>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    #[serde(rename = "version")]
    _checked_earlier: i64,
    pub mode: Option<Mode>,
    pub audit: Audit,
    pub require: Option<Spanned<Require>>,
    pub limits: Limits,
    pub expect: Expectations,
    pub server: BTreeMap<Text, Server>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, written as [server.NAME]")]
pub(super) struct Server {
    pub command: Option<Spanned<Vec<String>>>,
    pub url: Option<Text>,
    pub env: BTreeMap<Text, Text>,
    pub headers: BTreeMap<Text, Text>,
    pub oauth: OAuth,
    pub mode: Option<Mode>,
    pub roots: Vec<Text>,
    pub mounts: Vec<Text>,
    pub setup: Vec<Text>,
    pub values: BTreeMap<Text, Vec<Value>>,
    pub stand_ins: Vec<Text>,
    pub allow_paths: Vec<Text>,
    pub allow_hosts: Vec<Text>,
    pub deny_paths: Vec<Text>,
    pub deny_hosts: Vec<Text>,
    pub allow_tools: Option<Vec<Text>>,
    pub deny_tools: Vec<Text>,
    pub ask_tools: Vec<Text>,
    pub contract: Vec<Contract>,
    pub suppress: Vec<Suppress>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Audit {
    pub calls: bool,
    pub otlp: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Require {
    pub confinement: bool,
    pub hooks: bool,
    pub servers: Option<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Contract {
    pub tool: Text,
    pub argument: Text,
    pub kinds: Vec<Kind>,
}

/// In any letter case.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Kind(pub ContractKind);

impl TryFrom<String> for Kind {
    type Error = serde_json::Error;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        serde_json::from_value(name.to_lowercase().into()).map(Self)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Suppress {
    pub id: Option<Text>,
    pub rule: Option<Text>,
    pub tool: Option<Text>,
    pub argument: Option<Text>,
    pub reason: Text,
}
