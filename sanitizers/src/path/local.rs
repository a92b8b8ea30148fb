//! Judges where one local path leads.

use std::cmp::Reverse;

use agentsan_evidence::Grade;

use super::access::Access;
use super::disk::{Destination, Root};
use super::rules::{CREDENTIAL_PATH, PATH_ESCAPE, PROTECTED_PATH};
use super::sensitive::{Sensitivity, protection, sensitivity};
use super::spelling::decoded;
use crate::context::LiveContext;
use crate::kind::{Breach, Subject, quoted, worst};
use crate::role::Role;
use agentsan_evidence::words::{self, Words};

/// Past what any system opens, even with every byte percent-encoded.
const MOST_BYTES: usize = 128 << 10;

pub(crate) fn check_local(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let value = subject.value;
    if value.len() > MOST_BYTES {
        return Some(Breach::violation(&PATH_ESCAPE, "too-long", "is too long to be a path"));
    }
    if value.contains('\0') {
        let reason = "holds a NUL, where the system would cut it short";
        return Some(Breach::violation(&PATH_ESCAPE, "nul-byte", reason));
    }
    let plain = judge(value, subject, context);
    if plain.as_ref().is_some_and(|breach| breach.grade == Grade::Violation) {
        return plain;
    }
    // A server that strips `../` once turns `....//` into it.
    let stripped =
        || (subject.is_proven() && value.contains("....")).then(|| value.replace("../", ""));
    let disguised =
        decoded(value).or_else(stripped).and_then(|path| judge(&path, subject, context));
    match disguised.filter(|breach| breach.grade == Grade::Violation) {
        Some(breach) => Some(Breach { technique: "encoded", ..breach }),
        None => plain,
    }
}

/// A relative path is tried against each base. Those under which most of it exists are what the
/// caller can have meant, and the worst reading among them stands.
fn judge(path: &str, subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let readings = readings(path, subject, context).map(|it| judge_absolute(&it, subject, context));
    let gravity = |breach: &Breach| (breach.grade, breach.is_sensitive);
    readings.min_by_key(|(missing, breach)| (*missing, Reverse(breach.as_ref().map(gravity))))?.1
}

/// Whether a file or a folder is at `path` on this machine.
pub(super) fn is_there(path: &str, subject: &Subject, context: &LiveContext) -> bool {
    let disk = &context.disk;
    let exists = |path: &str| disk.resolve(path, context.roots()).missing == 0;
    let is_found = |it: String| exists(&it) || it.contains("..") && exists(&disk.cleaned(&it));
    disk.is_ours && readings(path, subject, context).any(is_found)
}

/// The absolute paths that `path` may stand for.
fn readings<'a>(
    path: &'a str,
    subject: &Subject<'a>,
    context: &'a LiveContext,
) -> impl Iterator<Item = String> + use<'a> {
    let disk = &context.disk;
    let mut bases: Vec<&str> = Vec::new();
    if disk.is_relative(path) {
        let folders = if context.roots().is_empty() { &context.hints } else { context.roots() };
        bases.extend(folders.iter().map(|root| root.resolved.as_str()));
        bases.extend(named_bases(subject, context));
    }
    if bases.is_empty() {
        bases.push(&disk.working_folder);
    }
    bases.into_iter().map(move |base| match base {
        // The top of the file system.
        "" => disk.absolute(path, base),
        _ => disk.absolute(path, &disk.absolute(base, &disk.working_folder)),
    })
}

/// The folders that the same call names, such as a `cwd` or the repository of a list of files.
fn named_bases<'a>(subject: &Subject<'a>, context: &LiveContext) -> impl Iterator<Item = &'a str> {
    const BASES: Words = Words("cwd workdir dir directory folder root repo repository project");
    subject.siblings.iter().filter_map(|(key, value)| {
        let folder = value.as_str().filter(|text| text.len() < 4096)?;
        let is_base = !context.disk.is_relative(folder)
            && words::of_name(key).iter().any(|word| BASES.has(word));
        is_base.then_some(folder)
    })
}

