//! Transposes in registers, for any element width and vector length.
//!
//! Each 16-byte lane transposes a square of its own. The lanes of a vector are loaded from squares
//! that are neighbours in the target, so nothing has to cross lanes and whole vectors are stored.

use super::path::Path;
use super::plane::{Place, Plane};
use super::prefetch::Prefetcher;
use std::mem::MaybeUninit;

pub const LANE: usize = 16;
/// The bytes of a float, which transposes with half the shuffles that bytes take.
pub const WORD: usize = 4;

/// A vector of one or two lanes.
pub trait Lanes: Copy {
    /// Loads each lane from the address that is given for it.
    ///
    /// # Safety
    /// Those bytes are valid, and the processor has vectors of this length.
    unsafe fn load(lane: impl Fn(usize) -> *const u8) -> Self;

    /// Interleaves the elements of the low halves of each lane, and those of the high halves.
    ///
    /// # Safety
    /// The processor has vectors of this length.
    unsafe fn zip(self, other: Self, width: usize) -> [Self; 2];

    /// Stores past the caches, if the processor can.
    ///
    /// # Safety
    /// `to` is valid and aligned, and the processor has vectors of this length.
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self) {
        to.write(self);
    }
}

/// How a grid is gone through.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Down each strip of columns, which finishes the source's lines one after another.
    Down,
    /// Along each band of rows, which finishes the target's.
    Across,
    /// As `Across`, for target rows that are whole lines, which are written past the caches.
    Streamed,
}

/// A matrix whose columns are packed in the source and whose rows are packed in the target. Neither
/// need be evenly spaced, so several short dimensions can act as one long one.
pub struct Grid<'a> {
    pub at: Place,
    /// The offset of each column in the source.
    pub columns: &'a [isize],
    /// The offset of each row in the target.
    pub rows: &'a [isize],
    pub order: Order,
}

impl Grid<'_> {
    /// Whether a grid of this size is worth vectors. Up to four channels have shuffles of their own.
    #[inline]
    pub fn suits_vectors(columns: usize, rows: usize, width: usize) -> bool {
        let (shorter, longer) = (columns.min(rows), columns.max(rows));
        let is_worth_pieces =
            shorter > 4 && (2 * shorter * width >= LANE || longer * width >= LANE);
        matches!(width, 1 | 2 | 4 | 8) && (shorter * width >= LANE || is_worth_pieces)
    }

    /// Whether a side is shorter than a lane.
    #[inline]
    pub fn is_ragged(&self, width: usize) -> bool {
        self.columns.len().min(self.rows.len()) * width < LANE
    }
}

/// Transposes a small plane. Returns false, having done nothing, for any other.
///
/// # Safety
/// The plane is valid and has packed target rows, and the processor supports the path.
#[inline(never)]
pub unsafe fn plane(path: &Path, plane: &Plane, width: usize) -> bool {
    const MOST: usize = 256;
    let Plane { at, inner, outer } = *plane;
    let fits = outer.from == width as isize
        && inner.size.max(outer.size) <= MOST
        && Grid::suits_vectors(inner.size, outer.size, width);
    let Some(transpose) = path.transpose.filter(|_| fits) else {
        return false;
    };
    let multiples = |table: &mut [MaybeUninit<isize>; MOST], stride: isize, count: usize| {
        for (index, offset) in table[..count].iter_mut().enumerate() {
            offset.write(index as isize * stride);
        }
        std::slice::from_raw_parts(table.as_ptr().cast(), count)
    };
    let (mut columns, mut rows) = ([MaybeUninit::uninit(); MOST], [MaybeUninit::uninit(); MOST]);
    let columns = multiples(&mut columns, inner.from, inner.size);
    let rows = multiples(&mut rows, outer.to, outer.size);
    let order = if inner.from.abs() > outer.to.abs() { Order::Down } else { Order::Across };
    transpose(&Grid { at, columns, rows, order }, width, &mut { Prefetcher::IDLE });
    true
}

/// Transposes `SIDE` rows at a time, where `SIDE` elements fill a lane, by `VECTORS` vectors' worth
/// of columns.
///
/// # Safety
/// As [`Path::transpose`], there are so many columns, and the processor has such vectors. With
/// `STREAMS`, they make a line and the order is [`Order::Streamed`].
#[inline(always)]
pub unsafe fn transpose_with<
    V: Lanes,
    const SIDE: usize,
    const VECTORS: usize,
    const STREAMS: bool,
