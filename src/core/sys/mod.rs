//! Calls to the operating system and the C library.

pub mod barrier;
pub mod code;
pub mod cuda;
pub mod file;
pub mod malloc;
pub mod openmp;
mod own;
mod process;
mod recording;
pub mod symbols;
mod thread;

pub use own::{reserve, try_box, with_scratch};
pub use process::{
    at_fork, coarse_millis, each_variable_name, environment, find_symbol, is_privileged,
    physical_memory, warn,
};
pub use recording::{
    command_line, is_locked_by_another, monotonic_nanos, thread_id, unix_nanos, write_zeros,
};
pub use thread::{
    ExitHook, fast_slot, futex_wait, futex_wake, is_single_threaded, set_fast_slot,
    watch_for_threads,
};
