//! The memory of one stream.

use super::bins::{Bins, GAPS};
use super::blocks::{Id, NONE};
use super::ordering::Order;
use super::pool::Pool;
use super::ring::Ring;
use super::{Backend, Request, Stream};
use thalloc_base::error::Result;
use thalloc_base::sys;

/// How many arenas there may be before one is replaced whose stream may yet come back for it.
const REMEMBERED: usize = 1024;

pub struct Arena {
    /// `None` where blocks are not ordered by a stream.
    pub stream: Option<Stream>,
    /// Growing address ranges, rather than plain segments.
    pub mapped: bool,
    /// Without the views.
    pub segments: usize,
    /// The one block of each view.
    pub views: Vec<Id>,
    pub order: Order,
    /// The bytes that other streams have taken from it, and that it has not asked for again.
    pub lost: usize,
    /// The bytes mapped for large requests, and for small ones.
    pub reserved: [usize; 2],
    /// Likewise two.
    pub bins: [Bins; 2],
    pub ring: Ring,
}

impl Arena {
    #[inline]
    pub fn key(&self) -> (Option<Stream>, bool) {
        (self.stream, self.mapped)
    }

    #[inline(always)]
    pub fn serves(&self, stream: Option<Stream>, mapped: bool) -> bool {
        self.key() == (stream, mapped) && !self.order.retired
    }

    pub fn has_gaps(&self) -> bool {
        self.bins.iter().any(|bins| bins.first(GAPS) != NONE)
    }
}

impl Pool {
    #[inline(always)]
    pub fn find_arena(&mut self, stream: Option<Stream>, mapped: bool) -> Option<usize> {
        if !self.arenas.get(self.recent_arena)?.serves(stream, mapped) {
            if !self.has_had_arena[usize::from(mapped)] {
                return None;
            }
            self.recent_arena = *self.arena_of.get(&(stream, mapped))?;
        }
        Some(self.recent_arena)
    }

    pub fn ensure_arena(&mut self, backend: &dyn Backend, request: &Request) -> Result<usize> {
        let Request { stream, mapped, .. } = *request;
        if let Some(index) = self.find_arena(stream, mapped) {
            return Ok(index);
        }
        stream.map_or(Ok(()), |stream| backend.check_stream(stream))?;
        sys::reserve_entry(&mut self.arena_of)?;
        sys::reserve(&mut self.arenas, 1)?;
        let (mut order, bins, views) = (Order::NEW, [Bins::EMPTY; 2], Vec::new());
        order.captured = request.is_captured();
        let (reserved, ring) = ([0; 2], Ring::default());
        let arena =
            Arena { stream, mapped, segments: 0, views, order, lost: 0, reserved, bins, ring };
        let is_crowded = self.arenas.len() >= REMEMBERED;
        let vacant = self.arenas_in_turn().find(|&index| {
            let Arena { segments, views, order, lost, .. } = &self.arenas[index];
            *segments == 0 && views.is_empty() && (order.retired || *lost == 0 || is_crowded)
        });
        let index = vacant.unwrap_or(self.arenas.len());
        if vacant.is_some() {
            self.retire(index);
            std::mem::replace(&mut self.arenas[index], arena).order.discard(backend);
        } else {
            self.arenas.push(arena);
        }
        self.arena_of.insert((stream, mapped), index);
        self.has_had_arena[usize::from(mapped)] = true;
        Ok(index)
    }

    /// Every arena, starting after the last one that had to give memory up.
    pub fn arenas_in_turn(&self) -> impl Iterator<Item = usize> + use<> {
        (self.next_donor..self.arenas.len()).chain(0..self.next_donor)
    }

    /// Keeps an arena from serving any more requests.
    pub fn retire(&mut self, index: usize) {
        let arena = &mut self.arenas[index];
        if !std::mem::replace(&mut arena.order.retired, true) {
            self.arena_of.remove(&arena.key());
        }
    }
}
