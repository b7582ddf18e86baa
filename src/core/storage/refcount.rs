//! The reference counts in TH's structs, which C code also changes with atomic instructions.

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// # Safety
/// `count` is the count of a live object.
#[inline(always)]
pub unsafe fn get(count: *mut c_int) -> c_int {
    AtomicI32::from_ptr(count).load(Acquire)
}

/// # Safety
/// `count` is the count of a live object.
#[inline(always)]
pub unsafe fn increment(count: *mut c_int) {
    AtomicI32::from_ptr(count).fetch_add(1, Relaxed);
}

/// Says whether this was the last reference.
///
/// # Safety
/// `count` is the count of a live object.
#[inline(always)]
pub unsafe fn decrement(count: *mut c_int) -> bool {
    let count = AtomicI32::from_ptr(count);
    // Nobody can race with the only owner, which saves the locked instruction.
    if count.load(Acquire) == 1 {
        count.store(0, Relaxed);
        return true;
    }
    count.fetch_sub(1, AcqRel) == 1
}
