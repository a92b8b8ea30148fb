//! What a dynamically linked program of the host needs in order to start somewhere else.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Endianness, ReadCache};

use crate::supervisor::root::resolve_in;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<fs::File>>;

pub struct Linkage {
    program: PathBuf,
    /// As the program names it.
    pub loader: PathBuf,
    /// All that are loaded at its start, each by the name that it is looked for under.
    pub libraries: Vec<PathBuf>,
}

impl Linkage {
    /// `None` for a static program or a script. It runs the program's loader, as `ldd` does.
    pub fn of(program: &Path) -> io::Result<Option<Self>> {
        let Some(loader) = loader_of(program) else { return Ok(None) };
        let mut list = Command::new(&loader);
        list.arg("--list").arg(program).env_remove("LD_PRELOAD").stdin(Stdio::null());
        let libraries = String::from_utf8_lossy(&list.output()?.stdout)
            .lines()
            .filter_map(|line| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into()))
            .collect();
        Ok(Some(Self { program: program.to_owned(), loader, libraries }))
    }

    /// Whether the system under `root` has the loader and the libraries, with every symbol
    /// version that the program asks for.
    pub fn is_met_by(&self, root: &Path) -> bool {
        let there = |path: &Path| resolve_in(root, path).ok().filter(|path| path.is_file());
        let library = |name: &str| {
            let path = self.libraries.iter().chain([&self.loader]).find(|it| it.ends_with(name))?;
            there(path).or_else(|| there(&Path::new("/usr").join(path.strip_prefix("/").ok()?)))
        };
        let is_there =
            |path: &PathBuf| path.file_name().and_then(|name| library(name.to_str()?)).is_some();
        let is_new_enough = |(name, needed): &(String, Vec<String>)| {
            (library(name).and_then(|file| inspect(&file, defined_versions)))
                .is_some_and(|defined| needed.iter().all(|version| defined.contains(version)))
        };
        there(&self.loader).is_some()
            && self.libraries.iter().all(is_there)
            && inspect(&self.program, needed_versions).unwrap_or_default().iter().all(is_new_enough)
    }
}

fn inspect<T>(file: &Path, look: fn(&Elf) -> Option<T>) -> Option<T> {
    let cache = ReadCache::new(fs::File::open(file).ok()?);
    look(&Elf::parse(&cache).ok()?)
}

fn text(bytes: object::Result<&[u8]>) -> Option<String> {
    String::from_utf8(bytes.ok()?.to_vec()).ok()
}

/// `None` for a static program or a script.
pub fn loader_of(program: &Path) -> Option<PathBuf> {
    inspect(program, |elf| {
        (elf.elf_program_headers().iter())
            .find_map(|header| text(header.interpreter(elf.endian(), elf.data()).transpose()?))
            .map(PathBuf::from)
    })
}

/// Library → versions.
fn needed_versions(elf: &Elf) -> Option<Vec<(String, Vec<String>)>> {
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let (mut libraries, names) = sections.gnu_verneed(endian, elf.data()).ok()??;
    let names = sections.strings(endian, elf.data(), names).ok()?;
    let mut needed = Vec::new();
    while let Some((library, mut versions)) = libraries.next().ok()? {
        let versions = std::iter::from_fn(|| text(versions.next().ok()??.name(endian, names)));
        needed.push((text(library.file(endian, names))?, versions.collect()));
    }
    Some(needed)
}

fn defined_versions(elf: &Elf) -> Option<Vec<String>> {
    let (endian, sections) = (elf.endian(), elf.elf_section_table());
    let (mut versions, names) = sections.gnu_verdef(endian, elf.data()).ok()??;
    let names = sections.strings(endian, elf.data(), names).ok()?;
    let next = || text(versions.next().ok()??.1.next().ok()??.name(endian, names));
    Some(std::iter::from_fn(next).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_fits_its_own_system_and_not_one_whose_libraries_lack_its_versions() {
        let linkage = Linkage::of(&std::env::current_exe().unwrap()).unwrap().unwrap();
        assert!(linkage.is_met_by(Path::new("/")));
        let other = tempfile::tempdir().unwrap();
        for path in linkage.libraries.iter().chain([&linkage.loader]) {
            let path = resolve_in(other.path(), path).unwrap();
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::copy(&linkage.loader, path).unwrap();
        }
        assert!(!linkage.is_met_by(other.path()));
    }
}
