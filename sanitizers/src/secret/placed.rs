//! Credentials that are known only by where they stand: after a flag, or in a URL.

use std::ops::Range;

use agentsan_evidence::text::looks_random;

use super::found::{Found, run_end};
use super::randomness::is_key_like;
use agentsan_evidence::words::Words;

/// How far before a flag its program is looked for.
pub(super) const REACH: usize = 200;
/// Programs, and the short flag with which each takes a password.
const PASSWORD_FLAGS: [(&str, &str); 2] = [
    ("-p", "mysql mysqldump mysqladmin mariadb sshpass mongo mongosh mongodump login 7z unrar"),
    ("-a", "redis-cli valkey-cli"),
];
const SIGNING_NAMES: Words = Words("sig signature credential hmac auth jwt");

fn password(range: Range<usize>) -> Option<Found> {
    (!range.is_empty()).then_some(Found { range, what: "password", is_distinctive: false })
}

/// `-pWORD` and `-u name:WORD`, in a command line or in its array as JSON.
pub(super) fn after_flag(bytes: &[u8], word: Range<usize>) -> Option<Found> {
    let text = &bytes[word.clone()];
    let is_user = matches!(text, b"--user" | b"--proxy-user") || text.starts_with(b"-u");
    let flag_end = if text.starts_with(b"--") { word.end } else { word.end.min(word.start + 2) };
    let flag = &bytes[word.start..flag_end];
    let programs = PASSWORD_FLAGS.iter().find(|(known, _)| known.as_bytes() == flag);
    if !is_user && programs.is_none() {
        return None;
    }
    let start = run_end(bytes, flag_end, |byte| b" =\"'\\,".contains(&byte));
    let quote = Some(bytes[start - 1]).filter(|byte| b"\"'".contains(byte));
    let end = run_end(bytes, start, |byte| match quote {
        Some(quote) => ![quote, b'\\', b'\n'].contains(&byte),
        None => byte > b' ' && !b"\"'\\".contains(&byte),
    });
    let line = String::from_utf8_lossy(&bytes[word.start.saturating_sub(REACH)..word.start]);
    let line = line.rsplit(['\n', ';', '|', '&']).next().unwrap_or_default();
    let follows =
        |programs| line.split([' ', '/', '"', '\\']).any(|word| Words(programs).has(word));
    if is_user {
        let colon = start + bytes[start..end].iter().position(|byte| *byte == b':')?;
        // `docker run -u 1000:1000` names a user and a group.
        return password(colon + 1..end).filter(|_| !follows("docker podman chown"));
    }
    // With a space after `-p`, MySQL's programs ask for the password.
    let is_asked_for = bytes.get(flag_end) == Some(&b' ') && follows("mysql mysqldump mariadb");
    password(start..end).filter(|_| follows(programs.map_or("", |it| it.1)) && !is_asked_for)
}

/// The value of a parameter that signs a URL. `name` stands between `?` or `&` and `=`.
pub(super) fn in_query(bytes: &[u8], name: Range<usize>) -> Option<Found> {
    let noun = std::str::from_utf8(&bytes[name.clone()]).ok()?.rsplit(['-', '_']).next()?;
    let end = run_end(bytes, name.end + 1, |byte| byte > b' ' && !b"&#\"'`\\<>)".contains(&byte));
    let value = name.end + 1..end;
    let is_signing = value.len() >= 8 && SIGNING_NAMES.has(noun);
    password(value.clone())
        .filter(|_| is_signing || is_key_like(&bytes[value]) && Words("key code").has(noun))
}

/// Whoever has a webhook's URL may post to it, so its path is the credential.
pub(super) fn in_webhook(bytes: &[u8], authority: usize) -> Option<Found> {
    let within = &bytes[..bytes.len().min(authority + 1024)];
    let end = run_end(within, authority, |byte| byte > b' ' && !b"?#\"'`\\<>)".contains(&byte));
    let address = std::str::from_utf8(&bytes[authority..end]).ok()?;
    // `contains` is far quicker than `find`, and nearly always says no.
    let mark =
        address.find(["hook", "telegram.org/"].into_iter().find(|it| address.contains(it))?)?;
    let start = mark + address[mark..].find('/')? + 1;
    let is_secret = |step| looks_random(step, 16);
    let is_hook_host = address.starts_with("hooks.");
    password(authority + start..end)
        .filter(|_| is_hook_host || address[start..].split('/').any(is_secret))
}
