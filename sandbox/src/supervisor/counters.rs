//! Collects what instrumented code leaves: marks and hits in shared files, and the counters of
//! programs built with SanitizerCoverage.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

use object::{Object, ObjectSection, ObjectSegment, ReadCache};

use crate::protocol::{COUNTERS, COUNTERS_FILE, HITS_FILE, MARKS_FILE};

const MOST_NATIVE_COUNTERS: u64 = 16 << 20;
const MOST_LISTED_BYTES: u64 = 1 << 20;
static ZEROS: [u8; COUNTERS] = [0; COUNTERS];

/// Bytes that someone else marks, and that we read and clear.
struct Region {
    file: File,
    offset: u64,
    length: usize,
}

/// A file that someone else appends to.
struct List {
    file: File,
    taken: u64,
}

impl List {
    fn take(&mut self) -> io::Result<Vec<u8>> {
        let mut added = Vec::with_capacity(1 << 10);
        self.taken += Read::take(&self.file, MOST_LISTED_BYTES).read_to_end(&mut added)? as u64;
        if self.taken >= MOST_LISTED_BYTES {
            self.taken = 0;
            self.file.set_len(0).and_then(|()| self.file.rewind())?;
        }
        Ok(added)
    }
}

pub struct Counters {
    shared: Region,
    listed: List,
    hits: List,
    native: Vec<Region>,
    scratch: Vec<u8>,
    pub is_followed: bool,
}

impl Counters {
    pub fn new() -> io::Result<Self> {
        let create = |path| File::options().read(true).write(true).create_new(true).open(path);
        let list = |path| create(path).map(|file| List { file, taken: 0 });
        let file = create(COUNTERS_FILE)?;
        file.write_all_at(&[0; COUNTERS + 1], 0)?;
        let shared = Region { file, offset: 0, length: COUNTERS };
        Ok(Self {
            shared,
            listed: list(MARKS_FILE)?,
            hits: list(HITS_FILE)?,
            native: Vec::new(),
            scratch: vec![0; COUNTERS],
            is_followed: false,
        })
    }

    pub fn find_native(&mut self, pids: impl Iterator<Item = i32>) {
        self.native = pids.filter_map(native_region).collect();
    }

    pub fn has_native(&self) -> bool {
        !self.native.is_empty()
    }

    /// The marked points as little-endian `u16`s. A larger program's points wrap around.
    pub fn take(&mut self) -> Vec<u8> {
        let mut marked = self.take_listed().unwrap_or_default();
        for region in [&self.shared].into_iter().chain(&self.native) {
            for start in (0..region.length).step_by(COUNTERS) {
                let counters = &mut self.scratch[..COUNTERS.min(region.length - start)];
                let offset = region.offset + start as u64;
                // A process that has ended has no more to tell.
                if region.file.read_exact_at(counters, offset).is_err() {
                    break;
                }
                let before = marked.len();
                push_marked(counters, &mut marked);
                if marked.len() > before {
                    let _ = region.file.write_all_at(&ZEROS[..counters.len()], offset);
                }
            }
        }
        marked
    }

    pub fn take_hits(&mut self) -> Vec<u8> {
        let hits = self.hits.take().unwrap_or_default();
        if !hits.is_empty() {
            // A hook tells of each call once, until it sees this.
            let _ = self.shared.file.write_all_at(&[0], COUNTERS as u64);
        }
        hits
    }

    fn take_listed(&mut self) -> io::Result<Vec<u8>> {
        let listed = self.listed.take()?;
        // A call that writes twice lists a point twice.
        let mut points: Vec<_> =
            listed.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
        points.sort_unstable();
        points.dedup();
        Ok(points.into_iter().flat_map(u16::to_le_bytes).collect())
    }
}

fn push_marked(counters: &[u8], marked: &mut Vec<u8>) {
    const BLOCK: usize = 256;
    for (block, counters) in counters.chunks(BLOCK).enumerate() {
        if counters != &ZEROS[..counters.len()] {
            let hit = counters.iter().enumerate().filter(|(_, count)| **count != 0);
            marked
                .extend(hit.flat_map(|(index, _)| ((block * BLOCK + index) as u16).to_le_bytes()));
        }
    }
}

/// The compiler puts a program's counters in one section, so they need no runtime to be found.
fn native_region(pid: i32) -> Option<Region> {
    let program = format!("/proc/{pid}/exe");
    let cache = ReadCache::new(File::open(&program).ok()?);
    let elf = object::read::elf::ElfFile64::<object::Endianness, _>::parse(&cache).ok()?;
    let section = elf.section_by_name("__sancov_cntrs")?;
    let linked_at = elf.segments().map(|segment| segment.address()).min()?;

    let path = fs::read_link(&program).ok()?;
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).ok()?;
    let first = maps.lines().find(|line| path.to_str().is_some_and(|path| line.ends_with(path)))?;
    let loaded_at = u64::from_str_radix(first.split('-').next()?, 16).ok()?;
    Some(Region {
        file: File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()?,
        offset: loaded_at.checked_add(section.address().checked_sub(linked_at)?)?,
        length: section.size().min(MOST_NATIVE_COUNTERS) as usize,
    })
}
