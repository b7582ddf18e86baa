//! The path for AVX2 with F16C.

use super::shuffle;
use crate::dtype::DType;
use crate::kernel::convert::define_casts;
use crate::kernel::narrow::{BFloat16, FLOAT_NAN};
use crate::kernel::path::Path;
use crate::kernel::plane::{Buffer, Plane};
use crate::kernel::portable::fill_with;
use crate::kernel::prefetch::Prefetcher;
use crate::kernel::ragged::transpose_ragged;
use crate::kernel::stream::stream_with;
use crate::kernel::transpose::{Grid, Lanes, Order, transpose_with};
use std::arch::x86_64::*;

pub const PATH: Path = Path {
    name: "avx2",
    is_supported: || is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c"),
    cast: |to, from| if to == DType::BFloat16 { to_bfloat16 } else { cast(to, from) },
    to_half,
    from_half,
    fill,
    shuffle: Some(shuffle::run),
    transpose: Some(transpose),
    stream,
    // Beyond the share of the last-level cache that one core can count on.
    stream_threshold: 12 << 20,
    // A quarter of a second-level cache, which holds two blocks at a time.
    block_bytes: 128 << 10,
};

define_casts!(#[target_feature(enable = "avx2")]);

/// # Safety
/// As [`Path::transpose`].
unsafe fn transpose(grid: &Grid, width: usize, ahead: &mut Prefetcher) {
    /// # Safety
    /// As [`transpose_with`].
    #[target_feature(enable = "avx2")]
    #[inline(never)]
    unsafe fn with<V: Lanes, const SIDE: usize, const VECTORS: usize, const STREAMS: bool>(
        grid: &Grid,
        ahead: &mut Prefetcher,
    ) {
        transpose_with::<V, SIDE, VECTORS, STREAMS>(grid, ahead)
    }
    /// # Safety
    /// As [`Path::transpose`].
    unsafe fn sized<const SIDE: usize>(grid: &Grid, ahead: &mut Prefetcher) {
        match (grid.order, grid.columns.len() / SIDE) {
            (Order::Streamed, _) => with::<__m256i, SIDE, 2, true>(grid, ahead),
            // Two vectors of narrower elements would not fit the registers.
            (Order::Across, 4..) if SIDE <= 4 => with::<__m256i, SIDE, 2, false>(grid, ahead),
            (_, 2..) => with::<__m256i, SIDE, 1, false>(grid, ahead),
            _ => with::<__m128i, SIDE, 1, false>(grid, ahead),
        }
    }
    /// # Safety
    /// As [`transpose_ragged`].
    #[target_feature(enable = "avx2")]
    #[inline(never)]
    unsafe fn ragged<const SIDE: usize>(grid: &Grid, ahead: &mut Prefetcher) {
        transpose_ragged::<__m128i, SIDE>(grid, ahead)
    }
    match width {
        1 if grid.is_ragged(1) => ragged::<16>(grid, ahead),
        2 if grid.is_ragged(2) => ragged::<8>(grid, ahead),
        1 => sized::<16>(grid, ahead),
        2 => sized::<8>(grid, ahead),
        4 => sized::<4>(grid, ahead),
        _ => sized::<2>(grid, ahead),
    }
}

/// Gives every NaN the same bits.
#[target_feature(enable = "avx2")]
#[inline]
fn plain_nans(floats: __m256, bits: u32) -> __m256 {
    let nan = _mm256_castsi256_ps(_mm256_set1_epi32(bits as i32));
    let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(floats, floats);
    _mm256_or_ps(_mm256_andnot_ps(is_nan, floats), _mm256_and_ps(is_nan, nan))
}

/// Converts through floats, sixteen at a time, between elements of `TO` and `FROM` bytes. Every
/// NaN is replaced by the float `nan` on the way.
///
/// # Safety
/// As [`crate::kernel::convert::Convert`], and the processor has AVX2.
#[inline(always)]
unsafe fn by_sixteens<const TO: usize, const FROM: usize>(
    to: *mut u8,
    from: *const u8,
    count: usize,
    nan: u32,
    load: impl Fn(*const u8) -> __m256,
    store: impl Fn(*mut u8, __m256, __m256),
) {
    let mend = |to: *mut u8, from: *const u8| {
        store(to, plain_nans(load(from), nan), plain_nans(load(from.add(8 * FROM)), nan));
    };
    if count < 16 {
        let (mut padded, mut converted) = ([0u8; 64], Buffer::<64>::new());
        padded.as_mut_ptr().copy_from_nonoverlapping(from, count * FROM);
        mend(converted.start(), padded.as_ptr());
        return to.copy_from_nonoverlapping(converted.start(), count * TO);
    }
    // NaNs are rare, so one test for four vectors is cheaper than mending each.
    for group in 0..count / 32 {
        let (to, from) = (to.add(group * 32 * TO), from.add(group * 32 * FROM));
        let (a, b) = (load(from), load(from.add(8 * FROM)));
        let (c, d) = (load(from.add(16 * FROM)), load(from.add(24 * FROM)));
        let nans =
            _mm256_or_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(a, b), _mm256_cmp_ps::<_CMP_UNORD_Q>(c, d));
        if _mm256_movemask_ps(nans) == 0 {
            store(to, a, b);
            store(to.add(16 * TO), c, d);
        } else {
            mend(to, from);
            mend(to.add(16 * TO), from.add(16 * FROM));
        }
    }
    for first in (count / 32 * 32..count).step_by(16).map(|first| first.min(count - 16)) {
        mend(to.add(first * TO), from.add(first * FROM));
    }
}

