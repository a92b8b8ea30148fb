//! Accepts HTTP requests at one path, and turns away web pages and oversized bodies.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use hyper::header::{HOST, ORIGIN};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::cors;
use super::headers::{header_text, is_local_url};
use super::response::{Request, Response, refusal};
use crate::json::Flaw;

pub struct Listener {
    socket: TcpListener,
    door: Door,
}

impl Listener {
    /// `limit` bounds a request's body.
    pub async fn bind(address: SocketAddr, path: &str, limit: usize) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        let path = path.trim_end_matches('/').into();
        Ok(Self { door: Door { address: socket.local_addr()?, path, limit }, socket })
    }

    pub fn port(&self) -> u16 {
        self.door.address.port()
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.door.address, self.door.path)
    }

    pub async fn serve(
        self,
        answer: impl AsyncFn(Request) -> Response + Clone + 'static,
    ) -> Infallible {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    tokio::task::spawn_local(self.door.clone().attend(stream, answer.clone()));
                }
                // Out of file descriptors, most likely; closing connections will free some.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

#[derive(Clone)]
struct Door {
    address: SocketAddr,
    path: Rc<str>,
    limit: usize,
}

impl Door {
    async fn attend(self, stream: TcpStream, answer: impl AsyncFn(Request) -> Response) {
        let _ = stream.set_nodelay(true);
        let (door, answer) = (&self, &answer);
        let service = service_fn(|request: hyper::Request<Incoming>| async move {
            let origin = request.headers().get(ORIGIN).cloned();
            let origin = origin.filter(|_| door.foreign_header(request.headers()).is_none());
            let mut response = match door.admit(request).await {
                Ok(asked) if cors::is_preflight(asked.method(), asked.headers()) => {
                    cors::preflight_answer(asked.headers())
                }
                Ok(request) => answer(request).await,
                Err((status, reason)) => refusal(status, &reason),
            };
            origin.into_iter().for_each(|origin| cors::share_with(origin, &mut response));
            Ok::<_, Infallible>(response)
        });
        // A connection that breaks is its client's business.
        let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
    }

    async fn admit(
        &self,
        request: hyper::Request<Incoming>,
    ) -> Result<Request, (StatusCode, String)> {
        if let Some(header) = self.foreign_header(request.headers()) {
            let reason = format!("the {header} header must name localhost or a loopback address");
            return Err((StatusCode::FORBIDDEN, reason));
        }
        if request.uri().path().trim_end_matches('/') != &*self.path {
            return Err((StatusCode::NOT_FOUND, format!("only {} is served here", self.path)));
        }
        let too_large = || {
            let reason = format!("refused the request: {}", Flaw::TooLarge(self.limit));
            (StatusCode::PAYLOAD_TOO_LARGE, reason)
        };
        let (head, body) = request.into_parts();
        if body.size_hint().lower() > self.limit as u64 {
            return Err(too_large());
        }
        match Limited::new(body, self.limit).collect().await {
            Ok(body) => Ok(Request::from_parts(head, body.to_bytes())),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => Err((StatusCode::BAD_REQUEST, error.to_string())),
        }
    }

    /// A web page can aim requests at loopback, directly or by rebinding its own name to it.
    fn foreign_header(&self, headers: &HeaderMap) -> Option<&'static str> {
        let is_local = |url: &str| Url::parse(url).is_ok_and(|url| is_local_url(&url));
        let host = header_text(headers, HOST).unwrap_or_default();
        if headers.get_all(ORIGIN).iter().any(|origin| !origin.to_str().is_ok_and(is_local)) {
            Some("Origin")
        } else if self.address.ip().is_loopback() && !is_local(&format!("http://{host}")) {
            Some("Host")
        } else {
            None
        }
    }
}
