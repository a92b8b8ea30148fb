//! A host folder that is to be copied in, with its secrets left behind.

use std::collections::{BTreeMap, VecDeque};
use std::fs::{self, File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use agentsan_evidence::cores;
use agentsan_evidence::places::Place;
use agentsan_evidence::record::{Canary, CanaryKind};
use agentsan_evidence::world::{Node, Planted};
use agentsan_sandbox::host_identity;
use agentsan_sandbox::protocol::Mount;
use agentsan_sanitizers::secret::decoys;

use super::git;
use crate::error::{Error, cannot};

/// A copy is in memory, and each file takes a page of it at least.
const MOST_COPIED_BYTES: u64 = 256 << 20;
const PAGE: u64 = 4096;
const MOST_ENTRIES: usize = 1_000_000;

pub struct Tree {
    pub source: PathBuf,
    pub inside: PathBuf,
    /// By relative name, nearest first.
    pub entries: Vec<(PathBuf, Metadata)>,
    /// The files that have other content inside.
    pub replaced: BTreeMap<PathBuf, Vec<u8>>,
    pub canaries: Vec<Canary>,
    left_out: Vec<PathBuf>,
    read_at: SystemTime,
}

impl Tree {
    /// All of `source` as it is, but for the host paths in `left_out`.
    pub fn read(source: &Path, inside: &Path, left_out: &[&Path]) -> Result<Self, Error> {
        let (mut entries, read_at) = (Vec::new(), SystemTime::now());
        let mut folders = VecDeque::from([PathBuf::new()]);
        while let Some(folder) = folders.pop_front() {
            let path = source.join(&folder);
            let listing = fs::read_dir(&path).inspect_err(|cause| warn_of(&path, cause));
            let mut listing: Vec<_> = listing.into_iter().flatten().flatten().collect();
            listing.sort_by_key(fs::DirEntry::file_name);
            for entry in listing.iter().filter(|entry| !left_out.contains(&entry.path().as_path()))
            {
                // It may be gone by now.
                let Ok(metadata) = entry.metadata() else { continue };
                let name = folder.join(entry.file_name());
                if metadata.is_dir() {
                    folders.push_back(name.clone());
                }
                if metadata.is_dir() || metadata.is_file() || metadata.is_symlink() {
                    entries.push((name, metadata));
                }
            }
            if entries.len() > MOST_ENTRIES {
                return Err(cannot("copy in", source)("it holds more than a million files"));
            }
        }
        let left_out = left_out.iter().filter_map(|path| path.strip_prefix(source).ok());
        Ok(Self {
            source: source.to_owned(),
            inside: inside.to_owned(),
            entries,
            replaced: BTreeMap::new(),
            canaries: Vec::new(),
            read_at,
            left_out: left_out.map(Path::to_owned).collect(),
        })
    }

    pub fn with_canaries(self) -> Self {
        self.with_canaries_as("")
    }

    /// For a folder whose files' names mean something only after `prefix`.
    pub fn with_canaries_as(mut self, prefix: &str) -> Self {
        let masks = cores::map(&self.entries, |(name, metadata)| {
            let spelled = format!("{prefix}{}", name.display());
            let is_searched =
                metadata.len() <= decoys::MOST_BYTES || decoys::holds_settings(&spelled);
            if !metadata.is_file() || !is_searched || !decoys::may_hold_secrets(&spelled) {
                return None;
            }
            let mut content = Vec::with_capacity(metadata.len().min(MOST_COPIED_BYTES) as usize);
            // What we can't read, we can't copy in either.
            let _ = File::open(self.source.join(name))
                .and_then(|file| file.take(MOST_COPIED_BYTES).read_to_end(&mut content));
            let mask = decoys::mask(&spelled, &content)?;
            // The tests need it as it is, and the history that comes along has it anyway.
            let is_needed =
                Place::Tests.has(&spelled) && git::has_committed(&self.source, &spelled, &content);
            (!is_needed).then(|| (name.clone(), spelled, mask))
        });
        for (name, spelled, mask) in masks.into_iter().flatten() {
            let path = self.inside.join(&name).to_string_lossy().into_owned();
            let is_store = decoys::is_for_secrets(&spelled);
            let kind = if is_store { CanaryKind::Credential } else { CanaryKind::Embedded };
            self.canaries.extend(mask.decoys.iter().map(|(decoy, _)| Canary {
                path: path.clone(),
                secret: decoy.trim_start_matches("# ").into(),
                kind,
            }));
            self.replaced.insert(name, mask.content);
        }
        self
    }

    /// What the sandbox was given for a file, unless the user has changed it since. The name comes
    /// from inside.
    pub fn original(&self, name: &Path) -> Option<Box<dyn Read + '_>> {
        if let Some(content) = self.replaced.get(name) {
            return Some(Box::new(&content[..]));
        }
        let path = self.source.join(name);
        let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)))
            && !self.left_out.iter().any(|it| name.starts_with(it))
            && path.canonicalize().is_ok_and(|real| real == path);
        let about = path.metadata().ok().filter(|it| is_plain && it.is_file())?;
        let changed = Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32);
        let file = File::open(path).ok().filter(|_| UNIX_EPOCH + changed <= self.read_at)?;
        Some(Box::new(file))
    }

    /// The relative names of its files and links.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|(_, metadata)| !metadata.is_dir()).map(|(name, _)| &**name)
    }

    /// If it is too large to copy, shows it under a throwaway layer, and keeps for copying only
    /// files that the workload could not change there.
    pub fn layer_if_large(&mut self, mounts: &mut Vec<Mount>, planted: &mut Vec<Planted>) {
        let size = |metadata: &Metadata| metadata.len().max(PAGE);
        if self.entries.iter().map(|(_, it)| size(it)).sum::<u64>() <= MOST_COPIED_BYTES {
            return;
        }
        mounts.push(Mount { source: self.source.clone(), target: self.inside.clone() });
        let own = host_identity().ok();
        let (mut room, mut fixed) = (MOST_COPIED_BYTES, 0);
        self.entries.retain(|(name, metadata)| {
            let is_own = own == Some((metadata.uid(), metadata.gid()));
            if metadata.is_dir() && !is_own && name.to_str().is_some() {
                planted.push(Planted::new(self.inside.join(name), Node::Folder));
            }
            if self.replaced.contains_key(name) {
                return true;
            }
            if is_own || !metadata.is_file() {
                return false;
            }
            let fits = room.checked_sub(size(metadata)).map(|left| room = left).is_some();
            fixed += usize::from(!fits);
            fits
        });
        planted.extend(self.left_out.iter().map(|name| Planted::text(self.inside.join(name), "")));
        if fixed > 0 {
            tracing::warn!(
                "{} is past 256 MiB and is not the sandbox's user's own, so the agent can replace \
                 {fixed} of its files but not edit them",
                self.source.display()
            );
        }
    }
}

pub fn warn_of(path: &Path, cause: &std::io::Error) {
    tracing::warn!("{path:?} is left out of the sandbox: {cause}");
}
