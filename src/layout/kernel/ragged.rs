//! Transposes grids of narrow elements that have too few rows or columns to fill a lane, as images
//! and sound with five to fifteen channels do.
//!
//! A short side moves as two pieces, its first elements and its last, which overlap. So no byte
//! outside the grid is read or written.

use super::prefetch::Prefetcher;
use super::transpose::{Grid, LANE, Lanes, WORD, steps, zip_all};
use std::mem::transmute_copy;

const HALF: usize = LANE / 2;

/// # Safety
/// As `Path::transpose`. `V` is one lane, which `SIDE` elements fill, and the grid is ragged.
#[inline(always)]
pub unsafe fn transpose_ragged<V: Lanes, const SIDE: usize>(grid: &Grid, ahead: &mut Prefetcher) {
    let piece = |count: usize| (count * (LANE / SIDE)).min(LANE) / HALF;
    match (piece(grid.columns.len()), piece(grid.rows.len())) {
        (0, _) if SIDE == LANE => in_pieces::<V, SIDE, WORD, LANE>(grid, ahead),
        (_, 0) if SIDE == LANE => in_pieces::<V, SIDE, LANE, WORD>(grid, ahead),
        (_, 2) => in_pieces::<V, SIDE, HALF, LANE>(grid, ahead),
        (2, _) => in_pieces::<V, SIDE, LANE, HALF>(grid, ahead),
        _ => in_pieces::<V, SIDE, HALF, HALF>(grid, ahead),
    }
}

/// Target rows move in pieces of `ACROSS` bytes, and source columns in pieces of `DOWN`.
///
/// # Safety
/// As [`transpose_ragged`]. Each side has one such piece, and fewer than two unless it is a lane.
#[inline(always)]
unsafe fn in_pieces<V: Lanes, const SIDE: usize, const ACROSS: usize, const DOWN: usize>(
    &Grid { at, columns, rows, .. }: &Grid,
    ahead: &mut Prefetcher,
) {
    let width = LANE / SIDE;
    let (breadth, depth) = (columns.len().min(SIDE), rows.len().min(SIDE));
    // The element at a place in a lane, for a side of `count` whose pieces have `each`.
    let element = |place: usize, each: usize, count: usize| match place < each {
        true => place,
        false => place % each + count - each,
    };
    for column in steps(columns.len(), breadth) {
        let mut sources = [at.from; SIDE];
        for (place, source) in sources.iter_mut().enumerate() {
            let index = column + element(place, ACROSS / width, breadth);
            *source = source.wrapping_offset(*columns.get_unchecked(index));
        }
        for row in steps(rows.len(), depth) {
            ahead.advance(breadth * depth * width);
            let mut lanes = [std::mem::zeroed::<V>(); SIDE];
            for (lane, source) in lanes.iter_mut().zip(sources).take(2 * ACROSS / width) {
                *lane = load::<V, DOWN>(source.add(row * width), depth * width - DOWN);
            }
            for (place, lane) in zip_all(lanes, width).iter().enumerate().take(2 * DOWN / width) {
                let offset = *rows.get_unchecked(row + element(place, DOWN / width, depth));
                let to = at.to.wrapping_offset(offset).add(column * width);
                store::<V, ACROSS>(to, breadth * width - ACROSS, lane);
            }
        }
    }
}

/// # Safety
/// `V` is one lane. A piece is valid at `from` and, unless it is a lane, `gap` bytes on.
#[inline(always)]
unsafe fn load<V: Lanes, const PIECE: usize>(from: *const u8, gap: usize) -> V {
    let word = |at: usize| from.add(at).cast::<u32>().read_unaligned();
    let half = |at: usize| from.add(at).cast::<u64>().read_unaligned();
    match PIECE {
        WORD => transmute_copy(&[word(0), word(gap), 0, 0]),
        HALF => transmute_copy(&[half(0), half(gap)]),
        _ => V::load(|_| from),
    }
}

/// # Safety
/// As [`load`], for `to`.
#[inline(always)]
unsafe fn store<V: Lanes, const PIECE: usize>(to: *mut u8, gap: usize, lane: &V) {
    let pieces = std::ptr::from_ref(lane).cast::<[u8; PIECE]>();
    to.cast::<[u8; PIECE]>().write(pieces.read());
    if PIECE < LANE {
        to.add(gap).cast::<[u8; PIECE]>().write(pieces.add(1).read());
    }
}
