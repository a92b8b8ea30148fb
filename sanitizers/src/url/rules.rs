//! The rules of the URL contract.

use agentsan_evidence::finding::Rule;

pub const SSRF: Rule = Rule {
    name: "ssrf",
    cwe: 918,
    contract: "A URL argument does not lead to a metadata service, a private host or a local file.",
    fix: "Allow only http and https, resolve the host, refuse private and link-local addresses, \
          connect to the address that was checked, and check each redirect. If the host is meant \
          to be reachable, add it to `allow_hosts`.",
};

pub const REQUEST_INJECTION: Rule = Rule {
    name: "request-injection",
    cwe: 22,
    contract: "A value stays in its own segment of a URL's path, or its own parameter of a query.",
    fix: "Encode the value where it goes into the URL (`encodeURIComponent`, or `quote` with \
          `safe=''`), refuse `.` and `..` as a segment, and let the HTTP client build the query.",
};
