//! Places blocks that replace each other in turn and keep getting a little larger, as those of a
//! key-value cache do with each token.
//!
//! None fits the hole that another leaves, so best fit would scatter them until nearly each needed a
//! view of its own. Laid end to end in the order of their birth, they leave one hole, which travels
//! round the range. Only the block that wraps from the end to the start needs a view, and the same
//! one serves until the range grows. Blocks that began out of order wrap at a few more places.

use super::bins::QUICK_SEARCH;
use super::blocks::{Id, State};
use super::pool::Pool;
use super::stitching::Stitch;
use super::{Request, SMALL};
use thalloc_base::error::Result;
use thalloc_base::sys;

/// A member is larger than the one before it by less than this fraction.
const MOST_RISE: usize = 16;
/// A size is given up after this many members without a rise,
const MOST_MEMBERS: u16 = 1024;
/// or this many other large requests in a row, for the largest of those.
const MOST_STRANGERS: u16 = 16;
/// How many temporaries and small holes may lie between a member and the next.
const MOST_BETWEEN: usize = 8;

/// Follows one size, which is placed as a ring once it has risen. The default follows none.
#[derive(Default)]
pub struct Ring {
    bytes: usize,
    has_risen: bool,
    since_rise: u16,
    /// The address of the latest member.
    newest: usize,
    strangers: u16,
    largest_stranger: usize,
}

impl Ring {
    fn following(bytes: usize) -> Ring {
        Ring { bytes, ..Ring::default() }
    }

    #[inline]
    pub fn admits(&self, bytes: usize) -> bool {
        bytes.wrapping_sub(self.bytes) < self.bytes / MOST_RISE
    }

    /// Takes note of a large request that is no member.
    #[inline]
    pub fn pass(&mut self, bytes: usize) {
        self.strangers += 1;
        self.largest_stranger = self.largest_stranger.max(bytes);
        if self.strangers > MOST_STRANGERS {
            *self = Ring::following(self.largest_stranger);
        }
    }

    /// Takes note of where a request went, if it is a member.
    pub fn advance(&mut self, bytes: usize, newest: usize) {
        if !self.admits(bytes) {
            return;
        }
        let since_rise = if bytes > self.bytes { 0 } else { self.since_rise + 1 };
        let has_risen = self.has_risen || bytes > self.bytes;
        *self = match since_rise {
            MOST_MEMBERS => Ring::default(),
            _ => Ring { has_risen, since_rise, newest, ..Ring::following(bytes) },
        };
    }
}

impl Pool {
    /// Like `take`, for a member. `None` if it must wrap, or the range grow.
    #[inline(never)]
    pub fn take_in_ring(&mut self, arena: usize, request: &Request) -> Result<Option<usize>> {
        let found = match self.ring_head(arena, request.bytes) {
            None => self.take_best_fit(arena, request, QUICK_SEARCH)?,
            Some(head) if self.has_room(head, request.bytes) => {
                Some(self.take_block(head, request)?)
            }
            Some(_) => None,
        };
        Ok(found.inspect(|&address| self.arenas[arena].ring.advance(request.bytes, address)))
    }

    /// Where the ring goes on after its newest member: the first hole of at least half a member, or
    /// the end of the range. If a large block comes before either, the largest hole up to there.
    pub fn ring_head(&self, arena: usize, bytes: usize) -> Option<Id> {
        let ring = &self.arenas[arena].ring;
        if !ring.has_risen || !ring.admits(bytes) {
            return None;
        }
        let newest = self.live.find(&self.blocks, ring.newest)?;
        if self.blocks[newest].arena as usize != arena {
            return None;
        }
        let mut largest: Option<Id> = None;
        for (id, block) in self.blocks.from(self.last_piece(newest)).skip(1).take(MOST_BETWEEN) {
            let is_free = block.state == State::Free;
            if self.ends_range(id) || (is_free && block.bytes >= bytes / 2) {
                return Some(id);
            }
            if is_free && largest.is_none_or(|other| self.blocks[other].bytes < block.bytes) {
                largest = Some(id);
            } else if block.bytes >= bytes / 2 {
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
