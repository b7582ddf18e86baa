//! Serves a request from several free blocks, by mapping their chunks side by side in a view.
//!
//! The chunks stay mapped where they were, and the stream's order covers both addresses, so nothing
//! is unmapped or waited for. A freed view is kept: a loop that needs the same chunks again makes no
//! call to the device.

use super::backend::mapper_of;
use super::bins::LONG_SEARCH;
use super::blocks::{Id, State};
use super::ordering::{Barrier, Caller};
use super::pool::{Chunk, Pool};
use super::{Backend, Buffer, Fence, Mapper, Request, SMALL};
use std::cmp::Reverse;
use std::ops::Range;
use thalloc_base::error::Result;
use thalloc_base::sys;

/// An arena drops its idle views when it has this many,
const MOST_IDLE_VIEWS: usize = 1024;
/// or when their addresses come to this many times the device's memory.
const MOST_IDLE_CAPACITIES: usize = 16;

#[derive(Default)]
pub struct View {
    /// In the order that they are mapped here; none if the view cannot be used.
    chunks: Vec<Chunk>,
    mapped: Range<usize>,
    /// The blocks that its one block consists of, last first; none while it is idle.
    pieces: Vec<Id>,
}

fn bytes_in(chunks: &[Chunk]) -> usize {
    chunks.iter().map(|chunk| chunk.bytes).sum()
}

impl View {
    /// Unmaps the chunks that lie wholly outside `used`.
    fn narrow(&mut self, mapper: &dyn Mapper, used: Range<usize>) -> Result<()> {
        while let Some(first) =
            self.chunks.first().filter(|first| self.mapped.start + first.bytes <= used.start)
        {
            mapper.unmap(self.mapped.start, first.bytes)?;
            self.mapped.start += self.chunks.remove(0).bytes;
        }
        while let Some(last) =
            self.chunks.last().filter(|last| self.mapped.end - last.bytes >= used.end)
        {
            mapper.unmap(self.mapped.end - last.bytes, last.bytes)?;
            self.mapped.end -= last.bytes;
            self.chunks.pop();
        }
        Ok(())
    }
}

/// Parts of free blocks that would lie end to end in a view of `chunks`. Only the first may start
/// inside a chunk, and only the last may end inside one.
#[derive(Default)]
pub struct Stitch {
    pub pieces: Vec<(Id, Range<usize>)>,
    pub chunks: Vec<Chunk>,
    /// What they lack of the request.
    pub short: usize,
}

impl Pool {
    /// The result depends only on which blocks are free, so a loop meets its views again.
    pub fn plan_stitch(&self, arena: usize, bytes: usize) -> Result<Stitch> {
        let mut free = Vec::new();
        for bins in &self.arenas[arena].bins {
            for id in bins.descending(&self.blocks, SMALL).take(LONG_SEARCH) {
                if let Some(whole) = self.whole_chunks(id) {
                    sys::reserve(&mut free, 1)?;
                    free.push((id, self.blocks[id].address..self.blocks[id].end(), whole));
                }
            }
        }
        free.sort_unstable_by_key(|(_, all, _)| (Reverse(all.len()), all.start));
        if let Some((id, all, _)) = free.first().filter(|(_, all, _)| all.len() >= bytes) {
            return self.join([(*id, all.clone())], bytes);
        }
        // Part of a chunk is of use only at an end, so the ends are the blocks with most of one.
        // One block may be both.
        let first = free.iter().max_by_key(|(_, all, whole)| whole.start - all.start);
        let last = free.iter().max_by_key(|(_, all, whole)| all.end - whole.end);
        let ends = [first, last].map(|end| end.map(|(id, ..)| *id));
        let first = first.map(|(id, all, whole)| (*id, all.start..whole.end));
        let last = last.map(|(id, all, whole)| {
            let start = if ends[0] == ends[1] { whole.end } else { whole.start };
            (*id, start..all.end)
        });
        let mut lacking =
            first.iter().chain(&last).fold(bytes, |n, it| n.saturating_sub(it.1.len()));
        let between = free.iter().filter(|(id, ..)| !ends.contains(&Some(*id)));
        let between = between.map_while(|&(id, _, ref whole)| {
            let wanted =
                whole.start..whole.end.min(whole.start + (lacking > 0).then_some(lacking)?);
            let end = self.chunks_under(id, &wanted).last().map_or(wanted.end, Chunk::end);
            lacking = lacking.saturating_sub(end - whole.start);
            Some((id, whole.start..end))
        });
        self.join(first.into_iter().chain(between).chain(last), bytes)
    }

    pub fn chunks_under(&self, id: Id, span: &Range<usize>) -> &[Chunk] {
        let chunks = &self.segment_of(id).chunks;
        let from = &chunks[chunks.partition_point(|chunk| chunk.end() <= span.start)..];
        &from[..from.partition_point(|chunk| chunk.address < span.end)]
    }

    /// From the first to the last edge of a chunk in a free block, if it has one.
    pub fn whole_chunks(&self, id: Id) -> Option<Range<usize>> {
        let block = &self.blocks[id];
        let chunks = self.chunks_under(id, &(block.address..block.end()));
        let (first, last) = (chunks.first()?, chunks.last()?);
        let start = if first.address == block.address { first.address } else { first.end() };
        let end = if last.end() == block.end() { last.end() } else { last.address };
        (start <= end).then_some(start..end)
    }

