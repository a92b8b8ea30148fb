//! Decides what each argument of a tool is.

pub(crate) mod binding;
pub(crate) mod description;
pub(crate) mod field;
pub(crate) mod recognition;
pub(crate) mod tree;
