//! Rearranges the elements of a tile, by a method that is chosen once for all tiles of its shape.

use super::list::{ShortList, sort_by_key};
use super::mover::Mover;
use super::path::Transpose;
use super::plane::{Dim, LINE, Place, Plane, count, walk};
use super::portable;
use super::prefetch::Prefetcher;
use super::transpose::{Grid, LANE, Order};
use std::mem::MaybeUninit;

/// The most offsets in a table.
pub const MOST_OFFSETS: usize = 512;

type Table = [MaybeUninit<isize>; MOST_OFFSETS];

/// Room for the offsets of both sides.
pub struct Tables([Table; 2]);

impl Tables {
    #[inline(always)]
    pub fn new() -> Self {
        Tables([[MaybeUninit::uninit(); MOST_OFFSETS]; 2])
    }
}

enum Method<'a> {
    /// Vector transposes, in which several dimensions may form the columns, and several the rows.
    Grid { columns: &'a [isize], rows: &'a [isize], transpose: Transpose },
    /// The mover's own loops, for long rows or few channels.
    Planes { inner: Dim, outer: Dim, layers: Dim },
    /// One unit at a time, where every dimension is too short for a loop.
    Listed { to: &'a [isize], from: &'a [isize] },
}

pub struct Permutation<'a> {
    mover: Mover<'a>,
    method: Method<'a>,
    /// The bytes that move together: an element, or a row that is packed on both sides.
    unit: usize,
    /// From the tile's first element to where the method starts.
    shift: Place,
    /// The dimensions over which the method is repeated.
    repeats: &'a [Dim],
}

impl<'a> Permutation<'a> {
    /// `mover` does not convert, and `dims` go through the target by rising address.
    pub fn new(mover: Mover<'a>, mut dims: &'a mut [Dim], tables: &'a mut Tables) -> Self {
        let (width, mut shift) = (mover.to_width, Place::ZERO);
        let packed = width as isize;
        let row = take(&mut dims, |dim| (dim.to, dim.from) == (packed, packed));
        let unit = width * row.map_or(1, |row| row.size);
        let [to, from] = &mut tables.0;
        let method = if let Some(transpose) = mover.path.transpose
            && let Some((columns, rows)) = group(dims, unit)
        {
            let (mut column_dims, mut row_dims) = (ShortList::empty(), ShortList::empty());
            for (index, mut dim) in dims.iter().copied().enumerate() {
                if index < columns {
                    column_dims.push(dim);
                } else if rows >> index & 1 == 1 {
                    if dim.from < 0 {
                        dim.reverse(&mut shift);
                    }
                    row_dims.push(dim);
                }
            }
            sort_by_key(&mut row_dims, |dim| dim.from as usize);
            for used in column_dims.iter().chain(row_dims.iter()) {
                take(&mut dims, |dim| dim.to == used.to.abs());
            }
            Method::Grid {
                columns: tabulate(from, &column_dims, |dim| dim.from),
                rows: tabulate(to, &row_dims, |dim| dim.to),
                transpose,
            }
        } else if let Some((inner, outer)) = take_plane(&mut dims, row, &mover) {
            Method::Planes {
                inner,
                outer,
                layers: take(&mut dims, |_| true).unwrap_or(Dim::SINGLE),
            }
        } else {
            let listed = (0..=dims.len()).rfind(|&end| count(&dims[..end]) <= MOST_OFFSETS);
            let listed = dims.split_off_mut(..listed.unwrap_or(0)).unwrap_or_default();
            Method::Listed {
                to: tabulate(to, listed, |dim| dim.to),
                from: tabulate(from, listed, |dim| dim.from),
            }
        };
        Permutation { mover, method, unit, shift, repeats: dims }
    }

    /// # Safety
    /// The tile at `start` is valid, and the processor supports the mover's path. With
    /// [`Order::Streamed`], the target's rows are whole lines.
    pub unsafe fn run(&self, start: Place, order: Order, ahead: &mut Prefetcher) {
        let Permutation { mover, unit, shift, .. } = *self;
        let start = start.offset(shift.to.addr() as isize, shift.from.addr() as isize);
        walk(start, self.repeats, &mut |at| match self.method {
            Method::Grid { columns, rows, transpose } => {
                let has_lines = (columns.len() * unit).is_multiple_of(LINE);
                let order =
                    if order == Order::Streamed && !has_lines { Order::Down } else { order };
                transpose(&Grid { at, columns, rows, order }, unit, ahead)
            }
            Method::Planes { inner, outer, layers } if unit > mover.to_width => {
                for layer in 0..layers.size {
                    let plane = Plane { at: at.step(layers, layer), inner, outer };
                    ahead.in_parts(outer.size, unit, |first, rows| {
                        portable::copy_runs(plane.part(0, inner.size, first, rows).rows(), unit)
                    });
                }
            }
            Method::Planes { inner, outer, layers } => {
                ahead.in_parts(layers.size, inner.size * outer.size * unit, |first, size| {
                    let plane = Plane { at: at.step(layers, first), inner, outer };
                    mover.run_layers(&plane, Dim { size, ..layers });
                });
            }
            Method::Listed { to, from } => ahead.in_parts(to.len(), unit, |first, count| {
                let offsets = to[first..][..count].iter().zip(&from[first..][..count]);
                portable::copy_runs(offsets.map(|(&to, &from)| at.offset(to, from)), unit)
            }),
        });
    }
}

