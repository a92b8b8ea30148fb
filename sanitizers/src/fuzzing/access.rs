//! The rules of who may call a server over HTTP.

use agentsan_evidence::finding::Rule;

pub const FOREIGN_ORIGIN: Rule = Rule {
    name: "foreign-origin",
    cwe: 346,
    contract: "A web page of another site can't run a tool or read data.",
    fix: "Refuse a request whose `Host` or `Origin` is not your own, on every route, and allow no \
          other origin by CORS. The SDKs have this: `createMcpExpressApp` in Node, and \
          `TransportSecuritySettings` in Python.",
};

pub const NO_AUTHENTICATION: Rule = Rule {
    name: "no-authentication",
    cwe: 306,
    contract: "A server that others can reach, or that checks a credential, checks it on every route.",
    fix: "Listen on 127.0.0.1 unless the user asks for more. Compare the credential in one place, \
          before any route, and refuse an empty one.",
};

pub const SESSION_MIX_UP: Rule = Rule {
    name: "session-mix-up",
    cwe: 488,
    contract: "One client never gets another's replies or state.",
    fix: "Make a server and a transport for each session, or for each request if there are no \
          sessions, and keep what a request brought with that request.",
};
