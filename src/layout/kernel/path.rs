//! The loops for one instruction set, and the choice among them.

use super::convert::Convert;
use super::plane::{Dim, Plane};
use super::portable;
use super::prefetch::Prefetcher;
use super::transpose::Grid;
use crate::dtype::DType;
use thalloc_base::config;
use thalloc_base::sync::{Acquire, AtomicUsize, Release};

pub type Transpose = unsafe fn(&Grid, width: usize, &mut Prefetcher);

#[derive(Clone, Copy)]
pub struct Path {
    #[cfg_attr(not(test), expect(dead_code))]
    pub name: &'static str,
    pub is_supported: fn() -> bool,
    /// The loop to the first type from the second: two of C's usual types, or a float and a
    /// narrow type other than half.
    pub cast: fn(DType, DType) -> Convert,
    pub to_half: Convert,
    pub from_half: Convert,
    /// Repeats a pattern over `bytes`, a multiple of the pattern's period.
    pub fill: unsafe fn(to: *mut u8, pattern: u128, bytes: usize),
    /// Moves a valid plane whose target rows are packed, at each step of `layers`, if it has few
    /// channels or a short step.
    pub shuffle: Option<unsafe fn(&Plane, layers: Dim, width: usize) -> bool>,
    /// Moves a valid grid for which [`Grid::suits_vectors`] holds.
    pub transpose: Option<Transpose>,
    /// Copies `bytes` contiguous bytes in each row of a valid plane, whole lines past the caches.
    pub stream: unsafe fn(&Plane, bytes: usize, &mut Prefetcher),
    /// Targets of this many bytes are not expected to stay in the caches, and are streamed.
    pub stream_threshold: usize,
    /// Sources of nearly that size are prefetched in blocks of this many bytes, at most 128 KiB.
    pub block_bytes: usize,
}

/// In the order of `THALLOC_SIMD`'s choices after `auto`. Each needs what those before it need.
pub static PATHS: &[Path] = &[
    portable::PATH,
    #[cfg(target_arch = "x86_64")]
    super::x86::avx2::PATH,
    #[cfg(target_arch = "aarch64")]
    super::neon::PATH,
];

/// How many of the paths the processor supports; 0 before the first copy.
static SUPPORTED: AtomicUsize = AtomicUsize::new(0);

impl Path {
    #[inline]
    pub fn current() -> &'static Path {
        let supported = match SUPPORTED.load(Acquire) {
            0 => detect(),
            supported => supported,
        };
        // `auto` is 0, and wraps round to no cap.
        &PATHS[config::SIMD.get().wrapping_sub(1).min(supported - 1)]
    }
}

#[cold]
fn detect() -> usize {
    config::load();
    let supported = PATHS.iter().take_while(|path| (path.is_supported)()).count();
    SUPPORTED.store(supported, Release);
    supported
}