    /// The first `bytes` of these parts of free blocks.
    pub fn join(
        &self,
        parts: impl IntoIterator<Item = (Id, Range<usize>)>,
        bytes: usize,
    ) -> Result<Stitch> {
        let mut stitch = Stitch { short: bytes, ..Stitch::default() };
        for (id, part) in parts {
            let part = part.start..part.end.min(part.start + stitch.short);
            if !part.is_empty() {
                let under = self.chunks_under(id, &part);
                sys::reserve(&mut stitch.pieces, 1)?;
                sys::reserve(&mut stitch.chunks, under.len())?;
                stitch.short -= part.len();
                stitch.pieces.push((id, part));
                stitch.chunks.extend_from_slice(under);
            }
        }
        Ok(stitch)
    }

    /// An idle view that maps these chunks side by side, and the address at which it does.
    pub fn view_of(&self, arena: usize, chunks: &[Chunk]) -> Option<(Id, usize)> {
        self.idle_views(arena).find_map(|(id, view)| {
            let at = view.chunks.windows(chunks.len()).position(|mapped| mapped == chunks)?;
            Some((id, view.mapped.start + bytes_in(&view.chunks[..at])))
        })
    }

    /// Serves a request by stitching, if that needs no new view.
    pub fn take_stitched(
        &mut self,
        arena: usize,
        request: &Request,
        stitch: Stitch,
    ) -> Result<Option<usize>> {
        let Stitch { pieces, chunks, short: 0 } = stitch else { return Ok(None) };
        if let [(only, _)] = pieces[..] {
            return self.take_block(only, request).map(Some);
        }
        let Some((id, start)) = self.view_of(arena, &chunks) else { return Ok(None) };
        self.blocks.reserve(2 * pieces.len())?;
        self.reserve_life()?;
        sys::reserve(&mut self.view_mut(id).pieces, pieces.len())?;
        let address = start + (pieces[0].1.start - chunks[0].address);
        // From the last: carving leaves a block's id with its lower part, which may be the first piece.
        for (free, span) in pieces.into_iter().rev() {
            let piece = self.carve(free, span.start, span.len());
            self.blocks[piece].state = State::Piece;
            self.view_mut(id).pieces.push(piece);
        }
        (self.blocks[id].address, self.blocks[id].bytes) = (address, request.bytes);
        Ok(Some(self.begin_life(id, request.requested)))
    }

    /// The block at whose end this live one ends, in the range that it has its memory from.
    pub fn last_piece(&self, id: Id) -> Id {
        self.segment_of(id).view.as_ref().map_or(id, |view| view.pieces[0])
    }

    #[cold]
    pub fn unstitch(&mut self, id: Id) {
        self.blocks[id].state = State::Unmapped;
        while let Some(piece) = self.view_mut(id).pieces.pop() {
            self.merge_as(piece, State::Free);
        }
    }

    /// Maps the view that `stitch` needs, unless it returns a fence to wait for first.
    pub fn add_view(
        &mut self,
        backend: &dyn Backend,
        arena: usize,
        stitch: Stitch,
        caller: Caller,
    ) -> Result<Option<Fence>> {
        let mapper = mapper_of(backend)?;
        let idle = || self.idle_views(arena).map(|(_, view)| view.mapped.len());
        if idle().count() >= MOST_IDLE_VIEWS
            || idle().sum::<usize>() / MOST_IDLE_CAPACITIES > mapper.capacity()
        {
            match self.settle(backend, arena, caller)? {
                Barrier::Clear => self.trim_views(mapper, arena)?,
                Barrier::Fence(fence) => return Ok(Some(fence)),
                Barrier::Device | Barrier::Capture => {}
            }
        }
        self.reserve_segment()?;
        sys::reserve(&mut self.arenas[arena].views, 1)?;
        let bytes = bytes_in(&stitch.chunks);
        let address = mapper.reserve_range(bytes)?;
        let id = self.add_segment(arena, false, Buffer { address, handle: 0 }, bytes);
        self.blocks[id].stitched = true;
        self.arenas[arena].views.push(id);
        let view =
            self.segment_mut(id).view.insert(View { mapped: address..address, ..View::default() });
        let mapped = stitch.chunks.iter().try_for_each(|chunk| {
            mapper.map(view.mapped.end, chunk.bytes, chunk.handle)?;
            view.mapped.end += chunk.bytes;
            Ok(())
        });
        // After a failure the view is of no use, and goes with the idle ones.
        mapped.and_then(|()| mapper.grant(address, bytes))?;
        view.chunks = stitch.chunks;
        self.moved_bytes += bytes as u64;
        Ok(None)
    }

    /// Unmaps from views all that no block uses. The arena must be settled. Do this before any of
    /// its chunks is released, which a view would keep in being.
    pub fn trim_views(&mut self, mapper: &dyn Mapper, arena: usize) -> Result<()> {
        for index in (0..self.arenas[arena].views.len()).rev() {
            let id = self.arenas[arena].views[index];
            let (address, bytes) = (self.segment_of(id).buffer.address, self.segment_of(id).bytes);
            let used = self.blocks[id].address..self.blocks[id].end();
            let view = self.view_mut(id);
            if !view.pieces.is_empty() {
                view.narrow(mapper, used)?;
                continue;
            }
            if !view.mapped.is_empty() {
                mapper.unmap(view.mapped.start, view.mapped.len())?;
            }
            *view = View::default();
            mapper.free_range(address, bytes)?;
            self.arenas[arena].views.swap_remove(index);
            self.remove_segment(id);
        }
        Ok(())
    }

    fn idle_views(&self, arena: usize) -> impl Iterator<Item = (Id, &View)> {
        let ids = self.arenas[arena].views.iter();
        let views = ids.filter_map(|&id| Some((id, self.segment_of(id).view.as_ref()?)));
        views.filter(|(_, view)| view.pieces.is_empty())
    }

    fn view_mut(&mut self, id: Id) -> &mut View {
        self.segment_mut(id).view.as_mut().expect("a stitched block lies in a view")
    }
}
