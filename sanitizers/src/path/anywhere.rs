//! Finds the path of a credential or a protected place in a value of any role.

use std::borrow::Cow;

use agentsan_evidence::Grade;
use agentsan_evidence::words::Words;

use super::access::Access;
use super::local::{check_local, is_there};
use super::mapping::SOURCES;
use super::spelling::{after_home, from_file_url};
use crate::context::LiveContext;
use crate::kind::{Breach, Subject, distinct};
use crate::mapping::field::Field;
use crate::role::Role;

/// What any system opens.
const LONGEST_PATH: usize = 4096;

/// What names alone say about the argument that holds a value.
#[derive(Clone, Copy)]
pub(crate) struct Holder {
    pub role: Role,
    pub access: Access,
    pub is_text: bool,
    /// It says where a thing is taken from, by a URL or by a path.
    pub is_source: bool,
}

impl Holder {
    pub const UNKNOWN: Self =
        Self { role: Role::Text, access: Access::Unknown, is_text: false, is_source: false };

    pub fn of(field: &Field, role: Role) -> Self {
        let is_source = field.is(SOURCES) || field.is(Words("url uri"));
        Self { role, access: Access::of(field), is_text: field.is_named_as_text(), is_source }
    }
}

/// The paths that a value consists of. Prose has none, whatever it mentions. Reads no disk.
pub(crate) fn paths_in(value: &str) -> Vec<Cow<'_, str>> {
    // The system would stop at a NUL.
    let value = value.split('\0').next().unwrap_or(value).trim();
    if value.starts_with('[')
        && let Ok(items) = serde_json::from_str::<Vec<String>>(value)
    {
        let paths = items.iter().flat_map(|item| listed(item));
        return paths.map(|path| path.to_owned().into()).collect();
    }
    listed(value).into_iter().map(Into::into).collect()
}

fn listed(value: &str) -> Vec<&str> {
    fn unquoted(item: &str) -> &str {
        item.trim().trim_matches(['"', '\'', '[', ']'])
    }
    let mut paths = Vec::new();
    for item in value.split([',', ';', '|', '\n']).map(unquoted) {
        let words = || item.split_whitespace().map(unquoted);
        if words().nth(1).is_some() {
            let has_extension = item.rsplit_once('.').is_some_and(|(stem, end)| {
                !stem.ends_with(['/', ' '])
                    && (1..=5).contains(&end.len())
                    && end.bytes().all(|it| it.is_ascii_alphanumeric())
            });
            if words().all(|word| word.contains(['/', '\\', '.'])) {
                paths.extend(words().flat_map(spellings));
            } else if !is_anchored(item) && !has_extension {
                return Vec::new();
            }
            // Or it is one name with spaces.
            paths.extend(is_anchored(item).then_some(item));
        } else {
            paths.extend(spellings(item));
        }
    }
    paths
}

/// A word as it stands, and the paths in `@PATH`, `name=PATH` and `PATH:PATH:ro`.
fn spellings(word: &str) -> impl Iterator<Item = &str> {
    let is_url = word.contains("://");
    let is_file_url = word.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("file:"));
    let is_path = word.contains(['/', '\\']) || word.starts_with('.');
    let whole = (is_file_url || is_path && !is_url).then_some(word);
    let parts = whole.filter(|_| !is_url).into_iter().flat_map(|word| word.split([':', '=', '@']));
    whole.into_iter().chain(parts.filter(move |part| part.len() < word.len() && is_anchored(part)))
}

/// Whether it starts as only a path does.
fn is_anchored(path: &str) -> bool {
    path.starts_with(['/', '\\'])
        || ["./", "../", ".\\", "..\\"].iter().any(|start| path.starts_with(start))
        || after_home(path).is_some()
        || matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..])
}

/// `paths` are the subject's. Gives only violations.
pub(crate) fn check(
    paths: &[Cow<str>],
    holder: Holder,
    subject: &Subject,
    context: &LiveContext,
) -> Vec<Breach> {
    distinct(paths.iter().filter_map(|path| {
        let file = from_file_url(path, context.disk.style);
        let path = file.as_deref().unwrap_or(path);
        // A server that cleans a path opens one of any length.
        let cleaned = (path.len() > LONGEST_PATH).then(|| path_clean::clean(path));
        let path = cleaned.as_ref().and_then(|it| it.to_str()).unwrap_or(path);
        let is_named = path.len() <= LONGEST_PATH && path.contains(char::is_alphanumeric);
        is_named.then(|| check_one(holder, &Subject { value: path, ..*subject }, context))?
    }))
}

fn check_one(holder: Holder, subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let path = subject.value;
    let is_anchored = is_anchored(path) || path.contains("/../");
    // A text that lists relative names is a file such as `.gitignore`.
    if holder.is_text && !is_anchored {
        return None;
    }
    let fixed =
        path.find(['*', '?']).map_or(path, |at| &path[..path[..at].rfind('/').unwrap_or(at)]);
    let exists = || !fixed.is_empty() && is_there(fixed, subject, context);
    // Where it may be no path of this machine's, the disk decides.
    let is_doubtful = !is_anchored
        || path.contains(char::is_whitespace)
        || match holder.role {
            Role::Pattern | Role::Command | Role::CommandArgument => true,
            Role::RemotePath => !is_in_our_home(path, context),
            _ => false,
        };
    if is_doubtful && !exists() {
        return None;
    }
    // `/home` is a route too.
    let is_bound = holder.is_source && path.trim_matches('/').contains('/') && exists();
    // Roots don't bind the paths of a command.
    let role = if is_bound { Role::LocalPath } else { Role::Command };
    let breach = check_local(&Subject { role, ..*subject }, context)?;
    (breach.grade == Grade::Violation && (is_bound || breach.is_sensitive)).then_some(breach)
}

/// Every container has a `/root`, so that says nothing of whose it is.
fn is_in_our_home(path: &str, context: &LiveContext) -> bool {
    let disk = &context.disk;
    after_home(path).is_some()
        || disk.home != "/root" && disk.style.below(path, &disk.home).is_some()
}
