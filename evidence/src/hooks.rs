//! The clients that have hooks.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookClient {
    ClaudeCode,
    Codex,
    Cursor,
    Gemini,
    Opencode,
}

impl HookClient {
    pub const ALL: [Self; 5] =
        [Self::ClaudeCode, Self::Codex, Self::Cursor, Self::Gemini, Self::Opencode];

    /// After `agentsan hook`, and in place of a server's name for the client's own tools.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Cursor => "cursor",
            Self::Gemini => "gemini-cli",
            Self::Opencode => "opencode",
        }
    }
}

impl FromStr for HookClient {
    type Err = String;

    /// Also takes the name of the client's program.
    fn from_str(text: &str) -> Result<Self, String> {
        let is_meant = |it: &Self| it.name() == text || it.name().split('-').next() == Some(text);
        let names = || Self::ALL.map(Self::name).join(", ");
        Self::ALL.into_iter().find(is_meant).ok_or_else(|| format!("expected one of {}", names()))
    }
}