/// # Safety
/// As [`crate::kernel::convert::Convert`].
#[target_feature(enable = "avx2,f16c")]
unsafe fn to_half(to: *mut u8, from: *const u8, count: usize) {
    let load = |from: *const u8| _mm256_loadu_ps(from.cast());
    by_sixteens::<2, 4>(to, from, count, FLOAT_NAN, load, |to, low, high| {
        let low = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(low);
        let high = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(high);
        _mm256_storeu_si256(to.cast(), _mm256_set_m128i(high, low));
    });
}

/// # Safety
/// As [`crate::kernel::convert::Convert`].
#[target_feature(enable = "avx2,f16c")]
unsafe fn from_half(to: *mut u8, from: *const u8, count: usize) {
    let load = |from: *const u8| _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
    by_sixteens::<4, 2>(to, from, count, FLOAT_NAN, load, |to, low, high| {
        _mm256_storeu_ps(to.cast(), low);
        _mm256_storeu_ps(to.add(32).cast(), high);
    });
}

/// # Safety
/// As [`crate::kernel::convert::Convert`].
#[target_feature(enable = "avx2")]
unsafe fn to_bfloat16(to: *mut u8, from: *const u8, count: usize) {
    let load = |from: *const u8| _mm256_loadu_ps(from.cast());
    let round = |floats| {
        let bits = _mm256_castps_si256(floats);
        let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        _mm256_srli_epi32::<16>(_mm256_add_epi32(
            _mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)),
            odd,
        ))
    };
    by_sixteens::<2, 4>(to, from, count, u32::from(BFloat16::NAN) << 16, load, |to, low, high| {
        let packed = _mm256_packus_epi32(round(low), round(high));
        _mm256_storeu_si256(to.cast(), _mm256_permute4x64_epi64::<0b11_01_10_00>(packed));
    });
}

/// # Safety
/// As [`Path::fill`].
#[target_feature(enable = "avx2")]
unsafe fn fill(to: *mut u8, pattern: u128, bytes: usize) {
    fill_with(to, pattern, bytes, |lane| {
        _mm256_broadcastsi128_si256(_mm_loadu_si128((&raw const lane).cast()))
    });
}

/// # Safety
/// As [`Path::stream`].
#[target_feature(enable = "avx2")]
unsafe fn stream(plane: &Plane, bytes: usize, ahead: &mut Prefetcher) {
    stream_with(plane, bytes, ahead, |line| {
        let (to, from) = (line.to.cast::<__m256i>(), line.from.cast::<__m256i>());
        _mm256_stream_si256(to, _mm256_loadu_si256(from));
        _mm256_stream_si256(to.add(1), _mm256_loadu_si256(from.add(1)));
    });
}
