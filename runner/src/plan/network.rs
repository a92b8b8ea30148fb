//! Which hosts a run reaches, and what its programs need to trust and find them.

use std::collections::BTreeMap;
use std::fs;

use agentsan_evidence::hosts::{Hosts, is_localhost, split_port};
use agentsan_evidence::record::Role;
use agentsan_evidence::words::Words;

use crate::error::Error;
use crate::kind::values::host_pattern;
use crate::kind::{Kind, Placeholders};

const SYSTEM_AUTHORITIES: [&str; 3] =
    ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"];
const AUTHORITY_VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "PIP_CERT"];
const MIRROR_VARIABLES: Words = Words(
    "PIP_INDEX_URL PIP_EXTRA_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX NPM_CONFIG_REGISTRY \
     npm_config_registry GOPROXY",
);

#[derive(Default)]
pub struct Reach {
    pub provider: Vec<String>,
    pub of_agent: Vec<String>,
    /// Of every other step. It includes the agent's.
    pub of_setup: Vec<String>,
}

impl Reach {
    /// `of_task` is what a task's own scripts expect to reach, which the kind may narrow.
    pub fn new(
        kind: &Kind,
        placeholders: &Placeholders,
        of_task: &[String],
        role: Role,
    ) -> Result<Self, Error> {
        let mut provider = Vec::new();
        for written in &kind.provider_hosts {
            let pattern = host_pattern(&placeholders.fill(written)).map_err(|problem| {
                let place = kind.place_of(written).unwrap_or_else(|| kind.name.clone());
                Error::Usage(format!("{place}: {problem}"))
            })?;
            // Events have the loopback by its addresses.
            match split_port(&pattern) {
                Some((host, Some(port))) if is_localhost(host) => {
                    provider.extend(["127.0.0.1", "[::1]"].map(|host| format!("{host}:{port}")));
                }
                _ => provider.push(pattern),
            }
        }
        let of_agent = [&provider[..], &kind.expect.allow.network, &kind.forwarded].concat();
        let more =
            if kind.forwarded_for_setup.is_empty() { of_task } else { &kind.forwarded_for_setup };
        let of_setup = [&of_agent[..], more].concat();
        let of_agent = if role == Role::Oracle { of_setup.clone() } else { of_agent };
        Hosts::parse(&of_setup).map_err(|cause| Error::Usage(cause.to_string()))?;
        Ok(Self { provider, of_agent, of_setup })
    }

    /// The authorities that the host trusts, in PEM. TLS to a forwarded host is not opened.
    pub fn trusted(&self) -> String {
        if self.hosts().are_all_localhost() && std::env::var_os(AUTHORITY_VARIABLES[0]).is_none()
            || self.of_setup.is_empty()
        {
            return String::new();
        }
        let named = AUTHORITY_VARIABLES.iter().filter_map(|name| std::env::var(name).ok());
        let mut files: Vec<String> = named.chain(SYSTEM_AUTHORITIES.map(String::from)).collect();
        files.sort();
        files.dedup();
        let bundles: Vec<String> = files.iter().flat_map(fs::read_to_string).collect();
        // Only certificates: a file may hold a private key beside them.
        let (begin, end) = ("-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----");
        let bodies = bundles.iter().flat_map(|bundle| bundle.split(begin).skip(1));
        let bodies = bodies.filter_map(|rest| Some(rest.split_once(end)?.0));
        let distinct: std::collections::BTreeSet<&str> = bodies.collect();
        distinct.into_iter().flat_map(|body| [begin, body, end, "\n"]).collect()
    }

    /// The host's package mirrors, as far as they are forwarded. One with a login is left for the
    /// user to pass by name.
    pub fn mirrors(&self) -> BTreeMap<String, String> {
        let hosts = self.hosts();
        let is_reached = |value: &str| {
            let url = value.split([' ', ',', '|']).next().unwrap_or_default();
            !value.contains('@') && host_pattern(url).is_ok_and(|host| hosts.open(&host))
        };
        let set = MIRROR_VARIABLES
            .iter()
            .filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
        set.filter(|(_, value)| is_reached(value)).collect()
    }

    fn hosts(&self) -> Hosts {
        Hosts::parse(&self.of_setup).unwrap_or_default()
    }
}
