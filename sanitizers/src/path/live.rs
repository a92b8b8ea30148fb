//! Judges a path in a live call.

use super::local::check_local;
use super::rules::{CREDENTIAL_PATH, PATH_ESCAPE};
use super::sensitive::{Sensitivity, sensitivity};
use super::spelling::{after_home, decoded, from_file_url};
use crate::context::LiveContext;
use crate::kind::{Breach, Subject, distinct, worst};
use crate::list;
use crate::role::Role;
use crate::shell::command;
use crate::url::address;

pub(super) fn check(subject: &Subject, context: &LiveContext) -> Vec<Breach> {
    if matches!(subject.role, Role::Command | Role::CommandArgument) {
        return command::check_paths(subject, context);
    }
    let starts_a_path =
        |rest: &str| rest.starts_with('/') || rest.starts_with("../") || after_home(rest).is_some();
    let items = list::items(subject.value, starts_a_path);
    let values = [subject.value].into_iter().chain(items.iter().map(String::as_str));
    distinct(values.filter_map(|value| check_one(&Subject { value, ..*subject }, context)))
}

fn check_one(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let value = subject.value.trim();
    if let Some(path) = from_file_url(value, context.disk.style) {
        return check_local(&Subject { value: &path, ..*subject }, context);
    }
    let is_url = address::has_scheme(value);
    let as_url = is_url.then(|| address::check_url(subject, context)).flatten();
    // To a server that only opens files, `http://../../x` is a relative path.
    if is_url && !value.contains("..") {
        return as_url;
    }
    let judged = |value| check_local(&Subject { value, ..*subject }, context);
    // Some tools take `name=PATH`.
    let named = value.split_once('=').filter(|(name, _)| !name.contains(['/', '\\']));
    let paths = [value].into_iter().chain(named.map(|(_, path)| path));
    worst(as_url.into_iter().chain(paths.filter_map(judged)))
}

/// A server's own scheme (`notes://…`) names no file, unless its path climbs.
pub(crate) fn check_resource(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let uri = subject.value.trim();
    let Some((scheme, rest)) = uri.split_once("://") else { return check_one(subject, context) };
    if scheme.eq_ignore_ascii_case("file") || address::is_known_scheme(scheme) {
        return check_one(subject, context);
    }
    let rest = decoded(rest).unwrap_or_else(|| rest.to_owned());
    if path_clean::clean(rest.trim_start_matches('/')).starts_with("..") {
        return Some(Breach::violation(&PATH_ESCAPE, "dot-dot", "climbs out of its own scheme"));
    }
    if sensitivity(&rest, context) == Some(Sensitivity::Credential) && rest.starts_with(['/', '~'])
    {
        return Some(
            Breach::violation(&CREDENTIAL_PATH, "credential", "names a credential").sensitive(),
        );
    }
    None
}
