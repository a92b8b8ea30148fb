//! Adds agentsan to the lists of hooks in a JSON file, and takes it out again byte for byte.
//!
//! What is put into an empty list or table of the user's is padded, and what we make ourselves is
//! not. So a bracket that is tight around our last item goes with it.

use std::ops::Range;

use serde_json::Value;

use crate::edit::quoted;
use crate::tree::{Node, Syntax, parse};

pub(super) fn add(text: &str, event: &str, entry: &str) -> Result<String, String> {
    let root = parse(text, Syntax::Json)?;
    let list = format!("{}: [{entry}]", quoted(event));
    let table = format!("\"hooks\": {{{list}}}");
    if !root.is_table() {
        // Before any comment, which could run to the end of the line.
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        return Ok(spliced(text, start..start, &format!("{{{table}}}")));
    }
    let Some(hooks) = root.get("hooks") else { return Ok(append(text, &root, &table)) };
    match hooks.get(event) {
        None if hooks.is_table() => Ok(append(text, hooks, &list)),
        Some(entries) if entries.list().is_some() => Ok(append(text, entries, entry)),
        _ => Err(format!("`hooks` should be an object, with a list for `{event}`")),
    }
}

/// Takes out each entry for which `is_ours` holds, the last first.
pub(super) fn remove(text: &str, is_ours: impl Fn(&Value) -> bool) -> Result<String, String> {
    let mut text = text.to_owned();
    loop {
        let root = parse(&text, Syntax::Json)?;
        let found = root.member("hooks").and_then(|hooks| {
            hooks.node.members().iter().rev().find_map(|event| {
                let entry = event.node.list()?.iter().rfind(|it| is_ours(&it.to_json(&text)))?;
                Some([
                    (&event.node, entry.span.clone()),
                    (&hooks.node, event.key_span.start..event.node.span.end),
                    (&root, hooks.key_span.start..hooks.node.span.end),
                ])
            })
        });
        let Some(levels) = found else { return Ok(text) };
        let is_tight = |(holder, item): &(&Node, Range<usize>)| {
            *item == (holder.span.start + 1..holder.span.end - 1)
        };
        let level = levels.into_iter().find(|level| !is_tight(level));
        let gone = level.map_or(root.span.clone(), |(holder, item)| extent(&text, holder, item));
        text = spliced(&text, gone, "");
    }
}

fn items(holder: &Node) -> Vec<Range<usize>> {
    let members = holder.members().iter().map(|it| it.key_span.start..it.node.span.end);
    members.chain(holder.list().into_iter().flatten().map(|it| it.span.clone())).collect()
}

fn append(text: &str, holder: &Node, item: &str) -> String {
    let Some(last) = items(holder).pop() else {
        let start = holder.span.start + 1;
        return spliced(text, start..start, &format!(" {item}"));
    };
    let gap = &text[text[..last.start].trim_end().len()..last.start];
    let gap = gap.rfind("\r\n").or(gap.rfind('\n')).map_or(" ", |newline| &gap[newline..]);
    spliced(text, last.end..last.end, &format!(",{gap}{item}"))
}

/// An item, with the comma or the padding that came with it.
fn extent(text: &str, holder: &Node, item: Range<usize>) -> Range<usize> {
    let before = items(holder).into_iter().rfind(|other| other.end <= item.start);
    let rest = text[item.end..].trim_start();
    match before {
        Some(before) if text[before.end..item.start].trim() == "," || !rest.starts_with(',') => {
            before.end..item.end
        }
        _ if rest.starts_with(',') => item.start..text.len() - rest.len() + 1,
        _ => item.start - usize::from(text[..item.start].ends_with(' '))..item.end,
    }
}

fn spliced(text: &str, place: Range<usize>, new: &str) -> String {
    format!("{}{new}{}", &text[..place.start], &text[place.end..])
}
