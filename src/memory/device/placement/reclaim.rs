//! Gives cached memory back to the device.

use super::backend::mapper_of;
use super::bins::{GAPS, LONG_SEARCH, PARKED, UNASKED};
use super::blocks::{Id, NONE, PlacedBlock, State};
use super::growth::PLAIN_STEP;
use super::ordering::{Barrier, Caller};
use super::pool::Pool;
use super::{Backend, Fence, Mapper, Stream};
use std::ops::Range;
use thalloc_base::error::Result;
use thalloc_base::sys;

/// How many evicted sizes are remembered.
const MOST_EVICTED: usize = 1 << 14;

#[derive(Clone, Copy)]
pub struct Reclaim {
    pub bytes: usize,
    /// The arena that needs the room, and whose chunks stay. `None` empties the cache.
    pub taker: Option<usize>,
    /// Whether plain segments may go too.
    pub plain: bool,
}

impl Reclaim {
    const ALL: Reclaim = Reclaim { bytes: usize::MAX, taker: None, plain: true };

    pub fn for_growth(arena: usize, bytes: usize) -> Reclaim {
        Reclaim { bytes, taker: Some(arena), plain: false }
    }
}

impl Pool {
    /// Gives back `job.bytes`, or all that it can, unless it returns a fence to wait for first.
    pub fn reclaim(
        &mut self,
        backend: &dyn Backend,
        mut job: Reclaim,
        caller: Caller,
    ) -> Result<Option<Fence>> {
        for arena in self.arenas_in_turn() {
            let mapped = self.arenas[arena].mapped;
            let stays = if mapped { job.taker == Some(arena) } else { !job.plain };
            if stays || job.bytes == 0 {
                continue;
            }
            let (donors, before) = (self.donors(arena, job)?, self.reserved.now);
            if !donors.is_empty() {
                match self.settle(backend, arena, caller)? {
                    Barrier::Clear => self.next_donor = arena + 1,
                    Barrier::Fence(fence) => return Ok(Some(fence)),
                    Barrier::Device | Barrier::Capture => continue,
                }
            }
            for (id, span) in donors {
                match mapped {
                    true => self.release_chunks(backend, id, span)?,
                    false => self.release_segment(backend, id, job)?,
                }
            }
            let found = before - self.reserved.now;
            job.bytes = job.bytes.saturating_sub(found);
            if mapped && (found > 0 || job.taker.is_none()) {
                self.arenas[arena].lost += job.taker.map_or(0, |_| found);
                self.free_empty_ranges(mapper_of(backend)?, arena)?;
            }
        }
        Ok(None)
    }

    /// Free blocks with memory that can go, each with the addresses of that memory. Smallest first:
    /// large free blocks are the likeliest to be of use where they are.
    fn donors(&self, arena: usize, job: Reclaim) -> Result<Vec<(Id, Range<usize>)>> {
        let (arena, mut donors, mut found) = (&self.arenas[arena], Vec::new(), 0);
        let smallest = if job.taker.is_some() && self.policy.split { PLAIN_STEP } else { 0 };
        let most = job.taker.map_or(usize::MAX, |_| LONG_SEARCH);
        for id in arena.bins.iter().flat_map(|b| b.ascending(&self.blocks, smallest).take(most)) {
            let (block, chunks) = (&self.blocks[id], &self.segment_of(id).chunks);
            let mut span = block.address..block.end();
            if arena.mapped {
                span = self.whole_chunks(id).unwrap_or_default();
                let lowest = span.end.saturating_sub(job.bytes - found).max(span.start);
                let first = chunks.partition_point(|chunk| chunk.end() <= lowest);
                span.start =
                    chunks.get(first).map_or(span.end, |chunk| chunk.address.min(span.end));
            } else if block.before != NONE || block.after != NONE {
                continue;
            }
            if !span.is_empty() {
                found += span.len();
                sys::reserve(&mut donors, 1)?;
                donors.push((id, span));
            }
            if found >= job.bytes {
                break;
            }
        }
        Ok(donors)
    }

