//! A stream-ordered cache of device memory: best fit, splitting and merging, over a [`Backend`].
//!
//! Each stream has its own arena. Where the backend can map memory, that is a large address range
//! with chunks of physical memory behind parts of it, and free blocks that are too small for a
//! request are stitched together. Elsewhere it is a set of plain segments.

mod arena;
mod backend;
mod bins;
mod blocks;
mod freeing;
mod growth;
mod live;
mod loose_fit;
mod mapping;
mod ordering;
mod pool;
mod reclaim;
mod report;
mod ring;
mod stitching;
mod unasked;
mod watch;

pub use backend::{Backend, Buffer, Fence, Mapper, Stream};
pub use blocks::State;
pub use report::{BlockSnapshot, SegmentSnapshot, Stats};
pub use watch::record_map;

use crate::observe;
use ordering::Caller;
use pool::Pool;
use thalloc_base::error;
use thalloc_base::error::{Cause, Error, Result, Status, Text};
use thalloc_base::memory::Memory;
use thalloc_base::sync::{Mutex, MutexGuard};

/// No device is this large, and sums of such sizes cannot overflow.
const MAX_REQUEST: usize = 1 << 56;
/// Requests up to this size are kept apart, so that they do not pin large free blocks.
const SMALL: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Policy {
    /// Names the memory in errors.
    pub memory: Memory,
    /// Sizes, and so offsets in a segment, are multiples of this power of two.
    pub alignment: usize,
    /// Whether blocks may share a segment.
    pub split: bool,
    pub retention: Retention,
}

/// When free plain segments go back, other than on a failure, at a limit or in a trim.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Retention {
    /// Once the cache is a quarter over the peak of live bytes, unless a loop wants them again.
    Tight,
    /// Once it is this many bytes over twice the peak. For memory whose release stalls a device.
    Loose(usize),
}

impl Policy {
    /// Whether a request may use a free block of a plain segment, all of which it will pin.
    #[inline]
    fn suits(&self, block: usize, request: usize) -> bool {
        if self.split { block <= 32 * SMALL || block / 8 <= request } else { block / 2 <= request }
    }
}

/// Where a live block lies.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub address: usize,
    pub requested: usize,
    pub segment: Buffer,
    pub segment_bytes: usize,
    /// Whether the segment is a growing address range.
    pub mapped: bool,
}

pub struct Cache<B> {
    backend: B,
    pool: Mutex<Pool>,
}

impl<B: Backend> Cache<B> {
    pub const fn new(backend: B, policy: Policy) -> Cache<B> {
        Cache { backend, pool: Mutex::new(Pool::new(policy)) }
    }

    pub fn backend(&self) -> &B {
        &self.backend
    }

