//! A call in the server's code, as a hook saw it.

use agentsan_evidence::scan::SinkKind;
use serde::Deserialize;

use crate::sql::lexing::starts_like_statement;

#[derive(Clone, Debug, Deserialize)]
pub struct Hit {
    pub kind: SinkKind,
    /// What the call was given.
    pub texts: Vec<String>,
    /// The frames in the server's own files, the innermost first.
    pub stack: Vec<Frame>,
}

/// A file, a line from 1, and a column from 0. Only a hook at the call itself knows the column.
pub type Frame = (String, u32, Option<u32>);

impl Hit {
    /// Tells from its text what a call with a common name is. `None` if it is nothing dangerous.
    pub fn told_apart(self, has_requests: bool) -> Option<Self> {
        let any = |test: fn(&str) -> bool| self.texts.iter().any(|text| test(text));
        let kind = match self.kind {
            SinkKind::Unknown if any(starts_like_statement) => SinkKind::Query,
            SinkKind::Unknown if has_requests && any(|it| it.contains('/')) => SinkKind::Request,
            SinkKind::Unknown => return None,
            kind => kind,
        };
        Some(Self { kind, ..self })
    }

    /// In any letter case.
    pub(crate) fn holds(&self, sought: &str) -> bool {
        let sought = sought.to_ascii_lowercase();
        self.texts.iter().any(|text| text.to_ascii_lowercase().contains(&sought))
    }
}
