//! What the guest starts from: this program, its libraries, the kernel's modules, and the spec.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, memfd_create};

use super::guest::{LIBRARIES, MODULES, SPEC};
use crate::error::During;
use crate::libraries::Linkage;
use crate::protocol::Spec;

/// The file is in memory, and a child inherits it.
pub fn build(modules: &[PathBuf], spec: &Spec) -> io::Result<File> {
    let file = File::from(memfd_create("initramfs", MemfdFlags::empty())?);
    let mut archive = Archive { file, folders: BTreeSet::new() };
    let program = std::env::current_exe()?;
    archive.copy(&program, Path::new("/init"))?;
    if let Some(Linkage { loader, libraries, .. }) = Linkage::of(&program)? {
        archive.copy(&loader, &loader)?;
        for library in &libraries {
            archive.copy(
                library,
                &Path::new(LIBRARIES).join(library.file_name().unwrap_or_default()),
            )?;
        }
    }
    archive.add_folder(Path::new(MODULES))?;
    for (order, module) in modules.iter().enumerate() {
        let name = module.file_name().unwrap_or_default().to_string_lossy();
        archive.copy(module, &Path::new(MODULES).join(format!("{order}-{name}")))?;
    }
    let spec = serde_json::to_vec(spec)?;
    archive.add(Path::new(SPEC), libc::S_IFREG, spec.len() as u64, &spec[..])?;
    cpio::newc::trailer(archive.file)
}

/// cpio's "new ASCII" format, the one that the kernel unpacks.
struct Archive {
    file: File,
    folders: BTreeSet<PathBuf>,
}

impl Archive {
    fn copy(&mut self, source: &Path, path: &Path) -> io::Result<()> {
        self.add_folder(path.parent().unwrap_or(path))?;
        File::open(source)
            .and_then(|file| self.add(path, libc::S_IFREG, fs::metadata(source)?.len(), file))
            .during(format_args!("pack {} for the guest", source.display()))
    }

    fn add_folder(&mut self, folder: &Path) -> io::Result<()> {
        match folder.parent() {
            Some(parent) if self.folders.insert(folder.to_owned()) => {
                self.add_folder(parent)?;
                self.add(folder, libc::S_IFDIR, 0, io::empty())
            }
            _ => Ok(()),
        }
    }

    fn add(&mut self, path: &Path, kind: u32, size: u64, content: impl Read) -> io::Result<()> {
        let name = path.strip_prefix("/").unwrap_or(path).to_string_lossy();
        let header = cpio::NewcBuilder::new(&name).mode(kind | 0o755);
        let mut entry = header.write(&self.file, size.try_into().map_err(io::Error::other)?);
        io::copy(&mut content.take(size), &mut entry)?;
        entry.finish().map(drop)
    }
}
