//! Puts the proxy in front of a server that the client starts, and takes it away again.

use std::path::Path;

use crate::edit::{Editor, list, quoted};
use crate::entry::{Entry, Launch, Refusal};
use crate::guard::Guard;
use crate::tree::Value;

/// Keys that make the client start the command where agentsan or its state is not.
const RUNS_ELSEWHERE: [&str; 4] =
    ["sandboxEnabled", "remote", "experimental_environment", "environment_id"];

pub(crate) fn wrap(
    editor: &mut Editor,
    entry: &Entry,
    launch: &Launch,
    guard: &Guard,
) -> Result<(), Refusal> {
    check(entry, launch)?;
    let mut front = guard.literals(entry.name);
    front.extend(guard.confining(entry, None));
    front.push(quoted("--"));
    if launch.command.node.list().is_some() {
        editor.prepend(&launch.command.node, &front);
        return Ok(());
    }
    front.push(editor.literal(&launch.command.node));
    editor.replace(&launch.command.node, front.remove(0));
    match launch.args {
        Some(args) => editor.prepend(&args.node, &front),
        None => editor.add_after(launch.table, launch.command, "args", &list(&front)),
    }
    Ok(())
}

fn check(entry: &Entry, launch: &Launch) -> Result<(), Refusal> {
    if entry.url().is_some() {
        return Err("it has both a command and a URL; remove the one that is not used".into());
    }
    for member in entry.table.members() {
        let off = matches!(member.node.value, Value::Flag(false));
        if RUNS_ELSEWHERE.contains(&&*member.key) && !off && member.node.text() != Some("local") {
            return Err(format!("`{}` makes it run where agentsan may not be", member.key));
        }
    }
    // Some clients split a command at its spaces or hand it to a shell; the proxy does neither.
    if let Some((first, _)) = launch.program().split_once(char::is_whitespace)
        && !Path::new(launch.program()).is_file()
        && (!first.contains(['/', '\\']) || first.starts_with('"') || Path::new(first).is_file())
    {
        return Err("its `command` is a whole command line; move the arguments to `args`".into());
    }
    Ok(())
}

pub(crate) fn unwrap(editor: &mut Editor, launch: &Launch) -> Result<(), Refusal> {
    let program_at = launch.own_words().len() + 1;
    let program = launch.words.get(program_at).ok_or("it names no server after `--`")?;
    if let Some(args) = launch.args {
        editor.replace(&launch.command.node, editor.literal(program));
        editor.remove_front(launch.table, args, program_at);
    } else {
        editor.remove_front(launch.table, launch.command, program_at);
    }
    Ok(())
}

/// Brings an entry that is guarded already up to date, and keeps the flags that the user added.
pub(crate) fn refresh(
    editor: &mut Editor,
    entry: &Entry,
    launch: &Launch,
    proxy_at: usize,
    guard: &Guard,
) {
    if is_gone(launch.program()) {
        editor.replace(launch.words[0], quoted(&guard.program));
    }
    let confining = guard.confining(entry, Some(launch));
    if let Some(dashes) = launch.words.get(launch.own_words().len())
        && !confining.is_empty()
    {
        editor.insert_before(dashes, &confining);
    }
    for (flag, wanted) in guard.flags() {
        match (launch.values(flag).pop(), launch.words.get(proxy_at + 1)) {
            (Some((value, word)), _) if flag == "--mode" && value != wanted => {
                let joined = word.text() != Some(value);
                editor.replace(
                    word,
                    quoted(&if joined { format!("{flag}={wanted}") } else { wanted }),
                );
            }
            (None, Some(next)) => editor.insert_before(next, &[quoted(flag), quoted(&wanted)]),
            _ => {}
        }
    }
}

pub(crate) fn is_gone(program: &str) -> bool {
    Path::new(program).is_absolute()
        && !program.contains(['$', '{'])
        && !Path::new(program).exists()
}
