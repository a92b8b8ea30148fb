//! Finds the sinks of a JavaScript or TypeScript file, and puts a hook around what each is given.

use std::collections::HashMap;

use agentsan_evidence::scan::SinkKind;
use oxc_ast::ast::*;
use oxc_ast_visit::{Visit, walk};
use oxc_span::GetSpan;

use super::outline::{self, Outline};
use super::table::{Group, TABLE};

/// It is harmless where the function's text is run elsewhere, as in a browser.
const HOOK: &str = "(globalThis.__agentsanHit??((...it)=>it[3]))";
/// Past this, a bundle's functions are mostly its libraries', and their names are too common.
const MOST_FUNCTIONS: usize = 8000;

/// The outline, and the text to insert at each offset. `line_ends` are the offsets of the line breaks.
pub fn hook(program: &Program, line_ends: &[usize]) -> (Outline, Vec<(u32, String)>) {
    let lower = program.source_text.to_ascii_lowercase();
    let mut groups = HashMap::<_, Vec<_>>::new();
    let is_cued = |it: &&Group| it.cues.is_empty() || it.cues.iter().any(|cue| lower.contains(cue));
    for group in TABLE.node.iter().filter(is_cued) {
        group.names.split_whitespace().for_each(|name| groups.entry(name).or_default().push(group));
    }
    let mut imports = Imports::default();
    imports.visit_program(program);
    let mut hooker = Hooker {
        line_ends,
        groups,
        imports,
        outline: Outline::default(),
        insertions: Vec::new(),
        within: Vec::new(),
        names: HashMap::new(),
    };
    hooker.outline.foreign = hooker.libraries(program);
    hooker.visit_program(program);
    if hooker.outline.functions.len() > MOST_FUNCTIONS {
        hooker.outline.functions.clear();
    }
    (hooker.outline, hooker.insertions)
}

/// What each name stands for: a module, and maybe one of its members. Scopes are not told apart.
#[derive(Default)]
struct Imports(HashMap<String, (String, Option<String>)>);

fn module(specifier: &str) -> (String, Option<String>) {
    (specifier.trim_start_matches("node:").trim_end_matches("/promises").to_owned(), None)
}

fn member((owner, name): (String, Option<String>), key: &str) -> (String, Option<String>) {
    match (name, key) {
        (name, "default" | "promises") => (owner, name),
        (name, _) => (name.unwrap_or(owner), Some(key.to_owned())),
    }
}

