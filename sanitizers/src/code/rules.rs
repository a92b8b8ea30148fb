//! The rules of the code contract.

use agentsan_evidence::finding::Rule;

pub const CODE_INJECTION: Rule = Rule {
    name: "code-injection",
    cwe: 94,
    contract: "An argument that is not code is never evaluated.",
    fix: "Pass the value to the interpreter or template as data, never inside its source, or \
          accept only the characters that such a name can have.",
};

pub const SLOW_PATTERN: Rule = Rule {
    name: "slow-pattern",
    cwe: 1333,
    contract: "A short value does not keep the server busy for long.",
    fix: "Match with an engine whose time is linear, such as RE2, or in a worker with a time \
          limit. In a pattern of your own, remove the repetition inside a repetition.",
};
