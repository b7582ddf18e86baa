//! What happens when no cached block fits: the cache grows while it is within a budget, which
//! follows the peak of live bytes, and past that it first makes do with what it has.

use super::backend::mapper_of;
use super::bins::LONG_SEARCH;
use super::blocks::{Id, State};
use super::ordering::Caller;
use super::pool::Pool;
use super::reclaim::Reclaim;
use super::ring::Ring;
use super::stitching::Stitch;
use super::{Backend, Fence, Request, Retention};
use thalloc_base::error::{Error, Result};
use thalloc_base::fail;

const MIB: usize = 1 << 20;
pub const PLAIN_STEP: usize = 2 * MIB;
/// The budget of mapped memory is the peak, and this many thousandths more.
const SLACK_PER_MILLE: usize = 19;
/// Growth may run this far past the budget, so that it comes in few steps, and so that a little
/// memory is not worth a new view, or a wait for another stream.
const OVERSHOOT: usize = 62 * MIB;
/// A ring that could have this many more members without a new peak has no need to wrap.
const ROOMY_MEMBERS: usize = 8;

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
        // Well below the peak or the budget, what is left at the head is not worth a view, or
        // growing for.
        if self.allocated.now + ROOMY_MEMBERS * request.bytes <= self.allocated.peak
            || self.reserved.now + request.bytes <= self.mapped_budget(backend, request, 0)
        {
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
        Ok(found.inspect(|&address| self.arenas[arena].ring.note_birth(request, address)))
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
        // A small block would cut a ring's one hole in two, so it keeps to its class for longer.
        let slack =
            if request.small && self.arenas[arena].ring.is_turning() { OVERSHOOT } else { 0 };
        if !is_full && self.reserved.now + needed <= self.mapped_budget(backend, request, slack) {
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
        let sizes = self.chunk_sizes(arena, request, needed, bytes, page, most);
        let filled = self.fill(mapper, gap, sizes);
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
}
