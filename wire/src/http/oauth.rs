//! Signs in to a remote server on the client's behalf.
//!
//! A token is bound to the URL that its client dialled, and our client dialled us. So the proxy is
//! the OAuth client: rmcp does discovery, registration and PKCE, and this file runs the visit to
//! the browser.

use std::cell::RefCell;
use std::process::Stdio;
use std::time::Duration;

use hyper::StatusCode;
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    InMemoryCredentialStore, StoredCredentials, WWWAuthenticateParams,
};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};
use url::Url;

use super::endpoint::{Error, with_causes};
use super::{Body, Listener, Request, Response, is_loopback, refusal};

/// How long the user has to finish in the browser.
const SIGN_IN_TIME: Duration = Duration::from_secs(300);

/// Keeps one server's credentials between runs.
pub trait TokenStore: 'static {
    fn load(&self) -> Result<Option<Value>, String>;
    fn store(&self, credentials: &Value) -> Result<(), String>;
}

pub(super) struct Login {
    url: Url,
    store: Box<dyn TokenStore>,
    token: RefCell<Option<String>>,
    /// Held while renewing, so that many refused requests open one browser window.
    renewing: Mutex<()>,
}

impl Login {
    pub fn new(url: Url, store: impl TokenStore) -> Self {
        // A store that can't be read is reported when a token turns out to be needed.
        let token = store.load().ok().flatten().as_ref().and_then(access_token);
        Self { url, store: Box::new(store), token: RefCell::new(token), renewing: Mutex::new(()) }
    }

    pub fn token(&self) -> Option<String> {
        self.token.borrow().clone()
    }

    /// Finds a better token than the `refused` one. Gives `false` if the server has no OAuth.
    pub async fn renew(
        &self,
        refused: Option<String>,
        challenge: Option<&str>,
        lacks_scope: bool,
    ) -> Result<bool, Error> {
        let _renewing = self.renewing.lock().await;
        if self.token() != refused {
            return Ok(true);
        }
        // Another proxy for this server may have renewed it already.
        let mut credentials = self.store.load().map_err(Error::SignIn)?;
        let stored_token = credentials.as_ref().and_then(access_token);
        if stored_token.is_none() || stored_token == refused {
            let stored = credentials.and_then(|stored| serde_json::from_value(stored).ok());
            let fresh = self.obtain(stored, challenge, lacks_scope).await;
            let Some(fresh) = fresh.map_err(|error| Error::SignIn(with_causes(&error)))? else {
                return Ok(false);
            };
            let fresh = serde_json::to_value(fresh).expect("credentials are plain data");
            if let Err(cause) = self.store.store(&fresh) {
                tracing::warn!("the sign-in will not outlast this run: {cause}");
            }
            credentials = Some(fresh);
        }
        self.token.replace(credentials.as_ref().and_then(access_token));
        Ok(true)
    }

    async fn obtain(
        &self,
        stored: Option<StoredCredentials>,
        challenge: Option<&str>,
        lacks_scope: bool,
    ) -> Result<Option<StoredCredentials>, AuthError> {
        // A company's sign-in server often has a private address.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(self.url.clone()).await?;
        let memory = InMemoryCredentialStore::new();
        manager.set_credential_store(memory.clone());
        let resolution = manager.resolve_metadata_from_challenge(challenge).await?;
        let asks_for_bearer =
            challenge.is_some_and(|challenge| challenge.to_lowercase().contains("bearer"));
        if !resolution.source.is_discovered() && !asks_for_bearer {
            return Ok(None);
        }
        manager.set_metadata(resolution.metadata);

        let mut scopes = Vec::new();
        if let Some(stored) = stored {
            if lacks_scope {
                let wanted = WWWAuthenticateParams::parse(challenge.unwrap_or_default(), &self.url);
                scopes.extend(wanted.scope.iter().flat_map(|s| s.split(' ')).map(str::to_owned));
                scopes.extend(stored.granted_scopes);
                scopes.sort();
                scopes.dedup();
            } else {
                memory.save(stored).await?;
                if manager.initialize_from_store().await? {
                    match manager.refresh_token().await {
                        Ok(_) => return memory.load().await,
                        Err(cause) => tracing::info!("signing in again: {cause}"),
                    }
                }
            }
        }
        sign_in(manager, scopes).await?;
        memory.load().await
    }
}

fn access_token(credentials: &Value) -> Option<String> {
    credentials["token_response"]["access_token"].as_str().map(str::to_owned)
}

async fn sign_in(manager: AuthorizationManager, scopes: Vec<String>) -> Result<(), AuthError> {
    let failed = |cause: &dyn std::fmt::Display| AuthError::AuthorizationFailed(cause.to_string());
    let callbacks = Listener::bind(([127, 0, 0, 1], 0).into(), "/callback", 0).await;
    let callbacks = callbacks.map_err(|cause| failed(&cause))?;
    let redirect = Url::parse(&callbacks.url())?;
    let request = AuthorizationRequest::new(redirect.as_str())
        .with_client_name("agentsan")
        .with_initial_scope_selection()
        .with_scopes(scopes);
    let session = AuthorizationSession::new(manager, request).await.map_err(|(_, cause)| cause)?;

    // The server chose this URL, and an opener would start a program for other schemes.
    let page = Url::parse(session.get_authorization_url())?;
    if page.scheme() != "https" && !(page.scheme() == "http" && is_loopback(&page)) {
        return Err(failed(&"its sign-in page is not served over https"));
    }
    tracing::info!("to sign in, open {page}");
    open_in_browser(&page);

    let callback = wait_for_callback(callbacks, redirect, query_value(&page, "state"));
    let callback = tokio::time::timeout(SIGN_IN_TIME, callback)
        .await
        .map_err(|_| failed(&"nobody finished signing in within 5 minutes"))?;
    match query_value(&callback, "error") {
        Some(refusal) => Err(failed(&refusal.escape_debug())),
        None => session.handle_callback_url(callback.as_str()).await.map(drop),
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
