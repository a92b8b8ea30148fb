//! Adds a mark to each branch of a JavaScript or TypeScript file, keeping every line where it was.
//!
//! Runs inside the sandbox, started by `node.cjs`, so hostile source is never parsed outside it.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

use agentsan_evidence::scan::Feedback;
use agentsan_evidence::words::Words;
use agentsan_sandbox::protocol::COUNTERS;
use oxc_allocator::{Allocator, Vec as ArenaVec};
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_parser::{ParseOptions, Parser};
use oxc_span::{GetSpan, SourceType};

use super::points::{POINTS_FILE, Points};
use crate::sinks;

pub const ROLE: &str = "--internal-instrument";
const COMPARING_METHODS: Words =
    Words("includes startsWith endsWith indexOf has get localeCompare test match exec");

/// Plays the role and never returns, if this process was started for it, also inside an image.
pub fn instrument_if_asked() {
    let mut arguments = agentsan_sandbox::role_and_arguments();
    if let (Some(role), Some(file)) = (arguments.next(), arguments.next())
        && role == ROLE
    {
        std::process::exit(main(&file.to_string_lossy()).is_err().into())
    }
}

/// Instruments stdin to stdout.
fn main(file: &str) -> io::Result<()> {
    let source = io::read_to_string(io::stdin())?;
    let (code, points) = instrument(file, &source).ok_or(io::ErrorKind::InvalidData)?;
    let line = serde_json::to_string(&points)? + "\n";
    File::options().create(true).append(true).open(POINTS_FILE)?.write_all(line.as_bytes())?;
    io::stdout().write_all(code.as_bytes())?;
    io::stdout().flush()
}

fn instrument(file: &str, source: &str) -> Option<(String, Points)> {
    let allocator = Allocator::default();
    let kind = SourceType::from_path(file).unwrap_or_default().with_unambiguous(true);
    let options = ParseOptions { allow_return_outside_function: true, ..ParseOptions::default() };
    let parsed = Parser::new(&allocator, source, kind).with_options(options).parse();
    if parsed.panicked {
        return None;
    }
    let mut constants = Constants::default();
    constants.visit_program(&parsed.program);
    let mut hasher = DefaultHasher::new();
    file.hash(&mut hasher);
    let base = hasher.finish() as usize % COUNTERS;
    let mut marker = Marker { base, constants, ..Marker::default() };
    marker.visit_program(&parsed.program);

    let line_ends: Vec<usize> = source.match_indices('\n').map(|(offset, _)| offset).collect();
    let (outline, hooks) = sinks::javascript::hook(&parsed.program, &line_ends);
    marker.insertions.extend(hooks);

    // Stable, so what closes at an offset stays before what opens there.
    marker.insertions.sort_by_key(|(offset, _)| *offset);
    let (mut code, mut copied) = (String::new(), 0);
    for (offset, text) in &marker.insertions {
        code += &source[copied..*offset as usize];
        code += text;
        copied = *offset as usize;
    }
    code += &source[copied..];
    let lines = marker
        .offsets
        .iter()
        .map(|offset| line_ends.partition_point(|end| *end < *offset as usize) as u32 + 1);
    Some((
        code,
        Points {
            language: Feedback::Node,
            file: file.to_owned(),
            base,
            lines: lines.collect(),
            compared: marker.compared,
            outline,
        },
    ))
}

/// Names that this file gives to a string or to a collection of them.
#[derive(Default)]
struct Constants(HashMap<String, Vec<String>>);

