//! JSON with comments, and TOML, as one tree that knows where each part is in the text.

use std::ops::Range;

use agentsan_evidence::text::clipped;
use jsonc_parser::ast;
use jsonc_parser::common::Ranged;

use agentsan_servers::text_file::line_at;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Syntax {
    Json,
    Toml,
}

pub(crate) struct Node {
    pub span: Range<usize>,
    pub value: Value,
}

pub(crate) enum Value {
    Text(String),
    List(Vec<Node>),
    /// `braces` is false for a TOML table that has one line for each member.
    Table {
        members: Vec<Member>,
        braces: bool,
    },
    Flag(bool),
    Other,
}

pub(crate) struct Member {
    pub key: String,
    pub key_span: Range<usize>,
    pub node: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn list(&self) -> Option<&[Node]> {
        if let Value::List(items) = &self.value { Some(items) } else { None }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.value, Value::Table { .. })
    }

    pub fn members(&self) -> &[Member] {
        if let Value::Table { members, .. } = &self.value { members } else { &[] }
    }

    pub fn into_members(self) -> Vec<Member> {
        if let Value::Table { members, .. } = self.value { members } else { Vec::new() }
    }

    /// `text` is that of the whole file.
    pub fn to_json(&self, text: &str) -> serde_json::Value {
        match &self.value {
            Value::Text(string) => string.as_str().into(),
            Value::List(items) => items.iter().map(|item| item.to_json(text)).collect(),
            Value::Table { members, .. } => {
                members.iter().map(|it| (&*it.key, it.node.to_json(text))).collect()
            }
            Value::Flag(flag) => (*flag).into(),
            Value::Other => serde_json::from_str(&text[self.span.clone()]).unwrap_or_default(),
        }
    }

    /// Of duplicate keys, clients take the last.
    pub fn member(&self, key: &str) -> Option<&Member> {
        self.members().iter().rfind(|member| member.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.member(key).map(|member| &member.node)
    }
}

/// The error names the line.
pub(crate) fn parse(text: &str, syntax: Syntax) -> Result<Node, String> {
    // Blanks in place of a byte-order mark keep every offset.
    let blanked = text.strip_prefix('\u{feff}').map(|rest| format!("   {rest}"));
    let text = blanked.as_deref().unwrap_or(text);
    let at = |offset, problem: &dyn std::fmt::Display| {
        format!("line {}: {problem}", line_at(text.as_bytes(), offset))
    };
    match syntax {
        Syntax::Toml => toml_edit::Document::parse(text)
            .map(|document| from_toml(document.as_item()))
            .map_err(|cause| at(cause.span().map_or(0, |span| span.start), &cause.message())),
        Syntax::Json => match jsonc_parser::parse_to_ast(text, &Default::default(), &JSONC) {
            Ok(parsed) => match parsed.value.as_ref().map(from_json) {
                Some(root) if !root.is_table() => Err(at(root.span.start, &"expected an object")),
                root => Ok(root.unwrap_or(Node { span: 0..0, value: Value::Other })),
            },
            Err(cause) => {
                let rest = text.get(cause.range().start..).unwrap_or_default();
                let problem = format!(
                    "not valid JSON at `{}`: {}",
                    clipped(rest.lines().next().unwrap_or_default(), 3),
                    cause.kind()
                );
                Err(at(cause.range().start, &problem))
            }
        },
    }
}

/// Comments and trailing commas only: no client reads the parser's other liberties.
const JSONC: jsonc_parser::ParseOptions = jsonc_parser::ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

fn from_json(json: &ast::Value) -> Node {
    let member = |property: &ast::ObjectProp| Member {
        key: property.name.as_str().to_owned(),
        key_span: property.name.start()..property.name.end(),
        node: from_json(&property.value),
    };
    let value = match json {
        ast::Value::StringLit(text) => Value::Text(text.value.to_string()),
        ast::Value::BooleanLit(flag) => Value::Flag(flag.value),
        ast::Value::Array(array) => Value::List(array.elements.iter().map(from_json).collect()),
        ast::Value::Object(object) => {
            Value::Table { members: object.properties.iter().map(member).collect(), braces: true }
        }
        _ => Value::Other,
    };
    Node { span: json.start()..json.end(), value }
}

fn from_toml(item: &toml_edit::Item) -> Node {
    match item {
        toml_edit::Item::Value(value) => from_toml_value(value),
        toml_edit::Item::Table(table) => Node { span: 0..0, value: from_toml_table(table, false) },
        _ => Node { span: 0..0, value: Value::Other },
    }
}

fn from_toml_value(toml: &toml_edit::Value) -> Node {
    let value = match toml {
        toml_edit::Value::String(text) => Value::Text(text.value().clone()),
        toml_edit::Value::Boolean(flag) => Value::Flag(*flag.value()),
        toml_edit::Value::Array(array) => Value::List(array.iter().map(from_toml_value).collect()),
        toml_edit::Value::InlineTable(table) => from_toml_table(table, true),
        _ => Value::Other,
    };
    Node { span: toml.span().unwrap_or_default(), value }
}

fn from_toml_table(table: &dyn toml_edit::TableLike, braces: bool) -> Value {
    let members = table.iter().map(|(key, item)| Member {
        key: key.to_owned(),
        key_span: table.key(key).and_then(toml_edit::Key::span).unwrap_or_default(),
        node: from_toml(item),
    });
    Value::Table { members: members.collect(), braces }
}
