//! Lists of the blocks that are not live, so that no search has to pass those that are.

use super::blocks::{Blocks, Id, NONE, PlacedBlock, State};

const STEP_BITS: u32 = 3;
const BINS: usize = 64 << STEP_BITS;
/// Unmapped blocks.
pub const GAPS: usize = 0;
/// Stranded and captured blocks.
pub const PARKED: usize = 1;
pub const UNASKED: usize = 2;
const SMALLEST: usize = 1 << STEP_BITS;
/// Free blocks that a gap follows. They are used last, since only they can grow.
const FRONTIER: usize = BINS - 1;

/// How many blocks of one bin are compared, which bounds the time of a search.
pub const QUICK_SEARCH: usize = 32;
/// The same, when the alternative is a call to the device.
pub const LONG_SEARCH: usize = 1024;

/// Free blocks are in eight bins for each power of two.
pub struct Bins {
    words_in_use: u8,
    in_use: [u64; BINS / 64],
    first: [Id; BINS],
}

#[inline]
fn bin_of(bytes: usize) -> usize {
    let shift = (bytes | SMALLEST).ilog2() - STEP_BITS;
    (((shift as usize) << STEP_BITS) + (bytes >> shift)) % BINS
}

impl Bins {
    pub const EMPTY: Bins = Bins { words_in_use: 0, in_use: [0; BINS / 64], first: [NONE; BINS] };

    #[inline]
    pub fn insert(&mut self, blocks: &mut Blocks, id: Id) {
        let bin = match blocks[id].state {
            State::Free if blocks.is_frontier(id) => FRONTIER,
            State::Free => bin_of(blocks[id].bytes),
            State::Unmapped => GAPS,
            State::Unasked => UNASKED,
            _ => PARKED,
        };
        let (block, next) = (&mut blocks[id], std::mem::replace(&mut self.first[bin], id));
        (block.bin, block.bin_before, block.bin_after) = (bin as u16, NONE, next);
        if next == NONE {
            self.in_use[bin / 64] |= 1 << (bin % 64);
            self.words_in_use |= 1 << (bin / 64);
        } else {
            blocks[next].bin_before = id;
        }
    }

    #[inline]
    pub fn remove(&mut self, blocks: &mut Blocks, id: Id) {
        let PlacedBlock { bin, bin_before, bin_after, .. } = blocks[id];
        let bin = usize::from(bin) % BINS;
        if bin_after != NONE {
            blocks[bin_after].bin_before = bin_before;
        }
        if bin_before != NONE {
            blocks[bin_before].bin_after = bin_after;
            return;
        }
        self.first[bin] = bin_after;
        if bin_after == NONE {
            self.in_use[bin / 64] &= !(1 << (bin % 64));
            if self.in_use[bin / 64] == 0 {
                self.words_in_use &= !(1 << (bin / 64));
            }
        }
    }

    /// The smallest free block of at least `bytes`, among `most` of each bin; of equals, the lowest.
    #[inline]
    pub fn best_fit(&self, blocks: &Blocks, bytes: usize, most: usize) -> Option<Id> {
        let bin = bin_of(bytes);
        let search = |bin| {
            let fitting = self.list(blocks, bin).take(most).filter(|&id| blocks[id].bytes >= bytes);
            fitting.min_by_key(|&id| (blocks[id].bytes, blocks[id].address))
        };
        search(bin).or_else(|| search(self.next_in_use(bin)?))
    }

    /// Whether a free block of about `bytes` or more has no gap after it.
    #[inline]
    pub fn has_hole_for(&self, bytes: usize) -> bool {
        self.next_in_use(bin_of(bytes).max(SMALLEST) - 1).is_some_and(|bin| bin != FRONTIER)
    }

    #[inline]
    fn next_in_use(&self, bin: usize) -> Option<usize> {
        let above = self.in_use[bin / 64] & (!1 << (bin % 64));
        if above != 0 {
            return Some(bin / 64 * 64 + above.trailing_zeros() as usize);
        }
        let word = (self.words_in_use & (!1 << (bin / 64))).trailing_zeros() as usize;
        Some(word * 64 + self.in_use.get(word)?.trailing_zeros() as usize)
    }

    #[inline]
    pub fn first(&self, bin: usize) -> Id {
        self.first[bin % BINS]
    }

    #[inline]
    pub fn list<'a>(&self, blocks: &'a Blocks, bin: usize) -> impl Iterator<Item = Id> + use<'a> {
        blocks.linked_from(self.first(bin))
    }

    /// The bins that have free blocks, from that of `bytes` up.
    fn in_use_from(&self, bytes: usize) -> impl DoubleEndedIterator<Item = usize> {
        let lowest = bin_of(bytes).max(SMALLEST);
        let words = (0..BINS / 64).filter(|&word| self.in_use[word] != 0);
        let bins = words.flat_map(move |word| lowest.max(64 * word)..64 * (word + 1));
        bins.filter(|&bin| self.first[bin] != NONE)
    }

    /// The free blocks from about `bytes` up, roughly by size.
    pub fn ascending(&self, blocks: &Blocks, bytes: usize) -> impl Iterator<Item = Id> {
        let lowest = bin_of(bytes).max(SMALLEST);
        let bins = std::iter::successors(Some(lowest), |&bin| self.next_in_use(bin));
        bins.flat_map(|bin| self.list(blocks, bin))
    }

    /// The same blocks, largest first.
    pub fn descending(&self, blocks: &Blocks, bytes: usize) -> impl Iterator<Item = Id> {
        self.in_use_from(bytes).rev().flat_map(|bin| self.list(blocks, bin))
    }

    /// The bytes of the largest free block, among those that a long search sees.
    pub fn largest(&self, blocks: &Blocks) -> usize {
        let highest = self.in_use_from(0).rev().take(2);
        let ids = highest.flat_map(|bin| self.list(blocks, bin).take(LONG_SEARCH));
        ids.map(|id| blocks[id].bytes).max().unwrap_or(0)
    }
}