    /// The pool, with every free carried out.
    #[inline]
    fn lock(&self) -> MutexGuard<'_, Pool> {
        let mut pool = self.pool.lock();
        pool.finish_free();
        pool
    }

    /// A block for work queued on `stream` from now on. With no stream, no queued work touches it.
    /// `mapped` asks for a growing range, if the backend has them. 0 bytes count as 1.
    #[inline(always)]
    pub fn allocate(&self, bytes: usize, stream: Option<Stream>, mapped: bool) -> Result<usize> {
        let placed = self.place(bytes, stream, mapped);
        if observe::is_active() {
            self.report_allocation(placed, bytes);
        }
        placed
    }

    /// Each step makes its own `Request`, so that the quickest can keep it in registers.
    #[inline(always)]
    fn place(&self, bytes: usize, stream: Option<Stream>, mapped: bool) -> Result<usize> {
        let mut pool = self.pool.lock();
        let mask = pool.policy.alignment - 1;
        let (requested, bytes) = (bytes, (bytes.clamp(1, MAX_REQUEST) + mask) & !mask);
        let mapped = mapped && self.backend.mapper().is_some();
        let request = || Request { requested, bytes, stream, mapped, small: bytes <= SMALL };
        pool.meet(stream);
        if let Some(address) = pool.undo_free(&request()) {
            return Ok(address);
        }
        pool.finish_free();
        if let Some(arena) = pool.find_arena(stream, mapped)
            && let Some(address) = pool.take(arena, &request())?
        {
            return Ok(address);
        }
        self.allocate_anew(pool, &request())
    }

    #[cold]
    fn allocate_anew(&self, mut pool: MutexGuard<'_, Pool>, request: &Request) -> Result<usize> {
        if pool.waiting.is_empty()
            && let Some(arena) = pool.find_arena(request.stream, request.mapped)
            && let Some(address) = pool.reuse(&self.backend, arena, request, false)?
        {
            return Ok(address);
        }
        pool.misses += 1;
        self.entered(|| {
            let mut result = self.find_or_grow(&mut pool, request, false);
            if result == Err(Error::NoMemory) && request.mapped {
                result = self.find_or_grow(&mut pool, request, true);
            }
            if result == Err(Error::NoMemory) && !request.is_captured() {
                pool.release_cache(&self.backend, request.stream)?;
                result = self.find_or_grow(&mut pool, request, true);
            }
            result.map_err(|error| match error.status() {
                Status::NoMemory => self.out_of_memory(&mut pool, request.requested),
                _ => error,
            })
        })
    }

    /// With `is_full`, the device has already refused memory.
    fn find_or_grow(
        &self,
        pool: &mut MutexGuard<'_, Pool>,
        request: &Request,
        is_full: bool,
    ) -> Result<usize> {
        if request.requested > MAX_REQUEST {
            return Err(Error::NoMemory);
        }
        if !request.is_captured() {
            pool.poll(&self.backend, false)?;
        }
        let mut caller = Caller { stream: request.stream, patient: true };
        loop {
            let arena = pool.ensure_arena(&self.backend, request)?;
            if let Some(address) = pool.reuse(&self.backend, arena, request, is_full)? {
                return Ok(address);
            }
            if let Some(fence) = pool.grow(&self.backend, arena, request, caller, is_full)? {
                // The long wait is made without the lock. The one that counts follows, under it.
                let waited = MutexGuard::unlocked(pool, || self.backend.wait(fence));
                pool.finish_free();
                waited?;
                caller.patient = false;
            }
        }
    }

    fn out_of_memory(&self, pool: &mut Pool, bytes: usize) -> Error {
        pool.failures += 1;
        let (stats, memory) = (pool.stats(), pool.policy.memory);
        let mut more = Text::<96>::EMPTY;
        if let Some(free) = self.backend.available() {
            more.append(format_args!(", {free} free on the device"));
        }
        if self.backend.limit() != usize::MAX {
            more.append(format_args!(", the limit is {}", self.backend.limit()));
        }
        error!(
            NoMemory,
            "out of memory in {memory}: asked for {bytes} bytes, with {} live, {} cached{}; the \
             largest free block is {}",
            stats.allocated,
            stats.cached(),
            error::Escaped(more.as_bytes()),
            stats.largest_free
        )
        .caused_by(Cause::Device(memory.code()))
    }

    fn entered<T>(&self, calls: impl FnOnce() -> Result<T>) -> Result<T> {
        let entered = self.backend.enter()?;
        let result = calls();
        self.backend.leave(entered);
        result
    }

    /// Frees a block once the work queued so far has ended: on the stream that it was made for,
    /// on those recorded for it, and on `stream`. Fails only if `address` is not a live block.
    #[inline(always)]
    pub fn free(&self, address: usize, stream: Option<Stream>) -> Result<()> {
        let Some((mut pool, id)) = self.end_life(address) else {
            return Err(not_a_block(&mut self.lock(), address));
        };
        pool.meet(stream);
        pool.free(&self.backend, id, stream);
        Ok(())
    }

    /// Like `free` with no stream, for an address that may be another cache's.
    #[inline]
    pub fn free_if_live(&self, address: usize) -> bool {
        self.end_life(address).map(|(mut pool, id)| pool.free(&self.backend, id, None)).is_some()
    }

    /// Frees the block only if it was made for a stream with this handle, which is not used.
    /// `may_capture` says that some stream is capturing, which may be this one.
    pub fn free_if_made_for(&self, address: usize, handle: usize, may_capture: bool) -> bool {
        let own = self.lock().stream_of(address);
        let ended = own.filter(|own| own.handle == handle).and_then(|_| self.end_life(address));
        ended.map(|(mut pool, id)| pool.free_unasked(&self.backend, id, may_capture)).is_some()
    }

    /// Takes a live block off the books. The caller must free it.
    #[inline(always)]
    fn end_life(&self, address: usize) -> Option<(MutexGuard<'_, Pool>, blocks::Id)> {
        if observe::is_active() {
            self.report_free(address);
        }
        let mut pool = self.lock();
        pool.end_life(address).map(|id| (pool, id))
    }

    /// Keeps the block around `address` from reuse until `stream` has done all that it is given
    /// before the block is freed. The handle must live that long, or be forgotten.
    pub fn record_stream(&self, address: usize, stream: Stream) -> Result<()> {
        let mut pool = self.lock();
        let id = pool.live_block_at(address)?;
        pool.add_use(&self.backend, id, stream, true)
    }

    /// Like `record_stream`, for only the work queued so far. The handle is not used again.
    pub fn record_work(&self, address: usize, stream: Stream) -> Result<()> {
        let mut pool = self.lock();
        let id = pool.live_block_at(address)?;
        pool.add_use(&self.backend, id, stream, false)
    }

    /// Call this when a stream becomes lasting, with the name that it had.
    pub fn adopt_stream(&self, adopted: Stream) {
        self.lock().adopt_stream(adopted);
    }

    /// Call this before destroying a stream. It need not be named as lasting, nor with its device.
    pub fn forget_stream(&self, gone: Stream) {
        self.lock().forget_stream(&self.backend, gone);
    }

    /// The live block around `address`. `None` if the address is not this cache's, and an error
    /// if it is but was freed.
    pub fn locate(&self, address: usize) -> Result<Option<Location>> {
        let mut pool = self.lock();
        let Some(id) = pool.find_live(address)? else { return Ok(None) };
        let (block, segment) = (&pool.blocks[id], pool.segment_of(id));
        Ok(Some(Location {
            address: block.address,
            requested: block.requested,
            segment: segment.buffer,
            segment_bytes: segment.bytes,
            mapped: pool.arenas[block.arena as usize].mapped,
        }))
    }

    /// Gives cached memory back, after the work that uses it, and says how many bytes.
    pub fn trim(&self) -> Result<usize> {
        let mut pool = self.lock();
        let before = pool.reserved.now;
        if before > pool.allocated.now || pool.arenas.iter().any(|arena| arena.has_gaps()) {
            self.entered(|| pool.release_cache(&self.backend, None))?;
        }
        Ok(before - pool.reserved.now)
    }

    /// Returns to the cache what was kept for captured graphs, which must never run again.
    pub fn release_captured(&self) -> Result<()> {
        let mut pool = self.lock();
        if pool.reserved.now == 0 {
            return Ok(());
        }
        self.entered(|| pool.release_captured(&self.backend))
    }

    /// As `release_captured`, for one capture. The memory comes back in a trim, or on a failure.
    pub fn release_graph(&self, capture: u64) {
        self.lock().release_graph(&self.backend, capture);
    }

    pub fn stats(&self) -> Stats {
        self.lock().stats()
    }

    pub fn reset_peaks(&self) {
        let pool = &mut *self.lock();
        for gauge in [&mut pool.requested, &mut pool.allocated, &mut pool.reserved] {
            gauge.peak = gauge.now;
        }
    }

    /// Every segment and its blocks, in address order.
    pub fn snapshot(&self) -> Result<Vec<SegmentSnapshot>> {
        self.lock().snapshot()
    }
}

struct Request {
    requested: usize,
    /// After rounding.
    bytes: usize,
    stream: Option<Stream>,
    /// For growing address ranges, rather than plain segments.
    mapped: bool,
    small: bool,
}

impl Request {
    /// Only these depart from best fit.
    #[inline(always)]
    fn is_large_and_mapped(&self) -> bool {
        self.mapped && !self.small
    }

    fn is_captured(&self) -> bool {
        self.stream.is_some_and(|stream| stream.capture != 0)
    }
}

#[cold]
fn not_a_block(pool: &mut Pool, address: usize) -> Error {
    match pool.live_block_at(address) {
        Ok(id) => {
            let start = pool.blocks[id].address;
            error!(BadHandle, "{address:#x} is inside the block at {start:#x}, not its start")
        }
        Err(error) => error,
    }
}
