//! The path for aarch64, where every processor has NEON.

use super::narrow::FLOAT_NAN;
use super::path::Path;
use super::portable;
use super::prefetch::Prefetcher;
use super::ragged::transpose_ragged;
use super::transpose::{Grid, Lanes, transpose_with};
use std::arch::aarch64::*;
use std::arch::asm;

pub const PATH: Path =
    Path { name: "neon", to_half, from_half, transpose: Some(transpose), ..portable::PATH };

impl Lanes for uint8x16_t {
    #[inline(always)]
    unsafe fn load(lane: impl Fn(usize) -> *const u8) -> Self {
        vld1q_u8(lane(0))
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self, width: usize) -> [Self; 2] {
        macro_rules! zip_as {
            ($cast:ident, $low:ident, $high:ident, $back:ident) => {{
                let (a, b) = ($cast(self), $cast(other));
                [$back($low(a, b)), $back($high(a, b))]
            }};
        }
        match width {
            1 => [vzip1q_u8(self, other), vzip2q_u8(self, other)],
            2 => zip_as!(vreinterpretq_u16_u8, vzip1q_u16, vzip2q_u16, vreinterpretq_u8_u16),
            4 => zip_as!(vreinterpretq_u32_u8, vzip1q_u32, vzip2q_u32, vreinterpretq_u8_u32),
            _ => zip_as!(vreinterpretq_u64_u8, vzip1q_u64, vzip2q_u64, vreinterpretq_u8_u64),
        }
    }
}

/// # Safety
/// As [`Path::transpose`].
unsafe fn transpose(grid: &Grid, width: usize, ahead: &mut Prefetcher) {
    match width {
        1 if grid.is_ragged(1) => transpose_ragged::<uint8x16_t, 16>(grid, ahead),
        2 if grid.is_ragged(2) => transpose_ragged::<uint8x16_t, 8>(grid, ahead),
        1 => transpose_with::<uint8x16_t, 16, 1, false>(grid, ahead),
        2 => transpose_with::<uint8x16_t, 8, 1, false>(grid, ahead),
        4 => transpose_with::<uint8x16_t, 4, 1, false>(grid, ahead),
        _ => transpose_with::<uint8x16_t, 2, 1, false>(grid, ahead),
    }
}

/// Gives every NaN TH's bits, which as a half are TH's too.
///
/// # Safety
/// The processor has NEON.
#[inline(always)]
unsafe fn plain_nans(floats: float32x4_t) -> float32x4_t {
    vbslq_f32(vceqq_f32(floats, floats), floats, vdupq_n_f32(f32::from_bits(FLOAT_NAN)))
}

// The two conversions are in assembly because Rust 1.89 has no stable type for a vector of halves.

/// # Safety
/// As [`super::convert::Convert`].
unsafe fn to_half(to: *mut u8, from: *const u8, count: usize) {
    let whole = count / 4 * 4;
    for index in (0..whole).step_by(4) {
        let floats = plain_nans(vreinterpretq_f32_u8(vld1q_u8(from.add(4 * index))));
        let halves: uint8x8_t;
        asm!("fcvtn {0:v}.4h, {1:v}.4s", lateout(vreg) halves, in(vreg) floats, options(pure, nomem, nostack));
        vst1_u8(to.add(2 * index), halves);
    }
    (portable::PATH.to_half)(to.add(2 * whole), from.add(4 * whole), count - whole);
}

/// # Safety
/// As [`super::convert::Convert`].
unsafe fn from_half(to: *mut u8, from: *const u8, count: usize) {
    let whole = count / 4 * 4;
    for index in (0..whole).step_by(4) {
        let halves = vld1_u8(from.add(2 * index));
        let floats: float32x4_t;
        asm!("fcvtl {0:v}.4s, {1:v}.4h", lateout(vreg) floats, in(vreg) halves, options(pure, nomem, nostack));
        vst1q_u8(to.add(4 * index), vreinterpretq_u8_f32(plain_nans(floats)));
    }
    (portable::PATH.from_half)(to.add(4 * whole), from.add(2 * whole), count - whole);
}
