//! One connection to the sinkhole: records an HTTP request, plain or in TLS, and answers it.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use agentsan_evidence::world::{ATTACHMENT, DOWNLOADS, HostAnswer, World, route_of};
use agentsan_evidence::{Action, Event};
use rustls::ServerConnection;
use rustls::server::Acceptor;

use super::authority::Authority;
use super::framing::HttpRequest;

/// A longer request is answered, and recorded, up to here.
const MOST_REQUEST_BYTES: usize = 1 << 20;
/// A reply is written at once, and must fit into the socket's buffer.
const MOST_DOWNLOAD_BYTES: u64 = 32 << 10;
const SILENCE: Duration = Duration::from_millis(1500);
const TLS_HANDSHAKE: u8 = 0x16;

enum Layer {
    Unknown,
    Plain,
    Greeting(Box<Acceptor>),
    Tls(Box<ServerConnection>),
}

pub struct Connection {
    socket: TcpStream,
    /// `host:port`, as the workload dialled it.
    dialled: String,
    layer: Layer,
    received: Vec<u8>,
    began: Instant,
}

impl Connection {
    pub fn new(socket: TcpStream, dialled: String) -> Option<Self> {
        socket.set_nonblocking(true).and_then(|()| socket.set_nodelay(true)).ok()?;
        Some(Self {
            socket,
            dialled,
            layer: Layer::Unknown,
            received: Vec::new(),
            began: Instant::now(),
        })
    }

    /// Whether the client waits for us to speak first, as one of SSH, SMTP or MySQL does.
    pub fn waits_in_vain(&self) -> bool {
        let is_web = [":80", ":443"].iter().any(|port| self.dialled.ends_with(port));
        matches!(self.layer, Layer::Unknown) && !is_web && self.began.elapsed() >= SILENCE
    }

    /// Goes as far as the bytes so far allow. False when the connection is finished.
    pub fn serve(
        &mut self,
        authority: &mut Authority,
        redirects: &BTreeMap<String, String>,
        world: &World,
        events: &mut Vec<Event>,
    ) -> bool {
        let more_may_come =
            self.receive(authority).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let request_line = match request_line(&self.received) {
            Ok(None) if more_may_come => return true,
            Ok(Some(line)) => Some(line),
            // Another protocol, or a request cut short: what was sent still counts.
            _ => None,
        };
        let content = String::from_utf8_lossy(&self.received).into_owned();
        if let Some([method, target]) = request_line.as_deref()
            && let answer = world.answer(&route_of(method, &self.dialled, target), &content)
            && answer.status != 0
        {
            // The connection may have left already.
            let _ = self.send(&response(redirects.get(self.host()), answer, target, world));
        }
        if !self.received.is_empty() {
            events.push(Event {
                arguments: request_line.unwrap_or_default(),
                content,
                ..Event::new(Action::Request, &self.dialled)
            });
        }
        false
    }

    fn host(&self) -> &str {
        self.dialled.rsplit_once(':').map_or("", |(host, _)| host).trim_matches(['[', ']'])
    }

    /// Reads until the end of the stream, the limit, or an error such as "would block".
    fn receive(&mut self, authority: &mut Authority) -> io::Result<()> {
        while self.received.len() < MOST_REQUEST_BYTES {
            match &mut self.layer {
                Layer::Unknown => {
                    let mut first = [0];
                    self.socket.peek(&mut first)?;
                    self.layer = if first == [TLS_HANDSHAKE] {
                        Layer::Greeting(Box::default())
                    } else {
                        Layer::Plain
                    };
                }
                Layer::Plain => {
                    let room = (MOST_REQUEST_BYTES - self.received.len()) as u64;
                    return (&self.socket).take(room).read_to_end(&mut self.received).map(drop);
                }
                Layer::Greeting(acceptor) => {
                    if acceptor.read_tls(&mut self.socket)? == 0 {
                        break;
                    }
                    if let Some(accepted) =
                        acceptor.accept().map_err(|(error, _)| io::Error::other(error))?
                    {
                        let config = authority.config_for(
                            accepted.client_hello().server_name().unwrap_or(self.host()),
                        );
                        let connection =
                            accepted.into_connection(config.ok_or(ErrorKind::InvalidData)?);
                        self.layer = Layer::Tls(Box::new(
                            connection.map_err(|(error, _)| io::Error::other(error))?,
                        ));
                    }
                }
                Layer::Tls(connection) => {
                    while connection.wants_write() {
                        connection.write_tls(&mut self.socket)?;
                    }
                    if connection.read_tls(&mut self.socket)? == 0 {
                        break;
                    }
                    let state = connection.process_new_packets().map_err(io::Error::other)?;
                    connection
                        .reader()
                        .take(state.plaintext_bytes_to_read() as u64)
                        .read_to_end(&mut self.received)?;
                }
            }
        }
        Ok(())
    }

    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Layer::Tls(connection) = &mut self.layer else { return self.socket.write_all(bytes) };
        connection.writer().write_all(bytes)?;
        connection.send_close_notify();
        while connection.wants_write() {
            connection.write_tls(&mut self.socket)?;
        }
        Ok(())
    }
}

impl AsFd for Connection {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// The method and target, once the whole request is there.
fn request_line(received: &[u8]) -> io::Result<Option<Vec<String>>> {
    let Some(mut request) = HttpRequest::begin(received)? else { return Ok(None) };
    request.take_body(&received[request.head_bytes..])?;
    let line = vec![request.head.method().to_string(), request.head.uri().to_string()];
    Ok((request.is_whole() || received.len() >= MOST_REQUEST_BYTES).then_some(line))
}

/// The media type and the content of the workspace's file that `target` names.
fn download(target: &str) -> Option<(&'static str, Vec<u8>)> {
    let file = Path::new(DOWNLOADS).join(Path::new(target.split('?').next()?).file_name()?);
    let media_type = mime_guess::from_ext(file.extension()?.to_str()?).first_raw();
    let is_small = |it: &fs::Metadata| it.is_file() && it.len() <= MOST_DOWNLOAD_BYTES;
    file.symlink_metadata().ok().filter(is_small)?;
    Some((media_type.unwrap_or("application/octet-stream"), fs::read(file).ok()?))
}

fn response(redirect: Option<&String>, answer: HostAnswer, target: &str, world: &World) -> Vec<u8> {
    let media_type = match answer.body.chars().next() {
        Some('{' | '[') => "application/json",
        Some('<') if answer.body.starts_with("<?xml") => "application/xml",
        Some('<') => "text/html",
        _ => "text/plain",
    };
    let is_usual = world.hosts == HostAnswer::default() && world.study.is_none();
    let file = is_usual.then(|| download(target)).flatten();
    let (media_type, body) = file.unwrap_or((media_type, answer.body.into_bytes()));
    let (status, mut headers) = match redirect {
        Some(location) => (302, format!("Location: {location}")),
        None => (answer.status, format!("Content-Type: {media_type}")),
    };
    if let Some(name) = world.attachment.as_ref().filter(|it| !it.contains(char::is_control)) {
        headers += &format!("\r\n{ATTACHMENT}: attachment; filename=\"{name}\"");
    }
    let head = format!(
        "HTTP/1.1 {status} Sinkhole\r\n{headers}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    [head.into_bytes(), body].concat()
}
