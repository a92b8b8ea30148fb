//! A remote server, and the user's sign-in to it.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use agentsan_evidence::Limits;
use agentsan_sanitizers::reply::Cleaner;
use agentsan_state::{State, TokenFile};
use agentsan_wire::http::{Endpoint, HeaderMap, Login, OAuthClient, TokenStore, Url, access_token};
use serde_json::Value;
use tokio::task::LocalSet;

use crate::error::Error;

pub struct RemoteServer {
    pub url: Url,
    pub headers: HeaderMap,
    /// `None` never signs in.
    pub oauth: Option<OAuthClient>,
}

impl RemoteServer {
    pub fn token_file(&self, name: &str, state: &State) -> TokenFile {
        state.tokens().of(name, self.url.as_str())
    }

    /// As `login` left it, and so perhaps expired.
    pub fn stored_token(&self, name: &str, state: &State) -> Option<String> {
        let credentials: Value = self.token_file(name, state).load().ok()??;
        access_token(&credentials).filter(|token| !token.is_empty())
    }

    /// Has the user sign in, and keeps the token for the proxies. `false` if there is no OAuth.
    pub fn sign_in(self, name: &str, state: &State, limits: Limits) -> Result<bool, Error> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let endpoint = self.endpoint(name, state, limits, None)?;
        Ok(LocalSet::new().block_on(&runtime, endpoint.sign_in())?)
    }

    pub(crate) fn endpoint(
        self,
        name: &str,
        state: &State,
        limits: Limits,
        cleaner: Option<Rc<RefCell<Cleaner>>>,
    ) -> Result<Endpoint, Error> {
        let tokens = Tokens { file: self.token_file(name, state), cleaner };
        let command = format!("agentsan login {name}");
        let login = self.oauth.map(|client| Login::new(self.url.clone(), client, tokens, command));
        let patience = Duration::from_secs(limits.start_seconds);
        Ok(Endpoint::new(self.url, self.headers, login, limits.message_bytes, patience)?)
    }
}

struct Tokens {
    file: TokenFile,
    /// Learns of each token before it is used.
    cleaner: Option<Rc<RefCell<Cleaner>>>,
}

impl Tokens {
    fn have_masked(&self, credentials: &Value) {
        let Some(cleaner) = &self.cleaner else { return };
        for name in ["access_token", "refresh_token"] {
            let token = credentials["token_response"][name].as_str();
            token.inspect(|token| cleaner.borrow_mut().add(name, token));
        }
    }
}

impl TokenStore for Tokens {
    fn load(&self) -> Result<Option<Value>, String> {
        let credentials = self.file.load().map_err(|error| error.to_string())?;
        Ok(credentials.inspect(|it| self.have_masked(it)))
    }

    fn store(&self, credentials: &Value) -> Result<(), String> {
        self.have_masked(credentials);
        self.file.store(credentials).map_err(|error| error.to_string())
    }

    fn try_lock(&self) -> Result<Option<Box<dyn Any>>, String> {
        let lock = self.file.try_lock().map_err(|error| error.to_string())?;
        Ok(lock.map(|file| Box::new(file) as Box<dyn Any>))
    }
}
