//! Copy, convert and fill loops.

mod element;

pub use element::{float_to_half, half_to_float};

use crate::dtype::DType;
use crate::error::Result;
use crate::sys;
use element::{Target, with_type};

/// A view of at least one element. Strides count elements, and may be zero or negative.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub data: *mut u8,
    pub dtype: DType,
    pub sizes: &'a [i64],
    pub strides: &'a [i64],
}

impl Strided<'_> {
    fn count(&self) -> usize {
        self.sizes.iter().product::<i64>() as usize
    }

    fn element(&self, mut index: usize) -> *mut u8 {
        let mut offset = 0;
        for (&size, &stride) in self.sizes.iter().zip(self.strides).rev() {
            offset += (index % size as usize) as isize * stride as isize;
            index /= size as usize;
        }
        self.data.wrapping_offset(offset * self.dtype.size() as isize)
    }
}

/// Copies and converts, pairing elements in row-major order, as if the whole source were read first.
///
/// # Safety
/// Both views have the same element count and lie in valid memory.
pub unsafe fn copy(to: &Strided, from: &Strided) -> Result<()> {
    let (count, width) = (to.count(), to.dtype.size());
    let mut staged = Vec::<u8>::new();
    sys::reserve(&mut staged, count.saturating_mul(width))?;
    for index in 0..count {
        let (slot, source) = (staged.as_mut_ptr().add(index * width), from.element(index));
        if to.dtype == from.dtype {
            slot.copy_from(source, width);
        } else {
            with_type!(to.dtype, T => with_type!(from.dtype, S => {
                slot.cast::<T>().write_unaligned(T::cast(source.cast::<S>().read_unaligned()))
            }));
        }
    }
    for index in 0..count {
        to.element(index).copy_from(staged.as_ptr().add(index * width), width);
    }
    Ok(())
}

/// [`copy`] for two arrays of `count` elements, which may be 0.
///
/// # Safety
/// Both arrays lie in valid memory.
pub unsafe fn copy_contiguous(
    to: *mut u8,
    to_type: DType,
    from: *const u8,
    from_type: DType,
    count: usize,
) -> Result<()> {
    if count == 0 {
        return Ok(());
    }
    let to = Strided { data: to, dtype: to_type, sizes: &[count as i64], strides: &[1] };
    copy(&to, &Strided { data: from.cast_mut(), dtype: from_type, ..to })
}

/// Sets every element of `to` to the one at `element`.
///
/// # Safety
/// The view lies in valid memory, and `element` points to one element of its type.
pub unsafe fn fill(to: &Strided, element: *const u8) {
    for index in 0..to.count() {
        to.element(index).copy_from(element, to.dtype.size());
    }
}
