//! Lets libFuzzer schedule a [`Fuzzer`]: its counters, its mutators, and its driver.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicU8, Ordering};

pub trait Fuzzer {
    /// The features that `input` has. libFuzzer keeps an input that has a new one.
    fn run(&mut self, input: &[u8]) -> Vec<u32>;

    /// An input of at most `most` bytes, made from `parent` and maybe a `mate`.
    fn mutate(&mut self, parent: &[u8], mate: Option<&[u8]>, seed: u32, most: usize) -> Vec<u8>;
}

struct Installed {
    fuzzer: Box<dyn Fuzzer>,
    /// libFuzzer reads and clears these between runs, on the one thread that also runs the fuzzer.
    counters: &'static [AtomicU8],
}

thread_local! {
    static INSTALLED: RefCell<Option<Installed>> = const { RefCell::new(None) };
}

type TestOneInput = extern "C" fn(*const u8, usize) -> c_int;

unsafe extern "C" {
    fn __sanitizer_cov_8bit_counters_init(start: *const AtomicU8, end: *const AtomicU8);
    fn __sanitizer_cov_pcs_init(start: *const [usize; 2], end: *const [usize; 2]);
    fn LLVMFuzzerMutate(data: *mut u8, size: usize, most: usize) -> usize;
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *mut *mut c_char,
        test: TestOneInput,
    ) -> c_int;
    safe fn _exit(code: c_int) -> !;
}

/// Hands libFuzzer a `fuzzer` whose features are numbers below `features`.
pub fn install(fuzzer: impl Fuzzer + 'static, features: usize) {
    // One more is for the feature that every input has.
    let counters: &[_] = Vec::from_iter((0..=features).map(|_| AtomicU8::new(0))).leak();
    // libFuzzer wants an address and flags for each counter. Ours have no address in this program.
    let addresses = vec![[0; 2]; counters.len()].leak().as_ptr_range();
    INSTALLED.set(Some(Installed { fuzzer: Box::new(fuzzer), counters }));
    let counters = counters.as_ptr_range();
    // SAFETY: both tables are never freed and equally long, and nothing writes to the addresses.
    unsafe {
        __sanitizer_cov_8bit_counters_init(counters.start, counters.end);
        __sanitizer_cov_pcs_init(addresses.start, addresses.end);
    }
    // libFuzzer refers to its mutators weakly, which would not keep them in the program.
    std::hint::black_box((
        LLVMFuzzerCustomMutator as *const (),
        LLVMFuzzerCustomCrossOver as *const (),
    ));
}

/// Runs libFuzzer's loop, which ends by exiting the process.
pub fn drive(flags: impl IntoIterator<Item = Vec<u8>>) -> ! {
    extern "C" fn test(data: *const u8, size: usize) -> c_int {
        // SAFETY: libFuzzer passes `size` readable bytes.
        run(unsafe { std::slice::from_raw_parts(data, size) });
        0
    }
    let words = [b"agentsan".to_vec()].into_iter().chain(flags);
    let mut words: Vec<*mut c_char> =
        words.filter_map(|word| CString::new(word).ok()).map(CString::into_raw).collect();
    let mut count = words.len() as c_int;
    words.push(std::ptr::null_mut());
    // SAFETY: `words` is `count` C strings and a null, and outlives the call.
    std::process::exit(unsafe { LLVMFuzzerRunDriver(&mut count, &mut words.as_mut_ptr(), test) })
}

/// Ends the process. libFuzzer would take a plain `exit` for a fault of the current input.
pub fn leave(code: i32) -> ! {
    _exit(code)
}

pub fn run(input: &[u8]) {
    INSTALLED.with_borrow_mut(|installed| {
        let Installed { fuzzer, counters } =
            installed.as_mut().expect("a fuzzer is installed before libFuzzer starts");
        let reached = fuzzer.run(input).into_iter().filter_map(|it| counters.get(it as usize));
        // libFuzzer gives up if no input at all has a feature.
        reached.chain(counters.last()).for_each(|counter| counter.store(1, Ordering::Relaxed));
    });
}

/// `None` in a program that links this crate, and so gets our mutators, but fuzzes no server.
fn mutate(parent: &[u8], mate: Option<&[u8]>, seed: u32, most: usize) -> Option<Vec<u8>> {
    INSTALLED.with_borrow_mut(|it| Some(it.as_mut()?.fuzzer.mutate(parent, mate, seed, most)))
}

/// # Safety
/// `out` must have room for `most` bytes.
unsafe fn deliver(input: &[u8], out: *mut u8, most: usize) -> usize {
    // To libFuzzer no bytes means "try again, your own way", and its own way is not JSON.
    let bytes = if input.is_empty() { b" " } else { input };
    let length = bytes.len().min(most);
    // SAFETY: the caller's promise, and `input` is our own memory.
    unsafe { out.copy_from_nonoverlapping(bytes.as_ptr(), length) };
    length
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomMutator(
    data: *mut u8,
    size: usize,
    most: usize,
    seed: u32,
) -> usize {
    // SAFETY: libFuzzer passes `size` readable bytes, in a buffer that holds at least `most`.
    unsafe {
        match mutate(std::slice::from_raw_parts(data, size), None, seed, most) {
            Some(input) => deliver(&input, data, most),
            None => LLVMFuzzerMutate(data, size, most),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerCustomCrossOver(
    parent: *const u8,
    parent_size: usize,
    mate: *const u8,
    mate_size: usize,
    out: *mut u8,
    most: usize,
    seed: u32,
) -> usize {
    // SAFETY: libFuzzer passes two readable inputs of these sizes, and a buffer of `most` bytes.
    unsafe {
        let (parent, mate) = (
            std::slice::from_raw_parts(parent, parent_size),
            std::slice::from_raw_parts(mate, mate_size),
        );
        mutate(parent, Some(mate), seed, most).map_or(0, |input| deliver(&input, out, most))
    }
}

/// cargo-fuzz instruments this program too, and its edges would drown the server's. This wipes its
/// counters and pins its stack depth, which libFuzzer also counts as coverage.
#[cfg(fuzzing)]
#[inline(always)]
pub fn forget_own_coverage() {
    let (start, end): (*mut u8, *mut u8);
    // SAFETY: the linker brackets the counters with these symbols, and the depth is a thread-local
    // word of libFuzzer's. An `extern static` for the section would break the table of addresses.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "lea {start}, [rip + __start___sancov_cntrs]",
            "lea {end}, [rip + __stop___sancov_cntrs]",
            "mov {depth}, qword ptr [rip + __sancov_lowest_stack@GOTTPOFF]",
            "mov qword ptr fs:[{depth}], 0",
            start = out(reg) start, end = out(reg) end, depth = out(reg) _,
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "adrp {start}, __start___sancov_cntrs",
            "add {start}, {start}, :lo12:__start___sancov_cntrs",
            "adrp {end}, __stop___sancov_cntrs",
            "add {end}, {end}, :lo12:__stop___sancov_cntrs",
            "adrp {depth}, :gottprel:__sancov_lowest_stack",
            "ldr {depth}, [{depth}, :gottprel_lo12:__sancov_lowest_stack]",
            "mrs {thread}, tpidr_el0",
            "str xzr, [{thread}, {depth}]",
            start = out(reg) start, end = out(reg) end, depth = out(reg) _, thread = out(reg) _,
        );
        start.write_bytes(0, end.addr() - start.addr());
    }
}

#[cfg(not(fuzzing))]
pub fn forget_own_coverage() {}
