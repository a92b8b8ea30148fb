//! The simple commands of a script, as tree-sitter-bash reads it.

use std::collections::HashMap;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use crate::path::spelling::Style;

/// The parser reports after each hundred steps. This many keep its tree to a few megabytes.
const MOST_REPORTS: usize = 400;
const LONGEST_VARIABLE: usize = 4096;

#[derive(Default)]
pub(super) struct Script {
    /// The words of each, without their quotes. A redirection is a command: `>` or `<`, and a file.
    pub commands: Vec<Vec<String>>,
    /// Where in `commands` each run starts through which data flows: a pipeline, or one command,
    /// with its redirections and substitutions.
    pub flows: Vec<usize>,
    /// The commands whose output goes into a word or a file.
    pub captured: Vec<usize>,
    /// Here-documents and here-strings.
    pub inputs: Vec<String>,
}

/// `None` for a script that bash would not take, or that has too many parts.
pub(super) fn parse(source: &str, style: Style) -> Option<Script> {
    let tree = tree_of(source).filter(|tree| !tree.root_node().has_error())?;
    let mut reader = Reader {
        source,
        style,
        variables: HashMap::new(),
        script: Script::default(),
        flow_end: 0,
        capture_end: 0,
    };
    let mut cursor = tree.walk();
    loop {
        reader.visit(cursor.node());
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Some(reader.script);
                }
            }
        }
    }
}

fn tree_of(source: &str) -> Option<Tree> {
    // To bash they are letters, and the grammar's scanner gives them to C's byte functions.
    let ascii: Vec<u8> = source.bytes().map(|b| if b.is_ascii() { b } else { b'x' }).collect();
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let mut reports = 0;
    let mut count = |_: &ParseState| {
        reports += 1;
        if reports > MOST_REPORTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let options = ParseOptions::new().progress_callback(&mut count);
    parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or_default(), None, Some(options))
}

struct Reader<'a> {
    source: &'a str,
    style: Style,
    variables: HashMap<&'a str, String>,
    script: Script,
    /// The byte at which the current flow ends.
    flow_end: usize,
    /// The byte up to which output is captured.
    capture_end: usize,
}

impl<'a> Reader<'a> {
    fn visit(&mut self, node: Node) {
        if matches!(node.kind(), "pipeline" | "command") && node.start_byte() >= self.flow_end {
            // The grammar puts what follows a here-document's mark inside its redirection.
            let goes_on = node.kind() == "pipeline" && self.text(node).starts_with('|');
            if !goes_on {
                self.script.flows.push(self.script.commands.len());
            }
            self.flow_end = node.end_byte();
        }
        match node.kind() {
            "command_substitution" | "process_substitution" | "redirected_statement"
                if self.captures(node) =>
            {
                self.capture_end = self.capture_end.max(node.end_byte());
            }
            "command" => {
                if node.start_byte() < self.capture_end {
                    self.script.captured.push(self.script.commands.len());
                }
                let mut words = self.field(node, "name");
                words.extend(self.field(node, "argument"));
                self.script.commands.push(words);
            }
            "file_redirect" => {
                let mut cursor = node.walk();
                let writes = node.children(&mut cursor).any(|part| part.kind().contains('>'));
                let mut words = self.field(node, "destination");
                // The grammar counts the arguments that follow a redirection as its own.
                let arguments = words.split_off(words.len().min(1));
                if let Some(command) = self.script.commands.last_mut() {
                    command.extend(arguments);
                }
                words.insert(0, if writes { ">" } else { "<" }.to_owned());
                self.script.commands.push(words);
            }
            "for_statement" => {
                let words = ["for".to_owned()].into_iter().chain(self.field(node, "value"));
                self.script.commands.push(words.collect());
            }
            "variable_assignment" => {
                let name = node.child_by_field_name("name").map(|name| self.text(name));
                if let Some((name, value)) = name.zip(self.field(node, "value").pop())
                    && value.len() <= LONGEST_VARIABLE
                {
                    self.variables.insert(name, value);
                }
            }
            "heredoc_body" => self.script.inputs.push(self.text(node).to_owned()),
            "herestring_redirect" => self.script.inputs.push(self.literal(node)),
            _ => {}
        }
    }

    fn captures(&self, node: Node) -> bool {
        if node.kind() != "redirected_statement" {
            // What `echo` is given comes out again.
            let taker = self.script.commands.last().and_then(|words| words.first());
            return node.start_byte() >= self.flow_end || taker.is_none_or(|it| it != "echo");
        }
        node.children_by_field_name("redirect", &mut node.walk()).any(|redirect| {
            let text = self.text(redirect).trim_start_matches(['1', '&']);
            text.starts_with('>') && !text.contains(['&']) && !text.contains("/dev/std")
        })
    }

    fn field(&self, node: Node, name: &str) -> Vec<String> {
        node.children_by_field_name(name, &mut node.walk()).map(|it| self.literal(it)).collect()
    }

    fn text(&self, node: Node) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    /// What a word stands for, as far as the script itself says.
    fn literal(&self, node: Node) -> String {
        let text = self.text(node);
        match node.kind() {
            "command_name" | "concatenation" | "string" | "herestring_redirect" => {
                let mut word = String::new();
                for part in node.named_children(&mut node.walk()) {
                    // Line breaks in a string belong to none of its parts.
                    if self.source[..part.start_byte()].ends_with('\n') {
                        word.push('\n');
                    }
                    if word.len() <= self.source.len() + LONGEST_VARIABLE {
                        word.push_str(&self.literal(part));
                    }
                }
                word
            }
            "raw_string" | "ansi_c_string" => text.trim_start_matches('$').replace('\'', ""),
            "simple_expansion" | "expansion" if text.len() <= LONGEST_VARIABLE => {
                let name = text.trim_matches([' ', '$', '{', '}']);
                self.variables.get(name).map_or(text, String::as_str).to_owned()
            }
            // On Windows a backslash is part of a path.
            "word" if self.style != Style::Windows => text.replace('\\', ""),
            "string_content" => text.replace("\\\"", "\""),
            "word" | "number" => text.to_owned(),
            _ if node.child_count() == 0 => text.to_owned(),
            // The commands in it are visited by themselves.
            _ => "$_".to_owned(),
        }
    }
}
