//! The state behind a cache's lock, and the paths that need no driver.

use super::arena::Arena;
use super::bins::QUICK_SEARCH;
use super::blocks::{Blocks, Id, NONE, PlacedBlock, State};
use super::freeing::{Use, Waiting};
use super::live::LiveBlocks;
use super::stitching::View;
use super::{Buffer, Policy, Request, SMALL, Stream, loose_fit};
use crate::device::range_map::RangeMap;
use thalloc_base::error::Result;
use thalloc_base::fail;
use thalloc_base::sys::{self, Map, empty_map};

/// A piece of physical memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Chunk {
    pub address: usize,
    pub bytes: usize,
    pub handle: u64,
}

impl Chunk {
    pub fn end(&self) -> usize {
        self.address + self.bytes
    }
}

/// A plain buffer, an address range with chunks mapped in it, or a view of other ranges' chunks.
pub struct Segment {
    pub buffer: Buffer,
    pub bytes: usize,
    pub arena: u32,
    pub first: Id,
    /// Of a range, in address order.
    pub chunks: Vec<Chunk>,
    pub view: Option<View>,
    /// Of a plain buffer, the request that it was made for.
    pub made_for: usize,
}

/// A number, and the most that it has been.
#[derive(Clone, Copy)]
pub struct Gauge {
    pub now: usize,
    pub peak: usize,
}

impl Gauge {
    const ZERO: Gauge = Gauge { now: 0, peak: 0 };

    #[inline]
    pub fn add(&mut self, bytes: usize) {
        self.now += bytes;
        self.peak = self.peak.max(self.now);
    }
}

pub struct Pool {
    pub policy: Policy,
    pub blocks: Blocks,
    pub arenas: Vec<Arena>,
    /// The arenas that are not retired.
    pub arena_of: Map<(Option<Stream>, bool), usize>,
    pub recent_arena: usize,
    /// For plain arenas and mapped ones. Most programs have one kind, and need not look for the other.
    pub has_had_arena: [bool; 2],
    pub next_donor: usize,
    pub segments: Vec<Option<Segment>>,
    vacant_segments: Vec<u32>,
    segment_around: RangeMap<u32>,
    pub live: LiveBlocks,
    /// Kept only once an address inside a block has been looked up.
    live_around: Option<RangeMap<Id>>,
    /// The block that was freed last, or `NONE`. It is off the books but otherwise still live,
    /// so that a request of its size can have it back for almost nothing.
    pub just_freed: Id,
    /// The other streams that use each live block, by its address.
    pub uses: Map<usize, Vec<Use>>,
    pub waiting: Vec<Waiting>,
    /// The bytes in pending, stranded and captured blocks.
    pub set_aside: usize,
    /// Chunks that are mapped nowhere, and have yet to be destroyed.
    pub spare: Vec<Chunk>,
    /// What the cache may keep beyond its budget, because it was wanted again once given up.
    pub allowance: usize,
    /// The requests whose plain segments were given up to stay within the budget.
    pub evicted: Map<usize, ()>,
    pub requested: Gauge,
    pub allocated: Gauge,
    pub reserved: Gauge,
    pub allocations: u64,
    pub misses: u64,
    pub failures: u64,
    /// The live bytes at the last map of a peak in the recording.
    pub drawn_at: usize,
    pub moved_bytes: u64,
}

impl Pool {
    pub const fn new(policy: Policy) -> Pool {
        Pool {
            policy,
            blocks: Blocks::new(),
            arenas: Vec::new(),
            arena_of: empty_map(),
            recent_arena: 0,
            has_had_arena: [false; 2],
            next_donor: 0,
            segments: Vec::new(),
            vacant_segments: Vec::new(),
            segment_around: RangeMap::new(),
            live: LiveBlocks::EMPTY,
            live_around: None,
            just_freed: NONE,
            uses: empty_map(),
            waiting: Vec::new(),
            set_aside: 0,
            spare: Vec::new(),
            allowance: 0,
            evicted: empty_map(),
            requested: Gauge::ZERO,
            allocated: Gauge::ZERO,
            reserved: Gauge::ZERO,
            allocations: 0,
            misses: 0,
            failures: 0,
            drawn_at: 0,
            moved_bytes: 0,
        }
    }

    /// Serves a request from one free block, after a quick search.
    #[inline]
    pub fn take(&mut self, arena: usize, request: &Request) -> Result<Option<usize>> {
        if request.is_large_and_mapped() {
            return self.take_large(arena, request);
        }
        self.take_best_fit(arena, request, QUICK_SEARCH)
    }