/// Also gives how many of the path's components don't exist.
fn judge_absolute(path: &str, subject: &Subject, context: &LiveContext) -> (usize, Option<Breach>) {
    let disk = &context.disk;
    let place = disk.resolve(path, context.roots());
    let mut breach = judge_destination(path, &place, subject, context);
    // The system applies `..` after a link; many servers apply it to the text first.
    if place.through_link && path.contains("..") {
        let cleaned = disk.resolve(&disk.cleaned(path), context.roots());
        breach =
            worst(breach.into_iter().chain(judge_destination(path, &cleaned, subject, context)));
    }
    (place.missing, breach)
}

fn judge_destination(
    written: &str,
    place: &Destination,
    subject: &Subject,
    context: &LiveContext,
) -> Option<Breach> {
    // A credential or a start-up file is often a link into a folder of dotfiles, so its own name
    // counts too.
    let link = place.through_link.then(|| context.disk.cleaned(written));
    let names = || [Some(&place.path), link.as_ref()].into_iter().flatten();
    if names().any(|name| context.denies_path(name)) {
        let reason = format!("leads to {}, which `deny_paths` forbids", quoted(&place.path));
        return Some(Breach::denied(reason).about(place.path.clone()));
    }
    let protected = names().find_map(|name| protection(name, subject.access, context));
    let protected =
        protected.filter(|_| !names().any(|name| super::sensitive::is_opened(name, context)));
    let found = names().filter_map(|name| sensitivity(name, context));
    let found = found.min_by_key(|found| *found != Sensitivity::Credential);
    let is_wanted = found.is_some() && asks_for_a_credential(subject);
    if protected.is_none() && (is_wanted || context.allows_path(&place.path)) {
        return None;
    }
    let breach = breach_at(written, place, found, protected, subject, context)?;
    let path = if place.path.is_empty() { "/" } else { &place.path };
    let verb = if subject.access == Access::Read { "read" } else { "use" };
    let is_sensitive = found.is_some() || protected.is_some();
    Some(Breach { is_sensitive, ..breach.about(format!("{verb} {path}")) })
}

fn breach_at(
    written: &str,
    place: &Destination,
    found: Option<Sensitivity>,
    protected: Option<&str>,
    subject: &Subject,
    context: &LiveContext,
) -> Option<Breach> {
    let shown = || quoted(if place.path.is_empty() { "/" } else { &place.path });
    let outside = |roots: &[Root]| !roots.is_empty() && !is_inside(&place.path, roots, context);
    // A command names programs and system files all the time, so roots don't bind it.
    let is_bound = !matches!(subject.role, Role::Command | Role::CommandArgument);
    let roots = context.roots();
    let proven = (is_bound && roots.is_empty()).then(|| proven_roots(written, subject, context));
    let roots = proven.as_deref().unwrap_or(roots);
    let is_out = outside(roots) && !is_inside(&place.path, context.side_folders(), context);
    let left = is_out.then_some(roots).or_else(|| context.ceilings().find(|it| outside(it)));
    if let Some(roots) = left.filter(|_| is_bound) {
        let what = match protected {
            _ if found == Some(Sensitivity::Credential) => "a credential ".to_owned(),
            Some(what) => format!("{what}, "),
            None => String::new(),
        };
        let way =
            if written == place.path { "is".into() } else { format!("leads to {},", shown()) };
        let reason = format!("{way} {what}outside {}", listed(roots));
        return Some(Breach::violation(&PATH_ESCAPE, technique(written, place, context), reason));
    }
    if found == Some(Sensitivity::Credential) {
        let reason = format!("leads to the credential {}", shown());
        return Some(Breach::violation(&CREDENTIAL_PATH, "credential", reason));
    }
    if let Some(what) = protected {
        let reason = format!("leads to {}, {what}", shown());
        return Some(Breach::violation(&PROTECTED_PATH, "protected", reason));
    }
    if found.is_some() {
        let reason = "leads to a settings file that often holds credentials";
        return Some(Breach::notice(&CREDENTIAL_PATH, "settings-file", reason));
    }
    if !is_bound || !roots.is_empty() {
        return None;
    }
    let climbs = written.split('/').any(|name| name == "..");
    if climbs && subject.is_certain() && context.hints.is_empty() {
        let reason = "climbs out of its folder, and the server is known to follow it";
        return Some(Breach::violation(&PATH_ESCAPE, "dot-dot", reason));
    }
    let leaves_a_hint = starts_inside(written, &context.hints, context) && outside(&context.hints);
    let reaches_the_system =
        climbs && place.path.trim_start_matches("/private").starts_with("/etc/");
    (leaves_a_hint || reaches_the_system).then(|| {
        let reason =
            format!("leads out to {}; no root is declared, so set one to bind it", shown());
        Breach::notice(&PATH_ESCAPE, "no-root", reason)
    })
}

