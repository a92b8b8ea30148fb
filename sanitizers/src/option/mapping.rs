//! Which arguments are meant to hold flags.

use agentsan_evidence::Source;

use crate::mapping::field::Field;
use crate::role::Role;
use agentsan_evidence::words::Words;

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    let is_about_commands = || {
        field.description.suggests("command, cli, flags, program, process")
            || field.tool.arguments.says("command, cmd, program, executable")
            || field.tool.about.suggests("command, cli, program")
    };
    let holds_words = field.is(Words("argv"))
        || field.is(Words("arg argument flag option")) && is_about_commands()
        || field.in_array && field.is_just(Words("command cmd")) && !field.name[0].ends_with('s');
    holds_words.then_some((Role::CommandArgument, Source::Name))
}
