//! One POST and its answer, and the session that it belongs to.

use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{Method, StatusCode};
use reqwest::Response;
use tokio::time::timeout;

use super::{Bridge, Post};
use crate::http::endpoint::{Error, is_event_stream, may_be_old};
use crate::http::{JSON, SESSION_HEADER};
use crate::json;
use crate::message::{Id, reply};

const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

impl Bridge {
    pub(super) async fn exchange(&self, post: &Post) -> Result<(), Error> {
        let is_greeting = post.method.as_deref() == Some("initialize");
        if is_greeting {
            self.state.session.take();
        }
        let session = self.session_id();
        let mut response = self.post(&post.body, &post.mirrors).await?;
        if is_greeting
            && may_be_old(response.status())
            && let Some((url, stream)) = self.endpoint.open_old_stream().await
        {
            self.state.old_url.replace(Some(url));
            self.state.old_stream.replace(Some(stream));
            self.state.session_began.notify_one();
            response = self.post(&post.body, &[]).await?;
        } else if response.status() == StatusCode::NOT_FOUND
            && session.is_some()
            && !post.ids.is_empty()
        {
            self.renew_session(session).await?;
            response = self.post(&post.body, &post.mirrors).await?;
        }
        if !response.status().is_success() {
            return self.pass_refusal(post, response).await;
        }
        self.state.worked.set(Some(true));
        if is_greeting {
            self.note_session(&response);
        }
        // An accepted request is answered on the standing stream.
        let answered_elsewhere =
            response.status() == StatusCode::ACCEPTED || self.state.old_url.borrow().is_some();
        if post.ids.is_empty() || answered_elsewhere {
            return self.endpoint.whole(response).await.map(drop);
        }
        let mut trouble = None;
        if is_event_stream(response.headers()) {
            trouble = self.follow(response, &post.ids).await.err();
        } else {
            let body = self.endpoint.whole(response).await?;
            if matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
                self.deliver(&body).await;
            }
        }
        match self.awaits(&post.ids) {
            true => Err(trouble.unwrap_or(Error::Server("sent no answer to the request".into()))),
            false => Ok(()),
        }
    }

    async fn post(&self, body: &Bytes, mirrors: &[(String, String)]) -> Result<Response, Error> {
        let mut headers = self.state.session.borrow().clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        for (name, value) in mirrors {
            if let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) {
                headers.insert(name, value);
            }
        }
        let url = self.state.old_url.borrow().clone();
        let url = url.as_ref().unwrap_or(&self.endpoint.url);
        self.endpoint.send_to(url, Method::POST, headers, body.clone()).await
    }

    /// Gives the client the server's own error where there is one, under the client's id.
    async fn pass_refusal(&self, post: &Post, response: Response) -> Result<(), Error> {
        let status = response.status();
        let body = self.endpoint.whole(response).await?;
        let text = String::from_utf8_lossy(&body);
        let error = json::at(&text, &["error"]).filter(|e| json::at(e, &["code"]).is_some());
        let (Some(error), [id]) = (error, &post.ids[..]) else {
            let start: String = text.trim().chars().take(200).collect();
            return Err(Error::Server(format!("answered HTTP {status}: {start:?}")));
        };
        if json::at(&text, &["id"]).map(Id::from_json).as_ref() == Some(id) {
            self.state.worked.set(Some(true));
            self.deliver(&body).await;
        } else {
            self.deliver(reply(id.as_json(), "error", error).as_bytes()).await;
        }
        Ok(())
    }

    pub(super) fn session_id(&self) -> Option<HeaderValue> {
        self.state.session.borrow().get(SESSION_HEADER).cloned()
    }

    fn note_session(&self, greeted: &Response) {
        if let Some(id) = greeted.headers().get(SESSION_HEADER) {
            self.state.session.borrow_mut().insert(SESSION_HEADER, id.clone());
        }
    }

    /// A stdio client has no way to learn that its session expired, so we greet the server again.
    async fn renew_session(&self, expired: Option<HeaderValue>) -> Result<(), Error> {
        let _turn = self.state.turn.lock().await;
        let greeting = self.state.greeting.borrow().clone();
        let Some((_, greeting)) = greeting.filter(|_| self.session_id() == expired) else {
            return Ok(());
        };
        let old = self.state.session.take();
        let greeted = self.post(&greeting, &[]).await;
        self.state.session.replace(old);
        let greeted = greeted?;
        self.note_session(&greeted);
        let _ = timeout(self.endpoint.patience, self.endpoint.whole(greeted)).await;
        self.post(&Bytes::from_static(INITIALIZED.as_bytes()), &[]).await?;
        self.state.session_began.notify_one();
        Ok(())
    }
}