impl Constants {
    fn strings(&self, expression: &Expression) -> Vec<String> {
        let named = |name: &str| self.0.get(name).cloned().unwrap_or_default();
        match expression.get_inner_expression() {
            Expression::StringLiteral(literal) => vec![literal.value.to_string()],
            Expression::TemplateLiteral(template) => {
                template.single_quasi().iter().map(ToString::to_string).collect()
            }
            Expression::RegExpLiteral(literal) => vec![literal.regex.pattern.text.to_string()],
            Expression::Identifier(identifier) => named(&identifier.name),
            Expression::StaticMemberExpression(member) => named(&member.property.name),
            Expression::ArrayExpression(array) => array
                .elements
                .iter()
                .filter_map(|item| item.as_expression())
                .flat_map(|item| self.strings(item))
                .take(64)
                .collect(),
            Expression::NewExpression(new) => new
                .arguments
                .iter()
                .filter_map(|it| it.as_expression())
                .take(1)
                .flat_map(|it| self.strings(it))
                .collect(),
            Expression::ObjectExpression(object) => {
                let keys = object
                    .properties
                    .iter()
                    .filter_map(|property| property.as_property()?.key.static_name());
                keys.map(Into::into).take(64).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl<'a> Visit<'a> for Constants {
    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        if let (Some(name), Some(value)) = (it.id.get_identifier_name(), &it.init) {
            self.0.insert(name.to_string(), self.strings(value));
        }
        walk::walk_variable_declarator(self, it);
    }

    fn visit_object_property(&mut self, it: &ObjectProperty<'a>) {
        // Members of an enum-like object. Other keys, such as `type`, mean something else each time.
        if let Some(name) = it.key.static_name().filter(|name| name.starts_with(char::is_uppercase))
        {
            self.0.insert(name.into_owned(), self.strings(&it.value));
        }
        walk::walk_object_property(self, it);
    }
}

#[derive(Default)]
struct Marker {
    base: usize,
    constants: Constants,
    insertions: Vec<(u32, String)>,
    offsets: Vec<u32>,
    compared: Vec<(usize, String)>,
    current: usize,
}

impl Marker {
    /// An expression that marks a new point. It is harmless where the function's text is run elsewhere.
    fn mark(&mut self, offset: u32) -> String {
        self.current = self.offsets.len();
        self.offsets.push(offset);
        format!("(globalThis.__agentsan??[])[{}]=1", (self.base + self.current) % COUNTERS)
    }

    fn wrap(
        &mut self,
        span: Span,
        [open, between, close]: [&str; 3],
        inside: impl FnOnce(&mut Self),
    ) {
        let outer = self.current;
        let mark = self.mark(span.start);
        self.insertions.push((span.start, format!("{open}{mark}{between}")));
        inside(self);
        self.insertions.push((span.end, close.to_owned()));
        self.current = outer;
    }

    fn operand(&mut self, value: &Expression) {
        self.wrap(value.span(), ["(", ",", ")"], |marker| marker.visit_expression(value));
    }

    fn branch(&mut self, body: &Statement) {
        match body {
            Statement::BlockStatement(_) | Statement::IfStatement(_) => self.visit_statement(body),
            _ => self.wrap(body.span(), ["{", ";", "}"], |marker| marker.visit_statement(body)),
        }
    }

    fn note(&mut self, operand: &Expression) {
        self.compared
            .extend(self.constants.strings(operand).into_iter().map(|text| (self.current, text)));
    }
}

impl<'a> Visit<'a> for Marker {
    fn visit_program(&mut self, it: &Program<'a>) {
        // The top level runs once, at start, so only what it defines gets marks.
        it.body.iter().for_each(|statement| self.visit_statement(statement));
    }

    fn visit_statements(&mut self, it: &ArenaVec<'a, Statement<'a>>) {
        let outer = self.current;
        let mut starts_branch = true;
        for statement in it {
            if starts_branch {
                let mark = self.mark(statement.span().start);
                self.insertions.push((statement.span().start, format!(";{mark};")));
            }
            self.visit_statement(statement);
            starts_branch = statement.is_iteration_statement()
                || matches!(
                    statement,
                    Statement::IfStatement(_)
                        | Statement::TryStatement(_)
                        | Statement::SwitchStatement(_)
                );
        }
        self.current = outer;
    }

    fn visit_arrow_function_body(&mut self, it: &ArrowFunctionBody<'a>) {
        match it.as_expression() {
            Some(value) => self.operand(value),
            None => walk::walk_arrow_function_body(self, it),
        }
    }

    fn visit_if_statement(&mut self, it: &IfStatement<'a>) {
        self.visit_expression(&it.test);
        [&it.consequent].into_iter().chain(&it.alternate).for_each(|body| self.branch(body));
    }

    fn visit_conditional_expression(&mut self, it: &ConditionalExpression<'a>) {
        self.visit_expression(&it.test);
        self.operand(&it.consequent);
        self.operand(&it.alternate);
    }

    fn visit_logical_expression(&mut self, it: &LogicalExpression<'a>) {
        self.visit_expression(&it.left);
        self.operand(&it.right);
    }

    fn visit_switch_case(&mut self, it: &SwitchCase<'a>) {
        it.test.iter().for_each(|test| self.note(test));
        walk::walk_switch_case(self, it);
    }

    fn visit_binary_expression(&mut self, it: &BinaryExpression<'a>) {
        let asks_type = matches!(&it.left, Expression::UnaryExpression(_));
        if (it.operator.is_equality() || it.operator.is_in()) && !asks_type {
            self.note(&it.left);
            self.note(&it.right);
        }
        walk::walk_binary_expression(self, it);
    }

    fn visit_computed_member_expression(&mut self, it: &ComputedMemberExpression<'a>) {
        self.note(&it.object);
        walk::walk_computed_member_expression(self, it);
    }

    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        if let Expression::StaticMemberExpression(method) = &it.callee
            && COMPARING_METHODS.has(&method.property.name)
        {
            self.note(&method.object);
            it.arguments
                .iter()
                .filter_map(|argument| argument.as_expression())
                .for_each(|argument| self.note(argument));
        }
        walk::walk_call_expression(self, it);
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const AWKWARD: &str = r#"#!/usr/bin/env node
const MODES = new Set(["fast", "slow"]), Kind = { DEEP: "deep" };
class Base { constructor() { this.n = 1 } }
class Child extends Base { constructor() { "use strict"
  super()
  if (this.n) this.n++
  else if (!this.n) this.n--; else return
  ;[this.m] = [2] } }
const pick = x => ({ x }), curry = a => b => a ?? b
function label(mode, kind) {
  outer: for (;;) { if (MODES.has(mode)) break outer; return "none" }
  switch (kind) { case Kind.DEEP: case "wide": return mode === "slow" && kind || 0; default: }
  return typeof mode === "string" ? `${mode}é` : null
}
console.log(JSON.stringify([new Child(), pick(1), curry(null)(2), label("slow", "deep"), label("fast"), label("")]))
"#;

    fn run_in_node(source: &str) -> String {
        let output =
            Command::new("node").args(["-e", source]).output().expect("this test needs `node`");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn marked_code_does_what_it_did_on_the_same_lines() {
        let (code, points) = instrument("a.js", AWKWARD).unwrap();
        assert!(points.lines.len() > 15);
        assert_eq!(code.lines().count(), AWKWARD.lines().count());
        assert_eq!(run_in_node(&code), run_in_node(AWKWARD));
    }

    #[test]
    fn compared_strings_are_found_through_constants() {
        let (_, points) = instrument("a.js", AWKWARD).unwrap();
        let compared: Vec<_> = points.compared.iter().map(|(_, text)| text.as_str()).collect();
        assert_eq!(compared, ["fast", "slow", "deep", "wide", "slow"]);
    }
}
