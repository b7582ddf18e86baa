//! Frees blocks, behind a fence in each other stream that has used them.

use super::blocks::{Id, NONE, PlacedBlock, State};
use super::pool::Pool;
use super::{Backend, Fence, Request, Stream};
use thalloc_base::error::Result;
use thalloc_base::sys;

/// Another stream's use of a live block.
pub struct Use {
    stream: Stream,
    fence: Option<Fence>,
    /// Whether it covers all that the stream is given until the block is freed.
    open: bool,
}

/// A fence that a freed block waits for.
pub struct Waiting {
    block: Id,
    pub fence: Fence,
}

impl Pool {
    #[inline(always)]
    pub fn free(&mut self, backend: &dyn Backend, id: Id, stream: Option<Stream>) {
        let block = &self.blocks[id];
        let arena = &self.arenas[block.arena as usize];
        let simple = stream.is_none_or(|stream| stream.lasting && arena.stream == Some(stream));
        if block.has_uses || !simple {
            return self.free_in_order(backend, id, stream);
        }
        self.just_freed = id;
    }

    /// Takes back the block that was freed last, if it is just what is asked for.
    #[inline(always)]
    pub fn undo_free(&mut self, request: &Request) -> Option<usize> {
        let block = (self.just_freed != NONE).then(|| &self.blocks[self.just_freed])?;
        let Request { bytes, stream, mapped, .. } = *request;
        if block.bytes != bytes || !self.arenas[block.arena as usize].serves(stream, mapped) {
            return None;
        }
        if request.is_large_and_mapped() && self.is_misplaced(block) {
            return None;
        }
        let id = std::mem::replace(&mut self.just_freed, NONE);
        Some(self.resume_life(id, request.requested))
    }

    /// Whether a request for this large block's size is better placed afresh: in its turn in a ring,
    /// or in a hole and not before a gap. A temporary that stayed there would leave the blocks that
    /// outlive it out of order, which no ring can mend.
    #[inline]
    fn is_misplaced(&self, block: &PlacedBlock) -> bool {
        let arena = &self.arenas[block.arena as usize];
        arena.ring.admits(block.bytes)
            || (arena.bins[0].has_hole_for(block.bytes) && self.ends_range(block.after))
    }

    #[inline]
    pub fn finish_free(&mut self) {
        if self.just_freed != NONE {
            self.merge_just_freed();
        }
    }

    #[inline(never)]
    fn merge_just_freed(&mut self) {
        let id = std::mem::replace(&mut self.just_freed, NONE);
        self.unlist(id);
        self.arenas[self.blocks[id].arena as usize].order.frees += 1;
        if self.blocks[id].state == State::Unasked {
            self.set_aside += self.blocks[id].bytes;
            return self.bin(id);
        }
        self.make_free(id);
    }

    /// Frees a block behind fences. Where one cannot be had, the block is set aside.
    #[inline(never)]
    fn free_in_order(&mut self, backend: &dyn Backend, id: Id, stream: Option<Stream>) {
        let PlacedBlock { arena, has_uses, stitched, .. } = self.blocks[id];
        self.unlist(id);
        if !has_uses && !stitched && self.is_own(arena, stream) && self.stays_pinned(backend, id) {
            // Only a later free can let this memory leave the stream, and its fence will cover it.
            self.merge_as(id, State::Free);
            return;
        }
        let block = &mut self.blocks[id];
        let uses = std::mem::take(&mut block.has_uses).then(|| self.uses.remove(&block.address));
        let arena = &mut self.arenas[block.arena as usize];
        arena.order.frees += 1;
        let own = arena.stream.filter(|_| !arena.order.retired);
        if let Some(stream) = stream.filter(|s| own == stream && !s.lasting && s.capture == 0) {
            // The handle may be dead by the time that another stream wants this memory. A failure
            // leaves the arena unfenced, which is safe.
            let _ = arena.order.record(backend, stream);
        }
        let last = stream.filter(|_| own != stream);
        let last = last.map(|stream| Use { stream, fence: None, open: true });
        let (mut graph, mut is_fenced) = (0, true);
        for used in uses.flatten().into_iter().flatten().chain(last) {
            match self.wait_for_use(backend, id, &used) {
                Ok(0) => continue,
                Ok(capture) if graph == 0 || graph == capture => graph = capture,
                Ok(_) => graph = Stream::UNKNOWN_CAPTURE,
                Err(_) => is_fenced = false,
            }
            used.fence.into_iter().for_each(|fence| backend.recycle(fence));
        }
        let block = &mut self.blocks[id];
        self.set_aside += block.bytes;
        if graph != 0 || !is_fenced {
            block.state = if graph == 0 { State::Stranded } else { State::Captured };
        } else if block.state != State::Unasked {
            block.state = State::Pending;
            return self.free_if_unawaited(id);
        }
        block.graph = graph;
        self.bin(id);
    }

    fn is_own(&self, arena: u32, stream: Option<Stream>) -> bool {
        let arena = &self.arenas[arena as usize];
        arena.stream == stream && !arena.order.retired
    }

    /// Whether all of a block's chunks, or its plain segment, will still hold a live block.
    fn stays_pinned(&self, backend: &dyn Backend, id: Id) -> bool {
        let PlacedBlock { mut bytes, mut before, mut after, arena, .. } = self.blocks[id];
        if self.blocks.is(before, State::Free) {
            (bytes, before) = (bytes + self.blocks[before].bytes, self.blocks[before].before);
        }
        if self.blocks.is(after, State::Free) {
            (bytes, after) = (bytes + self.blocks[after].bytes, self.blocks[after].after);
        }
        let is_live = |id| self.blocks.is(id, State::Live);
        match backend.mapper().filter(|_| self.arenas[arena as usize].mapped) {
            Some(mapper) => {
                let is_edge = |id| id == NONE || self.blocks.is(id, State::Unmapped);
                let is_firm = |id| is_live(id) || is_edge(id);
                bytes < mapper.page_bytes() && is_firm(before) && is_firm(after)
            }
            None => is_live(before) || is_live(after),
        }
    }

