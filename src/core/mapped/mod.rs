//! Mapped files and shared memory.

mod counters;
mod disk;
pub mod legacy;

pub use counters::{Counters, Kind, counters};

use crate::error::{Errno, Error};
use std::fmt;

/// Records `message: errno`, with the status that goes with that errno.
#[cold]
#[track_caller]
fn system_error(errno: Errno, message: fmt::Arguments<'_>) -> Error {
    let status = match errno.0 {
        libc::ENOSPC | libc::EDQUOT | libc::EFBIG => Error::NoSpace,
        libc::ENOMEM => Error::NoMemory,
        libc::EPIPE | libc::ECONNRESET => Error::Closed,
        libc::EAGAIN => Error::Busy,
        _ => Error::System,
    };
    status.because(format_args!("{message}: {errno}"))
}

/// For `map_err`: `failed!("unable to open <{name}>")` turns an errno into an error.
macro_rules! failed {
    ($($message:tt)+) => {
        |errno| $crate::mapped::system_error(errno, format_args!($($message)+))
    };
}
use failed;