impl Imports {
    /// Looks through what compilers and `promisify` put around an import.
    fn of(&self, expression: &Expression) -> Option<(String, Option<String>)> {
        let text = |it: &Expression| match it {
            Expression::StringLiteral(literal) => Some(module(&literal.value)),
            _ => None,
        };
        match expression.get_inner_expression() {
            Expression::Identifier(name) => self.0.get(name.name.as_str()).cloned(),
            Expression::StaticMemberExpression(it) => {
                Some(member(self.of(&it.object)?, &it.property.name))
            }
            Expression::SequenceExpression(it) => self.of(it.expressions.last()?),
            Expression::AwaitExpression(it) => self.of(&it.argument),
            Expression::ImportExpression(it) => text(&it.source),
            Expression::CallExpression(call) => {
                let first = || call.arguments.first()?.as_expression();
                match (last_name(&call.callee)?, call.callee.get_inner_expression()) {
                    ("create" | "extend" | "bind", Expression::StaticMemberExpression(it)) => {
                        self.of(&it.object)
                    }
                    (name, _) if name.contains("require") => text(first()?),
                    (name, _) if name.starts_with('_') || name.starts_with("promisify") => {
                        self.of(first()?)
                    }
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The owner and the name of what is called, as the table has them.
    fn callee(&self, callee: &Expression) -> Option<(String, String)> {
        if let Some((owner, name)) = self.of(callee) {
            return Some((owner, name.unwrap_or_else(|| "()".into())));
        }
        let owner = match callee.get_inner_expression() {
            Expression::StaticMemberExpression(it) => last_name(&it.object).unwrap_or("it"),
            _ => "",
        };
        Some((owner.to_owned(), last_name(callee)?.to_owned()))
    }
}

fn last_name<'a>(expression: &'a Expression) -> Option<&'a str> {
    match expression.get_inner_expression() {
        Expression::Identifier(it) => Some(&it.name),
        Expression::StaticMemberExpression(it) => Some(&it.property.name),
        Expression::PrivateFieldExpression(it) => Some(&it.field.name),
        Expression::SequenceExpression(it) => last_name(it.expressions.last()?),
        _ => None,
    }
}

impl<'a> Visit<'a> for Imports {
    fn visit_import_declaration(&mut self, it: &ImportDeclaration<'a>) {
        for specifier in it.specifiers.iter().flatten() {
            let imported = match specifier {
                ImportDeclarationSpecifier::ImportSpecifier(named) => {
                    named.imported.name().to_string()
                }
                _ => "default".into(),
            };
            self.0.insert(
                specifier.local().name.to_string(),
                member(module(&it.source.value), &imported),
            );
        }
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        let origin = it.init.as_ref().and_then(|value| self.of(value));
        match (&it.id, origin) {
            (BindingPattern::ObjectPattern(pattern), Some(origin)) => {
                let named = pattern.properties.iter();
                self.0.extend(named.filter_map(|it| {
                    let origin = member(origin.clone(), &it.key.static_name()?);
                    Some((it.value.get_identifier_name()?.to_string(), origin))
                }))
            }
            (name, origin) => {
                self.0.extend(name.get_identifier_name().map(|it| it.to_string()).zip(origin))
            }
        }
        walk::walk_variable_declarator(self, it);
    }
}

struct Hooker<'s> {
    line_ends: &'s [usize],
    /// By a function's name.
    groups: HashMap<&'static str, Vec<&'static Group>>,
    imports: Imports,
    outline: Outline,
    insertions: Vec<(u32, String)>,
    /// The functions around the place that is visited. A library's have no entry in the outline.
    within: Vec<Option<usize>>,
    /// What is assigned to a name, by its offset.
    names: HashMap<u32, String>,
}

impl Hooker<'_> {
    /// A line from 1, and a column from 0.
    fn place(&self, offset: u32) -> (u32, u32) {
        let line = self.line_ends.partition_point(|end| *end < offset as usize);
        let start = line.checked_sub(1).map_or(0, |before| self.line_ends[before] + 1);
        (line as u32 + 1, offset - start as u32)
    }

    /// Bundlers put each file's path in a comment before its code.
    fn libraries(&self, program: &Program) -> Vec<(u32, u32)> {
        let mut parts: Vec<(u32, u32)> = Vec::new();
        for comment in &program.comments {
            let text = comment.content_span().source_text(program.source_text);
            let (path, (line, column)) =
                (text.trim_start_matches("#region").trim(), self.place(comment.span.start));
            if column > 0 || path.contains(' ') || !path.contains('.') || path.contains("//") {
                continue;
            }
            match (parts.last_mut().filter(|it| it.1 == u32::MAX), path.contains("node_modules/")) {
                (None, true) => parts.push((line, u32::MAX)),
                (Some(open), false) => open.1 = line,
                _ => {}
            }
        }
        parts
    }

    fn name(&mut self, name: Option<impl ToString>, value: Option<Span>) {
        self.names.extend(value.map(|it| it.start).zip(name.map(|it| it.to_string())));
    }

    fn function(&mut self, span: Span, name: Option<String>, inside: impl FnOnce(&mut Self)) {
        let lines = (self.place(span.start).0, self.place(span.end).0);
        let name = self.names.remove(&span.start).or(name).unwrap_or_default();
        let is_own = !self.outline.is_foreign(lines.0);
        self.within.push(is_own.then_some(self.outline.functions.len()));
        self.outline.functions.extend(is_own.then(|| outline::Function {
            name,
            lines,
            calls: Vec::new(),
        }));
        inside(self);
        self.within.pop();
    }

