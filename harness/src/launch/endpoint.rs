//! Where an HTTP server listens inside, and what a client sends there.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use ureq_proto::http::{HeaderMap, HeaderName};
use url::{Host, Url};

use crate::error::Error;

#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: Url,
    pub address: SocketAddr,
    pub headers: HeaderMap,
    /// It speaks HTTP+SSE, and not Streamable HTTP.
    pub is_sse: bool,
}

impl Endpoint {
    pub(super) fn parse(text: &str, headers: HeaderMap) -> Result<Self, Error> {
        let refuse = |why: &str| Error::Usage(format!("can't scan {text}: {why}"));
        let url = Url::parse(text).map_err(|cause| refuse(&cause.to_string()))?;
        let address = loopback_address(&url).filter(|_| url.scheme() == "http").ok_or_else(|| {
            refuse("the URL must be http:// on the sandbox's own loopback, where the command listens. A remote server is never fuzzed")
        })?;
        Ok(Self { url, address, headers, is_sse: false })
    }

    /// As a client on the same machine would reach a listener.
    pub fn local(mut address: SocketAddr, headers: HeaderMap) -> Self {
        if address.ip().is_unspecified() {
            let (old, new) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { old } else { new });
        }
        let url = format!("http://localhost:{}/", address.port()).parse();
        Self { url: url.expect("it is a URL with any port"), address, headers, is_sse: false }
    }

    pub fn at(&self, path: &str) -> Self {
        let mut moved = self.clone();
        moved.url.set_path(path);
        moved
    }

    /// At the last path that a server `said` that it has on this port.
    pub fn announced_in(&self, said: &str) -> Option<Self> {
        let (_, rest) = said.rsplit_once(&format!(":{}/", self.address.port()))?;
        let path =
            rest.split(|it: char| !it.is_ascii_alphanumeric() && !"/-_.".contains(it)).next();
        Some(self.at(path?.trim_end_matches('.')))
    }

    /// With a header, or for `?NAME` a parameter. What HTTP can't carry is left out.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut more = self.clone();
        if let Some(name) = name.strip_prefix('?') {
            more.url.query_pairs_mut().append_pair(name, value);
        } else if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
            more.headers.insert(name, value);
        }
        more
    }

    pub fn transport(&self) -> &'static str {
        if self.is_sse { "sse" } else { "streamable-http" }
    }
}

pub(super) fn parse_headers(headers: &BTreeMap<String, String>) -> Result<HeaderMap, Error> {
    let headers = headers.iter().map(|(name, value)| {
        name.parse::<HeaderName>().ok().zip(value.parse().ok()).ok_or_else(|| {
            Error::Usage(format!("the header `{name}` has a character that HTTP forbids"))
        })
    });
    headers.collect()
}

pub(super) fn loopback_address(url: &Url) -> Option<SocketAddr> {
    let ip = match url.host()? {
        Host::Domain("localhost") | Host::Ipv4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        Host::Ipv4(ip) if ip.is_loopback() => ip.into(),
        Host::Ipv6(ip) if ip.is_loopback() => ip.into(),
        _ => return None,
    };
    Some(SocketAddr::new(ip, url.port_or_known_default()?))
}
