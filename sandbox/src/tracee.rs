//! A thin, safe face on ptrace and on a stopped thread's memory.

use std::cell::Cell;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::Mode;

use crate::error::checked;

const PAGE: u64 = 4096;
const GET_SYSCALL_INFO: u32 = 0x420e;
/// The kernel's own bound on one argument of a program.
const MOST_STRING_BYTES: usize = 128 << 10;
const MOST_LIST_BYTES: usize = 4 << 20;

/// A traced thread, by its id.
#[derive(Clone, Copy)]
pub struct Tracee(pub i32);

/// `struct ptrace_syscall_info`, with its union as words.
#[repr(C)]
#[derive(Default)]
pub struct SyscallInfo {
    stage: u8,
    addresses: [u64; 2],
    /// At entry the call's number, and at exit its result.
    pub number_or_result: u64,
    pub arguments: [u64; 6],
    filter_data: u64,
}

impl SyscallInfo {
    pub fn is_at_exit(&self) -> bool {
        self.stage == libc::PTRACE_SYSCALL_INFO_EXIT
    }
}

pub(crate) const MOST_REGISTERS: usize = 64;
/// Indexes among the general registers.
pub(crate) const RESULT_REGISTER: usize = if cfg!(target_arch = "x86_64") { 10 } else { 0 };
const NUMBER_REGISTER: usize = if cfg!(target_arch = "x86_64") { 15 } else { 8 };

impl Tracee {
    pub(crate) fn request(self, request: u32, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: callers pass either plain numbers, or a pointer to memory of the request's size.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
            .map(drop)
    }

