//! Where a large block goes when no hole fits it closely.
//!
//! Stitching cannot use a hole inside one chunk, so the aim is to leave few holes. The layers of a
//! model repeat their sizes, and a block's neighbours tell what is likely to come next.

use super::SMALL;
use super::bins::{Bins, QUICK_SEARCH};
use super::blocks::{Blocks, Id, PlacedBlock, State};

/// How many free blocks are looked at for a neighbour of the request's size.
const LIKE_SEARCH: usize = 8;

/// The free block to take `bytes` from, and whether from its top. `best` is the smallest that fits.
pub fn choose(bins: &Bins, blocks: &Blocks, best: Id, bytes: usize) -> (Id, bool) {
    let is_live_with = |id, bytes| blocks.is(id, State::Live) && blocks[id].bytes == bytes;
    let fitting = || {
        let smallest = bins.ascending(blocks, bytes).take(QUICK_SEARCH);
        smallest.filter(|&id| blocks[id].bytes >= bytes)
    };
    // Blocks of one size tend to live equally long, as a model's weights do.
    let beside_its_like = fitting().take(LIKE_SEARCH).find_map(|id| {
        let is_below = is_live_with(blocks[id].before, bytes);
        (is_below || is_live_with(blocks[id].after, bytes)).then_some((id, !is_below))
    });
    // A hole of its neighbour's size was a temporary, which the next layer will make again.
    // Filling it with another size would strand a remainder in every layer.
    let is_spoken_for = |id| {
        let PlacedBlock { bytes: hole, before, after, .. } = blocks[id];
        (is_live_with(before, hole) || is_live_with(after, hole))
            && !blocks.is_frontier(id)
            && hole % bytes > SMALL
    };
    let preferred = beside_its_like.unwrap_or((best, false));
    if !is_spoken_for(preferred.0) {
        return preferred;
    }
    fitting().find(|&id| !is_spoken_for(id)).map_or(preferred, |id| (id, false))
}
