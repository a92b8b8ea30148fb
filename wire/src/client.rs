//! What agentsan says as an MCP client, over any transport.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::mirror::VERSION_KEY;

/// The last revision that has a handshake.
pub const HANDSHAKE_REVISION: &str = "2025-11-25";
const STATELESS_REVISION: &str = "2026-07-28";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
const INFO_KEY: &str = "io.modelcontextprotocol/clientInfo";
/// With no handshake, each request has these in its `_meta`.
pub const INTRODUCTION_KEYS: [&str; 3] = [VERSION_KEY, INFO_KEY, CAPABILITIES_KEY];

/// The parameters of `initialize`.
pub fn greeting(capabilities: Value) -> Value {
    json!({"protocolVersion": HANDSHAKE_REVISION, "capabilities": capabilities, "clientInfo": info()})
}

/// The `_meta` of each request to a server that has no handshake.
pub fn introduction(capabilities: Value) -> Value {
    json!({VERSION_KEY: STATELESS_REVISION, INFO_KEY: info(), CAPABILITIES_KEY: capabilities})
}

fn info() -> Value {
    json!({"name": "agentsan", "version": env!("CARGO_PKG_VERSION")})
}

/// Follows the cursors of a list.
pub struct Pages {
    most: usize,
    seen: HashSet<String>,
    cursor: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    More,
    End,
    TooMany,
}

impl Pages {
    pub fn new(most: usize) -> Self {
        Self { most, seen: HashSet::new(), cursor: None }
    }

    /// Of the page that is due, from 1.
    pub fn number(&self) -> usize {
        self.seen.len() + 1
    }

    /// The parameters that ask for the page that is due.
    pub fn params(&self) -> Value {
        self.cursor.as_ref().map_or(json!({}), |cursor| json!({"cursor": cursor}))
    }

    /// Takes that page's `nextCursor`. An empty cursor is a real one, and a repeated one leads nowhere.
    pub fn turn(&mut self, cursor: Option<&str>) -> Turn {
        self.cursor = cursor.map(str::to_owned).filter(|it| self.seen.insert(it.clone()));
        match self.cursor {
            None => Turn::End,
            Some(_) if self.seen.len() >= self.most => Turn::TooMany,
            Some(_) => Turn::More,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_ends_with_no_cursor_or_a_repeated_one_and_is_bounded() {
        let turns = |cursors: [Option<&str>; 2]| {
            let mut pages = Pages::new(2);
            cursors.map(|it| pages.turn(it))
        };
        assert_eq!(turns([Some(""), None]), [Turn::More, Turn::End]);
        assert_eq!(turns([Some("a"), Some("a")]), [Turn::More, Turn::End]);
        assert_eq!(turns([Some("a"), Some("b")]), [Turn::More, Turn::TooMany]);
    }
}
