//! What happens when no cached block fits: the cache grows while it is within a budget, which
//! follows the peak of live bytes, and past that it first makes do with what it has.

use super::backend::mapper_of;
use super::bins::{GAPS, LONG_SEARCH};
use super::blocks::{Id, State};
use super::ordering::Caller;
use super::pool::{Chunk, Pool};
use super::reclaim::Reclaim;
use super::ring::Ring;
use super::stitching::Stitch;
use super::{Backend, Buffer, Fence, Mapper, Request, Retention};
use thalloc_base::error::{Error, Result};
use thalloc_base::{fail, sys};

const MIB: usize = 1 << 20;
pub const PLAIN_STEP: usize = 2 * MIB;
/// The budget of mapped memory is the peak, and this many thousandths more.
const SLACK_PER_MILLE: usize = 19;
/// Growth may run this far past the budget, so that it comes in few steps, and so that a little
/// memory is not worth a new view, or a wait for another stream.
const OVERSHOOT: usize = 62 * MIB;
/// Large chunks take fewer calls, but one live byte keeps a whole chunk from other uses. So they
/// are larger than usual only in a large range, or where the blocks are few and large.
const USUAL_CHUNK: usize = 24 * MIB;
const LARGEST_CHUNK: usize = 256 * MIB;
const CHUNKS_IN_A_RANGE: usize = 150;
/// They are smaller on a small device or under a low limit, where what they strand would be missed.
const CHUNKS_IN_A_DEVICE: usize = 384;

/// Where the next member of a ring goes.
enum Turn {
    Next(Id),
    Grow,
    Wrap(Stitch),
}

impl Pool {
    /// The peak of live bytes once `request` is met.
    fn peak_with(&self, request: &Request) -> usize {
        self.allocated.peak.max(self.allocated.now + request.bytes)
    }

    fn mapped_budget(&self, backend: &dyn Backend, request: &Request, slack: usize) -> usize {
        let peak = self.peak_with(request);
        (peak + peak / 1000 * SLACK_PER_MILLE + slack + self.allowance).min(backend.limit())
    }

    /// `None` if the request is to be placed like any other.
    fn plan_turn(
        &self,
        backend: &dyn Backend,
        arena: usize,
        request: &Request,
    ) -> Result<Option<Turn>> {
        let Some(head) = self.ring_head(arena, request.bytes) else { return Ok(None) };
        if self.has_room(head, request.bytes) {
            return Ok(Some(Turn::Next(head)));
        }
        // Well within the budget, what is left at the head is not worth a view, or growing for.
        if self.reserved.now + request.bytes <= self.mapped_budget(backend, request, 0) {
            return Ok(None);
        }
        // A ring can grow only at its end, so it does that before it is full. Each step takes a new
        // view, so they are large.
        let ceiling = self.mapped_budget(backend, request, OVERSHOOT);
        let step = ceiling.saturating_sub(self.peak_with(request)) / 8 * 5;
        let step = step.max(mapper_of(backend)?.page_bytes());
        if self.ends_range(head) && self.reserved.now + step <= ceiling {
            return Ok(Some(Turn::Grow));
        }
        let wrap = self.plan_wrap(head, request.bytes)?;
        Ok((wrap.short == 0).then_some(Turn::Wrap(wrap)))
    }

    /// Serves a request in any way that needs no call to the device.
    pub fn reuse(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        request: &Request,
        is_full: bool,
    ) -> Result<Option<usize>> {
        if is_full {
            self.arenas[arena].ring = Ring::default();
        }
        let found = match self.plan_turn(backend, arena, request)? {
            Some(Turn::Next(head)) => Some(self.take_block(head, request)?),
            Some(Turn::Grow) => None,
            Some(Turn::Wrap(wrap)) => self.take_stitched(arena, request, wrap)?,
            None => self.reuse_anywhere(backend, arena, request, is_full)?,
        };
        Ok(found.inspect(|&address| self.arenas[arena].ring.advance(request.bytes, address)))
    }

