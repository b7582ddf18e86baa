//! Per-thread storage, thread exit and waiting.

use crate::sync::{AcqRel, Acquire, AtomicU32};
use std::ffi::c_void;
// The flag belongs to the C library, so no model checker can stand in for it.
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

/// A function to run, with a value, when a thread that armed it ends. It may be armed again from
/// another library's thread destructor.
pub struct ExitHook {
    key: AtomicU32,
    run: unsafe extern "C" fn(*mut c_void),
}

const NO_KEY: u32 = u32::MAX;

impl ExitHook {
    pub const fn new(run: unsafe extern "C" fn(*mut c_void)) -> ExitHook {
        ExitHook { key: AtomicU32::new(NO_KEY), run }
    }

    /// Returns false if the system has no key or memory left.
    ///
    /// # Safety
    /// The hook's function must accept `value`, which is not null, when this thread ends.
    pub unsafe fn arm(&self, value: *mut c_void) -> bool {
        let mut key = self.key.load(Acquire);
        if key == NO_KEY {
            if libc::pthread_key_create(&mut key, Some(self.run)) != 0 {
                return false;
            }
            if let Err(winner) = self.key.compare_exchange(NO_KEY, key, AcqRel, Acquire) {
                libc::pthread_key_delete(key);
                key = winner;
            }
        }
        libc::pthread_setspecific(key, value) == 0
    }
}

static UNKNOWN: AtomicU8 = AtomicU8::new(0);
static SINGLE_THREADED: AtomicPtr<AtomicU8> = AtomicPtr::new((&raw const UNKNOWN).cast_mut());

/// Finds the flag that glibc, from 2.32, clears before the process gets its second thread.
pub fn watch_for_threads() {
    if let Some(flag) = super::find_symbol(c"__libc_single_threaded") {
        SINGLE_THREADED.store(flag.as_ptr().cast(), Relaxed);
    }
}

/// Whether the caller is known to be the only thread.
#[inline(always)]
pub fn is_single_threaded() -> bool {
    // SAFETY: either flag lasts as long as the process.
    unsafe { (*SINGLE_THREADED.load(Relaxed)).load(Relaxed) != 0 }
}

pub fn futex_wait(word: &AtomicU32, expected: u32) {
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word is readable, and there is no timeout to read.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, 0usize) };
}

pub fn futex_wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: waking touches no memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) };
}

pub use slot::{fast_slot, set_fast_slot};

/// One thread-local pointer, reached through a TLS descriptor. `thread_local!` calls
/// `__tls_get_addr`, which costs the fast paths their registers; initial-exec TLS would make
/// `dlopen` fail once other libraries have used up the static space.
#[cfg(all(target_arch = "x86_64", feature = "th-symbols"))]
mod slot {
    use std::arch::{asm, global_asm};

    global_asm!(
        ".pushsection .tbss,\"awT\",@nobits",
        ".p2align 3",
        ".globl thalloc_fast_slot",
        ".hidden thalloc_fast_slot",
        ".type thalloc_fast_slot,@object",
        "thalloc_fast_slot: .zero 8",
        ".size thalloc_fast_slot,8",
        ".popsection",
    );

    /// The slot's distance from the thread pointer.
    #[inline(always)]
    fn offset() -> isize {
        let offset;
        // SAFETY: the ABI's sequence for a descriptor call, which keeps the integer registers.
        // Before 2.40, glibc's resolver may change the vector registers, so they are given up.
        unsafe {
            asm!(
                "leaq thalloc_fast_slot@tlsdesc(%rip), %rax",
                "call *thalloc_fast_slot@tlscall(%rax)",
                out("rax") offset,
                out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _,
                out("xmm4") _, out("xmm5") _, out("xmm6") _, out("xmm7") _,
                out("xmm8") _, out("xmm9") _, out("xmm10") _, out("xmm11") _,
                out("xmm12") _, out("xmm13") _, out("xmm14") _, out("xmm15") _,
                options(att_syntax, pure, nomem),
            );
        }
        offset
    }

    #[inline(always)]
    pub fn fast_slot() -> *mut () {
        let value;
        // SAFETY: reads this thread's slot.
        unsafe {
            asm!("mov {}, fs:[{}]", lateout(reg) value, in(reg) offset(),
                options(pure, readonly, nostack, preserves_flags));
        }
        value
    }

    #[allow(clippy::not_unsafe_ptr_arg_deref)] // The pointer is only stored.
    pub fn set_fast_slot(value: *mut ()) {
        // SAFETY: writes this thread's slot.
        unsafe {
            asm!("mov fs:[{}], {}", in(reg) offset(), in(reg) value,
                options(nostack, preserves_flags));
        }
    }
}

#[cfg(not(all(target_arch = "x86_64", feature = "th-symbols")))]
mod slot {
    use std::cell::Cell;

    thread_local! {
        static SLOT: Cell<*mut ()> = const { Cell::new(std::ptr::null_mut()) };
    }

    #[inline(always)]
    pub fn fast_slot() -> *mut () {
        SLOT.get()
    }

    pub fn set_fast_slot(value: *mut ()) {
        SLOT.set(value);
    }
}
