//! Prepares the folders of the store that stand for the home and for `/tmp`.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::digest;
use agentsan_sandbox::parts::{During, open_path};
use agentsan_sandbox::tree::entries;
use rustix::fs::{FileType, Mode, Stat};

use super::beneath::{PLACEHOLDER_FILE, link_beneath, make_folders, set_aside, write_beneath};
use super::tier::Tier;
use crate::grant::Grant;
use crate::grant::areas::Area;
use crate::grant::home::is_hidden;

pub fn fill(grant: &Grant, tier: Tier) -> io::Result<()> {
    let top = open_path(&make(grant.private_home())?)?;
    let within = |path: &'_ Path| path.strip_prefix(&grant.home.path).ok().map(Path::to_owned);
    let own = grant.areas.0.iter().filter(|(_, area)| matches!(area, Area::Private | Area::Cache));
    for folder in own.filter_map(|(path, _)| within(path)) {
        make_folders(&top, &folder).during("fill the private home")?;
    }
    let is_copied = |path: &Path| match tier {
        Tier::Namespaces => !grant.areas.show(path),
        Tier::Landlock => !is_linked(grant, path),
    };
    for (path, text) in grant.copies.texts.iter().filter(|(path, _)| is_copied(path)) {
        let Some(name) = within(path) else { continue };
        write_beneath(&top, &name, text.as_bytes())
            .during(format_args!("copy {}", path.display()))?;
    }
    if tier == Tier::Landlock {
        let whole = entries(&grant.home.path).filter(|_| grant.areas.show(&grant.home.path));
        let links =
            grant.links.keys().filter(|it| grant.areas.show(&crate::grant::areas::real(it)));
        for place in
            grant.areas.0.keys().chain(links).cloned().chain(whole.filter(|it| !is_hidden(it)))
        {
            link(grant, &place).during("fill the private home")?;
        }
    }
    Ok(())
}

/// Under Landlock the private home has another path, so a link makes `~` lead to what is shown of
/// the real one.
pub fn link(grant: &Grant, place: &Path) -> io::Result<()> {
    let Ok(name) = place.strip_prefix(&grant.home.path) else { return Ok(()) };
    let is_shown = is_linked(grant, place) || grant.links.contains_key(place);
    if name.file_name().is_none()
        || !is_shown
        || place.parent().is_some_and(|it| is_linked(grant, it))
    {
        return Ok(());
    }
    let top = open_path(&grant.private_home())?;
    if grant.areas.is_readable(place) || grant.shares().any(|(it, _)| it == place) {
        set_aside(&top, name)?;
    }
    link_beneath(&top, name, place)
}

/// Whether `~` leads to the real `path` under Landlock. Where the whole home is given, programs
/// still keep their own things in the private one.
pub fn is_linked(grant: &Grant, path: &Path) -> bool {
    let home = &grant.home;
    let is_inner = grant.areas.holding(path).is_some_and(|(top, _)| !home.path.starts_with(top));
    grant.areas.show(path) && path != home.path && (is_inner || !home.is_for_programs(path))
}

/// For `$TMPDIR` under Landlock. It is a link, if one can be had: a socket's path must fit in 108
/// bytes, and programs put theirs there.
pub fn temporary_folder(grant: &Grant) -> io::Result<PathBuf> {
    let folder = make(grant.store.join("tmp"))?;
    let name = digest(folder.as_os_str().as_encoded_bytes());
    let link = PathBuf::from(format!("/tmp/agentsan-{}", &name[..12]));
    // It fails if an earlier start has made it, or someone else.
    let _ = symlink(&folder, &link);
    let is_ours =
        link.symlink_metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
    Ok(if is_ours && link.read_link().is_ok_and(|it| it == folder) { link } else { folder })
}

/// Whether it was made only to mount on, or to lead to a mount.
pub fn is_placeholder(status: &Stat) -> bool {
    let mode = Mode::from_raw_mode(status.st_mode);
    match FileType::from_raw_mode(status.st_mode) {
        FileType::Directory => mode.contains(Mode::SVTX) && !mode.contains(Mode::WOTH),
        FileType::RegularFile => status.st_size == 0 && mode == PLACEHOLDER_FILE,
        _ => false,
    }
}

fn make(folder: PathBuf) -> io::Result<PathBuf> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    made.during(format_args!("make {}", folder.display())).map(|()| folder)
}
