//! Finds what the config says about tools that the server does not have.

use agentsan_evidence::text::printable;
use agentsan_evidence::{Finding, Policy};
use agentsan_guard::consent::glob_set;
use agentsan_guard::reporter::degraded;

/// A misspelt name binds nothing, and its writer believes that it does. `tools` are all that the
/// server lists.
pub fn unmatched(policy: &Policy, tools: &[&str]) -> Vec<Finding> {
    let lists = &policy.tools;
    let allowed = lists.allow.iter().flatten().map(|it| ("allow_tools", it));
    let denied = lists.deny.iter().map(|it| ("deny_tools", it));
    let patterns = allowed.chain(denied).chain(lists.ask.iter().map(|it| ("ask_tools", it)));
    let patterns = patterns.filter(|(_, pattern)| {
        let globs = glob_set(std::slice::from_ref(pattern));
        globs.is_ok_and(|globs| !tools.iter().any(|tool| globs.is_match(tool)))
    });
    let contracts = policy.overrides.iter().map(|it| ("contract", &it.tool));
    let suppressed = policy.suppressions.iter().filter_map(|it| it.tool.as_ref());
    // Findings also name a method, a prompt, a resource or the instructions as their tool.
    let suppressed = suppressed.filter(|it| !it.contains(['/', ' ']) && *it != "instructions");
    let names = contracts.chain(suppressed.map(|it| ("suppress", it)));
    let names = names.filter(|(_, name)| !tools.contains(&name.as_str()));
    let warning = |(key, pattern): (&str, &String)| {
        let message = format!(
            "`{pattern}` in the config's `{key}` matches none of the tools that this server lists, \
             so it does nothing here"
        );
        // `status` shows a finding's tool, and not its message.
        let tool = format!("`{}` in {key} (no such tool)", printable(pattern));
        Finding { tool, ..degraded("unmatched-pattern", message) }
    };
    patterns.chain(names).map(warning).collect()
}
