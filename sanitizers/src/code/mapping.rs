//! Which arguments are whole programs or expressions.

use agentsan_evidence::Source;

use crate::mapping::field::Field;
use crate::role::Role;
use agentsan_evidence::words::Words;

const LANGUAGES: &str = "javascript, js, typescript, python, lua, ruby, applescript, playwright";

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    let is_run = || {
        field.description.suggests(LANGUAGES)
            || field.description.suggests("execute, executed, evaluate, evaluated, run")
            || field.tool.about.suggests("execute, executes, evaluate, evaluates, eval, run, runs")
    };
    // A country's code is no program.
    let is_code = field.is_just(Words("code"))
        || field.is(Words("code")) && field.is_qualified_by(Words("source python js javascript"))
        || field.is(Words("script snippet expression expr javascript js"))
        || field.is_just(Words("function")) && !field.description.objects("name");
    if !is_code || !is_run() {
        return None;
    }
    let is_shell = field.description.suggests("shell, bash") || field.tool.name.says("shell, bash");
    Some((if is_shell { Role::Command } else { Role::Code }, Source::Name))
}