/// Removes the first dimension that is wanted. The others keep their order.
fn take(dims: &mut &mut [Dim], wanted: impl Fn(&Dim) -> bool) -> Option<Dim> {
    let index = dims.iter().position(wanted)?;
    (0..index).rev().for_each(|at| dims.swap(at, at + 1));
    dims.split_off_first_mut().copied()
}

/// How many leading dimensions form a grid's columns, and a bit for each that forms its rows. The
/// shorter side grows first. None if the grid would not suit vectors.
fn group(dims: &[Dim], unit: usize) -> Option<(usize, u64)> {
    let (mut column_dims, mut row_dims, mut columns, mut rows) = (0, 0u64, 1, 1);
    loop {
        let continues = |index: usize, stride: isize, length: usize| {
            row_dims >> index & 1 == 0
                && stride.unsigned_abs() == length * unit
                && length * dims[index].size <= MOST_OFFSETS
        };
        let mut free = column_dims..dims.len();
        let column = free.clone().next().filter(|&index| continues(index, dims[index].to, columns));
        match (column, free.find(|&index| continues(index, dims[index].from, rows))) {
            (Some(index), row) if row.is_none() || columns <= rows => {
                (column_dims, columns) = (index + 1, columns * dims[index].size)
            }
            (_, Some(index)) => (row_dims, rows) = (row_dims | 1 << index, rows * dims[index].size),
            _ => {
                return Grid::suits_vectors(columns, rows, unit).then_some((column_dims, row_dims));
            }
        }
    }
}

/// Removes the two dimensions for the mover's loops, if those would be long.
fn take_plane(dims: &mut &mut [Dim], row: Option<Dim>, mover: &Mover) -> Option<(Dim, Dim)> {
    const LONG: usize = 32;
    let width = mover.to_width;
    let first = dims.first().copied().unwrap_or(Dim::SINGLE);
    // A list would hold the first dimension alone.
    let is_stuck = dims.get(1).is_some_and(|next| first.size * next.size > MOST_OFFSETS);
    if let Some(row) = row {
        if first.size.max(row.size) >= LONG {
            return Some((row, take(dims, |_| true).unwrap_or(first)));
        }
        return take(dims, |dim| is_stuck && dim.to != first.to).map(|second| (row, second));
    }
    let is_dense = |dim: &Dim| dim.from.unsigned_abs() == width;
    // Shuffles pay as soon as the pixels of a few channels fill more than a vector.
    let is_long = |pixels: &Dim, channels: isize| {
        let shuffles = mover.path.shuffle.is_some() && first.to == width as isize && width < LANE;
        pixels.size >= LONG || (shuffles && channels <= 4 && pixels.size * width > 2 * LANE)
    };
    let interleaves =
        dims.get(1).is_some_and(|next| is_dense(next) && is_long(next, next.to / width as isize));
    if !is_long(&first, first.from.abs() / width as isize) {
        return (interleaves || is_stuck)
            .then(|| take(dims, |_| true).zip(take(dims, |_| true)))?;
    }
    let inner = take(dims, |_| true)?;
    Some((inner, take(dims, is_dense).or_else(|| take(dims, |_| true)).unwrap_or(Dim::SINGLE)))
}

/// Lists one side's offset at every index of `dims`, of which the first changes fastest.
pub fn tabulate<'a>(
    table: &'a mut [MaybeUninit<isize>],
    dims: &[Dim],
    stride: fn(&Dim) -> isize,
) -> &'a [isize] {
    table[0].write(0);
    let mut length = 1;
    for dim in dims {
        let stride = stride(dim);
        if length == 1 {
            for (index, offset) in table[..dim.size].iter_mut().enumerate() {
                offset.write(index as isize * stride);
            }
        } else {
            for index in length..length * dim.size {
                // SAFETY: every earlier offset was written.
                table[index].write(unsafe { table[index - length].assume_init() } + stride);
            }
        }
        length *= dim.size;
    }
    // SAFETY: so many offsets were written.
    unsafe { std::slice::from_raw_parts(table.as_ptr().cast(), length) }
}
