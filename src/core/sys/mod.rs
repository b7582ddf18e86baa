//! Calls to the operating system and the C library.

pub mod cuda;
pub mod file;
pub mod malloc;
pub mod openmp;
mod own;
mod process;
mod thread;

pub use own::{reserve, try_box, with_scratch};
pub use process::{at_fork, coarse_millis, environment, find_symbol, physical_memory, warn};
pub use thread::{ExitHook, fast_slot, futex_wait, futex_wake, set_fast_slot};
