//! Streamable HTTP in both roles, and HTTP+SSE towards a server.

mod body;
mod cors;
mod endpoint;
mod error;
mod headers;
mod listener;
mod network;
mod oauth;
mod remote;
mod response;
mod sessions;
mod switchboard;

pub use body::{Body, BodySender};
pub use endpoint::{Endpoint, Events, is_event_stream};
pub use error::Error;
pub use headers::{SESSION_HEADER, Schemas, header_text, is_local_url, unguessable};
pub use hyper::{HeaderMap, Method, StatusCode, header};
pub use listener::Listener;
pub use network::choose_cryptography;
pub use oauth::{Login, OAuthClient, TokenStore, access_token};
pub use remote::Remote;
pub use response::{Request, Response, json_response, refusal};
pub use sessions::Sessions;
pub use url::Url;
