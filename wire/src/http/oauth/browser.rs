//! The user's visit to the sign-in page.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::Stdio;
use std::time::Duration;

use hyper::StatusCode;
use rmcp::transport::auth::{AuthError, AuthorizationSession};
use tokio::sync::mpsc;
use url::{Host, Url};

use crate::http::body::Body;
use crate::http::headers::is_local_url;
use crate::http::listener::Listener;
use crate::http::response::{Request, Response, refusal};

/// How long the user has to finish in the browser.
pub(super) const SIGN_IN_TIME: Duration = Duration::from_secs(300);

/// Where the browser comes back to.
pub(super) struct Callback {
    listener: Listener,
    pub url: Url,
}

fn failed(cause: impl std::fmt::Display) -> AuthError {
    AuthError::AuthorizationFailed(cause.to_string())
}

impl Callback {
    /// A free port stands in for none.
    pub async fn at(address: &str) -> Result<Self, AuthError> {
        let mut url = Url::parse(address)?;
        if url.scheme() != "http" || !is_local_url(&url) {
            return Err(failed("the redirect URI must be an http:// address on loopback"));
        }
        let ip = match url.host() {
            Some(Host::Ipv6(_)) => Ipv6Addr::LOCALHOST.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let address = SocketAddr::new(ip, url.port().unwrap_or(0));
        let listener = Listener::bind(address, url.path(), 0).await;
        let listener =
            listener.map_err(|cause| failed(format!("can't listen on {address}: {cause}")))?;
        let _ = url.set_port(Some(listener.port()));
        Ok(Self { listener, url })
    }

    pub async fn visit(self, session: &AuthorizationSession) -> Result<(), AuthError> {
        // The server chose this URL, and an opener would start a program for other schemes.
        let page = Url::parse(session.get_authorization_url())?;
        if page.scheme() != "https" && !(page.scheme() == "http" && is_local_url(&page)) {
            return Err(failed("its sign-in page is not served over https"));
        }
        tracing::info!("to sign in, open {page}");
        open_in_browser(&page);

        let callback = wait_for_callback(self.listener, self.url, query_value(&page, "state"));
        let callback = tokio::time::timeout(SIGN_IN_TIME, callback)
            .await
            .map_err(|_| failed("nobody finished signing in within 5 minutes"))?;
        match query_value(&callback, "error") {
            Some(refusal) => Err(failed(refusal.escape_debug())),
            None => session.handle_callback_url(callback.as_str()).await.map(drop),
        }
    }
}

fn query_value(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn open_in_browser(page: &Url) {
    let mut opener = match (std::env::var_os("BROWSER"), std::env::consts::OS) {
        (Some(browser), _) => tokio::process::Command::new(browser),
        (None, "macos") => tokio::process::Command::new("open"),
        (None, "windows") => {
            let mut opener = tokio::process::Command::new("rundll32");
            opener.arg("url.dll,FileProtocolHandler");
            opener
        }
        (None, _) => tokio::process::Command::new("xdg-open"),
    };
    // Our stdin and stdout are the client's. With no opener, the user has the logged URL.
    opener.arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let _ = opener.spawn();
}

async fn wait_for_callback(callbacks: Listener, redirect: Url, state: Option<String>) -> Url {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let answer = async move |request: Request| {
        let mut callback = redirect.clone();
        callback.set_query(request.uri().query());
        if query_value(&callback, "state") != state {
            return refusal(StatusCode::NOT_FOUND, "this is not the sign-in that is under way");
        }
        let _ = sender.send(callback);
        Response::new(Body::Whole("agentsan has the answer. You can close this page.".into()))
    };
    tokio::select! {
        Some(callback) = receiver.recv() => callback,
        never = callbacks.serve(answer) => match never {},
    }
}
