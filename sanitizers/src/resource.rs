//! The check of a resource URI that the server did not list.

use agentsan_evidence::{Finding, Source};
use serde_json::Value;

use crate::context::LiveContext;
use crate::kind::{Findings, Subject};
use crate::path;
use crate::path::access::Access;
use crate::role::Role;

/// Takes each string in `uris`, at any depth, for one. Findings name `method` as their tool.
pub fn check_resource_uris(
    method: &str,
    uris: &Value,
    is_listed: impl Fn(&str) -> bool,
    context: &LiveContext,
) -> Vec<Finding> {
    let (mut findings, mut waiting) = (Findings::default(), vec![uris]);
    while let Some(value) = waiting.pop().filter(|_| !findings.is_full()) {
        match value {
            Value::Array(items) => waiting.extend(items.iter().rev()),
            Value::Object(members) => waiting.extend(members.values()),
            Value::String(uri) if !is_listed(uri) => {
                let subject = Subject {
                    role: Role::LocalPath,
                    source: Source::Schema,
                    read_only: true,
                    access: Access::Read,
                    takes_files: true,
                    ..Subject::new(uri, "/uri")
                };
                if let Some(breach) = path::live::check_resource(&subject, context) {
                    findings.add(breach.into_finding(method, "/uri", uri));
                }
            }
            _ => {}
        }
    }
    findings.finish(method, uris)
}