    fn reuse_anywhere(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        request: &Request,
        is_full: bool,
    ) -> Result<Option<usize>> {
        let most = if is_full { usize::MAX } else { LONG_SEARCH };
        let found = self.take_best_fit(arena, request, most)?;
        let Some(mapper) = backend.mapper().filter(|_| found.is_none() && request.mapped) else {
            return Ok(found);
        };
        let needed = self.choose_gap(arena, request, mapper.page_bytes()).1;
        if !is_full && self.reserved.now + needed <= self.mapped_budget(backend, request, 0) {
            return Ok(None);
        }
        let other_class = Request { small: !request.small, ..*request };
        match self.take_best_fit(arena, &other_class, LONG_SEARCH)? {
            None => self.take_stitched(arena, request, self.plan_stitch(arena, request.bytes)?),
            found => Ok(found),
        }
    }

    /// Brings `reuse` nearer to success, unless it returns a fence to wait for first.
    pub fn grow(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        request: &Request,
        caller: Caller,
        is_full: bool,
    ) -> Result<Option<Fence>> {
        if !request.mapped {
            return self.grow_plain(backend, arena, request, caller);
        }
        let mapper = mapper_of(backend)?;
        let (page, most) = (mapper.page_bytes(), mapper.capacity().min(backend.limit()));
        if request.bytes > most {
            return fail!(NoMemory, "the request can never fit");
        }
        let mut needed = self.choose_gap(arena, request, page).1;
        let ceiling =
            |pool: &Pool| if is_full { 0 } else { pool.mapped_budget(backend, request, OVERSHOOT) };
        match self.plan_turn(backend, arena, request)? {
            Some(Turn::Next(_)) => return Ok(None),
            Some(Turn::Grow) => needed = page,
            Some(Turn::Wrap(wrap)) => {
                let wrap = self.widen_wrap(wrap, request.bytes)?;
                return self.add_view(backend, arena, wrap, caller);
            }
            None if self.reserved.now + needed <= ceiling(self) => {}
            None => {
                let stitch = self.plan_stitch(arena, request.bytes)?;
                if stitch.short == 0 {
                    return self.add_view(backend, arena, stitch, caller);
                }
                needed = needed.min(stitch.short.next_multiple_of(page));
                // Streams that take turns would otherwise pass their memory round for ever.
                let regained = self.arenas[arena].lost.min(needed);
                self.arenas[arena].lost -= regained;
                self.allowance += regained;
                let excess = (self.reserved.now + needed).saturating_sub(ceiling(self));
                let job = Reclaim::for_growth(arena, excess.min(needed));
                if let Some(fence) = self.make_room(backend, job, needed, caller)? {
                    return Ok(Some(fence));
                }
            }
        }
        let own = self.arenas[arena].reserved[usize::from(request.small)];
        let step = if request.small { own / 2 } else { own };
        let ahead = ceiling(self).saturating_sub(self.reserved.now).min(step);
        let gap = match self.choose_gap(arena, request, page).0 {
            Some(gap) => gap,
            None => self.add_range(mapper, arena, request)?,
        };
        let bytes = needed.max(ahead / page * page).min(self.blocks[gap].bytes);
        self.check_limit(backend, bytes)?;
        let mean_block = (self.allocated.now + request.bytes) / (self.live.count + 1);
        let chunk = (request.bytes / 8).min(mean_block).max(own / CHUNKS_IN_A_RANGE);
        let chunk =
            chunk.clamp(USUAL_CHUNK, LARGEST_CHUNK).min(most / CHUNKS_IN_A_DEVICE).max(page);
        let filled = self.fill(mapper, gap, bytes, ((bytes + chunk / 2) / chunk).max(1));
        filled.and(self.destroy_spare(backend)).map(|()| None)
    }

