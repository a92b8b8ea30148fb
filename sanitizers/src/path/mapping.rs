//! Which arguments are paths, and whether they are on this machine.

use agentsan_evidence::Source;

use crate::mapping::field::{Field, ToolFacts};
use crate::role::Role;
use agentsan_evidence::words::Words;

const PATH_NOUNS: Words = Words(
    "path filepath pathname file filename dir dirname dirpath directory folder cwd workdir \
     kubeconfig dockerfile",
);
pub(super) const SOURCES: Words = Words("source src repo repository remote origin upstream");
const LOCAL_NAMES: Words = Words("local host output out save download cwd working");
const REMOTE_NAMES: Words = Words(
    "remote container pod device bucket drive api url endpoint json key field property cookie \
     mail node scene",
);
const SAYS_LOCAL: &str = "local, locally, absolute, on disk, to disk, host machine, to save, \
    working directory, filesystem, file system";
const SAYS_REMOTE: &str = "remote path, remote file, remote directory, remote server, remote host, \
    remote machine, on the remote, in the container, inside the container, in the pod, in a pod, \
    in container, on the device, bucket, url path, api path, endpoint, json path, json pointer, \
    dot notation, cookie, onedrive, sharepoint, dropbox, google drive, mailbox, mail folder";
const REMOTE_STORES: &str = "github, gitlab, bitbucket, gitea, onedrive, sharepoint, dropbox, \
    google drive, s3, bucket, mailbox, imap, remote server, remote host, sftp, ftp, webdav";
const REMOTE_REQUESTS: &str = "http request, api request, rest api";
/// Sibling arguments that say where, other than here, the path is.
const REMOTE_PLACES: &str = "owner, bucket, drive id, site id, project id, repo id, \
    repository id, pod, container id, sandbox id";

/// The paths in a command that runs in a container or on another machine are not ours.
pub(super) fn binds(role: Role, field: &Field) -> bool {
    const ELSEWHERE: &str = "pod, container, ssh, remote server, remote host, sandbox, device";
    match role {
        Role::Command | Role::CommandArgument => {
            !field.description.objects(ELSEWHERE)
                && !field.tool.name.says(ELSEWHERE)
                && !field.tool.arguments.says(ELSEWHERE)
        }
        _ => role == Role::LocalPath,
    }
}

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    if field.is_wary() && may_be_a_local_source(field) {
        return Some((Role::LocalPath, Source::Name));
    }
    if field.description.objects_it_is(Words("id identifier"))
        && !field.description.suggests("path")
    {
        return None;
    }
    let source = if Words("path file-path directory-path").has(field.format) {
        Source::Schema
    } else if field.is(PATH_NOUNS)
        || field.is(Words("name")) && field.is_qualified_by(Words("file dir directory"))
        || field.is(Words("root")) && field.is_qualified_by(Words("project workspace repo"))
        || is_end_of_a_transfer(field)
    {
        Source::Name
    } else if !field.is_named_as_text()
        && field.description.suggests_it_is(Words("path filepath directory filename"))
    {
        Source::Description
    } else {
        return None;
    };
    Some((if is_remote(field) { Role::RemotePath } else { Role::LocalPath }, source))
}

/// Where a thing is taken from, by a URL or by a path.
fn may_be_a_local_source(field: &Field) -> bool {
    let is_address = field.is(Words("url uri"));
    (is_address || field.is(SOURCES)) && field.tool.about.suggests("clone, clones, cloning")
        || is_address && field.description.suggests("local path, local directory, local folder")
}

/// Whether the tool may put its files on another machine.
pub(crate) fn mentions_a_remote_service(tool: &ToolFacts) -> bool {
    tool.about.suggests(REMOTE_STORES)
}

/// `source` and `destination` of a tool that moves files.
fn is_end_of_a_transfer(field: &Field) -> bool {
    field.is(Words("source src destination dest dst target from to"))
        && field.tool.name.says("file, files, directory, folder, dir")
        && field.tool.name.says("move, copy, rename, mv, cp, link, sync")
}

fn is_remote(field: &Field) -> bool {
    if field.name_has(REMOTE_NAMES) && !field.name_has(Words("key json")) {
        return true;
    }
    if field.name_has(LOCAL_NAMES)
        || field.description.suggests("local, locally, on disk, machine running")
    {
        return false;
    }
    let is_mail_folder =
        field.is(Words("folder")) && field.tool.about.objects("mail, email, inbox");
    let siblings = &field.tool.arguments;
    let is_in_a_site =
        field.name_has(Words("include exclude select allow deny")) && siblings.says("url");
    let is_in_an_api = siblings.says("method") && siblings.says("headers, body, query, params");
    if is_mail_folder || is_in_a_site || is_in_an_api || field.description.objects(SAYS_REMOTE) {
        return true;
    }
    // A transfer has two ends, and this is the one that is not called local.
    if siblings.says("local path, local file") && field.tool.name.says("upload, download") {
        return true;
    }
    let is_what_is_sent = field.tool.name.says("upload, attach")
        && field.name_has(Words("file filepath"))
        && !field.is(Words("name filename"))
        && !siblings.says("content, data, base");
    if is_what_is_sent {
        return false;
    }
    !field.description.suggests(SAYS_LOCAL)
        && !field.tool.about.suggests("local")
        && (field.tool.about.objects(REMOTE_STORES)
            || field.tool.about.objects(REMOTE_REQUESTS)
            || field.tool.arguments.says(REMOTE_PLACES))
}
