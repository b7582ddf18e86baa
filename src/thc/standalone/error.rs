//! Failures. Their text waits in a per-thread buffer, so that cleaning up cannot replace it.

use crate::caching::api::{_THError, Status, TH_OK, th_last_error};
use crate::host::{_THArgCheck, th_alloc};
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::fmt;
use std::io::Write;

#[derive(Clone, Copy)]
pub enum Failure {
    Error,
    Argument(c_int),
    /// One of TH's functions has called the handler, and that has returned.
    Reported,
}

pub type Outcome<T = ()> = Result<T, Failure>;

const INITIALIZATION: c_int = 3;

thread_local! {
    static MESSAGE: Cell<[u8; 512]> = const { Cell::new([0; _]) };
}

impl Failure {
    #[cold]
    pub fn because<T>(self, message: fmt::Arguments<'_>) -> Outcome<T> {
        let mut text = [0; 512];
        // A message that is too long is cut short.
        let _ = (&mut text[..511]).write_fmt(message);
        MESSAGE.set(text);
        Err(self)
    }
}

/// `refuse!("text")` is for the error handler, and `refuse!(2 => "text")` blames an argument.
macro_rules! refuse {
    ($argument:expr => $($message:tt)+) => {
        $crate::error::Failure::Argument($argument).because(format_args!($($message)+))
    };
    ($($message:tt)+) => { $crate::error::Failure::Error.because(format_args!($($message)+)) };
}
pub(crate) use refuse;

pub fn last_native_error() -> &'static str {
    // SAFETY: it is a C string, and is used before the next call into libthalloc.
    unsafe { CStr::from_ptr(th_last_error()) }.to_str().unwrap_or_default()
}

pub fn native(status: Status) -> Outcome {
    if status == TH_OK { Ok(()) } else { refuse!("{}", last_native_error()) }
}

fn meaning(code: c_int) -> &'static str {
    match code {
        2 => "out of memory",
        INITIALIZATION => "initialization error",
        17 => "invalid device pointer",
        _ => "see cudaError_t",
    }
}

/// A `cudaError_t`, in THC's words and then `detail`.
pub fn runtime(code: c_int, detail: fmt::Arguments<'_>) -> Outcome {
    if code == 0 {
        return Ok(());
    }
    refuse!("cuda runtime error ({code}) : {}{detail}", meaning(code))
}

/// Prints a `cudaError_t` that is not success, as THC does, and calls no handler.
///
/// # Safety
/// `file` is null or a C string.
pub unsafe fn warn(code: c_int, file: *const c_char, line: c_int) {
    if code != 0 {
        let file = if file.is_null() { c"" } else { CStr::from_ptr(file) };
        let (file, text) = (file.to_str().unwrap_or_default(), meaning(code));
        let _ = writeln!(
            std::io::stderr(),
            "THCudaCheckWarn FAIL file={file} line={line} error={code} : {text}"
        );
    }
}

/// Room for `count` values, zeroed, on libthalloc's heap. Null for none.
pub fn zeroed<T>(count: usize) -> Outcome<*mut T> {
    let block = th_alloc(count.saturating_mul(size_of::<T>())).cast::<T>();
    if block.is_null() && count > 0 {
        return refuse!("{}", last_native_error());
    }
    // SAFETY: the block has room for them.
    unsafe { block.write_bytes(0, count) };
    Ok(block)
}

/// Gives a failure to the handler, as having happened at a line of a file.
///
/// # Safety
/// `file` is a C string.
#[cold]
pub unsafe fn report(failure: Failure, file: *const c_char, line: c_int) {
    let (format, text) = (c"%s".as_ptr(), MESSAGE.get());
    match failure {
        Failure::Error => _THError(file, line, format, text.as_ptr()),
        Failure::Argument(number) => _THArgCheck(file, line, 0, number, format, text.as_ptr()),
        Failure::Reported => {}
    }
}

/// Ends the export `call`. If the handler returns, that gives null or zero.
///
/// # Safety
/// Zero bits are a value of `T`.
#[inline]
pub unsafe fn finish<T>(call: &str, outcome: Outcome<T>) -> T {
    outcome.unwrap_or_else(|failure| {
        let mut name = [0u8; 64];
        name[..call.len()].copy_from_slice(call.as_bytes());
        report(failure, name.as_ptr().cast(), 0);
        std::mem::zeroed()
    })
}

/// Ends an export that returns a `cudaError_t`, and so calls no handler.
pub fn code(outcome: Outcome<c_int>) -> c_int {
    outcome.unwrap_or(INITIALIZATION)
}