    fn release_segment(&mut self, backend: &dyn Backend, id: Id, job: Reclaim) -> Result<()> {
        let (segment, bytes) = (self.segment_of(id), self.blocks[id].bytes);
        let made_for = segment.made_for;
        backend.release(segment.buffer, bytes)?;
        self.reserved.now -= bytes;
        self.forget_segment(id);
        if self.evicted.len() == MOST_EVICTED {
            self.evicted.clear();
        }
        if job.taker.is_some() && sys::reserve_entry(&mut self.evicted).is_ok() {
            self.evicted.insert(made_for, ());
        }
        Ok(())
    }

    fn forget_segment(&mut self, id: Id) {
        self.arenas[self.blocks[id].arena as usize].segments -= 1;
        self.unbin(id);
        self.remove_segment(id);
    }

    /// Unmaps and destroys the chunks at these addresses, which lie in the free block `id`.
    fn release_chunks(&mut self, backend: &dyn Backend, id: Id, span: Range<usize>) -> Result<()> {
        let (mapper, PlacedBlock { arena, small, .. }) = (mapper_of(backend)?, self.blocks[id]);
        self.trim_views(mapper, arena as usize)?;
        let chunks = &self.segment_of(id).chunks;
        let index_of = |address| chunks.partition_point(|chunk| chunk.address < address);
        let taken = index_of(span.start)..index_of(span.end);
        self.blocks.reserve(2)?;
        sys::reserve(&mut self.spare, taken.len())?;
        mapper.unmap(span.start, span.len())?;
        let mut spare = std::mem::take(&mut self.spare);
        spare.extend(self.segment_mut(id).chunks.drain(taken));
        self.spare = spare;
        self.arenas[arena as usize].reserved[usize::from(small)] -= span.len();
        let gap = self.carve(id, span.start, span.len());
        self.merge_as(gap, State::Unmapped);
        self.destroy_spare(backend)
    }

    fn free_empty_ranges(&mut self, mapper: &dyn Mapper, arena: usize) -> Result<()> {
        loop {
            let gaps = self.arenas[arena].bins.iter().flat_map(|b| b.list(&self.blocks, GAPS));
            let is_whole =
                |&id: &Id| self.blocks[id].before == NONE && self.blocks[id].after == NONE;
            let Some(id) = ({ gaps }).find(is_whole) else { return Ok(()) };
            mapper.free_range(self.blocks[id].address, self.blocks[id].bytes)?;
            self.forget_segment(id);
        }
    }

    pub fn destroy_spare(&mut self, backend: &dyn Backend) -> Result<()> {
        while let Some(&chunk) = self.spare.last() {
            mapper_of(backend)?.destroy_chunk(chunk.handle)?;
            self.reserved.now -= chunk.bytes;
            self.spare.pop();
        }
        Ok(())
    }

    /// Gives back all that no live block or graph needs, waiting for the work that uses it.
    pub fn release_cache(&mut self, backend: &dyn Backend, stream: Option<Stream>) -> Result<()> {
        self.poll(backend, true)?;
        let bins = self.arenas.iter().flat_map(|arena| &arena.bins);
        let parked =
            bins.flat_map(|bins| [PARKED, UNASKED].map(|bin| bins.list(&self.blocks, bin)));
        let mut unfenced = parked.flatten().any(|id| !self.blocks.is(id, State::Captured));
        for arena in 0..self.arenas.len() {
            self.arenas[arena].lost = 0;
            if !self.donors(arena, Reclaim::ALL)?.is_empty() {
                unfenced |= matches!(self.barrier(backend, arena, stream)?, Barrier::Device);
            }
        }
        if unfenced && backend.may_synchronize() {
            self.settle_all(backend, State::Stranded)?;
        }
        self.allowance = 0;
        self.evicted.clear();
        self.reclaim(backend, Reclaim::ALL, Caller { stream, patient: false })?;
        self.destroy_spare(backend)
    }
}
