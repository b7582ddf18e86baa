//! The exports of THCCachingAllocator.h and THCCachingHostAllocator.h.

#![allow(non_snake_case, non_upper_case_globals)]

pub mod api;
pub mod streams;

use api::*;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use streams::THCStream;

// Only these runtime codes mean the same in every toolkit.
const SUCCESS: c_int = 0;
const MEMORY_ALLOCATION: c_int = 2;
const INITIALIZATION: c_int = 3;
const INVALID_DEVICE_POINTER: c_int = 17;

type Pointer = *mut c_void;

#[repr(C)]
pub struct THCDeviceAllocator {
    malloc: unsafe extern "C-unwind" fn(Pointer, *mut Pointer, usize, Pointer) -> c_int,
    /// Left out, since THC would call it for memory that a storage does not own.
    realloc: Pointer,
    free: unsafe extern "C" fn(Pointer, Pointer) -> c_int,
    empty_cache: unsafe extern "C" fn(Pointer) -> c_int,
    cache_info: unsafe extern "C" fn(Pointer, c_int, *mut usize, *mut usize) -> c_int,
    state: Pointer,
}

#[repr(C)]
pub struct THAllocator {
    malloc: unsafe extern "C-unwind" fn(Pointer, isize) -> Pointer,
    realloc: Pointer,
    free: unsafe extern "C" fn(Pointer, Pointer),
}

static mut DEVICE_ALLOCATOR: THCDeviceAllocator = THCDeviceAllocator {
    malloc: device_malloc,
    realloc: null_mut(),
    free: release,
    empty_cache,
    cache_info,
    state: null_mut(),
};

#[unsafe(no_mangle)]
static mut THCCachingHostAllocator: THAllocator =
    THAllocator { malloc: host_malloc, realloc: null_mut(), free: host_free };

/// The details stay in `th_last_error`.
fn runtime_code(status: Status) -> c_int {
    match status {
        TH_OK => SUCCESS,
        TH_ERR_NO_MEMORY => MEMORY_ALLOCATION,
        TH_ERR_BAD_HANDLE => INVALID_DEVICE_POINTER,
        _ => INITIALIZATION,
    }
}

/// Gives thalloc's last message to TH's error handler, which may leave by `longjmp`.
unsafe fn raise(what: &std::ffi::CStr) {
    let file = concat!(file!(), "\0").as_ptr().cast();
    _THError(file, line!() as c_int, c"%s: %s".as_ptr(), what.as_ptr(), th_last_error());
}

/// As in THC, a request for 0 bytes gets a block of its own.
unsafe extern "C-unwind" fn device_malloc(
    _: Pointer,
    block: *mut Pointer,
    bytes: usize,
    stream: Pointer,
) -> c_int {
    let mut device = 0;
    runtime_code(match th_cuda_current_device(&mut device) {
        TH_OK => th_cuda_block_new(bytes.max(1), device, stream, SHAREABLE_BY_DEFAULT, block),
        failure => failure,
    })
}

unsafe extern "C" fn release(_: Pointer, block: Pointer) -> c_int {
    let streams = streams::take(block);
    let status = th_cuda_release(block);
    drop(streams);
    runtime_code(status)
}

unsafe extern "C" fn empty_cache(_: Pointer) -> c_int {
    let mut count = 0;
    let counted = th_cuda_device_count(&mut count);
    let trims = (0..count).map(|device| th_cuda_trim(memory_on(device), null_mut()));
    runtime_code(trims.fold(counted, Status::max))
}

unsafe extern "C" fn cache_info(
    _: Pointer,
    device: c_int,
    cached: *mut usize,
    largest: *mut usize,
) -> c_int {
    stats(device).map_or_else(runtime_code, |stats| {
        *cached += stats.reserved - stats.allocated - stats.pending - stats.captured;
        *largest = stats.largest_free.max(*largest);
        SUCCESS
    })
}

unsafe extern "C-unwind" fn host_malloc(_: Pointer, bytes: isize) -> Pointer {
    let block = th_cuda_alloc_pinned(bytes as usize);
    if block.is_null() && bytes != 0 {
        raise(c"cannot allocate pinned memory");
    }
    block
}

unsafe extern "C" fn host_free(context: Pointer, block: Pointer) {
    release(context, block);
}

#[unsafe(no_mangle)]
pub extern "C" fn THCCachingAllocator_get() -> *mut THCDeviceAllocator {
    &raw mut DEVICE_ALLOCATOR
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn THCCachingAllocator_getBaseAllocation(
    pointer: Pointer,
    bytes: *mut usize,
) -> Pointer {
    let Ok(found) = find(pointer) else {
        raise(c"invalid device pointer");
        return null_mut();
    };
    if !bytes.is_null() {
        *bytes = found.segment_bytes;
    }
    found.segment
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn THCCachingAllocator_recordStream(
    pointer: Pointer,
    stream: *mut THCStream,
) {
    match find(pointer).map_or_else(|status| status, |found| streams::record(found.block, stream)) {
        TH_OK => {}
        TH_ERR_BAD_HANDLE => raise(c"invalid device pointer"),
        _ => raise(c"cannot record the stream"),
    }
}

/// A `std::mutex`, which is a `pthread_mutex_t` in both libstdc++ and libc++.
#[unsafe(no_mangle)]
unsafe extern "C" fn THCCachingAllocator_getCudaFreeMutex() -> Pointer {
    th_cuda_free_mutex()
}

/// THC calls this for any host memory, so what is not from this allocator is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn THCCachingHostAllocator_recordEvent(
    pointer: Pointer,
    stream: *mut THCStream,
) -> c_int {
    find(pointer).map_or(SUCCESS, |found| runtime_code(streams::record(found.block, stream)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn THCCachingHostAllocator_emptyCache() {
    th_cuda_trim(TH_MEMORY_PINNED, null_mut());
}

// Early PyTorch added the rest.

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn THCCachingAllocator_emptyCache() {
    if empty_cache(null_mut()) != SUCCESS {
        raise(c"cannot empty the cache");
    }
}

macro_rules! counters {
    ($($name:ident: $field:ident,)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(device: c_int) -> u64 {
            stats(device).inspect_err(|_| raise(c"Invalid device")).map_or(0, |s| s.$field as u64)
        }
    )+};
}

counters! {
    THCCachingAllocator_currentMemoryAllocated: allocated,
    THCCachingAllocator_maxMemoryAllocated: peak_allocated,
    THCCachingAllocator_currentMemoryCached: reserved,
    THCCachingAllocator_maxMemoryCached: peak_reserved,
}
