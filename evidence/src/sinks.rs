//! The dangerous calls in a server's code, and the arguments that were seen to reach them.

use serde::{Deserialize, Serialize};

use crate::finding::SourceLine;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinkKind {
    Program,
    Path,
    Request,
    Query,
    Code,
    Template,
    Loader,
    Archive,
    Xml,
    Pattern,
    /// Asks whether a file exists. This and the rest are hooked, and never reported.
    LookUp,
    /// Decodes base64.
    Decoder,
    /// Looks up an attribute by a name that varies.
    Attribute,
    /// The call has a common name, such as `get`, so only its text can tell what it is.
    Unknown,
}

impl SinkKind {
    pub fn is_dangerous(self) -> bool {
        self < Self::LookUp
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SinkState {
    Unreached,
    Reached,
    /// An argument arrives there.
    Flow,
    /// A confirmed warning or violation has its line.
    Proved,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sink {
    pub kind: SinkKind,
    #[serde(flatten)]
    pub source: SourceLine,
    pub state: SinkState,
    /// The function that it calls. Empty where a library makes the dangerous call for it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub call: String,
    /// A tool ran the function that holds it, or one that calls that by name.
    pub from_tools: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
}

/// The part of a dangerous call where a value arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    /// The line that a shell was given.
    Shell,
    /// The value names the program that starts.
    Program,
    /// An argument of any other program.
    Argument,
    /// Code for an interpreter, or what a stand-in read.
    Script,
    Template,
    /// What a loader of objects reads. This and the next two may be a file that the value names.
    Loader,
    Archive,
    Xml,
    Sql,
    Path,
    /// The value is a URL, and its host was asked.
    Url,
    Host,
    /// The path of a request.
    Route,
    Query,
    Body,
    /// The value is a regular expression.
    Pattern,
    /// The text that a regular expression of the server's is tried on.
    Subject,
    Base64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SeenFlow {
    pub tool: String,
    pub argument: String,
    /// The tool whose call it arrived in, if the server had stored it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub used_by: Option<String>,
    pub into: Place,
    /// The text before and after the value. Redacted and clipped.
    pub prefix: String,
    pub suffix: String,
    /// The special characters that did not arrive as they were sent, where one call showed that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sink: Option<SourceLine>,
    /// Each probe that was derived from it has been sent.
    pub settled: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
}