    /// Compares at most `most` blocks of a bin.
    #[inline]
    pub fn take_best_fit(
        &mut self,
        arena: usize,
        request: &Request,
        most: usize,
    ) -> Result<Option<usize>> {
        let bins = &self.arenas[arena].bins[usize::from(request.small)];
        let Some(id) = bins.best_fit(&self.blocks, request.bytes, most) else { return Ok(None) };
        if !request.mapped && !self.policy.suits(self.blocks[id].bytes, request.bytes) {
            return Ok(None);
        }
        if request.is_large_and_mapped() && self.blocks[id].bytes > request.bytes + SMALL {
            return self.take_loose_fit(id, request).map(Some);
        }
        self.take_block(id, request).map(Some)
    }

    /// Serves a large request that fits no hole closely.
    #[inline(never)]
    fn take_loose_fit(&mut self, best: Id, request: &Request) -> Result<usize> {
        let bins = &self.arenas[self.blocks[best].arena as usize].bins[0];
        let (id, at_top) = loose_fit::choose(bins, &self.blocks, best, request.bytes);
        if !at_top {
            return self.take_block(id, request);
        }
        self.blocks.reserve(2)?;
        self.reserve_life()?;
        let top = self.carve(id, self.blocks[id].end() - request.bytes, request.bytes);
        Ok(self.begin_life(top, request.requested))
    }

    /// Serves a request from the start of a free block.
    #[inline(always)]
    pub fn take_block(&mut self, id: Id, request: &Request) -> Result<usize> {
        self.blocks.reserve(1)?;
        self.reserve_life()?;
        self.unbin(id);
        if self.blocks[id].bytes > request.bytes && self.policy.split {
            let rest = self.blocks.split(id, request.bytes);
            self.bin(rest);
        }
        Ok(self.begin_life(id, request.requested))
    }

    /// Makes sure that `begin_life` cannot fail.
    #[inline(always)]
    pub fn reserve_life(&mut self) -> Result<()> {
        self.live.reserve(&mut self.blocks)?;
        self.live_around.as_mut().map_or(Ok(()), RangeMap::reserve)
    }

    /// Makes a block live, and gives its address.
    #[inline(always)]
    pub fn begin_life(&mut self, id: Id, requested: usize) -> usize {
        let PlacedBlock { address, bytes, .. } = self.blocks[id];
        self.live.insert(&mut self.blocks, id);
        if let Some(around) = &mut self.live_around {
            around.insert(address, bytes, id);
        }
        self.resume_life(id, requested)
    }

    /// Puts a block that is listed as live on the books.
    #[inline]
    pub fn resume_life(&mut self, id: Id, requested: usize) -> usize {
        let block = &mut self.blocks[id];
        (block.state, block.requested) = (State::Live, requested);
        self.requested.add(requested);
        self.allocated.add(block.bytes);
        self.allocations += 1;
        block.address
    }

    /// Takes a block off the books. The caller must `free` it.
    #[inline]
    pub fn end_life(&mut self, address: usize) -> Option<Id> {
        let id = self.live.find(&self.blocks, address)?;
        self.requested.now -= self.blocks[id].requested;
        self.allocated.now -= self.blocks[id].bytes;
        Some(id)
    }

    /// Stops a block from being found by its addresses.
    #[inline(always)]
    pub fn unlist(&mut self, id: Id) {
        let PlacedBlock { address, bytes, arena, .. } = self.blocks[id];
        self.live.remove(&mut self.blocks, id);
        if bytes > SMALL {
            self.arenas[arena as usize].ring.note_death(address, bytes);
        }
        if let Some(around) = &mut self.live_around {
            around.remove(address, bytes);
        }
    }

    #[inline(always)]
    pub fn bin(&mut self, id: Id) {
        let PlacedBlock { arena, small, .. } = self.blocks[id];
        self.arenas[arena as usize].bins[usize::from(small)].insert(&mut self.blocks, id);
    }

    #[inline(always)]
    pub fn unbin(&mut self, id: Id) {
        let PlacedBlock { arena, small, .. } = self.blocks[id];
        self.arenas[arena as usize].bins[usize::from(small)].remove(&mut self.blocks, id);
    }

    /// Gives the memory of a block that was live back to its arena.
    #[inline]
    pub fn make_free(&mut self, id: Id) {
        if self.blocks[id].stitched { self.unstitch(id) } else { self.merge_as(id, State::Free) }
    }