    /// Traces this process and all that it will start; they die if we do.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_EXITKILL;
        self.request(libc::PTRACE_SEIZE as _, 0, options as usize)
    }

    pub fn resume(self, signal: i32) -> io::Result<()> {
        self.request(libc::PTRACE_CONT as _, 0, signal as usize)
    }

    pub fn resume_until_result(self) -> io::Result<()> {
        self.request(libc::PTRACE_SYSCALL as _, 0, 0)
    }

    /// Leaves the thread stopped, as job control asked, until a SIGCONT.
    pub fn listen(self) -> io::Result<()> {
        self.request(libc::PTRACE_LISTEN as _, 0, 0)
    }

    pub fn event_message(self) -> io::Result<i32> {
        let mut message: libc::c_ulong = 0;
        self.request(libc::PTRACE_GETEVENTMSG as _, 0, (&raw mut message) as usize)?;
        Ok(message as i32)
    }

    pub fn syscall_info(self) -> io::Result<SyscallInfo> {
        let mut info = SyscallInfo::default();
        self.request(GET_SYSCALL_INFO, size_of_val(&info), (&raw mut info) as usize)?;
        Ok(info)
    }

    /// Has the thread stop before it next runs its own code.
    pub fn interrupt(self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT as _, 0, 0)
    }

    /// Gives `revise` the number and the result of the call that the thread is returning from, and
    /// sets the result that it gives back.
    pub fn revise_result(self, revise: impl FnOnce(u64, i64) -> Option<i64>) -> io::Result<()> {
        let mut registers = [0; MOST_REGISTERS];
        let count = self.exchange_registers(libc::PTRACE_GETREGSET as _, &mut registers)?;
        let result = revise(registers[NUMBER_REGISTER], registers[RESULT_REGISTER] as i64);
        let Some(result) = result else { return Ok(()) };
        registers[RESULT_REGISTER] = result as u64;
        self.exchange_registers(libc::PTRACE_SETREGSET as _, &mut registers[..count]).map(drop)
    }

    /// Gets or sets the general registers, and gives how many there are.
    pub(crate) fn exchange_registers(self, request: u32, all: &mut [u64]) -> io::Result<usize> {
        let mut set = libc::iovec { iov_len: size_of_val(all), iov_base: all.as_mut_ptr().cast() };
        self.request(request, libc::NT_PRSTATUS as usize, (&raw mut set) as usize)?;
        Ok(set.iov_len / size_of::<u64>())
    }

    pub fn make_succeed(self) -> io::Result<()> {
        self.revise_result(|_, _| Some(0))
    }

    /// The kernel's copy of the name by which the thread has just started a program.
    pub fn program_name(self) -> io::Result<OsString> {
        let vector = std::fs::read(format!("/proc/{}/auxv", self.0))?;
        let words: Vec<_> = vector.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        let entry = words.as_chunks().0.iter().find(|[key, _]| *key == libc::AT_EXECFN);
        self.read_string(entry.ok_or(io::ErrorKind::NotFound)?[1])
    }

    pub fn read(self, address: u64, into: &mut [u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: into.len() };
        // SAFETY: `local` describes `into`; the kernel checks `remote` against the other process.
        let count =
            checked(unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) } as i64)?;
        if count as usize == into.len() {
            Ok(())
        } else {
            Err(io::Error::from_raw_os_error(libc::EFAULT))
        }
    }

    /// What follows `label` on its line of the thread's status in `/proc`.
    pub fn status_field(self, label: &str) -> Option<String> {
        field_of(&std::fs::read(format!("/proc/{}/status", self.0)).ok()?, label)
    }

    pub fn process(self) -> Option<i32> {
        self.status_field("Tgid:")?.parse().ok()
    }

    /// Where its entry of this name in `/proc` leads, such as `fd/1`.
    pub fn link(self, name: impl Display) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/{}/{name}", self.0))
    }

    /// It is asked for at each new file, so the last thread's status is kept open.
    pub fn umask(self) -> Option<Mode> {
        thread_local!(static LAST: Cell<Option<(i32, File)>> = const { Cell::new(None) });
        // It is on the second line.
        let mut start = [0; 128];
        let mut read = |file: File| Some((file.read_at(&mut start, 0).ok()?, file));
        let kept = LAST.take().filter(|(id, _)| *id == self.0).and_then(|(_, file)| read(file));
        let (length, file) =
            kept.or_else(|| read(File::open(format!("/proc/{}/status", self.0)).ok()?))?;
        LAST.set(Some((self.0, file)));
        let mask = field_of(&start[..length], "Umask:")?;
        Some(Mode::from_raw_mode(u32::from_str_radix(&mask, 8).ok()?))
    }

    pub fn read_word(self, address: u64) -> io::Result<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word)?;
        Ok(u64::from_ne_bytes(word))
    }

    pub fn read_string(self, mut address: u64) -> io::Result<OsString> {
        let mut text = Vec::new();
        let mut chunk = [0; 256];
        while text.len() < MOST_STRING_BYTES {
            // Never across a page's end: the next page may not exist.
            let length = chunk.len().min((PAGE - address % PAGE) as usize);
            self.read(address, &mut chunk[..length])?;
            let end = chunk[..length].iter().position(|byte| *byte == 0);
            text.extend(&chunk[..end.unwrap_or(length)]);
            if end.is_some() {
                break;
            }
            address += length as u64;
        }
        Ok(OsString::from_vec(text))
    }

    /// Reads a null-terminated array of strings.
    pub fn read_strings(self, mut address: u64) -> io::Result<Vec<String>> {
        let (mut strings, mut bytes) = (Vec::new(), 0);
        while address != 0 && bytes < MOST_LIST_BYTES {
            let pointer @ 1.. = self.read_word(address)? else { break };
            let string = self.read_string(pointer)?;
            bytes += string.len() + 8;
            strings.push(string.to_string_lossy().into_owned());
            address += 8;
        }
        Ok(strings)
    }
}

fn field_of(status: &[u8], label: &str) -> Option<String> {
    let status = String::from_utf8_lossy(status);
    status.lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}

/// The next thread that has stopped or ended, and its wait status.
pub fn next_change() -> Option<(Tracee, i32)> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the kernel to write to.
    let thread = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG | libc::__WALL) };
    (thread > 0).then_some((Tracee(thread), status))
}
