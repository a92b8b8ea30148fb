//! The reports of `agentsan analyze`.

mod ci;
mod contrast;
mod drawing;
mod html;
mod notices;
mod text;
pub(crate) mod wording;

use agentsan_analysis::Analysis;

pub use text::brief;

pub struct Format {
    pub name: &'static str,
    pub render: fn(&Analysis) -> String,
}

/// The first is the default.
pub const FORMATS: [Format; 5] = [
    Format { name: "text", render: text::render },
    Format { name: "json", render: crate::formats::json::render },
    Format { name: "sarif", render: ci::sarif },
    Format { name: "junit", render: ci::junit },
    Format { name: "html", render: html::render },
];
