//! Adds physical memory to an arena's ranges: in which gap, and in chunks of what size.

use super::bins::GAPS;
use super::blocks::{Id, State};
use super::pool::{Chunk, Pool};
use super::{Buffer, Mapper, Request};
use thalloc_base::error::{Error, Result};
use thalloc_base::sys;

/// Large chunks take fewer calls, but one live byte keeps a whole chunk from other uses. So they
/// are larger than usual only in a large range, or under a large request where blocks are few.
const USUAL_CHUNK: usize = 28 << 20;
const LARGEST_CHUNK: usize = 256 << 20;
const CHUNKS_IN_A_RANGE: usize = 150;
const CHUNKS_IN_A_BLOCK: usize = 4;
const MEAN_BLOCKS_IN_A_CHUNK: usize = 2;
/// They are smaller on a small device or under a low limit, where what they strand would be missed.
const CHUNKS_IN_A_DEVICE: usize = 384;

/// The sizes of the chunks that make up `bytes`, each about `chunk`.
fn cut(bytes: usize, chunk: usize, page: usize) -> impl Iterator<Item = usize> + Clone {
    let count = ((bytes + chunk / 2) / chunk).max(1).min(bytes / page);
    let edge = move |index| bytes / page * index / count * page;
    (0..count).map(move |index| edge(index + 1) - edge(index))
}

impl Pool {
    /// The chunks in which to map `bytes`, of which a request lacks the first `needed`, on a device
    /// that can hold `most`.
    pub fn chunk_sizes(
        &self,
        arena: usize,
        request: &Request,
        needed: usize,
        bytes: usize,
        page: usize,
        most: usize,
    ) -> impl Iterator<Item = usize> + Clone + use<> {
        let bounded = |chunk: usize| {
            chunk.clamp(USUAL_CHUNK, LARGEST_CHUNK).min(most / CHUNKS_IN_A_DEVICE).max(page)
        };
        let range = self.arenas[arena].reserved[usize::from(request.small)];
        let mean_block = (self.allocated.now + request.bytes) / (self.live.count + 1);
        let usual = bounded(range / CHUNKS_IN_A_RANGE);
        let large = (request.bytes / CHUNKS_IN_A_BLOCK).min(MEAN_BLOCKS_IN_A_CHUNK * mean_block);
        let large = bounded(large).max(usual);
        // What is mapped ahead is for later requests, which may be much smaller. It is cut apart
        // if the two sizes differ much, and each part makes half a chunk.
        let is_apart =
            large >= usual + usual / 4 && needed >= large / 2 && bytes >= needed + usual / 2;
        let first = if is_apart { needed } else { bytes };
        cut(first, large, page).chain(cut(bytes - first, usual, page))
    }

    /// The gap that holds the request with the least new memory, counting the free block before it,
    /// and how much that is.
    pub fn choose_gap(&self, arena: usize, request: &Request, page: usize) -> (Option<Id>, usize) {
        let gaps = self.arenas[arena].bins[usize::from(request.small)].list(&self.blocks, GAPS);
        let costs = gaps.filter_map(|gap| {
            let before =
                Some(self.blocks[gap].before).filter(|&id| self.blocks.is(id, State::Free));
            let lacking =
                request.bytes.saturating_sub(before.map_or(0, |id| self.blocks[id].bytes));
            let needed = lacking.max(1).next_multiple_of(page);
            (needed <= self.blocks[gap].bytes).then_some((needed, self.blocks[gap].address, gap))
        });
        let whole = request.bytes.next_multiple_of(page);
        costs.min().map_or((None, whole), |(needed, _, gap)| (Some(gap), needed))
    }

    pub fn add_range(
        &mut self,
        mapper: &dyn Mapper,
        arena: usize,
        request: &Request,
    ) -> Result<Id> {
        self.reserve_segment()?;
        let needed = request.bytes.next_multiple_of(mapper.page_bytes());
        // Every stream and every captured graph has ranges, and the process has 2^47 addresses.
        let share = (1 + self.arena_of.len() / 32) * if request.small { 64 } else { 1 };
        let roomy = (2 * mapper.capacity() / share).next_multiple_of(mapper.page_bytes());
        let reserve = |bytes| mapper.reserve_range(bytes).map(|address| (address, bytes));
        let (address, bytes) = match reserve(roomy.max(needed)) {
            Err(error) if error == Error::NoMemory => reserve(needed),
            other => other,
        }?;
        self.arenas[arena].segments += 1;
        let id = self.add_segment(arena, request.small, Buffer { address, handle: 0 }, bytes);
        self.bin(id);
        Ok(id)
    }

    /// Maps chunks of these sizes at the start of a gap. A failure leaves them spare.
    pub fn fill(
        &mut self,
        mapper: &dyn Mapper,
        gap: Id,
        sizes: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        let (start, earlier) = (self.blocks[gap].address, self.spare.len());
        let (count, mut address) = (sizes.clone().count(), start);
        self.blocks.reserve(2)?;
        sys::reserve(&mut self.spare, count)?;
        sys::reserve(&mut self.segment_mut(gap).chunks, count)?;
        for bytes in sizes.clone() {
            self.spare.push(Chunk { address, bytes, handle: mapper.create_chunk(bytes)? });
            self.reserved.now += bytes;
            address += bytes;
        }
        let mut mapped = 0;
        let result = self.spare[earlier..].iter().try_for_each(|chunk| {
            mapper.map(chunk.address, chunk.bytes, chunk.handle).map(|()| mapped += 1)
        });
        let bytes = sizes.take(mapped).sum();
        let result = result.and_then(|()| mapper.grant(start, bytes));
        if result.is_err() && (mapped == 0 || mapper.unmap(start, bytes).is_ok()) {
            return result;
        }
        let mut spare = std::mem::take(&mut self.spare);
        let chunks = &mut self.segment_mut(gap).chunks;
        let at = chunks.partition_point(|chunk| chunk.address < start);
        chunks.extend(spare.drain(earlier..earlier + mapped));
        chunks[at..].rotate_right(mapped);
        self.spare = spare;
        self.reserved.add(0);
        let id = self.carve(gap, start, bytes);
        let block = &mut self.blocks[id];
        self.arenas[block.arena as usize].reserved[usize::from(block.small)] += bytes;
        if result.is_ok() {
            self.merge_as(id, State::Free);
        } else {
            // Mapped, yet unusable: pending on nothing, it is never handed out.
            block.state = State::Pending;
            self.set_aside += bytes;
        }
        result
    }
}
