//! Makes a plan's new files apart, and works out the swaps that put them in place.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use agentsan_analysis::and_above;

use crate::edit::{Edit, Wanted};
use crate::error::Error;
use crate::journal::Work;
use crate::mark::Mark;
use crate::present::is_behind_a_link;
use crate::swap::Swap;
use crate::system::{link, set_mode};

/// `folder` is made in the workspace, since a rename can't leave its file system. Each file has its
/// own path there, so that a person can find it, and a file of secrets is known as one.
pub fn stage(
    workspace: &Path,
    folder: &str,
    edits: &[Edit],
    go_on: impl Fn() -> Result<(), Error>,
) -> Result<Work, Error> {
    let unwritable = |name: &str| {
        let path = workspace.join(name);
        move |cause| Error::Unwritable { path, cause }
    };
    let slot = |name: &str| format!("{folder}/files/{name}");
    make_private(&workspace.join(folder)).map_err(unwritable(folder))?;
    let mut outermost_first = Vec::from_iter(edits);
    outermost_first.sort_by_key(|edit| edit.name.matches('/').count());
    // A folder that comes or goes is swapped whole, so none of these lies in another.
    let (mut olds, mut work) = (BTreeMap::<&str, Mark>::new(), Work::default());
    for edit in outermost_first {
        go_on()?;
        let name = edit.name.as_str();
        let is_covered = and_above(name).any(|it| olds.contains_key(it));
        match edit.wanted {
            Wanted::Nothing if is_covered => continue,
            _ if is_covered => {}
            Wanted::Nothing if edit.was_folder => {
                work.emptied.insert(0, name.to_owned());
                continue;
            }
            Wanted::Folder(mode) if edit.was_folder => {
                work.modes.insert(name.to_owned(), mode);
                continue;
            }
            _ if edit.was_folder => {
                olds.insert(name, all_removed(workspace, name, edits).map_err(unwritable(name))?);
            }
            _ => {
                let is_missing = |it: &&str| workspace.join(it).symlink_metadata().is_err();
                match and_above(name).skip(1).take_while(is_missing).last() {
                    Some(above) => olds.insert(above, Mark::Nothing),
                    None => olds.insert(name, edit.found.clone()),
                };
            }
        }
        prepare(&edit.wanted, workspace, &slot(name)).map_err(unwritable(name))?;
    }
    for (number, (name, old)) in olds.into_iter().enumerate() {
        let (slot, spare) = (slot(name), format!("{folder}/spare-{number}"));
        let new = Mark::at(workspace, &slot);
        if new == Mark::Other {
            return Err(unwritable(name)(io::Error::other("it can't be read back")));
        }
        work.swaps.push(Swap { name: name.to_owned(), slot, spare, old, new });
    }
    // A file that the run moved gets its new name before it loses the old.
    work.swaps.sort_by_key(|swap| (swap.new == Mark::Nothing, swap.old != Mark::Nothing));
    Ok(work)
}

fn make_private(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    set_mode(folder, 0o700)?;
    // A kill leaves it there until the next `apply`, and it must not be committed meanwhile.
    fs::write(folder.join(".gitignore"), "*\n")
}

/// The mark of a folder that a file replaces, which must hold nothing but what the plan removes.
fn all_removed(workspace: &Path, name: &str, edits: &[Edit]) -> io::Result<Mark> {
    let below = edits.iter().filter_map(|edit| {
        let rest = edit.name.strip_prefix(name)?.strip_prefix('/')?;
        Some((rest.into(), edit.found.clone()))
    });
    let expected = Mark::of_folder(&below.collect());
    let is_all = Mark::at(workspace, name) == expected;
    if is_all { Ok(expected) } else { Err(ErrorKind::DirectoryNotEmpty.into()) }
}

/// Nothing is written through a link or over a file, which two spellings of one name could cause.
fn prepare(wanted: &Wanted, workspace: &Path, slot: &str) -> io::Result<()> {
    if is_behind_a_link(workspace, slot) {
        return Err(io::Error::other("a link is on the way to it"));
    }
    let path = &workspace.join(slot);
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match wanted {
        Wanted::Nothing => Ok(()),
        Wanted::Link(target) => link(target, path),
        Wanted::Folder(mode) => fs::create_dir(path).and_then(|()| set_mode(path, *mode)),
        Wanted::Copy(source, mode) => {
            io::copy(&mut File::open(source)?, &mut File::create_new(path)?)?;
            set_mode(path, *mode)
        }
        Wanted::File(content, mode) => {
            File::create_new(path)?.write_all(content).and_then(|()| set_mode(path, *mode))
        }
    }
}
