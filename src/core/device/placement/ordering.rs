//! When freed memory may be used again. Its own stream may have it at once, since a stream runs
//! in order; anything else must wait for a fence.

use super::blocks::{Id, State};
use super::pool::{Pool, reserve_entry};
use super::{Backend, Fence, Stream};
use crate::error::Result;
use crate::sys;

/// How far an arena's stream is known to have got, counted in frees.
pub struct Order {
    frees: u64,
    /// The frees that `fence` comes after.
    fenced: u64,
    /// The frees whose work has ended.
    settled: u64,
    fence: Option<Fence>,
    /// The stream has gone, so its handle must not be used or matched.
    pub retired: bool,
    /// A graph refers to these addresses, so they must stay mapped.
    pub captured: bool,
}

impl Order {
    pub const NEW: Order =
        Order { frees: 0, fenced: 0, settled: 0, fence: None, retired: false, captured: false };

    pub fn discard(self, backend: &dyn Backend) {
        self.fence.into_iter().for_each(|fence| backend.recycle(fence));
    }

    fn record(&mut self, backend: &dyn Backend, stream: Stream) -> Result<()> {
        self.fence = Some(backend.record(stream, self.fence)?);
        self.fenced = self.frees;
        Ok(())
    }
}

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

/// What stands between an arena's free blocks and another use of their memory.
pub enum Barrier {
    Clear,
    Fence(Fence),
    /// Work that no fence covers, in a stream that may be gone.
    Device,
    Capture,
}

impl Pool {
    #[inline]
    pub fn free(&mut self, backend: &dyn Backend, id: Id, stream: Option<Stream>) {
        let block = &self.blocks[id];
        let arena = &mut self.arenas[block.arena as usize];
        let simple = stream.is_none_or(|stream| stream.lasting && arena.stream == Some(stream));
        if block.has_uses || !simple {
            return self.free_in_order(backend, id, stream);
        }
        arena.order.frees += 1;
        self.merge_as(id, State::Free);
    }

    /// Frees a block behind fences. Where one cannot be had, the block is set aside.
    #[inline(never)]
    fn free_in_order(&mut self, backend: &dyn Backend, id: Id, stream: Option<Stream>) {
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
        let mut state = State::Pending;
        for used in uses.flatten().into_iter().flatten().chain(last) {
            match self.wait_for_use(backend, id, &used) {
                Ok(true) => continue,
                Ok(false) => state = State::Captured,
                Err(_) if state == State::Captured => {}
                Err(_) => state = State::Stranded,
            }
            used.fence.into_iter().for_each(|fence| backend.recycle(fence));
        }
        self.blocks[id].state = state;
        self.free_if_unawaited(id);
    }

    /// False if the use is part of a graph.
    fn wait_for_use(&mut self, backend: &dyn Backend, block: Id, used: &Use) -> Result<bool> {
        if used.stream.capture != 0 || (used.open && backend.is_capturing(used.stream)?) {
            return Ok(false);
        }
        sys::reserve(&mut self.waiting, 1)?;
        let fence = match used.fence {
            _ if used.open => backend.record(used.stream, used.fence)?,
            Some(fence) => fence,
            None => return crate::fail!(Device, "no fence could be put after a use"),
        };
        self.waiting.push(Waiting { block, fence });
        self.blocks[block].waits += 1;
        Ok(true)
    }

    fn free_if_unawaited(&mut self, id: Id) {
        if self.blocks[id].state == State::Pending && self.blocks[id].waits == 0 {
            self.merge_as(id, State::Free);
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
        let block = &mut self.blocks[id];
        let arena = &self.arenas[block.arena as usize];
        if arena.stream == Some(stream) && !arena.order.retired {
            return Ok(());
        }
        reserve_entry(&mut self.uses)?;
        let uses = self.uses.entry(block.address).or_default();
        block.has_uses = true;
        sys::reserve(uses, 1)?;
        // A closed use without an identity may be from an earlier stream with this handle.
        let known = stream.lasting || stream.identity != 0;
        let same = |used: &Use| used.stream == stream && (used.open || known);
        let index = uses.iter().position(same).unwrap_or_else(|| {
            uses.push(Use { stream, fence: None, open });
            uses.len() - 1
        });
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

    /// `named` is the stream of the current call, whose handle is therefore alive.
    pub fn barrier(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        named: Option<Stream>,
    ) -> Result<Barrier> {
        let arena = &mut self.arenas[arena];
        let order = &mut arena.order;
        let Some(stream) = arena.stream else { return Ok(Barrier::Clear) };
        if order.captured {
            return Ok(Barrier::Capture);
        } else if order.settled == order.frees {
            return Ok(Barrier::Clear);
        } else if order.fenced != order.frees {
            if order.retired || !(stream.lasting || named == Some(stream)) {
                return Ok(Barrier::Device);
            } else if backend.is_capturing(stream)? {
                return Ok(Barrier::Capture);
            }
            order.record(backend, stream)?;
        }
        Ok(order.fence.map_or(Barrier::Device, Barrier::Fence))
    }

    /// Waits for the fence that `barrier` has just given.
    pub fn settle(&mut self, backend: &dyn Backend, arena: usize, fence: Fence) -> Result<()> {
        backend.wait(fence)?;
        let order = &mut self.arenas[arena].order;
        order.settled = order.fenced;
        Ok(())
    }

    /// Waits for the whole device, and frees the blocks that were set aside as `parked`.
    pub fn settle_all(&mut self, backend: &dyn Backend, parked: State) -> Result<()> {
        backend.synchronize()?;
        self.arenas.iter_mut().for_each(|arena| arena.order.settled = arena.order.frees);
        for index in 0..self.segments.len() {
            let mut next = self.segments[index].as_ref().map(|segment| segment.first);
            while let Some(mut id) = next {
                if self.blocks[id].state == parked {
                    self.blocks[id].state = State::Pending;
                    if self.blocks[id].waits == 0 {
                        id = self.merge_as(id, State::Free);
                    }
                }
                next = self.blocks.from(id).nth(1).map(|(id, _)| id);
            }
        }
        Ok(())
    }

    /// Lets go of what captured graphs refer to.
    pub fn release_captured(&mut self, backend: &dyn Backend) -> Result<()> {
        self.settle_all(backend, State::Captured)?;
        for arena in self.arenas.iter_mut().filter(|arena| arena.order.captured) {
            (arena.order.captured, arena.order.retired) = (false, true);
        }
        for used in self.uses.values_mut() {
            used.retain(|used| used.stream.capture == 0);
        }
        Ok(())
    }

    /// Fences all that depends on the streams that `gone` picks, and never uses them again.
    pub fn forget_streams(&mut self, backend: &dyn Backend, gone: impl Fn(Stream) -> bool) {
        // A fence that fails leaves its memory waiting for the whole device.
        for arena in self.arenas.iter_mut().filter(|arena| !arena.order.retired) {
            if let Some(stream) = arena.stream.filter(|&stream| gone(stream)) {
                arena.order.retired = true;
                if stream.capture == 0 && backend.is_capturing(stream) == Ok(false) {
                    let _ = arena.order.record(backend, stream);
                }
            }
        }
        for used in self.uses.values_mut().flatten().filter(|u| u.open && gone(u.stream)) {
            if backend.is_capturing(used.stream) == Ok(true) {
                used.stream.capture = u64::MAX;
            }
            let _ = used.close(backend);
            used.stream.identity = u64::MAX;
        }
    }
}

impl Use {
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