    /// Gives the graph that the use is part of, or else 0.
    fn wait_for_use(&mut self, backend: &dyn Backend, block: Id, used: &Use) -> Result<u64> {
        let capture = match used.stream.capture {
            0 if used.open => backend.capture_of(used.stream)?,
            known => known,
        };
        if capture != 0 {
            return Ok(capture);
        }
        sys::reserve(&mut self.waiting, 1)?;
        let fence = match used.fence {
            _ if used.open => backend.record(used.stream, used.fence)?,
            Some(fence) => fence,
            None => return thalloc_base::fail!(Device, "no fence could be put after a use"),
        };
        self.waiting.push(Waiting { block, fence });
        self.blocks[block].waits += 1;
        Ok(0)
    }

    pub fn free_if_unawaited(&mut self, id: Id) {
        if self.blocks[id].state == State::Pending && self.blocks[id].waits == 0 {
            self.set_aside -= self.blocks[id].bytes;
            self.make_free(id);
        }
    }

    /// Notes that `stream` uses a live block: until it is freed if `open`, else in the work queued
    /// so far.
    pub fn add_use(
        &mut self,
        backend: &dyn Backend,
        id: Id,
        stream: Stream,
        open: bool,
    ) -> Result<()> {
        self.meet(Some(stream));
        if self.is_own(self.blocks[id].arena, Some(stream)) {
            return Ok(());
        }
        let block = &mut self.blocks[id];
        sys::reserve_entry(&mut self.uses)?;
        let uses = self.uses.entry(block.address).or_default();
        block.has_uses = true;
        if stream.capture != 0 && !open && uses.iter().any(|u| u.stream.capture == stream.capture) {
            return Ok(());
        }
        // A closed use without an identity may be from an earlier stream with this handle.
        let known = stream.lasting || stream.identity != 0;
        let same = |used: &Use| used.stream == stream && (used.open || known);
        let index = match uses.iter().position(same) {
            Some(index) => index,
            None => {
                if uses.len() == uses.capacity() {
                    drop_ended(backend, uses);
                    sys::reserve(uses, uses.len().max(1))?;
                }
                uses.push(Use { stream, fence: None, open });
                uses.len() - 1
            }
        };
        let used = &mut uses[index];
        used.open |= open;
        if used.open { Ok(()) } else { used.close(backend) }
    }

    /// Frees the blocks whose fences are done, or with `wait`, will be.
    pub fn poll(&mut self, backend: &dyn Backend, wait: bool) -> Result<()> {
        let mut index = 0;
        while let Some(&Waiting { block, fence }) = self.waiting.get(index) {
            if wait {
                backend.wait(fence)?;
            } else if !backend.is_done(fence)? {
                index += 1;
                continue;
            }
            self.waiting.swap_remove(index);
            backend.recycle(fence);
            self.blocks[block].waits -= 1;
            self.free_if_unawaited(block);
        }
        Ok(())
    }

    /// Fences the uses by a stream, and keeps the next stream with its handle from moving those
    /// fences.
    pub fn close_uses(&mut self, backend: &dyn Backend, handle: usize) {
        for used in self.uses.values_mut().flatten().filter(|used| used.stream.handle == handle) {
            if used.open {
                if let Ok(capture @ 1..) = backend.capture_of(used.stream) {
                    used.stream.capture = capture;
                }
                let _ = used.close(backend);
            }
            used.stream.identity = u64::MAX;
        }
    }
}

/// A block that lives long would otherwise keep a fence for every stream that it has met.
fn drop_ended(backend: &dyn Backend, uses: &mut Vec<Use>) {
    if !uses.is_empty()
        && let Ok(entered) = backend.enter()
    {
        uses.retain(|used| {
            let last = used.fence.filter(|_| !used.open && !used.is_captured());
            let ended = last.filter(|&fence| backend.is_done(fence) == Ok(true));
            ended.map(|fence| backend.recycle(fence)).is_none()
        });
        backend.leave(entered);
    }
}

impl Use {
    fn is_captured(&self) -> bool {
        self.stream.capture != 0
    }

    /// Whether the use still counts once the graphs have gone. An open one covers later work too.
    pub fn outlasts_graphs(&mut self) -> bool {
        if self.open {
            self.stream.capture = 0;
        }
        !self.is_captured()
    }

    /// The last run of a graph that is released may still be queued, on any stream.
    pub fn release_graph(&mut self, backend: &dyn Backend, graph: u64) {
        if self.stream.capture == graph {
            (self.stream.capture, self.stream.identity, self.open) = (0, u64::MAX, false);
            self.fence.take().into_iter().for_each(|fence| backend.recycle(fence));
        }
    }

    /// Puts the fence after the work queued so far. On failure there is none.
    fn close(&mut self, backend: &dyn Backend) -> Result<()> {
        self.open = false;
        if self.stream.capture != 0 {
            return Ok(());
        }
        let earlier = self.fence.take();
        let recorded = backend.record(self.stream, earlier);
        self.fence = recorded.ok();
        earlier.filter(|_| recorded.is_err()).into_iter().for_each(|fence| backend.recycle(fence));
        recorded.map(drop)
    }
}
