//! Reaches a host as the user's own programs would: directly, or through their HTTP proxy.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Mutex;
use std::time::Duration;

use agentsan_evidence::hosts::{is_local, is_localhost, split_port};
use agentsan_sandbox::HttpRequest;
use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(15);
const MOST_HEAD_BYTES: u64 = 64 << 10;
const MOST_WARNINGS: usize = 20;

pub struct Route {
    pub socket: TcpStream,
    /// For plain HTTP through a proxy: the origin, and the headers that the proxy wants.
    readdressing: Option<(String, String)>,
}

/// `is_named` says that the user allowed this very name, and not just a pattern that it fits.
pub fn dial(address: &str, is_named: bool) -> io::Result<Route> {
    let Some((host, Some(port))) = split_port(address) else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
    if !host.chars().all(is_name) || !is_named && host.parse().is_ok_and(is_of_this_machine) {
        return Err(io::Error::other("a pattern does not cover it"));
    }
    let Some(proxy) = proxy_for(host, port, |name| std::env::var(name).ok()) else {
        return Ok(Route { socket: connect(host, port, is_named)?, readdressing: None });
    };
    let mut socket = connect(
        proxy.host_str().unwrap_or_default().trim_matches(['[', ']']),
        proxy.port_or_known_default().unwrap_or(80),
        true,
    )?;
    let login = proxy.password().map(|password| {
        let login = format!("{}:{password}", proxy.username());
        let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
        format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(login))
    });
    let login = login.unwrap_or_default();
    // Most proxies refuse a tunnel to port 80.
    if port == 80 {
        return Ok(Route { socket, readdressing: Some((format!("http://{host}"), login)) });
    }
    write!(socket, "CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{login}\r\n")?;
    socket.set_read_timeout(Some(PATIENCE))?;
    // A byte at a time: what follows the head is the host's.
    let answer = read_head(&mut BufReader::with_capacity(1, &socket))?;
    match answer.split(' ').nth(1).and_then(|status| status.parse().ok()).unwrap_or(0u16) {
        200..300 => Ok(Route { socket, readdressing: None }),
        status => Err(io::Error::other(format!("the proxy answered with status {status}"))),
    }
}

impl Route {
    /// Sends the host all that the workload sent.
    pub fn carry(&self, mut sent: impl Read) -> io::Result<()> {
        let mut socket = &self.socket;
        let Some((origin, login)) = &self.readdressing else {
            return io::copy(&mut sent, &mut socket).map(drop);
        };
        // Only whole requests go on: anything else could name another host to the proxy.
        let (mut waiting, mut chunk, mut open) =
            (Vec::new(), vec![0; 1 << 16], None::<HttpRequest>);
        loop {
            let taken = match open.as_mut().filter(|request| !request.is_whole()) {
                Some(request) => {
                    let count = request.take_body(&waiting)?;
                    socket.write_all(&waiting[..count]).map(|()| count)?
                }
                None => match HttpRequest::begin(&waiting)? {
                    Some(request) => {
                        let head = String::from_utf8_lossy(&waiting[..request.head_bytes]);
                        let (line, headers) = head.split_once('\n').unwrap_or_default();
                        let target = line.split_once(' ').filter(|it| it.1.starts_with('/'));
                        let Some((method, rest)) = target else { return Ok(()) };
                        write!(socket, "{method} {origin}{rest}\n{login}{headers}")?;
                        open.insert(request).head_bytes
                    }
                    None => 0,
                },
            };
            waiting.drain(..taken);
            match taken {
                0 if waiting.len() as u64 > MOST_HEAD_BYTES => return Ok(()),
                0 => match sent.read(&mut chunk)? {
                    0 => return Ok(()),
                    count => waiting.extend(&chunk[..count]),
                },
                _ => {}
            }
        }
    }
}

fn read_head(from: &mut impl BufRead) -> io::Result<String> {
    let (mut head, mut from) = (String::new(), from.take(MOST_HEAD_BYTES));
    while from.read_line(&mut head)? > 2 {}
    Ok(head)
}

fn connect(host: &str, port: u16, is_named: bool) -> io::Result<TcpStream> {
    let mut addresses: Vec<SocketAddr> = match is_localhost(host) {
        true => vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()],
        false => (host, port).to_socket_addrs()?.collect(),
    };
    addresses.retain(|address| is_named || !is_of_this_machine(address.ip()));
    let mut first_failure = None;
    for address in addresses {
        match TcpStream::connect_timeout(&address, PATIENCE) {
            Ok(socket) => return socket.set_nodelay(true).map(|()| socket),
            Err(failure) => first_failure = first_failure.or(Some(failure)),
        }
    }
    Err(first_failure.unwrap_or_else(|| io::Error::other("a pattern does not cover its address")))
}

/// The user's own services, and a cloud's metadata service.
fn is_of_this_machine(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => it.is_loopback() || it.is_link_local() || it.octets()[0] == 0,
        IpAddr::V6(it) => {
            it.is_loopback()
                || it.is_unicast_link_local()
                || it.is_unspecified()
                || it.is_unique_local()
        }
    }
}

fn proxy_for(host: &str, port: u16, variable: impl Fn(&str) -> Option<String>) -> Option<Url> {
    let either_case = |name: &str| {
        variable(name).or_else(|| variable(&name.to_uppercase())).filter(|it| !it.is_empty())
    };
    let is_exempt = |domain: &str| {
        let domain = domain.trim().trim_start_matches(['*', '.']);
        host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    let exempt = either_case("no_proxy").unwrap_or_default();
    if is_local(host) || exempt.trim() == "*" || exempt.split(',').any(is_exempt) {
        return None;
    }
    let proxy = either_case(if port == 80 { "http_proxy" } else { "https_proxy" })?;
    Url::parse(&if proxy.contains("://") { proxy } else { format!("http://{proxy}") }).ok()
}

pub fn warn_once(warning: String) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let Ok(mut given) = GIVEN.lock() else { return };
    if given.len() < MOST_WARNINGS && given.insert(warning.clone()) {
        tracing::warn!("{warning}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_and_metadata_addresses_are_told_from_others() {
        let is_local = |text: &str| is_of_this_machine(text.parse().unwrap());
        assert!(
            ["127.0.0.2", "169.254.169.254", "::ffff:127.0.0.1", "0.0.0.0"]
                .into_iter()
                .all(is_local)
        );
        assert!(!["192.0.2.1", "10.0.0.1", "2001:db8::1"].into_iter().any(is_local));
    }

    #[test]
    fn the_proxy_is_chosen_by_port_and_skipped_for_exempt_domains() {
        let variable = |name: &str| match name {
            "HTTPS_PROXY" => Some("proxy.example:3128".to_owned()),
            "no_proxy" => Some("a.example, .b.example".to_owned()),
            _ => None,
        };
        let port_for = |host, port| proxy_for(host, port, variable).and_then(|url| url.port());
        assert_eq!(port_for("na.example", 443), Some(3128));
        for (host, port) in
            [("na.example", 80), ("a.example", 443), ("x.b.example", 443), ("::1", 443)]
        {
            assert_eq!(port_for(host, port), None, "{host}");
        }
    }
}
