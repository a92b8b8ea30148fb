//! Opens a file for the server.

use std::fs::File;
use std::io::{Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use agentsan_evidence::confinement::{DenialKind, Need};
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::text::decoded;
use agentsan_sandbox::notification::Notification;
use agentsan_sandbox::parts::lock;
use agentsan_sandbox::resolution::Last;
use agentsan_sandbox::syscalls::{OpenFlags, PathArgument};
use agentsan_sanitizers::secret::decoys::{self, DECOY};
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create};
use rustix::io::Errno;

use super::files::{Files, Kind, Place, open_exactly};
use super::halt::{GOES_ON, Halt, Outcome, Try};
use super::policy::Access;
use super::shared::Watch;
use crate::grant::logins::without_logins;
use crate::programs::name;
use crate::walls::rights::Right;

const WRITING: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::TRUNC);
/// `open` ignores the bits that it does not know, and `openat2` refuses them.
const KNOWN_BITS: u32 = 0o37777703;

impl Watch {
    pub fn open(
        &self,
        call: &Notification,
        at: PathArgument,
        flags: OpenFlags,
        how: Try,
    ) -> Outcome {
        let (flags, mode) = match flags {
            OpenFlags::Argument(at) => (
                OFlags::from_bits_retain(call.arguments[at] as u32 & KNOWN_BITS),
                call.arguments[at + 1],
            ),
            _ => (OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, call.arguments[1]),
        };
        let is_exclusive = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let last = if is_exclusive || flags.contains(OFlags::NOFOLLOW) {
            Last::Name
        } else {
            Last::Followed
        };
        let named = call.named(at)?;
        let written = named.written().as_os_str().as_encoded_bytes();
        if written.is_empty() || flags.contains(OFlags::CREATE) && written.ends_with(b"/") {
            return GOES_ON;
        }
        let mut state = lock(&self.state);
        let files = &mut state.files;
        let place = files.locate(named, last);
        let creates = flags.contains(OFlags::CREATE) && !place.is_there();
        let (access, right) = match creates || flags.intersects(WRITING) {
            true => (Access::Write, Right::All),
            false => (Access::Read, Right::ReadAndRun),
        };
        // In the private home, the user's own file may be meant.
        if place.kind == Kind::Nameless
            || place.found.as_ref().is_err_and(|errno| *errno != Errno::NOENT)
            || place.kind != Kind::Private && files.kernel_allows(&place, right)
        {
            return GOES_ON;
        }
        if is_exclusive && place.is_there() {
            return Err(Errno::EXIST.into());
        }
        let file = match files.judge(&place, access, how) {
            Ok(()) if place.kind == Kind::Kernels || files.kernel_allows(&place, right) => {
                return GOES_ON;
            }
            Ok(()) => {
                self.note_write(files, &place, access);
                let mode = || self.masked(call, mode);
                match &place.found {
                    // Opening a pipe or a device may wait.
                    Ok(found) if !found.kind().is_file() && !found.kind().is_dir() => {
                        how.wait()?;
                        let path = agentsan_sandbox::parts::descriptor_path(&found.handle);
                        let flags = flags.difference(OFlags::CREATE | OFlags::NOFOLLOW);
                        let is_link = found.kind().is_symlink();
                        drop(state);
                        (!is_link).then_some(()).ok_or(Errno::LOOP)?;
                        rustix::fs::open(
                            path,
                            flags | OFlags::NOCTTY | OFlags::CLOEXEC,
                            Mode::empty(),
                        )?
                    }
                    _ => files.open(&place, flags, mode)?,
                }
            }
            Err(Halt::Denied(mut refusal)) if access == Access::Read => {
                let Some((text, is_told)) = files.copy_of(&place) else {
                    return Err(Halt::Denied(refusal));
                };
                if is_told {
                    refusal.denial.kind = DenialKind::Ordinary;
                    drop(state);
                    if self.appeal(refusal.denial, how)? {
                        return Err(Halt::Again);
                    }
                }
                in_memory(&text)?
            }
            Err(halt) => return Err(halt),
        };
        call.answer_with(file.as_fd(), flags.contains(OFlags::CLOEXEC))?;
        Ok(None)
    }

    pub fn note_write(&self, files: &Files, place: &Place, access: Access) {
        if access.is_write()
            && let Some((root, _)) =
                files.shares(&place.path).find(|(_, it)| it.writes && !it.is_own)
        {
            self.note_use(Need::Write(root.to_owned()));
        }
    }
}

impl Files {
    fn open(
        &mut self,
        place: &Place,
        flags: OFlags,
        mode: impl FnOnce() -> Mode,
    ) -> Result<OwnedFd, Halt> {
        match &place.found {
            Ok(found) if flags.contains(OFlags::TMPFILE) => {
                Ok(rustix::fs::openat(&found.handle, ".", flags | OFlags::CLOEXEC, mode())?)
            }
            Ok(found) if found.kind().is_dir() && flags.contains(OFlags::CREATE) => {
                Err(Errno::ISDIR.into())
            }
            Ok(found) => Ok(self.view.reopen(&found.handle, flags.difference(OFlags::CREATE))?),
            Err(errno) if !flags.contains(OFlags::CREATE) => Err((*errno).into()),
            // What has come there meanwhile was not judged.
            Err(_) => {
                match open_exactly(self.tree_of(place), &place.actual, flags | OFlags::EXCL, mode())
                {
                    Err(Errno::EXIST | Errno::LOOP) => Err(Halt::Again),
                    made => {
                        self.mount_again(&place.path);
                        Ok(made?)
                    }
                }
            }
        }
    }

    /// What stands in for a file of settings that has a secret, and whether that is a denial.
    fn copy_of(&self, place: &Place) -> Option<(String, bool)> {
        if let Some(text) = self.grant.copies.texts.get(&place.path) {
            return Some((text.clone(), false));
        }
        let file = name(&place.path);
        let mut known = PRODUCTS.installers.iter().flat_map(|it| &it.project_settings);
        // Without it, an installer would ask another registry.
        let is_installers = known.any(|it| Path::new(it) == Path::new(file));
        // Many a library loads it at each start, and stops if it is there and can't be read.
        let is_loaded = !self.is_in_call && (file.starts_with(".env") || file.ends_with(".env"));
        if place.kind != Kind::Given || !is_installers && !is_loaded {
            return None;
        }
        let content = self.content(place)?;
        if is_installers {
            return Some((without_logins(&decoded(&content)), false));
        }
        let masked = decoys::mask(file, &content)?.content;
        let text = decoded(&masked);
        Some((text.split_inclusive('\n').filter(|line| !line.contains(DECOY)).collect(), true))
    }
}

fn in_memory(text: &str) -> std::io::Result<OwnedFd> {
    let mut file = File::from(memfd_create("copy", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes()).and_then(|()| file.rewind())?;
    Ok(file.into())
}
