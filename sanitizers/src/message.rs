//! The rules that the proxy applies to a message or a server as a whole.

use agentsan_evidence::finding::Rule;

/// The technique of a [`TOOL_POLICY`] finding that no answer, allowance or mode lifts.
pub const DENIED: &str = "denied";
/// The technique of the notice that a confined server does not get some variables.
pub const WITHHELD: &str = "withheld";

pub const UNCHECKED_MESSAGE: Rule = Rule {
    name: "unchecked-message",
    cwe: 436,
    contract: "A message is within the limits, and every parser reads it the same way.",
    fix: "Send well-formed JSON with each key once, and commands and statements that parse. If the \
          message is honest and only large, split it, or raise the limit under [limits] in \
          agentsan.toml.",
};

pub const CHECK_DEGRADED: Rule = Rule {
    name: "check-degraded",
    cwe: 636,
    contract: "Each check has what it needs: the server's definitions, and agentsan's own files.",
    fix: "Mend the cause that the message names. Until then, the guard sees less.",
};

pub const TOOL_POLICY: Rule = Rule {
    name: "tool-policy",
    cwe: 862,
    contract: "A call keeps to the lists of tools, paths, hosts and servers in agentsan.toml.",
    fix: "Use another tool, or change those lists in agentsan.toml.",
};

pub const CONFINEMENT: Rule = Rule {
    name: "confinement",
    cwe: 250,
    contract: "A confined server uses only the files, programs and hosts of its grant.",
    fix: "If the server should have it, run `agentsan allow` with this id, or add the line that \
          the message gives to its profile.",
};

pub const REPLY_CLEANED: Rule = Rule {
    name: "reply-cleaned",
    cwe: 200,
    contract: "A reply holds neither the server's own credential nor text that only a model sees.",
    fix: "If it was a credential, tell the server's maintainer. If it was hidden text, distrust \
          whatever the tool was reading.",
};

pub const PACKAGE_CHANGED: Rule = Rule {
    name: "package-changed",
    cwe: 494,
    contract: "A server runs the version of its package that it ran before.",
    fix: "If you did not expect an update, scan the new version, or go back to the old one.",
};
