//! Has a thread that waits for our answer make other system calls than its own.

use std::io;

use rustix::io::Errno;

use crate::error::checked;
use crate::notification::{Answer, Notification};
use crate::tracee::{MOST_REGISTERS, RESULT_REGISTER, Tracee};

const IS_X86: bool = cfg!(target_arch = "x86_64");
/// Indexes among the general registers, as a call's instruction reads them.
const NUMBER: usize = if IS_X86 { 10 } else { 8 };
const ARGUMENTS: [usize; 6] = if IS_X86 { [14, 13, 12, 7, 9, 8] } else { [0, 1, 2, 3, 4, 5] };
const INSTRUCTION: usize = if IS_X86 { 16 } else { 32 };
const INSTRUCTION_BYTES: u64 = if IS_X86 { 2 } else { 4 };
const GET_SIGNAL_MASK: u32 = 0x420a;
const SET_SIGNAL_MASK: u32 = 0x420b;

/// Traces the thread, so it stays on the thread of ours that began it. Dropped unfinished, it lets
/// the thread's own call fail.
pub struct Detour {
    thread: Tracee,
    /// With which the thread will go on.
    registers: Vec<u64>,
    signal_mask: Option<u64>,
    /// Of the instruction that makes a call.
    address: u64,
}

impl Detour {
    pub fn begin(call: &Notification) -> io::Result<Self> {
        let thread = call.thread;
        call.is_waiting().then_some(()).ok_or(Errno::SRCH)?;
        thread.request(libc::PTRACE_SEIZE as _, 0, libc::PTRACE_O_TRACESYSGOOD as usize)?;
        let address = call.address - INSTRUCTION_BYTES;
        let mut detour = Self { thread, registers: Vec::new(), signal_mask: None, address };
        thread.interrupt()?;
        call.answer(Answer::Fail(Errno::ACCESS));
        detour.wait()?;

        let (mut registers, mut mask, all) = (vec![0; MOST_REGISTERS], 0u64, u64::MAX);
        let count = thread.exchange_registers(libc::PTRACE_GETREGSET as _, &mut registers)?;
        registers.truncate(count);
        // Before Linux 5.19, our interruption came before our answer.
        registers[INSTRUCTION] = call.address;
        registers[RESULT_REGISTER] = -i64::from(libc::EACCES) as u64;
        detour.registers = registers;
        // A handler's calls would be taken for ours.
        thread.request(GET_SIGNAL_MASK, size_of::<u64>(), (&raw mut mask) as usize)?;
        thread.request(SET_SIGNAL_MASK, size_of::<u64>(), (&raw const all) as usize)?;
        detour.signal_mask = Some(mask);
        Ok(detour)
    }

    /// Gives the call's result.
    pub fn make(&mut self, number: libc::c_long, arguments: [u64; 6]) -> io::Result<u64> {
        let mut registers = self.before(number, arguments);
        self.thread.exchange_registers(libc::PTRACE_SETREGSET as _, &mut registers)?;
        loop {
            self.thread.resume_until_result()?;
            if self.wait()? != libc::SIGTRAP | 0x80 {
                continue;
            }
            match self.thread.syscall_info()? {
                info if !info.is_at_exit() => {}
                info => match info.number_or_result as i64 {
                    errno @ -4095..0 => return Err(io::Error::from_raw_os_error(-errno as i32)),
                    result => return Ok(result as u64),
                },
            }
        }
    }

    /// Gives the thread new memory, which `fill` makes the content of from its address.
    pub fn allocate(
        &mut self,
        length: usize,
        fill: impl FnOnce(u64) -> Vec<u8>,
    ) -> io::Result<u64> {
        let rights = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let kind = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let address = self.make(libc::SYS_mmap, [0, length as u64, rights, kind, u64::MAX, 0])?;
        let mut bytes = fill(address);
        let local = libc::iovec { iov_len: bytes.len(), iov_base: bytes.as_mut_ptr().cast() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: `local` describes `bytes`; the kernel checks `remote` against the other process.
        checked(unsafe { libc::process_vm_writev(self.thread.0, &local, 1, &remote, 1, 0) } as i64)?;
        Ok(address)
    }

    /// Lets the thread go on with this call, whose result it takes for that of its own.
    pub fn finish(mut self, number: libc::c_long, arguments: [u64; 6]) {
        self.registers = self.before(number, arguments);
    }

    fn before(&self, number: libc::c_long, arguments: [u64; 6]) -> Vec<u64> {
        let mut registers = self.registers.clone();
        registers[INSTRUCTION] = self.address;
        registers[NUMBER] = number as u64;
        ARGUMENTS.into_iter().zip(arguments).for_each(|(at, value)| registers[at] = value);
        registers
    }

    /// Gives the signal of the next stop.
    fn wait(&self) -> io::Result<i32> {
        let mut status = 0;
        loop {
            // SAFETY: `status` is a valid place for the kernel to write to.
            match checked(unsafe { libc::waitpid(self.thread.0, &mut status, libc::__WALL) }) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Ok(_) if libc::WIFSTOPPED(status) => return Ok(libc::WSTOPSIG(status)),
                ended => return ended.and(Err(Errno::SRCH.into())),
            }
        }
    }
}

impl Drop for Detour {
    /// These fail only if the thread has ended.
    fn drop(&mut self) {
        if !self.registers.is_empty() {
            let _ =
                self.thread.exchange_registers(libc::PTRACE_SETREGSET as _, &mut self.registers);
        }
        if let Some(mask) = self.signal_mask {
            let _ =
                self.thread.request(SET_SIGNAL_MASK, size_of::<u64>(), (&raw const mask) as usize);
        }
        let _ = self.thread.request(libc::PTRACE_DETACH as _, 0, 0);
    }
}
