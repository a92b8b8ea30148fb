//! Small changes to a config's text. Each has an exact inverse, and no other byte moves.

use std::ops::Range;

use crate::tree::{Member, Node, Syntax, Value};

pub(crate) struct Editor<'a> {
    text: &'a str,
    syntax: Syntax,
    splices: Vec<(Range<usize>, String)>,
}

/// A string literal that reads the same in JSON and TOML.
pub(crate) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(crate) fn list(literals: &[String]) -> String {
    format!("[{}]", literals.join(", "))
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, syntax, splices: Vec::new() }
    }

    /// Keeps the changes of `edit` only if it succeeds.
    pub fn attempt<T, E>(&mut self, edit: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let before = self.splices.len();
        edit(self).inspect_err(|_| self.splices.truncate(before))
    }

    /// Gives `None` if two changes overlap.
    pub fn finish(mut self) -> Option<String> {
        self.splices.sort_by_key(|(span, _)| (span.start, span.end));
        let (mut edited, mut copied) = (String::new(), 0);
        for (span, replacement) in &self.splices {
            edited += self.text.get(copied..span.start)?;
            edited += replacement;
            copied = span.end;
        }
        Some(edited + &self.text[copied..])
    }

    /// The value as it is spelled. Moving this, and not its meaning, keeps quotes and escapes.
    pub fn literal(&self, node: &Node) -> String {
        self.text[node.span.clone()].to_owned()
    }

    pub fn replace(&mut self, node: &Node, literal: String) {
        self.splices.push((node.span.clone(), literal));
    }

    /// Puts a plain word in place of a key or string, within the same quotes.
    pub fn respell(&mut self, span: &Range<usize>, word: &str) {
        let quote = self.text[span.clone()].get(..1).filter(|first| ["\"", "'"].contains(first));
        let quote = quote.unwrap_or_default();
        self.splices.push((span.clone(), format!("{quote}{word}{quote}")));
    }

    pub fn insert_before(&mut self, item: &Node, literals: &[String]) {
        let gap = self.gap_before(item.span.start);
        self.insert(item.span.start, format!("{},{gap}", literals.join(", ")));
    }

    /// An empty list is filled with padding, by which `remove_front` tells it from one we added.
    pub fn prepend(&mut self, list: &Node, literals: &[String]) {
        match list.list().and_then(<[Node]>::first) {
            Some(first) => self.insert_before(first, literals),
            None => self.insert(list.span.start + 1, format!(" {} ", literals.join(", "))),
        }
    }

    /// Undoes `prepend`, or the `add_after` that made the whole list.
    pub fn remove_front(&mut self, table: &Node, list: &Member, count: usize) {
        let (span, items) = (&list.node.span, list.node.list().unwrap_or_default());
        if let (Some(first), Some(last)) = (items.first(), items.last())
            && count == items.len()
        {
            let before = &self.text[span.start + 1..first.span.start];
            let after = &self.text[last.span.end..span.end - 1];
            if before.is_empty() {
                return self.remove(table, list);
            } else if before == " " && after.starts_with(' ') && !after.trim().starts_with(',') {
                return self.delete(span.start + 1..last.span.end + 1);
            } else if before.trim().is_empty() && ["", ","].contains(&after.trim()) {
                return self.replace(&list.node, "[]".into());
            }
        }
        items[..count].iter().for_each(|item| self.delete_item(item.span.clone()));
    }

    /// A place among the changes, for [`Self::move_last_to`].
    pub fn mark(&self) -> usize {
        self.splices.len()
    }

    /// Of insertions at one spot, the earlier change comes first.
    pub fn move_last_to(&mut self, mark: usize) {
        self.splices[mark..].rotate_right(1);
    }

    fn pair(&self, key: &str, literal: &str) -> String {
        match self.syntax {
            Syntax::Json => format!("\"{key}\": {literal}"),
            Syntax::Toml => format!("{key} = {literal}"),
        }
    }

    pub fn table(&self, members: &[(&str, String)]) -> String {
        let pairs = Vec::from_iter(members.iter().map(|(key, literal)| self.pair(key, literal)));
        format!("{{{}}}", pairs.join(", "))
    }

    pub fn add_after(&mut self, table: &Node, member: &Member, key: &str, literal: &str) {
        let pair = self.pair(key, literal);
        let (start, end) = (member.key_span.start, member.node.span.end);
        if let Value::Table { braces: true, .. } = table.value {
            return self.insert(end, format!(",{}{pair}", self.gap_before(start)));
        }
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        // The indent, and the leading parts of a dotted key.
        let lead = self.text[self.line_start(start)..start].trim_start_matches('\u{feff}');
        let line_end = self.text[end..].find(['\r', '\n']).map_or(self.text.len(), |at| end + at);
        self.insert(line_end, format!("{newline}{lead}{pair}"));
    }

    /// Undoes `add_after`, also when the member has moved since.
    pub fn remove(&mut self, table: &Node, member: &Member) {
        let whole = member.key_span.start..member.node.span.end;
        if let Value::Table { braces: false, .. } = table.value {
            let above = &self.text[..self.line_start(whole.start)];
            let above = above.strip_suffix("\r\n").or(above.strip_suffix('\n')).unwrap_or(above);
            return self.delete(above.len()..whole.end);
        }
        let ends = table.members().iter().map(|other| other.node.span.end);
        match ends.filter(|end| *end <= whole.start).max() {
            Some(end) if self.text[end..whole.start].trim() == "," => self.delete(end..whole.end),
            Some(end) if self.past_comma(whole.end).is_none() => {
                self.delete(end..self.past_comma(end).unwrap_or(end));
                self.delete(whole);
            }
            _ => self.delete_item(whole),
        }
    }

    /// Takes the comma and the blanks after it too.
    fn delete_item(&mut self, span: Range<usize>) {
        let next = |end| self.text.len() - self.text[end..].trim_start().len();
        self.delete(span.start..self.past_comma(span.end).map_or(span.end, next));
    }

    fn past_comma(&self, offset: usize) -> Option<usize> {
        self.text[offset..].trim_start().strip_prefix(',').map(|rest| self.text.len() - rest.len())
    }

    /// The line break and indent before an item that starts its line, or else a space.
    fn gap_before(&self, offset: usize) -> &'a str {
        let gap = &self.text[self.text[..offset].trim_end().len()..offset];
        gap.rfind("\r\n").or(gap.rfind('\n')).map_or(" ", |newline| &gap[newline..])
    }

    fn line_start(&self, offset: usize) -> usize {
        self.text[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }

    fn insert(&mut self, offset: usize, text: String) {
        self.splices.push((offset..offset, text));
    }

    fn delete(&mut self, span: Range<usize>) {
        self.splices.push((span, String::new()));
    }
}
