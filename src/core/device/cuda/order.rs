//! Ordering a transfer on a stream that the caller names.

use super::Queue;
use super::runtime::runtime;
use crate::device::placement::{Backend, Stream};
use crate::error::Result;
use crate::fail;

/// The queue of `stream`. A default handle means that stream of `device`, or else of the caller's.
pub fn queue_of(stream: usize, device: Option<u16>) -> Result<Queue> {
    let runtime = runtime()?;
    let device = device.map_or_else(|| runtime.current_device().map(|d| d.unwrap_or(0)), Ok)?;
    Ok(Queue { device: runtime.owner_of(runtime.resolve(Queue { device, stream })?)?, stream })
}

/// Fails if waiting for `queue` would spoil a graph capture.
pub fn check_not_capturing(queue: Queue) -> Result<()> {
    if runtime()?.resolve(queue)?.capture != 0 {
        let stream = queue.stream;
        return fail!(Busy, "this transfer must wait for stream {stream:#x}, which is capturing");
    }
    Ok(())
}

/// Makes `queue` wait for the work queued so far on the legacy stream of `device`. It says whether
/// it did: a stream that is capturing cannot.
pub fn follow_legacy_stream(queue: Queue, device: u16) -> Result<bool> {
    let runtime = runtime()?;
    if runtime.resolve(queue)?.capture != 0 {
        return Ok(false);
    }
    let backend = runtime.started(device)?.cache.backend();
    let fence = backend.record(Stream::lasting(0, device), None)?;
    // SAFETY: the caller named the stream, and events are never destroyed.
    let wait = || unsafe { runtime.driver.await_event(queue.stream, fence.handle, 0) }.check();
    let queued = runtime.on_device(queue.device, wait);
    backend.recycle(fence);
    queued.map(|()| true)
}
