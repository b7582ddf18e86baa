//! Asks for the source of the next block while one is being moved.
//!
//! A processor follows only about sixteen streams by itself, and memory is fastest in long bursts.
//! So a block is fetched one run after another. The requests are spread evenly over the work: eight
//! at once already hold up the loop that makes them.

use super::list::ShortList;
use super::permute::{MOST_OFFSETS, tabulate};
use super::plane::{Dim, LINE, count};
use std::mem::MaybeUninit;

/// The bytes that are asked for at a time.
const STEP: usize = 2 * LINE;
/// A loop that does not keep pace by itself is called for this much at a time.
const PART_BYTES: usize = 16 * LINE;

/// Room for the offsets of a block's runs.
pub type RunTable = [MaybeUninit<isize>; 2 * MOST_OFFSETS];

pub struct Prefetcher<'a> {
    /// The bytes to be moved before the next step, and between steps.
    until_step: isize,
    spacing: isize,
    /// What is left of the current run.
    at: *const u8,
    last: *const u8,
    /// The lowest byte of the block's first run, and the offsets of those that are left.
    base: *const u8,
    left: &'a [isize],
    runs: &'a [isize],
    /// From a block's first element to its `base`.
    lowest: isize,
    run_bytes: usize,
    /// From the target of this tile to that of the next.
    pub target_step: isize,
}

impl<'a> Prefetcher<'a> {
    /// One that asks for nothing.
    pub const IDLE: Self = Prefetcher {
        until_step: isize::MAX,
        spacing: isize::MAX,
        at: std::ptr::null(),
        last: std::ptr::null(),
        base: std::ptr::null(),
        left: &[],
        runs: &[],
        lowest: 0,
        run_bytes: 0,
        target_step: 0,
    };

    /// For blocks of `dims`, which go through the source by rising stride. The loops report `work`
    /// bytes for each element.
    pub fn new(
        dims: impl Iterator<Item = Dim>,
        (width, mut work): (usize, usize),
        table: &'a mut RunTable,
    ) -> Self {
        let (mut lowest, mut run_bytes, mut apart) = (0, width, ShortList::empty());
        for dim in dims.filter(|dim| dim.size > 1) {
            work *= dim.size;
            if dim.from.unsigned_abs() <= run_bytes + LINE {
                let reach = (dim.size - 1) as isize * dim.from;
                lowest += reach.min(0);
                run_bytes += reach.unsigned_abs();
            } else {
                apart.push(dim);
            }
        }
        if count(&apart) > table.len() {
            return Self::IDLE;
        }
        let runs = tabulate(table, &apart, |dim| dim.from);
        let spacing = (work / (runs.len() * run_bytes.div_ceil(STEP))).max(1) as isize;
        Prefetcher { spacing, runs, lowest, run_bytes, ..Self::IDLE }
    }

    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
    }

    /// Turns to the block whose first element is at `first`.
    pub fn start(&mut self, first: *const u8) {
        (self.base, self.left, self.until_step) =
            (first.wrapping_offset(self.lowest), self.runs, 0);
        self.next_run();
    }

    /// Keeps pace with a loop that is about to move so many bytes.
    #[inline(always)]
    pub fn advance(&mut self, bytes: usize) {
        self.until_step -= bytes as isize;
        if self.until_step < 0 {
            self.catch_up();
        }
    }

    /// Keeps pace with `visit`, which moves `count` units of `bytes`, given the first and how many.
    #[inline(always)]
    pub fn in_parts(&mut self, count: usize, bytes: usize, mut visit: impl FnMut(usize, usize)) {
        let most = if self.is_idle() { count } else { PART_BYTES.div_ceil(bytes) };
        for first in (0..count).step_by(most) {
            let part = most.min(count - first);
            self.advance(part * bytes);
            visit(first, part);
        }
    }

    #[inline(always)]
    fn catch_up(&mut self) {
        loop {
            self.until_step += self.spacing;
            (0..STEP / LINE).for_each(|line| prefetch_line(self.at.wrapping_add(line * LINE)));
            self.at = self.at.wrapping_add(STEP);
            if self.at > self.last {
                self.end_run();
            }
            if self.until_step >= 0 {
                return;
            }
        }
    }

    #[cold]
    #[inline(always)]
    fn end_run(&mut self) {
        prefetch_line(self.last);
        self.next_run();
    }

    #[inline(always)]
    fn next_run(&mut self) {
        match self.left.split_off_first() {
            Some(&offset) => {
                self.at = self.base.wrapping_offset(offset);
                self.last = self.at.wrapping_add(self.run_bytes - 1);
            }
            None => self.until_step = isize::MAX,
        }
    }
}

/// Starts loading a line into the second-level cache. The address need not be valid.
#[inline(always)]
pub fn prefetch_line(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}
