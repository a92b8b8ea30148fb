//! A scan's report in each format.

mod chart;
pub mod html;
pub mod junit;
mod part;
pub mod sarif;
mod screen;
pub mod text;
pub mod wording;
