//! Renders findings for people and programs. Decides nothing.

pub mod formats;
pub mod runs;
mod scan;
pub mod skills;

use agentsan_evidence::scan::ScanReport;

pub use scan::text;

pub struct Format {
    pub name: &'static str,
    pub render: fn(&ScanReport) -> String,
}

/// The first is the default.
pub const FORMATS: [Format; 5] = [
    Format { name: "text", render: text::render },
    Format { name: "json", render: formats::json::render },
    Format { name: "sarif", render: scan::sarif::render },
    Format { name: "junit", render: scan::junit::render },
    Format { name: "html", render: scan::html::render },
];
