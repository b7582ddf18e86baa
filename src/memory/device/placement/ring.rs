//! Places blocks that replace each other in turn and keep getting a little larger, as those of a
//! key-value cache do with each token.
//!
//! None fits the hole that another leaves, so best fit would scatter them until nearly each needed a
//! view of its own. Laid end to end in the order of their birth, they leave one hole, which travels
//! round the range. Only the block that wraps from the end to the start needs a view, and the same
//! one serves until the range grows. Large temporaries queue up in the hole too, and so share that
//! view. Blocks that began out of order wrap at a few more places.

use super::bins::QUICK_SEARCH;
use super::blocks::{Id, State};
use super::pool::Pool;
use super::stitching::Stitch;
use super::{Request, SMALL};
use thalloc_base::error::Result;
use thalloc_base::sys;

/// A member differs from the one that it replaces by less than this fraction.
const MOST_RISE: usize = 16;
/// A ring ends after this many large requests with no growing replacement.
const PATIENCE: u8 = 64;
/// How many temporaries and small holes may lie between a member and the next.
const MOST_BETWEEN: usize = 8;

/// Looks for replacements: a block is freed just after one of nearly its size was made. Temporaries
/// grow too, but each is gone before its successor comes. The default has seen none.
#[derive(Default)]
pub struct Ring {
    /// The size of the largest replacement so far.
    bytes: usize,
    /// Whether a block of that size has been replaced in its turn.
    is_turning: bool,
    /// At 0, each large request forgets what was seen.
    patience: u8,
    /// The sizes of the last two blocks that were replaced, as keys and values may differ.
    replaced: [usize; 2],
    /// The address of the latest replacement.
    newest: usize,
    /// The address and size of the latest block that may prove to be one. It may have been freed.
    candidate: (usize, usize),
}

impl Ring {
    pub fn is_turning(&self) -> bool {
        self.is_turning
    }

    /// Whether a block of this size takes its turn in the ring, as a member or a temporary.
    #[inline]
    pub fn admits(&self, bytes: usize) -> bool {
        let least = self.replaced[0].min(self.replaced[1]);
        self.is_turning && bytes >= least - least / MOST_RISE && bytes > SMALL
    }

    #[inline]
    pub fn note_birth(&mut self, request: &Request, address: usize) {
        if !request.is_large_and_mapped() {
            return;
        }
        match self.patience.checked_sub(1) {
            Some(left) => self.patience = left,
            None => *self = Ring::default(),
        }
        if !self.is_turning || request.bytes >= self.bytes / 2 {
            self.candidate = (address, request.bytes);
        }
    }

    #[inline]
    pub fn note_death(&mut self, address: usize, bytes: usize) {
        let (successor, its_bytes) = self.candidate;
        if (1..bytes / MOST_RISE).contains(&its_bytes.abs_diff(bytes)) {
            (self.newest, self.replaced) = (successor, [self.replaced[1], bytes]);
            // Only growth keeps a ring going: a block that shrinks fits the hole before it.
            if its_bytes > bytes && its_bytes >= self.bytes {
                self.is_turning |= bytes == self.bytes;
                (self.bytes, self.patience) = (its_bytes, PATIENCE);
            }
        } else if address == self.newest {
            // The cache is being dropped, and the next prompt is best placed as usual.
            *self = Ring::default();
        }
    }
}

impl Pool {
    /// Like `take`, for a large mapped block. `None` also if a ring must wrap, or its range grow.
    #[inline(never)]
    pub fn take_large(&mut self, arena: usize, request: &Request) -> Result<Option<usize>> {
        let found = match self.ring_head(arena, request.bytes) {
            None => self.take_best_fit(arena, request, QUICK_SEARCH)?,
            Some(head) if self.has_room(head, request.bytes) => {
                Some(self.take_block(head, request)?)
            }
            Some(_) => None,
        };
        Ok(found.inspect(|&address| self.arenas[arena].ring.note_birth(request, address)))
    }