    /// Does `job`, and more if `needed` bytes would pass the limit. A capture takes nothing, as
    /// giving memory back may wait for the device.
    fn make_room(
        &mut self,
        backend: &dyn Backend,
        mut job: Reclaim,
        needed: usize,
        caller: Caller,
    ) -> Result<Option<Fence>> {
        let over_limit = (self.reserved.now + needed).saturating_sub(backend.limit());
        job.bytes = job.bytes.max(over_limit);
        job.plain |= over_limit > 0;
        if job.bytes == 0 || caller.stream.is_some_and(|stream| stream.capture != 0) {
            return Ok(None);
        }
        self.reclaim(backend, job, caller)
    }

    fn check_limit(&self, backend: &dyn Backend, more: usize) -> Result<()> {
        if self.reserved.now + more > backend.limit() {
            return fail!(NoMemory, "the limit is reached");
        }
        Ok(())
    }

    fn grow_plain(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        request: &Request,
        caller: Caller,
    ) -> Result<Option<Fence>> {
        let step = if self.policy.split { PLAIN_STEP } else { 1 };
        let (mut bytes, peak) = (request.bytes.next_multiple_of(step), self.peak_with(request));
        let over_tight = (self.reserved.now + bytes).saturating_sub(peak + peak / 4 + 32 * MIB);
        let excess = match self.policy.retention {
            Retention::Tight => {
                if self.evicted.remove(&request.bytes).is_some() {
                    self.allowance = self.allowance.max(over_tight);
                }
                over_tight.saturating_sub(self.allowance).min(bytes)
            }
            Retention::Loose(spare) => {
                let bound = (2 * peak).saturating_add(spare).min(backend.limit());
                // Sizes that keep rising would each leave a segment behind.
                if over_tight > 0 && self.reserved.now + bytes.next_power_of_two() <= bound {
                    bytes = bytes.next_power_of_two();
                }
                (self.reserved.now + bytes).saturating_sub(bound)
            }
        };
        let job = Reclaim { plain: true, ..Reclaim::for_growth(arena, excess) };
        if let Some(fence) = self.make_room(backend, job, bytes, caller)? {
            return Ok(Some(fence));
        }
        self.reserve_segment()?;
        let allocate =
            |bytes| self.check_limit(backend, bytes).and_then(|()| backend.allocate(bytes));
        let buffer = match allocate(bytes) {
            Err(error) if error == Error::NoMemory && bytes > request.bytes => {
                bytes = request.bytes;
                allocate(bytes)
            }
            other => other,
        }?;
        self.reserved.add(bytes);
        self.arenas[arena].segments += 1;
        let id = self.add_segment(arena, request.small, buffer, bytes);
        self.segment_mut(id).made_for = request.bytes;
        self.merge_as(id, State::Free);
        Ok(None)
    }

    /// The gap that holds the request with the least new memory, counting the free block before it,
    /// and how much that is.
    fn choose_gap(&self, arena: usize, request: &Request, page: usize) -> (Option<Id>, usize) {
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

    fn add_range(&mut self, mapper: &dyn Mapper, arena: usize, request: &Request) -> Result<Id> {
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

    /// Maps `bytes` at the start of a gap, in `count` chunks. A failure leaves them spare.
    fn fill(&mut self, mapper: &dyn Mapper, gap: Id, bytes: usize, count: usize) -> Result<()> {
        let (page, start, earlier) =
            (mapper.page_bytes(), self.blocks[gap].address, self.spare.len());
        self.blocks.reserve(2)?;
        sys::reserve(&mut self.spare, count)?;
        sys::reserve(&mut self.segment_mut(gap).chunks, count)?;
        let edge = |index: usize| start + bytes / page * index / count * page;
        for index in 0..count {
            let (address, bytes) = (edge(index), edge(index + 1) - edge(index));
            self.spare.push(Chunk { address, bytes, handle: mapper.create_chunk(bytes)? });
            self.reserved.now += bytes;
        }
        let mut mapped = 0;
        let result = self.spare[earlier..].iter().try_for_each(|chunk| {
            mapper.map(chunk.address, chunk.bytes, chunk.handle).map(|()| mapped += 1)
        });
        let (result, bytes) =
            (result.and_then(|()| mapper.grant(start, bytes)), edge(mapped) - start);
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
