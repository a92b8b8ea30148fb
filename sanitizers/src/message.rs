//! The rule for a message that no other check could be run on.

use agentsan_evidence::finding::Rule;

pub const UNCHECKED_MESSAGE: Rule = Rule {
    name: "unchecked-message",
    cwe: 436,
    contract: "A message is within the limits, and every parser reads it the same way.",
    fix: "Send well-formed JSON with each key once. If the message is honest and only large, \
          raise the limit under [limits] in agentsan.toml.",
};
