//! Signs in to a remote server on the client's behalf.
//!
//! A token is bound to the URL that its client dialled, and our client dialled us. So the proxy is
//! the OAuth client. This file decides who renews a token and when; `grant` gets it, with rmcp.

mod browser;
mod client;
mod discovery;
mod grant;

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::sync::watch;
use url::Url;

use super::error::{Error, with_causes};
pub use client::OAuthClient;
use grant::{Need, Stored};

/// Keeps one server's credentials between runs, for all its proxies.
pub trait TokenStore: 'static {
    fn load(&self) -> Result<Option<Value>, String>;
    fn store(&self, credentials: &Value) -> Result<(), String>;
    /// Keeps other processes from renewing until the result is dropped. `None` while one is.
    fn try_lock(&self) -> Result<Option<Box<dyn Any>>, String>;
}

/// Whether the server has OAuth, or what went wrong.
type Renewed = Result<bool, String>;

pub struct Login {
    url: Url,
    client: OAuthClient,
    store: Box<dyn TokenStore>,
    /// The command that signs in, for an error to name.
    command: String,
    token: RefCell<Option<String>>,
    /// The outcome of the latest renewal, which many refused requests share.
    renewal: RefCell<Option<watch::Receiver<Option<Renewed>>>>,
}

impl Login {
    pub fn new(url: Url, client: OAuthClient, store: impl TokenStore, command: String) -> Self {
        // A store that can't be read is reported when a token turns out to be needed.
        let token = RefCell::new(store.load().ok().flatten().as_ref().and_then(access_token));
        Self { url, client, store: Box::new(store), command, token, renewal: RefCell::default() }
    }

    pub(super) fn token(&self) -> Option<String> {
        self.token.borrow().clone()
    }

    /// Finds a better token than the `refused` one. Gives `false` if the server has no OAuth.
    /// The renewal outlasts a caller that stops waiting: a rotating token must not be lost.
    pub(super) async fn renew(
        self: &Rc<Self>,
        refused: Option<String>,
        challenge: Option<&str>,
        lacks_scope: bool,
        patience: Duration,
    ) -> Result<bool, Error> {
        if self.token() != refused {
            return Ok(true);
        }
        let under_way = self.renewal.borrow().clone().filter(|renewal| renewal.borrow().is_none());
        let mut renewal = under_way.unwrap_or_else(|| {
            let (outcome, renewal) = watch::channel(None);
            let (login, challenge) = (Rc::clone(self), challenge.map(str::to_owned));
            let need = if lacks_scope { Need::WiderScope } else { Need::Token };
            tokio::task::spawn_local(async move {
                outcome.send_replace(Some(login.obtain(refused, challenge.as_deref(), need).await));
            });
            self.renewal.replace(Some(renewal.clone()));
            renewal
        });
        let outcome = tokio::time::timeout(patience, renewal.wait_for(Option::is_some)).await;
        let outcome = outcome.ok().and_then(|outcome| outcome.ok()?.clone());
        let outcome = outcome.unwrap_or_else(|| Err("it is waiting for you to sign in".into()));
        outcome.map_err(|cause| Error::SignIn(format!("{cause}; run `{}`", self.command)))
    }

    /// Signs in afresh, whatever is stored. Gives `false` if the server has no OAuth.
    pub(super) async fn sign_in(&self, challenge: Option<&str>) -> Result<bool, Error> {
        self.obtain(None, challenge, Need::SignIn).await.map_err(Error::SignIn)
    }

    async fn obtain(
        &self,
        refused: Option<String>,
        challenge: Option<&str>,
        need: Need,
    ) -> Result<bool, String> {
        // Someone who types `login` is not kept waiting by a proxy's forgotten browser window.
        let _lock =
            if need == Need::SignIn { None } else { self.lock_unless_renewed(&refused).await? };
        let stored = if need == Need::SignIn { None } else { self.store.load()? };
        if let Some(token) =
            stored.as_ref().and_then(access_token).filter(|it| Some(it) != refused.as_ref())
        {
            self.token.replace(Some(token));
            return Ok(true);
        }
        let stored = stored.and_then(|stored| serde_json::from_value::<Stored>(stored).ok());
        let fresh = grant::obtain(&self.url, &self.client, stored, challenge, need).await;
        let Some(fresh) = fresh.map_err(|error| with_causes(&error))? else { return Ok(false) };
        let fresh = serde_json::to_value(fresh).expect("credentials are plain data");
        self.token.replace(access_token(&fresh));
        match self.store.store(&fresh) {
            Err(cause) if need == Need::SignIn => return Err(cause),
            Err(cause) => tracing::warn!("the sign-in will not outlast this run: {cause}"),
            Ok(()) => {}
        }
        Ok(true)
    }

    /// Waits for our turn, or for another process to store a new token.
    async fn lock_unless_renewed(
        &self,
        refused: &Option<String>,
    ) -> Result<Option<Box<dyn Any>>, String> {
        let start = Instant::now();
        while start.elapsed() < browser::SIGN_IN_TIME {
            let stored = self.store.load()?.as_ref().and_then(access_token);
            match self.store.try_lock() {
                Ok(None) if stored.is_none() || stored == *refused => {}
                // A folder that can't be written holds no token to lose.
                outcome => return Ok(outcome.ok().flatten()),
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Err("another agentsan is still signing in".into())
    }
}

pub fn access_token(credentials: &Value) -> Option<String> {
    credentials["token_response"]["access_token"].as_str().map(str::to_owned)
}
