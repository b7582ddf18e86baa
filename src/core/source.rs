//! Raw bytes in any kind of memory, for pools, buffers and scratchpads.
//!
//! A block is named by one address, to which offsets can be added. Where a device has opaque
//! buffers, that is an address which its module maps back to a buffer and an offset.
//!
//! Either call may reach a device's callbacks, so the caller holds no lock.

use crate::error::Result;
use crate::fail;
use crate::heap::{self, Attempt};
use crate::memory::Memory;

/// One attempt at a block aligned to `alignment`, a power of two. Zero bytes give null, or an
/// error if there is no such memory.
pub fn try_alloc(
    memory: Memory,
    bytes: usize,
    alignment: usize,
    attempt: Attempt,
) -> Result<*mut u8> {
    match memory {
        Memory::Host => heap::try_alloc_aligned(bytes, alignment, attempt),
        _ => fail!(Unsupported, "{memory} is not available"),
    }
}

/// # Safety
/// `block` is null or came from [`try_alloc`] for this memory, and is not used again.
pub unsafe fn free(memory: Memory, block: *mut u8) {
    if memory == Memory::Host {
        heap::free(block);
    }
}
