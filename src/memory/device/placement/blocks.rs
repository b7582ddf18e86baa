//! Blocks: each segment is a list of them in address order.

use std::ops::{Index, IndexMut};
use thalloc_base::error::Result;
use thalloc_base::{fail, sys};

pub type Id = u32;
pub const NONE: Id = Id::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Live,
    /// Part of a stitched block, which is used at other addresses.
    Piece,
    /// Ready for its own stream, whose earlier work may still be using it.
    Free,
    /// Addresses with no memory behind them.
    Unmapped,
    /// Freed, and waiting for fences in other streams.
    Pending,
    /// Freed, with work that no fence covers: it waits for the whole device.
    Stranded,
    /// Freed, on a stream that may be capturing or gone.
    Unasked,
    /// Freed, but a captured graph refers to it.
    Captured,
}

#[derive(Clone, Copy)]
pub struct PlacedBlock {
    pub address: usize,
    pub bytes: usize,
    pub requested: usize,
    /// The capture that keeps it, while it is `Captured`.
    pub graph: u64,
    pub before: Id,
    pub after: Id,
    pub bin_before: Id,
    /// While the block is live, the next in its chain of the table of live blocks.
    pub bin_after: Id,
    pub arena: u32,
    pub segment: u32,
    /// The fences that it still waits for.
    pub waits: u32,
    pub bin: u16,
    pub state: State,
    pub has_uses: bool,
    /// Whether its segment is meant for small requests.
    pub small: bool,
    /// Whether its segment is a view.
    pub stitched: bool,
}

impl PlacedBlock {
    #[inline]
    pub fn end(&self) -> usize {
        self.address + self.bytes
    }
}

/// Splitting and merging keep the lower block's id, so a segment's first block never changes.
pub struct Blocks {
    all: Vec<PlacedBlock>,
    vacant: Id,
}

impl Index<Id> for Blocks {
    type Output = PlacedBlock;

    #[inline]
    fn index(&self, id: Id) -> &PlacedBlock {
        &self.all[id as usize]
    }
}

impl IndexMut<Id> for Blocks {
    #[inline]
    fn index_mut(&mut self, id: Id) -> &mut PlacedBlock {
        &mut self.all[id as usize]
    }
}

impl Blocks {
    pub const fn new() -> Blocks {
        Blocks { all: Vec::new(), vacant: NONE }
    }

    /// Makes sure that `more` blocks can be added or split off.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        if self.all.len() + more >= NONE as usize {
            return fail!(NoMemory, "the cache already has {} blocks", self.all.len());
        }
        sys::reserve(&mut self.all, more)
    }

    #[inline]
    fn insert(&mut self, block: PlacedBlock) -> Id {
        let id = self.vacant;
        if id == NONE {
            self.all.push(block);
            return (self.all.len() - 1) as Id;
        }
        self.vacant = self[id].after;
        self[id] = block;
        id
    }

    /// The only block of a new segment.
    pub fn add(&mut self, span: (usize, usize), arena: u32, segment: u32, small: bool) -> Id {
        self.insert(PlacedBlock {
            address: span.0,
            bytes: span.1,
            requested: 0,
            graph: 0,
            before: NONE,
            after: NONE,
            bin_before: NONE,
            bin_after: NONE,
            arena,
            segment,
            waits: 0,
            bin: 0,
            state: State::Unmapped,
            has_uses: false,
            small,
            stitched: false,
        })
    }

    #[inline]
    pub fn remove(&mut self, id: Id) {
        self[id].after = self.vacant;
        self.vacant = id;
    }

    /// Cuts a block that is in no bin down to `bytes`, and returns the rest.
    #[inline(always)]
    pub fn split(&mut self, id: Id, bytes: usize) -> Id {
        let whole = self[id];
        let (address, left) = (whole.address + bytes, whole.bytes - bytes);
        let rest = self.insert(PlacedBlock { address, bytes: left, before: id, ..whole });
        if whole.after != NONE {
            self[whole.after].before = rest;
        }
        (self[id].bytes, self[id].after) = (bytes, rest);
        rest
    }

    /// Joins the next block to this one. Neither is in a bin.
    #[inline]
    pub fn absorb_next(&mut self, id: Id) {
        let next = self[id].after;
        let PlacedBlock { bytes, after, .. } = self[next];
        self[id].bytes += bytes;
        self[id].after = after;
        if after != NONE {
            self[after].before = id;
        }
        self.remove(next);
    }

    #[inline]
    pub fn is(&self, id: Id, state: State) -> bool {
        self.all.get(id as usize).is_some_and(|block| block.state == state)
    }

    /// Whether a block is free and a gap follows it, so that it can grow.
    #[inline]
    pub fn is_frontier(&self, id: Id) -> bool {
        self.is(id, State::Free) && self.is(self[id].after, State::Unmapped)
    }

    /// A block, if it is not `NONE`, and those after it in its bin or chain.
    #[inline]
    pub fn linked_from(&self, first: Id) -> impl Iterator<Item = Id> {
        let present = |id: Id| (id != NONE).then_some(id);
        std::iter::successors(present(first), move |&id| present(self[id].bin_after))
    }

    /// A block and those after it in its segment.
    pub fn from(&self, first: Id) -> impl Iterator<Item = (Id, &PlacedBlock)> {
        let at = |id: Id| self.all.get(id as usize).map(|block| (id, block));
        std::iter::successors(at(first), move |(_, block)| at(block.after))
    }
}