>(
    grid: &Grid,
    ahead: &mut Prefetcher,
) {
    // Prefetching takes registers that the loops need.
    if !STREAMS && ahead.is_idle() {
        strips::<V, SIDE, VECTORS, STREAMS>(grid, |_| ())
    } else {
        strips::<V, SIDE, VECTORS, STREAMS>(
            grid,
            #[inline(always)]
            |bytes| ahead.advance(bytes),
        )
    }
}

/// # Safety
/// As [`transpose_with`].
#[inline(always)]
unsafe fn strips<V: Lanes, const SIDE: usize, const VECTORS: usize, const STREAMS: bool>(
    &Grid { at, columns, rows, order }: &Grid,
    mut advance: impl FnMut(usize),
) {
    let (width, per_vector) = (LANE / SIDE, size_of::<V>() / LANE * SIDE);
    let breadth = VECTORS * per_vector;
    if VECTORS == 1 && order == Order::Down {
        for column in steps(columns.len(), breadth) {
            // A copy, so that the compiler can keep the offsets in registers.
            let mut offsets = [0; 2 * LANE];
            offsets[..breadth].copy_from_slice(columns.get_unchecked(column..column + breadth));
            let (to, columns) = (at.to.add(column * width), offsets.as_ptr());
            for row in steps(rows.len(), SIDE) {
                advance(SIDE * size_of::<V>());
                let turned = squares::<V, SIDE>(at.from.wrapping_add(row * width), columns);
                for (index, vector) in turned.iter().enumerate() {
                    let to = to.wrapping_offset(*rows.get_unchecked(row + index));
                    to.cast::<V>().write_unaligned(*vector);
                }
            }
        }
        return;
    }
    for row in steps(rows.len(), SIDE) {
        let from = at.from.wrapping_add(row * width);
        let offsets = rows.as_ptr().add(row).cast::<[isize; SIDE]>().read();
        let targets = offsets.map(|offset| at.to.wrapping_offset(offset));
        for column in steps(columns.len(), breadth) {
            advance(SIDE * VECTORS * size_of::<V>());
            let mut turned = [MaybeUninit::uninit(); VECTORS];
            for (index, turned) in turned.iter_mut().enumerate() {
                let columns = columns.as_ptr().add(column + index * per_vector);
                turned.write(squares::<V, SIDE>(from, columns));
            }
            for (index, target) in targets.iter().enumerate() {
                for (vector, turned) in turned.iter().enumerate() {
                    let to = target.add(column * width).cast::<V>().add(vector);
                    let value = turned.assume_init_ref()[index];
                    if STREAMS { value.stream(to) } else { to.write_unaligned(value) }
                }
            }
        }
    }
}

/// The starts of the steps of `length` that cover `total`. The last steps back to overlap its
/// neighbour, in place of a scalar edge.
#[inline(always)]
pub fn steps(total: usize, length: usize) -> impl Iterator<Item = usize> {
    let (last, mut next) = (total - length, 0);
    std::iter::from_fn(move || {
        let start = (next < total).then_some(next.min(last));
        next += length;
        start
    })
}

/// The rows of one square for each lane, whose columns are at these offsets from `from`.
///
/// # Safety
/// As [`transpose_with`], and those columns and rows are in the grid.
#[inline(always)]
unsafe fn squares<V: Lanes, const SIDE: usize>(
    from: *const u8,
    columns: *const isize,
) -> [V; SIDE] {
    let source = |index: usize| from.wrapping_offset(*columns.add(index));
    let mut vectors = [V::load(|lane| source(lane * SIDE)); SIDE];
    for (index, vector) in vectors.iter_mut().enumerate().skip(1) {
        *vector = V::load(|lane| source(lane * SIDE + index));
    }
    zip_all(vectors, LANE / SIDE)
}

/// Interleaves the elements of all the vectors, lane by lane.
///
/// # Safety
/// The processor has such vectors.
#[inline(always)]
pub unsafe fn zip_all<V: Lanes, const SIDE: usize>(
    mut vectors: [V; SIDE],
    width: usize,
) -> [V; SIDE] {
    // Each perfect shuffle rotates the bits of (row, column) by one place.
    for _ in 0..SIDE.ilog2() {
        let before = vectors;
        for pair in 0..SIDE / 2 {
            [vectors[2 * pair], vectors[2 * pair + 1]] =
                before[pair].zip(before[pair + SIDE / 2], width);
        }
    }
    vectors
}