    fn call(&mut self, callee: &Expression, arguments: &[Argument]) -> Option<()> {
        let operands = || arguments.iter().map_while(Argument::as_expression);
        if let Some(&Some(function)) = self.within.last() {
            let handed = operands().filter(|it| matches!(it, Expression::Identifier(_)));
            let calls = &mut self.outline.functions[function].calls;
            for name in [callee].into_iter().chain(handed).filter_map(last_name) {
                calls.extend((!calls.iter().any(|known| known == name)).then(|| name.to_owned()));
            }
        }
        let (owner, name) = self.imports.callee(callee)?;
        let fits = |group: &&&Group| {
            let has = |text: &String| operands().any(|it| it.is_specific_string_literal(text));
            group.is_of(&owner) && group.with.as_ref().is_none_or(has)
        };
        let group = *self.groups.get(name.as_str())?.iter().find(fits)?;
        // V8 says that a call is where its name is.
        let (line, column) = self.place(callee.span().end - 1);
        if group.kind == SinkKind::Unknown && self.outline.is_foreign(line) {
            return None;
        }
        let kind = serde_json::json!(group.kind);
        let mut is_listed = false;
        for operand in operands().take(group.operands.unwrap_or(1)).filter(|it| can_vary(it)) {
            let Span { start, end, .. } = operand.span();
            self.insertions
                .extend([(start, format!("{HOOK}({kind},{line},{column},")), (end, ")".into())]);
            let is_setting = last_name(operand).is_some_and(|it| it == it.to_uppercase());
            is_listed |=
                !is_setting && (operand.span() == arguments[0].span() || !is_options(operand));
        }
        if is_listed && group.kind.is_dangerous() {
            let call = if name == "()" { owner } else { name };
            self.outline.sinks.push((line, column, group.kind, call));
        }
        Some(())
    }
}

fn can_vary(operand: &Expression) -> bool {
    match operand.get_inner_expression() {
        Expression::TemplateLiteral(template) => !template.expressions.is_empty(),
        Expression::ArrayExpression(array) => {
            array.elements.iter().any(|it| it.as_expression().is_none_or(can_vary))
        }
        other => !other.is_literal() && !other.is_function(),
    }
}

fn is_options(operand: &Expression) -> bool {
    matches!(operand.get_inner_expression(), Expression::ObjectExpression(_))
}

impl<'a> Visit<'a> for Hooker<'_> {
    fn visit_call_expression(&mut self, it: &CallExpression<'a>) {
        self.call(&it.callee, &it.arguments);
        walk::walk_call_expression(self, it);
    }

    fn visit_new_expression(&mut self, it: &NewExpression<'a>) {
        self.call(&it.callee, &it.arguments);
        walk::walk_new_expression(self, it);
    }

    fn visit_function(&mut self, it: &Function<'a>, flags: oxc_syntax::scope::ScopeFlags) {
        let name = it.id.as_ref().map(|id| id.name.to_string());
        self.function(it.span, name, |hooker| walk::walk_function(hooker, it, flags));
    }

    fn visit_arrow_function_expression(&mut self, it: &ArrowFunctionExpression<'a>) {
        self.function(it.span, None, |hooker| walk::walk_arrow_function_expression(hooker, it));
    }

    fn visit_variable_declarator(&mut self, it: &VariableDeclarator<'a>) {
        self.name(it.id.get_identifier_name(), it.init.as_ref().map(GetSpan::span));
        walk::walk_variable_declarator(self, it);
    }

    fn visit_method_definition(&mut self, it: &MethodDefinition<'a>) {
        self.name(it.key.name(), Some(it.value.span));
        walk::walk_method_definition(self, it);
    }

    fn visit_object_property(&mut self, it: &ObjectProperty<'a>) {
        // As webpack names each file.
        if it.key.name().is_some_and(|key| key.contains("node_modules/")) {
            let lines = (self.place(it.span.start).0, self.place(it.span.end).0);
            let at = self.outline.foreign.partition_point(|part| part.0 < lines.0);
            if lines.0 < lines.1 && !self.outline.is_foreign(lines.0) {
                self.outline.foreign.insert(at, lines);
            }
        }
        self.name(it.key.name(), it.value.is_function().then(|| it.value.span()));
        walk::walk_object_property(self, it);
    }
}
