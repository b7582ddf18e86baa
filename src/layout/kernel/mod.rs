//! Copy, convert and fill loops.
//!
//! A copy is reduced to a few dimensions (`layout`) and checked for aliasing (`overlap`). Two kinds
//! go through a temporary (`in_place`, `unpaired`). The loops are then ordered (`plan`) and shared
//! among threads (`split`). Rows are moved as they are (`mover`, `convert`), and permutations in
//! tiles (`tiled`, with `tile`, `permute`, `transpose`, `ragged`, `prefetch` and `stream`). The
//! innermost loops suit the processor (`path`, `portable`, `x86`, `neon`). Small vectors and
//! matrices skip the planning (`small`).

mod convert;
mod element;
mod in_place;
pub mod layout;
pub mod list;
mod mover;
pub mod narrow;
#[cfg(target_arch = "aarch64")]
mod neon;
mod overlap;
mod path;
mod permute;
mod plan;
pub mod plane;
mod portable;
mod prefetch;
mod ragged;
mod resources;
mod small;
mod split;
mod stream;
#[cfg(test)]
mod tests;
mod tile;
mod tiled;
mod transpose;
mod unpaired;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use narrow::{float_to_half, half_to_float};
pub use resources::{Resources, Task};

use crate::dtype::DType;
use convert::same_bits;
use layout::Layout;
use list::List;
use mover::Mover;
use path::Path;
use plane::{Dim, Place};
use resources::Context;
use thalloc_base::error::Result;

/// A view of at least one element. Strides count elements, and may be zero or negative.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub data: *mut u8,
    pub dtype: DType,
    pub sizes: &'a [i64],
    pub strides: &'a [i64],
}

impl Strided<'_> {
    /// The element count, if the view is contiguous.
    #[inline]
    fn contiguous_count(&self) -> Option<usize> {
        let mut count = 1;
        for (&size, &stride) in self.sizes.iter().zip(self.strides).rev() {
            if stride != count && size != 1 {
                return None;
            }
            count *= size;
        }
        Some(count as usize)
    }
}

/// Less than this is neither streamed nor shared among threads.
const LARGE_BYTES: usize = 4 * resources::PIECE_BYTES;

fn narrower(a: DType, b: DType) -> DType {
    if a.size() < b.size() { a } else { b }
}

/// Copies and converts, pairing elements in row-major order, as if the whole source were read
/// first. It fails, with nothing written, only if overlapping views need a temporary and there is
/// no memory for it.
///
/// # Safety
/// Both views have the same element count and lie in valid memory.
#[inline]
pub unsafe fn copy(resources: &Resources, to: &Strided, from: &Strided) -> Result<()> {
    match (to.contiguous_count(), from.contiguous_count()) {
        (Some(count), Some(_)) => {
            copy_contiguous(resources, (to.data, to.dtype), (from.data, from.dtype), count)
        }
        _ => copy_strided(&Context::new(resources), to, from),
    }
}

/// [`copy`] for two arrays of `count` elements, which may be 0.
///
/// # Safety
/// Both arrays lie in valid memory.
#[inline]
pub unsafe fn copy_contiguous(
    resources: &Resources,
    (to, to_type): (*mut u8, DType),
    (from, from_type): (*const u8, DType),
    count: usize,
) -> Result<()> {
    let (to_bytes, from_bytes) = (count * to_type.size(), count * from_type.size());
    if count == 0 {
        return Ok(());
    }
    if to_bytes.max(from_bytes) < LARGE_BYTES {
        if same_bits(to_type, from_type) {
            to.copy_from(from, to_bytes);
            return Ok(());
        }
        if to.addr() + to_bytes <= from.addr() || from.addr() + from_bytes <= to.addr() {
            convert::Converter::new(Path::current(), to_type, from_type).run(to, from, count);
            return Ok(());
        }
    }
    let to = Strided { data: to, dtype: to_type, sizes: &[count as i64], strides: &[1] };
    let from = Strided { data: from.cast_mut(), dtype: from_type, ..to };
    copy_planned(&Context::new(resources), &to, &from)
}

/// Sets every element of `to` to the one at `element`, which may be one of them.
///
/// # Safety
/// The view lies in valid memory, and `element` points to one element of its type.
#[inline]
pub unsafe fn fill(resources: &Resources, to: &Strided, element: *const u8) {
    fill_in(&Context::new(resources), to, element);
}

/// # Safety
/// As [`fill`], and the processor supports the context's path.
#[inline]
unsafe fn fill_in(context: &Context, to: &Strided, element: *const u8) {
    let width = to.dtype.size();
    let pattern = portable::repeat(element, width);
    if let Some(count) = to.contiguous_count().filter(|count| count * width < LARGE_BYTES) {
        return (context.path.fill)(to.data, pattern, count * width);
    }
    let mut dims = List::new();
    for (&size, &stride) in to.sizes.iter().zip(to.strides).rev().filter(|(size, _)| **size > 1) {
        dims.push(Dim { size: size as usize, to: stride as isize * width as isize, from: 0 });
    }
    let place = Place { to: to.data, from: (&raw const pattern).cast() };
    plan::run(context, &Mover::new(context.path, to.dtype, to.dtype), place, &dims);
}

/// # Safety
/// As [`copy`], and the processor supports the context's path.
unsafe fn copy_strided(context: &Context, to: &Strided, from: &Strided) -> Result<()> {
    if small::copy(context.path, to, from) { Ok(()) } else { copy_planned(context, to, from) }
}

/// # Safety
/// As [`copy_strided`].
#[inline(never)]
unsafe fn copy_planned(context: &Context, to: &Strided, from: &Strided) -> Result<()> {
    let mut to_runs = List::new();
    let mut from_runs = List::new();
    let (to, from) = (Layout::of(to, &mut to_runs), Layout::of(from, &mut from_runs));
    if !overlap::disjoint(&to, &from) {
        return in_place::copy(context, &to, &from);
    }
    copy_disjoint(context, &to, &from);
    Ok(())
}

/// # Safety
/// As [`copy_strided`], and no byte belongs to both sides.
unsafe fn copy_disjoint(context: &Context, to: &Layout, from: &Layout) {
    let mut dims = List::new();
    if layout::pair_up(to, from, &mut dims) {
        let mover = Mover::new(context.path, to.dtype, from.dtype);
        plan::run(context, &mover, Place { to: to.data, from: from.data }, &dims);
    } else {
        unpaired::copy(context, to, from);
    }
}
