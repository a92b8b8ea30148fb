//! Hosts and ports, the patterns that users write for them, and which hosts are this machine.

use std::net::IpAddr;

use globset::{GlobBuilder, GlobMatcher};

/// Patterns such as `example.com`, `*.example.com:443`, `localhost:8080` or `*`.
#[derive(Clone, Debug, Default)]
pub struct Hosts(Vec<Pattern>);

#[derive(Clone, Debug)]
pub struct Pattern {
    name: Name,
    pub port: Option<u16>,
}

#[derive(Clone, Debug)]
enum Name {
    Localhost,
    Exact(String),
    Wildcard(GlobMatcher),
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` {ADVICE}")]
pub struct NoHost(pub String);

pub const ADVICE: &str = "is no host: write example.com, *.example.com or localhost:8080";

impl FromIterator<Pattern> for Hosts {
    fn from_iter<T: IntoIterator<Item = Pattern>>(patterns: T) -> Self {
        Self(Vec::from_iter(patterns))
    }
}

impl Hosts {
    pub fn parse(patterns: &[String]) -> Result<Self, NoHost> {
        patterns.iter().map(|it| Pattern::parse(it)).collect()
    }

    /// With no `port`, only a pattern that has none covers the host.
    pub fn cover(&self, host: &str, port: Option<u16>) -> bool {
        self.on(port).any(|it| it.name.covers(host))
    }

    pub fn cover_on_some_port(&self, host: &str) -> bool {
        self.0.iter().any(|it| it.name.covers(host))
    }

    /// Whether a connection to `host:port` is let through. No wildcard opens this machine.
    pub fn open(&self, address: &str) -> bool {
        let Some((host, port @ Some(_))) = split_port(address) else { return false };
        self.on(port).any(|it| it.name.opens(host))
    }

    pub fn open_some_port(&self, host: &str) -> bool {
        self.0.iter().any(|it| it.name.opens(host))
    }

    /// Whether the user wrote out this very host, which may then be anywhere.
    pub fn name_exactly(&self, address: &str) -> bool {
        let Some((host, port @ Some(_))) = split_port(address) else { return false };
        self.on(port).any(|it| !matches!(it.name, Name::Wildcard(_)) && it.name.covers(host))
    }

    /// The names that are written out.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|pattern| match &pattern.name {
            Name::Exact(name) => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn are_all_localhost(&self) -> bool {
        self.0.iter().all(|pattern| matches!(pattern.name, Name::Localhost))
    }

    fn on(&self, port: Option<u16>) -> impl Iterator<Item = &Pattern> {
        self.0.iter().filter(move |it| it.port.is_none() || it.port == port)
    }
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, NoHost> {
        let no_host = || NoHost(text.to_owned());
        let (host, port) = split_port(text).ok_or_else(no_host)?;
        let host = host.trim_end_matches('.');
        let name = if host.is_empty() || host.contains(['/', '@', ' ']) {
            return Err(no_host());
        } else if is_localhost(host) {
            Name::Localhost
        } else if let Ok(address) = host.parse::<IpAddr>() {
            Name::Exact(address.to_string())
        } else if host.contains(['*', '?', '{', '}', '[', '\\']) {
            let glob = GlobBuilder::new(host).case_insensitive(true).empty_alternates(true).build();
            Name::Wildcard(glob.map_err(|_| no_host())?.compile_matcher())
        } else {
            Name::Exact(host.to_lowercase())
        };
        Ok(Self { name, port })
    }
}

impl Name {
    fn covers(&self, host: &str) -> bool {
        let host = unbracketed(host).trim_end_matches('.');
        match self {
            Self::Localhost => is_localhost(host),
            Self::Exact(name) => name.eq_ignore_ascii_case(host),
            Self::Wildcard(glob) => glob.is_match(host),
        }
    }

    fn opens(&self, host: &str) -> bool {
        self.covers(host) && !(matches!(self, Self::Wildcard(_)) && is_local(host))
    }
}

/// The host, without an IPv6 address's brackets, and the port if there is one. `None` if what
/// stands in the port's place is no port.
pub fn split_port(address: &str) -> Option<(&str, Option<u16>)> {
    match address.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            Some((unbracketed(host), Some(port.parse().ok()?)))
        }
        _ => Some((unbracketed(address), None)),
    }
}

fn unbracketed(host: &str) -> &str {
    let inside = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    inside.filter(|it| it.contains(':')).unwrap_or(host)
}

/// Whether `host` is this machine, with no help from DNS.
pub fn is_local(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || unbracketed(host).parse().is_ok_and(is_local_address)
}

/// A connection to the unspecified address ends on this machine too.
pub fn is_local_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback() || address.is_unspecified()
}

/// Whether `host` reaches the same services as `localhost`. 127.0.0.2 is local, and does not.
pub fn is_localhost(host: &str) -> bool {
    let spellings = ["localhost", "127.0.0.1", "::1", "0.0.0.0", "::"];
    spellings.iter().any(|it| it.eq_ignore_ascii_case(unbracketed(host)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opens(pattern: &str, address: &str) -> bool {
        Hosts::parse(&[pattern.into()]).unwrap().open(address)
    }

    #[test]
    fn a_name_covers_itself_on_any_port_and_a_port_narrows_it() {
        assert!(opens("Example.com", "example.com:8443"));
        assert!(!opens("example.com", "api.example.com:443"));
        assert!(!opens("example.com", "example.com.example.net:443"));
        assert!(opens("*.example.com:443", "a.b.example.com:443"));
        assert!(!opens("*.example.com:443", "a.example.com:80"));
    }

    #[test]
    fn a_class_of_characters_is_not_taken_for_an_address_s_brackets() {
        assert!(opens("[ab].example.co[m]", "b.example.com:1"));
        assert!(opens("[2001:DB8:0::1]:80", "[2001:db8::1]:80"));
        assert!(opens("2001:db8::*", "[2001:db8::1]:80"));
    }

    #[test]
    fn localhost_has_many_spellings_and_no_wildcard_opens_this_machine() {
        assert!(opens("localhost:8080", "127.0.0.1:8080"));
        assert!(opens("127.0.0.1", "[::1]:8080"));
        assert!(opens("::1", "127.0.0.1:1"));
        assert!(!opens("localhost:8080", "127.0.0.1:8081"));
        assert!(!opens("localhost", "127.0.0.2:1") && opens("127.0.0.2", "127.0.0.2:1"));
        assert!(!opens("*", "127.0.0.1:8080") && !opens("*", "127.0.0.2:8080"));
    }

    #[test]
    fn this_machine_is_told_from_names_that_start_like_it() {
        let local = ["LocalHost", "127.0.0.2", "[::1]", "::ffff:127.0.0.1", "0.0.0.0"];
        assert_eq!(local.map(is_local), [true; 5]);
        let others = ["localhost.example.com", "127.0.0.1.example.com", "10.0.0.1", ""];
        assert_eq!(others.map(is_local), [false; 4]);
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in ["", "a b", "example.com:http", "example.com/path", "a@b", "{a", "a["] {
            assert!(Pattern::parse(text).is_err(), "{text}");
        }
    }
}