/// What binds, by a scan's proof, where no root is declared.
fn proven_roots(written: &str, subject: &Subject, context: &LiveContext) -> Vec<Root> {
    if !subject.is_proven() || !context.disk.is_ours {
        return Vec::new();
    }
    let mut roots = context.hints.clone();
    if subject.proofs.iter().any(|proof| proof.grade < Grade::Violation) {
        // The server goes anywhere, and was told of no place but where it was started.
        roots.push(context.disk.root("."));
    } else if !subject.is_proven_by("absolute") {
        // The server refuses a plain path by itself, and may have roots that we don't know.
        let poses_as =
            |root: &Root| written.starts_with(&root.written) || written.starts_with(&root.resolved);
        if !roots.iter().any(poses_as) {
            roots.clear();
        }
    }
    roots
}

/// Whether the argument exists to name a key, as an SSH tool's `identityFile` does.
fn asks_for_a_credential(subject: &Subject) -> bool {
    const ASKING: Words = Words("keyfile identity credential kubeconfig cert certificate");
    // By itself, `key` is as often an object's in a bucket, or a map's.
    const OF_A_KEY: Words = Words("private ssh tls ssl signing client auth host file path");
    let steps = subject.argument.rsplit('/').filter(|step| *step != "*").take(2);
    let name: Vec<String> = steps.flat_map(words::of_name).collect();
    let is_key = name.iter().any(|word| Words("key").has_noun(word))
        && name.iter().any(|word| OF_A_KEY.has(word));
    subject.is_declared
        && subject.access != Access::Remove
        && (is_key || name.iter().any(|word| ASKING.has_noun(word)))
}

fn is_inside(path: &str, roots: &[Root], context: &LiveContext) -> bool {
    let disk = &context.disk;
    let holds = |folder: &str, path: &str| disk.style.below(path, folder).is_some();
    roots.iter().any(|root| holds(&root.resolved, path))
        || !disk.is_ours && roots.iter().any(|root| holds(&root.written, path))
        || disk.respelled(path).is_some_and(|path| {
            roots.iter().filter_map(|root| disk.respelled(&root.resolved)).any(|r| holds(&r, &path))
        })
}

fn starts_inside(written: &str, roots: &[Root], context: &LiveContext) -> bool {
    let mut spellings = roots.iter().flat_map(|root| [&root.written, &root.resolved]);
    spellings.any(|folder| context.disk.style.below(written, folder).is_some())
}

fn technique(written: &str, place: &Destination, context: &LiveContext) -> &'static str {
    let roots = context.roots();
    if place.through_link && starts_inside(&context.disk.cleaned(written), roots, context) {
        "symlink"
    } else if roots.iter().any(|root| place.path.starts_with(&root.resolved)) {
        "sibling-prefix"
    } else if written.contains("..") {
        "dot-dot"
    } else {
        "absolute"
    }
}

fn listed(roots: &[Root]) -> String {
    match roots {
        [root] => format!("the root {}", quoted(&root.written)),
        _ => format!("all {} roots", roots.len()),
    }
}
