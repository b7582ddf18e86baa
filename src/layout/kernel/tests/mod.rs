//! Every path that the processor supports, against a naive model, beside guard pages.

mod model;
mod region;
mod views;

use super::path::{PATHS, Path};
use super::*;
use crate::dtype::DType::*;
use fastrand::Rng;
use region::Region;
use std::cell::Cell;
use thalloc_base::{fail, sys};
use views::View;

thread_local! {
    /// The largest temporary so far, and the parts of the last copy that was shared.
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    static PARTS: Cell<usize> = const { Cell::new(0) };
    static TEMPORARIES: std::cell::RefCell<Vec<Region>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// Temporaries lie beside guard pages. Three threads are played by running the parts backwards.
static RESOURCES: Resources = Resources {
    allocate: |bytes| {
        LARGEST.set(LARGEST.get().max(bytes));
        let region = Region::new(&mut Rng::with_seed(bytes as u64), bytes, Byte);
        let start = region.start;
        TEMPORARIES.with_borrow_mut(|all| all.push(region));
        Ok(start)
    },
    free: |start| {
        let mut region = TEMPORARIES.with_borrow_mut(Vec::pop).unwrap();
        assert_eq!(region.start, start);
        region.set(&vec![0; region.bytes().len()]);
    },
    threads: || 3,
    parallel_for: |count, task| {
        PARTS.set(count);
        (0..count).rev().for_each(task)
    },
};
static ONE_THREAD: Resources = Resources { threads: || 1, ..RESOURCES };
static NO_MEMORY: Resources = Resources { allocate: |_| fail!(NoMemory, "none"), ..RESOURCES };

/// The supported paths, and each again with streaming at every size, in small blocks.
fn paths() -> Vec<Path> {
    let supported = PATHS.iter().filter(|path| {
        let supported = (path.is_supported)();
        static SAID: std::sync::Once = std::sync::Once::new();
        if !supported {
            SAID.call_once(|| {
                sys::warn(format_args!("SKIPPED: this processor lacks {}", path.name))
            });
        }
        supported
    });
    supported
        .flat_map(|&path| [path, Path { stream_threshold: 0, block_bytes: 24 << 10, ..path }])
        .collect()
}

/// Runs `check` on each path as it is, and on the widest with tiny pieces, alone and with threads.
fn for_each_context(mut check: impl FnMut(&Context)) {
    let paths = paths();
    for path in &paths {
        check(&Context { path, ..Context::new(&ONE_THREAD) });
    }
    for (path, resources) in paths.iter().rev().zip([&RESOURCES, &ONE_THREAD]) {
        check(&Context { path, resources, piece_bytes: 200 });
    }
}

/// Copies with every path and compares all of the target's region with the model's. Without a
/// region for the source, both views lie in the target's.
fn check_in(target: &mut Region, source: Option<&Region>, to: &View, from: &View) {
    let before = target.bytes().to_vec();
    let mut expected = before.clone();
    model::copy(&mut expected, to, source.map_or(&before, Region::bytes), from);
    let (to_view, from_view) = (to.on(target), from.on(source.unwrap_or(target)));
    let mut verify = |name: &str, run: &dyn Fn() -> Result<()>| {
        run().unwrap();
        assert!(target.bytes() == expected, "{name}: to {to:?} from {from:?}");
        target.set(&before);
    };
    for_each_context(|context| {
        // SAFETY: the views lie in their regions, and the path is supported.
        verify(context.path.name, &|| unsafe { copy_strided(context, &to_view, &from_view) });
    });
    // SAFETY: the views lie in their regions.
    verify("copy", &|| unsafe { copy(&RESOURCES, &to_view, &from_view) });
}

fn check(rng: &mut Rng, to: &View, from: &View) {
    let source = Region::new(rng, from.end(), from.dtype);
    check_in(&mut Region::new(rng, to.end(), to.dtype), Some(&source), to, from);
}

/// Fewer under `TEST_SHRINK`, for an emulator.
fn rounds(usual: usize) -> usize {
    let shrinkage = std::env::var("TEST_SHRINK").map_or(1, |text| text.parse().unwrap());
    (usual / shrinkage).max(usual.min(40))
}

fn any_type(rng: &mut Rng) -> DType {
    DType::ALL[rng.usize(..DType::ALL.len())]
}

/// The same type half of the time.
fn any_pair(rng: &mut Rng) -> (DType, DType) {
    let to = any_type(rng);
    (to, if rng.bool() { to } else { any_type(rng) })
}

#[test]
fn the_option_caps_the_path() {
    let widest = paths().last().unwrap().name;
    let thalloc_base::config::Kind::Choice(choices) = thalloc_base::config::SIMD.kind else {
        panic!()
    };
    for (choice, expected) in
        [("portable", "portable"), ("avx2", widest), ("avx512", widest), ("auto", widest)]
    {
        thalloc_base::config::SIMD.set(choices.iter().position(|&word| word == choice).unwrap());
        assert_eq!(Path::current().name, expected);
    }
}

#[test]
fn every_type_pair_at_odd_lengths() {
    let rng = &mut Rng::with_seed(1);
    for to in DType::ALL {
        for from in DType::ALL {
            for count in [1, 2, 7, 8, 9, 15, 16, 17, 31, 33, 64, 127, 255, 513, 2501] {
                check(rng, &View::packed(to, &[count]), &View::packed(from, &[count]));
            }
        }
    }
}

fn check_values(rng: &mut Rng, to: DType, from: DType, bytes: &[u8]) {
    let sizes = [(bytes.len() / from.size()) as i64];
    let (to, from) = (View::packed(to, &sizes), View::packed(from, &sizes));
    let mut source = Region::new(rng, bytes.len(), Byte);
    source.set(bytes);
    check_in(&mut Region::new(rng, to.end(), Byte), Some(&source), &to, &from);
}

#[test]
fn every_bit_pattern_of_the_narrow_types_to_every_type() {
    let patterns: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    let rng = &mut Rng::with_seed(16);
    for from in DType::ALL.into_iter().filter(|dtype| dtype.size() <= 2) {
        let bytes = if from.size() == 1 { &patterns[..512] } else { &patterns };
        DType::ALL.into_iter().for_each(|to| check_values(rng, to, from, bytes));
    }
}

#[test]
fn every_rounding_boundary() {
    let rng = &mut Rng::with_seed(2);
    for (to, zeros) in [(Half, 12), (BFloat16, 15), (Float8E4M3Fn, 18), (Float8E5M2, 18)] {
        // Every float that ends in so many zero bits, which includes all ties, and its neighbours.
        let floats: Vec<u8> = (0..1u32 << (32 - zeros))
            .flat_map(|top| [(top << zeros).wrapping_sub(1), top << zeros, (top << zeros) + 1])
            .flat_map(u32::to_ne_bytes)
            .collect();
        check_values(rng, to, Float, &floats);
    }
}

#[test]
fn transposes_of_every_width() {
    let rng = &mut Rng::with_seed(3);
    let sides = [2, 3, 4, 5, 6, 7, 8, 9, 12, 15, 16, 17, 32, 33, 64, 67, 130];
    for dtype in [Byte, Half, Float, Long, Complex128] {
        for rows in sides {
            for columns in sides {
                let from = View::packed(dtype, &[columns, rows]).permuted(&[1, 0]);
                check(rng, &View::packed(dtype, &[rows, columns]), &from);
            }
        }
    }
}

#[test]
fn streamed_transposes_at_any_alignment() {
    let rng = &mut Rng::with_seed(4);
    for _ in 0..rounds(120) {
        let (to_type, from_type) = any_pair(rng);
        let (rows, columns) = (rng.i64(16..80), 1024 / to_type.size() as i64 + rng.i64(0..150));
        let mut to = View::packed(to_type, &[rows, columns]);
        if rng.bool() {
            to.strides[0] = (columns + 63) / 64 * 64;
        }
        check(rng, &to, &View::packed(from_type, &[columns, rows]).permuted(&[1, 0]));
    }
}

#[test]
fn transposes_whose_rows_are_a_power_of_two_apart() {
    let rng = &mut Rng::with_seed(14);
    for _ in 0..rounds(240) {
        let (to_type, from_type) = any_pair(rng);
        let (rows, columns) = (rng.i64(16..100), rng.i64(16..=2048 / to_type.size() as i64));
        let (mut to, mut from) =
            (View::packed(to_type, &[rows, columns]), View::packed(from_type, &[columns, rows]));
        let crowded = rng.u8(1..4);
        if crowded & 1 != 0 {
            to.strides[0] = 2048 / to_type.size() as i64;
        }
        if crowded & 2 != 0 {
            from.strides[0] = 1024 / from_type.size() as i64;
        }
        for dim in (0..2).filter(|_| rng.u8(..4) == 0) {
            from = from.flipped(dim);
        }
        check(rng, &to, &from.permuted(&[1, 0]));
    }
}

#[test]
fn a_lone_nan_in_any_place() {
    let rng = &mut Rng::with_seed(15);
    for (to, from) in [(Float, Half), (Half, Float), (BFloat16, Float)] {
        for at in 0..75 {
            let mut bytes = vec![0x3c; 75 * from.size()];
            bytes[at * from.size()..][..from.size()].fill(0xff);
            check_values(rng, to, from, &bytes);
        }
    }
}

#[test]
fn streamed_arrays_at_any_alignment() {
    let rng = &mut Rng::with_seed(12);
    for _ in 0..rounds(100) {
        let sizes = [rng.i64(100..15_000)];
        let (to, from) = any_pair(rng);
        check(rng, &View::packed(to, &sizes), &View::packed(from, &sizes));
    }
}

#[test]
fn permutations_of_many_tiles() {
    let rng = &mut Rng::with_seed(17);
    for _ in 0..rounds(300) {
        let (to, from) = any_pair(rng);
        let (mut sizes, is_round) = (Vec::new(), rng.bool());
        let mut room = 100_000 / to.size().min(from.size()) as i64;
        while room >= 2 {
            let most = [5, 40, 40, 700][rng.usize(..4)];
            let size = rng.i64(2..=room.min(most));
            sizes.push(if is_round && size > 5 { (size + 15) / 16 * 16 } else { size });
            room /= sizes[sizes.len() - 1];
        }
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        rng.shuffle(&mut order);
        let mut from = View::packed(from, &sizes).permuted(&order);
        if rng.u8(..3) == 0 {
            from = from.flipped(rng.usize(..sizes.len()));
        }
        check(rng, &View::packed(to, &from.sizes), &from);
    }
}

#[test]
fn images_mirrored_and_with_channels_reversed() {
    let rng = &mut Rng::with_seed(18);
    for _ in 0..rounds(1000) {
        let (to, from) = any_pair(rng);
        let (channels, height, width) = (rng.i64(2..=4), rng.i64(1..8), rng.i64(1..200));
        let kept = channels.min(rng.i64(1..=8));
        let mixed = |dtype| View {
            strides: vec![1, width * channels, channels],
            ..View::packed(dtype, &[kept, height, width])
        };
        let planar = |dtype| View::packed(dtype, &[kept, height, width]);
        let (to, mut from) = match rng.u8(..4) {
            0 => (mixed(to), planar(from)),
            1 => (mixed(to), mixed(from)),
            _ => (planar(to), mixed(from)),
        };
        for dim in (0..3).filter(|_| rng.bool()) {
            from = from.flipped(dim);
        }
        check(rng, &to, &from);
    }
}

#[test]
fn channels_both_ways() {
    let rng = &mut Rng::with_seed(5);
    for round in 0..rounds(2400) {
        let (to, from) = any_pair(rng);
        let widest = [5, 5, 16][round % 3];
        let (channels, most) = (rng.i64(2..=widest), [70, 70, 1000, 5000][rng.usize(..4)]);
        let (kept, pixels) = (channels.min(rng.i64(1..=2 * widest)), rng.i64(1..most));
        let mixed = |dtype| {
            let strides = vec![1, channels];
            View { strides, ..View::packed(dtype, &[kept, pixels]) }
        };
        let planar = |dtype| View::packed(dtype, &[kept, pixels]);
        check(rng, &planar(to), &mixed(from));
        check(rng, &mixed(to), &planar(from));
    }
}

#[test]
fn permutations_of_short_dimensions() {
    let rng = &mut Rng::with_seed(13);
    for _ in 0..rounds(600) {
        let (to, from) = any_pair(rng);
        let mut sizes = Vec::new();
        let kinds = rng.usize(1..=3);
        while sizes.iter().product::<i64>() < 1024 {
            let most = [3, 6, 40][rng.usize(..kinds)];
            sizes.push(rng.i64(2..=most));
        }
        let mut order: Vec<usize> = (0..sizes.len()).rev().collect();
        if rng.bool() {
            rng.shuffle(&mut order);
        }
        let mut from = View::packed(from, &sizes).permuted(&order);
        if rng.u8(..4) == 0 {
            from = from.flipped(0);
        }
        check(rng, &View::packed(to, &from.sizes), &from);
    }
}

#[test]
fn any_two_views() {
    let rng = &mut Rng::with_seed(6);
    for _ in 0..rounds(4000) {
        let (to, from) = any_pair(rng);
        let (to, from) = views::any_two(rng, to, from);
        check(rng, &to, &from);
    }
}

#[test]
fn overlapping_views_read_the_source_first() {
    let rng = &mut Rng::with_seed(7);
    for _ in 0..rounds(4000) {
        let (to, from) = any_pair(rng);
        let (mut to, mut from) = views::any_two(rng, to, from);
        if rng.bool() {
            from = to.clone();
        }
        let moved = if rng.bool() { &mut to } else { &mut from };
        moved.offset += rng.usize(..12) * [1, moved.dtype.size()][rng.usize(..2)];
        check_in(&mut Region::new(rng, to.end().max(from.end()), from.dtype), None, &to, &from);
    }
}

#[test]
fn a_view_takes_itself_flipped_or_transposed() {
    let rng = &mut Rng::with_seed(19);
    for _ in 0..rounds(1500) {
        let (to, from) = any_pair(rng);
        let side = rng.i64(2..30);
        let mut sizes = vec![side, side, rng.i64(1..4)];
        rng.shuffle(&mut sizes);
        let (mut to, mut from) = (View::packed(to, &sizes), View::packed(from, &sizes));
        let (first, second) = (rng.usize(..3), rng.usize(..3));
        if rng.bool() && sizes[first] == sizes[second] {
            from.strides.swap(first, second);
        }
        if rng.bool() {
            from = from.flipped(rng.usize(..3));
        }
        if rng.u8(..3) == 0 {
            [&mut to, &mut from][rng.usize(..2)].offset += rng.usize(..200);
        }
        check_in(&mut Region::new(rng, to.end().max(from.end()), from.dtype), None, &to, &from);
    }
}

#[test]
fn temporaries_are_as_small_as_the_overlap_allows() {
    const ALL: usize = 4 * 100 * 120;
    let mut region = Region::new(&mut Rng::with_seed(8), ALL, Int);
    let view = |first: usize, sizes: &[i64], strides: &[i64]| View {
        offset: 4 * first,
        strides: strides.to_vec(),
        ..View::packed(Int, sizes)
    };
    let mut temporary = |to: &View, from: &View| {
        check_in(&mut region, None, to, from);
        let context = Context { piece_bytes: 4096, ..Context::new(&RESOURCES) };
        LARGEST.set(0);
        // SAFETY: the views lie in the region.
        unsafe { copy_strided(&context, &to.on(&region), &from.on(&region)) }.unwrap();
        LARGEST.get()
    };
    let (matrix, square) = (view(0, &[100, 120], &[120, 1]), view(0, &[100, 100], &[120, 1]));
    let pixels = view(0, &[4000, 3], &[3, 1]);
    let none = [
        (&matrix, matrix.clone()),
        (&view(0, &[4000], &[3]), view(1, &[4000], &[3])),
        (&view(0, &[60, 60], &[120, 1]), view(60, &[60, 60], &[1, 120])),
        (&view(121, &[99, 119], &[120, 1]), view(0, &[99, 119], &[120, 1])),
        (&matrix, view(0, &[100, 120], &[0, 1])),
    ];
    for (to, from) in none {
        assert_eq!(temporary(to, &from), 0, "{to:?} from {from:?}");
    }
    let one_piece = [
        (&matrix, matrix.flipped(0)),
        (&matrix, matrix.flipped(1)),
        (&pixels, pixels.flipped(1)),
        (&square, square.permuted(&[1, 0])),
        (&view(2, &[5000], &[2]), view(0, &[5000], &[2])),
        (&View::packed(Half, &[12_000]), View::packed(Float, &[12_000])),
        (&View::packed(Float, &[12_000]), View::packed(Half, &[12_000])),
    ];
    for (to, from) in one_piece {
        assert!((1..=4096).contains(&temporary(to, &from)), "{to:?} from {from:?}");
    }
    assert_eq!(temporary(&matrix, &view(0, &[100, 120], &[1, 100])), ALL);
}

#[test]
fn without_memory_an_overlap_changes_nothing_and_unlike_shapes_still_copy() {
    let rng = &mut Rng::with_seed(9);
    let (to, from) = (View::packed(Int, &[50, 51]), View::packed(Int, &[51, 50]).permuted(&[1, 0]));
    let (target, source) = (Region::new(rng, to.end(), Int), Region::new(rng, to.end(), Int));
    let mut expected = target.bytes().to_vec();
    // SAFETY: the views lie in the region.
    assert!(unsafe { copy(&NO_MEMORY, &to.on(&target), &from.on(&target)) }.is_err());
    assert_eq!(target.bytes(), expected);

    let to = to.permuted(&[1, 0]);
    model::copy(&mut expected, &to, source.bytes(), &from);
    // SAFETY: the views lie in their regions.
    unsafe { copy(&NO_MEMORY, &to.on(&target), &from.on(&source)) }.unwrap();
    assert_eq!(target.bytes(), expected);
}

#[test]
fn only_large_copies_and_fills_are_shared_among_threads() {
    let rng = &mut Rng::with_seed(20);
    for (bytes, parts) in [(LARGE_BYTES - 1, 0), (LARGE_BYTES, 4), (4 * LARGE_BYTES, 12)] {
        let view = View::packed(Byte, &[bytes as i64]);
        let (target, source) = (Region::new(rng, bytes, Byte), Region::new(rng, bytes, Byte));
        // SAFETY: the view lies in both regions.
        unsafe {
            copy(&RESOURCES, &view.on(&target), &view.on(&source)).unwrap();
            assert!(PARTS.take() == parts && target.bytes() == source.bytes());
            fill(&RESOURCES, &view.on(&target), &7);
            assert!(PARTS.take() == parts && target.bytes().iter().all(|&byte| byte == 7));
        }
    }
}

#[test]
fn fills_of_any_view() {
    let rng = &mut Rng::with_seed(10);
    for round in 0..2000 {
        let dtype = any_type(rng);
        let any = views::any_two(rng, dtype, dtype).0;
        let to = if round < 600 { View::packed(dtype, &[round / 4 + 1]) } else { any };
        let mut target = Region::new(rng, to.end(), dtype);
        let element = (if rng.u8(..4) == 0 { 0 } else { rng.u128(..) }).to_ne_bytes();
        let from = View { offset: 0, strides: vec![0; to.sizes.len()], ..to.clone() };
        let before = target.bytes().to_vec();
        let mut expected = before.clone();
        model::copy(&mut expected, &to, &element, &from);
        for_each_context(|context| {
            // SAFETY: the view lies in the region, and the path is supported.
            unsafe { fill_in(context, &to.on(&target), element.as_ptr()) };
            assert!(target.bytes() == expected, "{}: {to:?}", context.path.name);
            target.set(&before);
        });
    }
}

#[test]
fn a_thousand_dimensions_on_a_small_stack() {
    let test = || {
        let rng = &mut Rng::with_seed(11);
        let sizes: Vec<i64> = (0..1000).map(|dim| if dim % 70 == 0 { 2 } else { 1 }).collect();
        let reversed: Vec<usize> = (0..1000).rev().collect();
        let mut from = View::packed(Half, &sizes).permuted(&reversed);
        from.strides[1] = i64::MIN;
        check(rng, &View::packed(Double, &sizes), &from);
        // The deepest calls: a temporary, streaming, staging and floats in between.
        let to = View::packed(Double, &[200, 200]);
        let from = View::packed(Half, &[200, 200]).permuted(&[1, 0]);
        check_in(&mut Region::new(rng, to.end(), Half), None, &to.permuted(&[1, 0]), &from);
        let to = View::packed(Float8E5M2, &[201, 200]).permuted(&[1, 0]);
        let from = View::packed(Complex128, &[200, 201]).permuted(&[1, 0]).flipped(0);
        check_in(&mut Region::new(rng, from.end(), Half), None, &to, &from);
    };
    let stack_bytes = if cfg!(debug_assertions) { 128 << 10 } else { 64 << 10 };
    std::thread::Builder::new().stack_size(stack_bytes).spawn(test).unwrap().join().unwrap();
}

#[test]
fn nothing_is_touched_for_no_elements() {
    for to in [Float, Half] {
        // SAFETY: there are no elements.
        unsafe {
            copy_contiguous(&NO_MEMORY, (std::ptr::null_mut(), to), (std::ptr::null(), Float), 0)
        }
        .unwrap();
    }
}