    /// Makes a block that is in no bin free or unmapped, and merges it with its like.
    #[inline]
    pub fn merge_as(&mut self, mut id: Id, state: State) {
        let PlacedBlock { before, after, .. } = self.blocks[id];
        self.blocks[id].state = state;
        if self.blocks.is(after, state) {
            self.unbin(after);
            self.blocks.absorb_next(id);
        }
        if self.blocks.is(before, state) {
            self.unbin(before);
            self.blocks.absorb_next(before);
            id = before;
        } else if self.blocks.is(before, State::Free) {
            // A gap follows it now, which changes its bin.
            self.unbin(before);
            self.bin(before);
        }
        self.bin(id);
    }

    /// Cuts a span out of a free or unmapped block. The caller has reserved two blocks, and must
    /// give the result a state.
    pub fn carve(&mut self, mut id: Id, address: usize, bytes: usize) -> Id {
        let whole = self.blocks[id];
        self.unbin(id);
        if address > whole.address {
            let lower = id;
            id = self.blocks.split(lower, address - whole.address);
            self.bin(lower);
        }
        if address + bytes < whole.end() {
            let upper = self.blocks.split(id, bytes);
            self.bin(upper);
        }
        id
    }

    /// Makes sure that neither `add_segment` nor a later `remove_segment` can fail.
    pub fn reserve_segment(&mut self) -> Result<()> {
        self.blocks.reserve(1)?;
        self.segment_around.reserve()?;
        let in_use = self.segments.len() - self.vacant_segments.len();
        sys::reserve(&mut self.vacant_segments, in_use + 1)?;
        sys::reserve(&mut self.segments, 1)
    }

    /// Gives the segment's one block, which is unmapped and in no bin.
    pub fn add_segment(&mut self, arena: usize, small: bool, buffer: Buffer, bytes: usize) -> Id {
        let index = self.vacant_segments.pop().unwrap_or_else(|| {
            self.segments.push(None);
            self.segments.len() as u32 - 1
        });
        let arena = arena as u32;
        let first = self.blocks.add((buffer.address, bytes), arena, index, small);
        self.segments[index as usize] = Some(Segment {
            buffer,
            bytes,
            arena,
            first,
            chunks: Vec::new(),
            view: None,
            made_for: 0,
        });
        self.segment_around.insert(buffer.address, bytes, index);
        first
    }

    /// Forgets the segment whose only block is `id`, which is in no bin.
    pub fn remove_segment(&mut self, id: Id) {
        let (index, &Segment { buffer, bytes, .. }) =
            (self.blocks[id].segment, self.segment_of(id));
        self.segment_around.remove(buffer.address, bytes);
        self.blocks.remove(id);
        self.segments[index as usize] = None;
        self.vacant_segments.push(index);
    }

    pub fn segment_of(&self, id: Id) -> &Segment {
        self.segments[self.blocks[id].segment as usize].as_ref().expect("blocks lie in segments")
    }

    pub fn segment_mut(&mut self, id: Id) -> &mut Segment {
        self.segments[self.blocks[id].segment as usize].as_mut().expect("blocks lie in segments")
    }

    /// The stream that the live block at `address` was made for.
    #[inline]
    pub fn stream_of(&self, address: usize) -> Option<Stream> {
        self.arenas[self.blocks[self.live.find(&self.blocks, address)?].arena as usize].stream
    }

    /// The live block that holds `address`. `None` if that is in no segment, and else an error.
    pub fn find_live(&mut self, address: usize) -> Result<Option<Id>> {
        if let Some(id) = self.live.find(&self.blocks, address) {
            return Ok(Some(id));
        }
        let near = self.segment_around.near(address).flat_map(|&at| &self.segments[at as usize]);
        if !{ near }.any(|segment| address.wrapping_sub(segment.buffer.address) < segment.bytes) {
            return Ok(None);
        }
        if self.live_around.is_none() {
            self.live_around = Some(self.index_live_blocks()?);
        }
        let holds = |&id: &Id| (self.blocks[id].address..self.blocks[id].end()).contains(&address);
        match self.live_around.iter().flat_map(|around| around.near(address)).copied().find(holds) {
            None => fail!(BadHandle, "{address:#x} was already freed"),
            found => Ok(found),
        }
    }

    #[cold]
    fn index_live_blocks(&self) -> Result<RangeMap<Id>> {
        let mut around = RangeMap::new();
        for id in self.live.all(&self.blocks) {
            around.reserve()?;
            around.insert(self.blocks[id].address, self.blocks[id].bytes, id);
        }
        Ok(around)
    }

    /// The live block that holds `address`, or an error that says what is there instead.
    pub fn live_block_at(&mut self, address: usize) -> Result<Id> {
        let memory = self.policy.memory;
        let foreign =
            || fail!(BadHandle, "{address:#x} is not a live block that thalloc made in {memory}");
        self.find_live(address)?.map_or_else(foreign, Ok)
    }
}
