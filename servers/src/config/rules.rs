//! Checks the keys that change what counts as a finding. A rule that can match nothing is an
//! error, since the user would otherwise believe it to be in force.

use std::net::Ipv6Addr;
use std::path::{Component, Path};

use agentsan_evidence::Policy;
use agentsan_evidence::hosts::Pattern;
use agentsan_evidence::policy::{Override, Suppression, ToolRules};

use super::mistake::{Mistake, require};
use super::paths;
use super::written::{self, Text};

pub(super) fn policy(
    server: &written::Server,
    folder: &Path,
    rules: &[&str],
) -> Result<Policy, Mistake> {
    let mut policy = Policy { roots: paths::all(&server.roots, folder)?, ..Policy::default() };
    for pattern in &server.allow_paths {
        policy.allow_paths.push(path_glob(pattern, folder)?);
    }
    for pattern in &server.allow_hosts {
        policy.allow_hosts.push(host_pattern(pattern)?);
    }
    for name in &server.any_path {
        policy.any_path.push(if name.as_ref() == "*" { name.to_string() } else { tool(name)? });
    }
    for pattern in &server.deny_paths {
        policy.deny_paths.push(path_glob(pattern, folder)?);
    }
    for pattern in &server.deny_hosts {
        policy.deny_hosts.push(host_pattern(pattern)?);
    }
    for contract in &server.contract {
        let (tool, argument) = (tool(&contract.tool)?, argument(&contract.argument)?);
        let first = policy.overrides.iter().all(|o| o.tool != tool || o.argument != argument);
        require(first, &contract.argument, "this argument already has a contract above")?;
        let kinds = contract.kinds.iter().map(|kind| kind.0).collect();
        policy.overrides.push(Override { tool, argument, kinds });
    }
    policy.tools = ToolRules {
        allow: Vec::from_iter(server.allow_tools.as_deref().map(tool_globs).transpose()?),
        deny: tool_globs(&server.deny_tools)?,
        ask: tool_globs(&server.ask_tools)?,
    };
    for suppress in &server.suppress {
        policy.suppressions.push(suppression(suppress, rules)?);
    }
    Ok(policy)
}

fn suppression(written: &written::Suppress, rules: &[&str]) -> Result<Suppression, Mistake> {
    let written::Suppress { id, rule, reason, .. } = written;
    require(!reason.as_ref().trim().is_empty(), reason, "a suppression needs a reason")?;
    let selective = [id, rule, &written.tool, &written.argument].iter().any(|key| key.is_some());
    require(selective, reason, "a suppression needs an `id`, `rule`, `tool` or `argument`")?;
    if let Some(id) = id {
        require(is_finding_id(&lower(id)), id, "a finding's id is 12 of the characters 0-9 a-f")?;
    }
    if let Some(rule) = rule {
        let problem = format!("there is no rule `{rule}`; the rules are {}", rules.join(", "));
        require(rules.contains(&lower(rule).as_str()), rule, problem)?;
    }
    Ok(Suppression {
        id: id.as_ref().map(lower),
        rule: rule.as_ref().map(lower),
        tool: written.tool.as_ref().map(tool).transpose()?,
        argument: written.argument.as_ref().map(argument).transpose()?,
        reason: reason.to_string(),
    })
}

fn lower(text: &Text) -> String {
    text.as_ref().to_lowercase()
}

fn tool_globs(patterns: &[Text]) -> Result<Vec<String>, Mistake> {
    let checked = patterns.iter().map(|pattern| {
        require(!pattern.as_ref().trim().is_empty(), pattern, "this tool's name is empty")?;
        glob(pattern, pattern.to_string())
    });
    checked.collect()
}

fn tool(name: &Text) -> Result<String, Mistake> {
    let plain = !name.as_ref().trim().is_empty() && !name.as_ref().contains('*');
    require(plain, name, "a tool is named in full: no patterns, no empty name")?;
    Ok(name.to_string())
}

fn argument(pointer: &Text) -> Result<String, Mistake> {
    let problem = "an argument is a JSON pointer, such as `/path` or `/files/*/name`";
    require(pointer.as_ref().starts_with('/') && pointer.as_ref().len() > 1, pointer, problem)?;
    Ok(pointer.to_string())
}

fn path_glob(pattern: &Text, folder: &Path) -> Result<String, Mistake> {
    if pattern.as_ref().starts_with("**") {
        paths::require_no_variable(pattern)?;
        return glob(pattern, pattern.to_string());
    }
    // The folder's own name may hold `[` or `*`, which must stay literal.
    let (base, rest) = paths::anchor(pattern, folder)?;
    let mut whole = Path::new(&globset::escape(&base.to_string_lossy())).to_owned();
    // Paths are resolved before they are matched, so `.` and `..` never occur in them.
    for part in rest.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(whole.pop()),
            _ => whole.push(part),
        }
    }
    glob(pattern, whole.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))
}

fn host_pattern(pattern: &Text) -> Result<String, Mistake> {
    let host = pattern.as_ref().trim_start_matches('[').trim_end_matches(']');
    if let Ok(address) = host.parse::<Ipv6Addr>() {
        return Ok(address.to_string());
    }
    paths::require_no_variable(pattern)?;
    let is_bare = Pattern::parse(pattern.as_ref()).is_ok_and(|it| it.port.is_none());
    let problem = "write a host alone, such as `*.corp.example`: no scheme, port, path or range";
    require(is_bare, pattern, problem)?;
    Ok(pattern.as_ref().to_lowercase())
}

fn glob(place: &Text, pattern: String) -> Result<String, Mistake> {
    match globset::Glob::new(&pattern) {
        Ok(_) => Ok(pattern),
        Err(cause) => Err(Mistake::at(place, format!("`{place}` is no glob: {}", cause.kind()))),
    }
}

pub fn is_finding_id(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