    /// Where the ring goes on after its latest block: the first hole of at least half a member, or
    /// the end of the range. If a large block comes before either, the largest hole up to there.
    #[inline]
    pub fn ring_head(&self, arena: usize, bytes: usize) -> Option<Id> {
        let ring = &self.arenas[arena].ring;
        if !ring.admits(bytes) {
            return None;
        }
        // A temporary that outlives a member's birth leaves a hole, and must not leave one at each.
        let fit = || self.arenas[arena].bins[0].best_fit(&self.blocks, bytes, QUICK_SEARCH);
        if bytes > ring.bytes + ring.bytes / MOST_RISE
            && fit().is_some_and(|id| self.blocks[id].bytes <= bytes + SMALL)
        {
            return None;
        }
        // Either address may since have gone to a block of another class or stream.
        let latest = [ring.candidate.0, ring.newest].into_iter().find_map(|address| {
            let id = self.live.find(&self.blocks, address)?;
            let block = &self.blocks[id];
            (block.arena as usize == arena && ring.admits(block.bytes)).then_some(id)
        })?;
        let mut largest: Option<Id> = None;
        for (id, block) in self.blocks.from(self.last_piece(latest)).skip(1).take(MOST_BETWEEN) {
            let (is_free, is_large) = (block.state == State::Free, block.bytes >= ring.bytes / 2);
            if self.ends_range(id) || (is_free && is_large) {
                return Some(id);
            }
            if is_free && largest.is_none_or(|other| self.blocks[other].bytes < block.bytes) {
                largest = Some(id);
            } else if is_large {
                break;
            }
        }
        largest
    }

    /// Whether this is a gap, or the free block before one.
    pub fn ends_range(&self, id: Id) -> bool {
        self.blocks.is(id, State::Unmapped) || self.blocks.is_frontier(id)
    }

    pub fn has_room(&self, head: Id, bytes: usize) -> bool {
        self.blocks.is(head, State::Free) && self.blocks[head].bytes >= bytes
    }

    /// For a member that has no room at the head: what is left there, and then another hole. That is
    /// one that a view already leads to, so that each lap is like the last, or else the largest.
    pub fn plan_wrap(&self, head: Id, bytes: usize) -> Result<Stitch> {
        let (block, arena) = (&self.blocks[head], self.blocks[head].arena as usize);
        let whole = self.whole_chunks(head).filter(|_| block.state == State::Free);
        let rest = whole.map(|whole| (head, block.address..whole.end));
        let starts = || {
            let holes = self.arenas[arena].bins[0].descending(&self.blocks, SMALL);
            let holes = holes.take(QUICK_SEARCH).filter(|&id| id != head);
            holes.filter_map(|id| Some((id, self.whole_chunks(id)?.start..self.blocks[id].end())))
        };
        for start in starts() {
            let wrap = self.join(rest.clone().into_iter().chain([start]), bytes)?;
            if wrap.short == 0 && self.view_of(arena, &wrap.chunks).is_some() {
                return Ok(wrap);
            }
        }
        self.join(rest.into_iter().chain(starts().max_by_key(|(_, part)| part.len())), bytes)
    }

    /// Adds chunks on both sides of a wrap, as the next member to cross it will do so at another offset.
    pub fn widen_wrap(&self, mut wrap: Stitch, bytes: usize) -> Result<Stitch> {
        if let [(rest, before), (start, after)] = &wrap.pieces[..] {
            let reach = bytes + bytes / MOST_RISE;
            let before = self.chunks_under(*rest, &(before.end.saturating_sub(reach)..before.end));
            let after = self.chunks_under(*start, &(after.start..after.start + reach));
            wrap.chunks.clear();
            sys::reserve(&mut wrap.chunks, before.len() + after.len())?;
            wrap.chunks.extend(before.iter().chain(after));
        }
        Ok(wrap)
    }
}
