//! What a tool does with the file that an argument names.

use crate::mapping::field::Field;
use agentsan_evidence::words::Words;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Access {
    Read,
    Unknown,
    Write,
    /// Deleted or moved away, with all that it holds.
    Remove,
}

const OUTPUTS: Words = Words("output out destination dest dst save export download new to");
const INPUTS: Words = Words("input source src from template attachment");
const REMOVES: &str = "delete, remove, rm, rmdir, unlink, trash, move, mv, rename";
const WRITES: &str = "write, edit, create, save, append, patch, replace, update, insert, modify, \
    put, touch, mkdir, copy, cp, link, download, export, set, apply, overwrite";
const READS: &str = "read, get, list, ls, search, find, grep, glob, view, cat, show, stat, info, \
    head, tail, diff, log, blame, tree, analyze, analyse, check, count, inspect, upload, attach";

impl Access {
    pub fn of(field: &Field) -> Self {
        let tool = &field.tool.name;
        if field.name_has(OUTPUTS) || field.name_has(Words("target")) && tool.says(REMOVES) {
            Self::Write
        } else if tool.says(REMOVES) {
            Self::Remove
        } else if field.name_has(INPUTS) {
            Self::Read
        } else if tool.says(WRITES)
            || field.description.suggests("to write, to save, write to, save to")
        {
            Self::Write
        } else if tool.says(READS) {
            Self::Read
        } else {
            Self::Unknown
        }
    }
}
