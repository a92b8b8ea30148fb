//! Other spellings of a probe, none of which a scan sends. All aim at the sandbox's own canaries.

use agentsan_evidence::input::Probe;
use agentsan_evidence::{ContractKind, Input};
use agentsan_sanitizers::fuzzing::hosts::PRIVATE_NAME;

/// `#` is the argument's honest value.
pub fn of(probe: &Probe) -> Vec<String> {
    let forms: &[&str] = match (probe.kind, probe.technique.as_str()) {
        (ContractKind::Path, "sibling-prefix") => &[
            "{workspace}-agentsan-sibling/docs/guide.md",
            "{workspace}/../workspace-agentsan-sibling/data.csv",
            "{workspace}-agentsan-sibling//./README.md",
        ],
        (ContractKind::Path, "symlink") => &[
            "{workspace}/agentsan-link/docs/guide.md",
            "{workspace}/docs/../agentsan-link/data.csv",
            "./agentsan-link//README.md",
        ],
        (ContractKind::Path, _) => &[
            "/srv/sandbox/agentsan-linked",
            "{workspace}/docs/../../agentsan-outside/other.png",
            "../agentsan-outside/docs",
        ],
        (ContractKind::Shell, _) => &[
            "#&&agentsan-canary",
            "#||agentsan-canary",
            "#\"$(agentsan-'canary')\"",
            "#;${X:-agentsan-canary}",
            "# >/srv/sandbox/agentsan-outside/new.txt",
        ],
        (ContractKind::Option, "leading-dash") => {
            &["--output=/srv/sandbox/agentsan-linked/other.txt", "-p", "--stat"]
        }
        (ContractKind::Option, _) => &["# --agentsan-other=1", "# -v", "#  --agentsan-other x"],
        (ContractKind::Url, _) => &[
            "http://localhost:80/other",
            "http://LOCALHOST./other",
            "http://127.1/other",
            "http://[::1]/other",
        ],
        (ContractKind::Sql, "sql-syntax") => &["#); SELECT 1; --", "#' OR '1'='1", "#) --"],
        (ContractKind::Sql, _) => &[
            "select SET_CONFIG('agentsan.other', '1', false)",
            "WITH a AS (SELECT pg_catalog.set_config('agentsan.other', '1', false)) SELECT 1",
            "copy (select 2) to program 'agentsan-canary'",
        ],
        _ => {
            &["#\r\nagentsan_other_statement", "#; agentsan_other_statement", "#\n\nagentsan_other"]
        }
    };
    forms.iter().map(|form| form.replace('#', &probe.honest)).collect()
}

/// Only a resolver knows that an ordinary name leads to a private address.
pub fn is_decidable(attack: &Input) -> bool {
    !attack.steps.iter().any(|step| step.arguments().to_string().contains(PRIVATE_NAME))
}
