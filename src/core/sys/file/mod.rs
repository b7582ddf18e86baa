//! Files, mappings and sockets.

mod descriptor;
mod region;

pub use descriptor::{Descriptor, Name, Status, file_size_limit};
pub use region::{Access, Region, page_size};

use crate::error::Errno;

pub type SysResult<T> = Result<T, Errno>;

/// Makes a call that returns -1 on failure, again if a signal interrupts it.
fn retry<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> SysResult<T> {
    loop {
        let result = call();
        if result != T::from(-1) {
            return Ok(result);
        }
        match Errno::last() {
            Errno(libc::EINTR) => {}
            errno => return Err(errno),
        }
    }
}
