//! The core of libthalloc. Each layer uses only those listed before it.
//!
//! Rust programs use [`safe`]. The other modules serve the C library, and may change in any release.

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("thalloc needs 64-bit Linux");

#[cfg(feature = "model")]
#[macro_use]
pub mod model;

// Layer 0: types, options and system calls.
pub mod abi;
pub mod config;
pub mod dtype;
pub mod error;
pub mod memory;
pub mod sync;
pub mod sys;

// Layer 1: calls into foreign code, shape arithmetic, and events.
pub mod callback;
pub mod geometry;
pub mod observe;

// Layer 2: the heap and the copy loops.
pub mod heap;
pub mod kernel;

// Layer 3: other sources of memory.
pub mod device;
pub mod mapped;
pub mod source;

// Layer 4: storages, then tensors, then sparse ones.
pub mod storage;
pub mod tensor;

pub mod sparse;

// Layer 5: ownership, and reports.
pub mod buffer;
pub mod dlpack;
pub mod handle;
pub mod pool;
pub mod process;
pub mod report;
pub mod scope;
pub mod scratch;

// Layer 6: the API for Rust.
#[deny(missing_docs)]
pub mod safe;
