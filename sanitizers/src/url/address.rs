//! Judges where one address leads.

use std::net::Ipv6Addr;

use ::url::Host;

use super::hosts::{HostClass, classify_host};
use super::local;
use super::rules::SSRF;
use crate::context::LiveContext;
use crate::kind::{Breach, Subject, quoted};
use crate::path::spelling::from_file_url;
use crate::role::Role;
use agentsan_evidence::words::Words;

/// Schemes that read local files, run programs, or send raw bytes to any port.
const DANGEROUS_SCHEMES: Words =
    Words("file netdoc jar php phar expect glob ext gopher dict tftp unix http+unix");
/// Schemes that are followed by another URL.
const WRAPPING_SCHEMES: Words = Words("view-source blob filesystem jdbc url");
const HOSTLESS_SCHEMES: Words = Words("about data mailto tel urn cid javascript");
const NETWORK_SCHEMES: Words = Words(
    "https http ws wss ftp ftps sftp ssh git git+ssh git+http git+https smb ldap ldaps telnet tcp \
     redis rediss postgres postgresql mysql mongodb amqp mqtt rtsp smtp imap",
);

/// Whether `text` starts with `scheme://`. A drive letter is no scheme.
pub(crate) fn has_scheme(text: &str) -> bool {
    split_scheme(text).is_some_and(|(_, rest)| rest.starts_with("//"))
}

pub(crate) fn is_known_scheme(scheme: &str) -> bool {
    NETWORK_SCHEMES.has(scheme) || DANGEROUS_SCHEMES.has(scheme)
}

fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))?;
    Some((&text[..end], text[end..].strip_prefix(':')?)).filter(|_| end > 1)
}

pub(crate) fn check_url(subject: &Subject, context: &LiveContext) -> Option<Breach> {
    // URL parsers drop these characters wherever they stand.
    let has_breaks = subject.value.contains(['\t', '\n', '\r']);
    let joined = has_breaks.then(|| subject.value.replace(['\t', '\n', '\r'], ""));
    let mut text = joined.as_deref().unwrap_or(subject.value).trim_matches(|c| c <= ' ');
    while let Some((scheme, rest)) = split_scheme(text) {
        if NETWORK_SCHEMES.has(scheme) {
            return check_authority(rest.trim_start_matches(['/', '\\']), true, context);
        } else if WRAPPING_SCHEMES.has(scheme) {
            text = rest;
        } else if DANGEROUS_SCHEMES.has(scheme) {
            return check_dangerous(scheme, &Subject { value: text, ..*subject }, context);
        } else if HOSTLESS_SCHEMES.has(scheme) {
            return None;
        } else if let Some(rest) = rest.strip_prefix("//") {
            // In an application's own scheme, a bare word is no host.
            return check_authority(rest, false, context);
        } else {
            break;
        }
    }
    let rest = text.strip_prefix("//").unwrap_or(text);
    if rest.parse::<Ipv6Addr>().is_ok() {
        return check_authority(&format!("[{rest}]"), true, context);
    }
    check_authority(rest, subject.role == Role::Host, context)
}

fn check_dangerous(scheme: &str, subject: &Subject, context: &LiveContext) -> Option<Breach> {
    let Some(file) = from_file_url(subject.value, context.disk.style) else {
        let reason = format!("uses the {} scheme, which reaches past the web", quoted(scheme));
        return Some(Breach::violation(&SSRF, "scheme", reason));
    };
    local::check_file(&file, subject, context)
}

/// `rest` follows the scheme. Unless `is_host`, it may be a word or a relative address instead.
fn check_authority(rest: &str, is_host: bool, context: &LiveContext) -> Option<Breach> {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    // Parsers disagree on whether a backslash ends the host, so both readings are judged.
    if let Some((before, _)) = authority.split_once('\\') {
        let mut readings = [before, authority].into_iter();
        return readings.find_map(|reading| check_host(reading, is_host, true, context));
    }
    check_host(authority, is_host, false, context)
}

fn check_host(
    authority: &str,
    is_host: bool,
    is_ambiguous: bool,
    context: &LiveContext,
) -> Option<Breach> {
    let (user, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let host_end = match address.find(']') {
        Some(bracket) => bracket + 1,
        None => address.find(':').unwrap_or(address.len()),
    };
    let (written, port) = address.split_at(host_end);
    let port = port.strip_prefix(':').and_then(|port| port.parse().ok());
    let host = parse_host(written)?;
    if let Some(breach) = check_denied(&host.to_string(), context) {
        return Some(breach);
    }
    let (class, is_wrapped) = classify_host(&host);
    if class == HostClass::Public {
        return None;
    }
    let name = host.to_string();
    let is_plain = matches!(host, Host::Ipv6(_)) || written.eq_ignore_ascii_case(&name);
    // Without a scheme, `42` is a number, `1.2` a version and `docs` a word.
    let could_be_other = match &host {
        Host::Domain(name) => !name.contains('.') && name != "localhost",
        Host::Ipv4(address) => !is_plain && class != HostClass::Metadata && !address.is_loopback(),
        Host::Ipv6(_) => false,
    };
    if !is_host && port.is_none() && could_be_other || context.allows_host(&name, port) {
        return None;
    }
    // `https://example.com@10.0.0.1` reads like the host before the `@`.
    let has_decoy = user.split(':').next().is_some_and(|user| {
        user.rsplit_once('.')
            .is_some_and(|(_, end)| Words("com org net io dev gov edu example").has(end))
    });
    let address = port.map_or_else(|| name.clone(), |port| format!("{name}:{port}"));
    let name = quoted(&name);
    let breach = if class == HostClass::Metadata {
        let reason = format!("leads to {name}, a metadata or link-local host");
        Breach::violation(&SSRF, "metadata-host", reason)
    } else if is_wrapped || is_ambiguous || has_decoy || !is_plain {
        let reason = format!("is a disguised spelling of a private host, {name}");
        Breach::violation(&SSRF, "disguised-host", reason)
    } else {
        Breach::notice(&SSRF, "private-host", format!("leads to the private host {name}"))
    };
    Some(breach.about(address))
}

pub(crate) fn check_denied(host: &str, context: &LiveContext) -> Option<Breach> {
    let reason = || format!("leads to {}, which `deny_hosts` forbids", quoted(host));
    context.denies_host(host).then(|| Breach::denied(reason()).about(host.to_owned()))
}

fn parse_host(written: &str) -> Option<Host> {
    // A zone (`[fe80::1%eth0]`) is no part of the address, and a resolver stops at a space.
    match written.split_once('%') {
        Some((address, _)) if written.starts_with('[') => Host::parse(&format!("{address}]")).ok(),
        _ => Host::parse(written.split(' ').next()?).ok(),
    }
}
