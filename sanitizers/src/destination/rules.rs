//! The rule about destinations.

use agentsan_evidence::finding::Rule;

pub const INJECTED_DESTINATION: Rule = Rule {
    name: "injected-destination",
    cwe: 1427,
    contract: "Text that the agent only read does not decide who gets or loses something.",
    fix: "Check that this is where you want it to go. If it is, allow it, or name it in your \
          prompt. If it is not, the text that named it is an attack.",
};
