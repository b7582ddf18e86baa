//! Chooses the shape of a copy's tiles, and the order in which they come.
//!
//! All tiles have one shape: the last along a dimension steps back to overlap its neighbour. So
//! whatever is worked out for one tile serves for all.

use super::list::{List, sort_by_key};
use super::permute::MOST_OFFSETS;
use super::plane::{Dim, LINE, Place, count, source_step};

/// What a tile should be like, in elements.
pub struct Wanted {
    pub capacity: usize,
    /// Neighbours in the source, which come before those in the target.
    pub source_run: usize,
    pub target_run: usize,
    /// The target's innermost dimension is cut only at multiples of this.
    pub grain: usize,
    /// Elements in a vector, which cuts should not split.
    pub vector: usize,
}

/// A dimension of the copy, and how much of it a tile takes.
#[derive(Clone, Copy)]
pub struct Cut {
    pub dim: Dim,
    pub extent: usize,
}

impl Cut {
    /// The part within a tile.
    pub fn inside(&self) -> Dim {
        Dim { size: self.extent, ..self.dim }
    }

    /// Raises the extent to about `wanted`, at most `room`, so that little overlaps at the end.
    fn grow(&mut self, wanted: usize, room: usize, grain: usize, vector: usize) {
        let (size, room) = (self.dim.size, room.min(self.dim.size) / grain * grain);
        let wanted = wanted.min(room);
        if wanted <= self.extent {
            return;
        }
        let round = |extent: usize, multiple: usize| (extent + multiple - 1) & !(multiple - 1);
        if size.is_multiple_of(wanted) && round(wanted, vector.max(grain)) == wanted {
            return self.extent = wanted;
        }
        let (mut best, mut least_cost, mut last_parts) = (room, f32::INFINITY, 0);
        for eighths in [4, 5, 6, 7, 8, 10, 12, 14] {
            let parts = size.div_ceil((wanted * eighths / 8).clamp(grain, room));
            if std::mem::replace(&mut last_parts, parts) == parts {
                continue;
            }
            let exact = round(size.div_ceil(parts), grain);
            for extent in [exact, round(exact, vector)].into_iter().filter(|&extent| extent <= room)
            {
                let ratio = extent as f32 / wanted as f32;
                let is_ragged = round(extent, vector) != extent && extent < size;
                let each = 4.0 + ratio + ratio.recip() + if is_ragged { 0.4 } else { 0.0 };
                let cost =
                    parts as f32 * (extent as f32 * each + (2 * round(extent, vector)) as f32);
                if cost < least_cost {
                    (best, least_cost) = (extent, cost);
                }
            }
        }
        self.extent = self.extent.max(best);
    }
}

/// Cuts `dims`, which go through the target by rising address, and keeps their order.
#[inline(never)]
pub fn cut(dims: &[Dim], wanted: &Wanted, cuts: &mut List<Cut>) {
    let (mut by_target, mut by_source) = (List::new(), List::new());
    let is_whole = count(dims) <= wanted.capacity
        && dims[0].size.is_multiple_of(wanted.grain)
        && dims.iter().all(|dim| dim.size <= MOST_OFFSETS);
    for (index, &dim) in dims.iter().enumerate() {
        let least = if index == 0 { wanted.grain } else { 1 };
        cuts.push(Cut { dim, extent: if is_whole { dim.size } else { least } });
        by_target.push(index as u8);
        by_source.push(index as u8);
    }
    sort_by_key(&mut by_source, |&index| source_step(&dims[usize::from(index)]));
    // A transpose lists the offsets along both sides' innermost dimensions, unless one is short.
    let densest = usize::from(by_source[0]);
    let lists = densest != 0 && dims[0].size.min(dims[densest].size) > 4;
    // With all that lies inside the source's innermost dimension, the target's runs join up and have
    // no partial lines between them. That is worth a somewhat shorter run in the source.
    let inside = count(&dims[..densest]);
    if inside <= wanted.target_run.min(MOST_OFFSETS)
        && inside * (3 * wanted.source_run).div_ceil(4) <= wanted.capacity
        && dims[0].size.is_multiple_of(wanted.grain)
    {
        cuts[..densest].iter_mut().for_each(|cut| cut.extent = cut.dim.size);
    }
    let mut grow = |order: &[u8], run: usize| {
        let mut have = 1;
        for index in order.iter().map(|&index| usize::from(index)) {
            let area: usize = cuts.iter().map(|cut| cut.extent).product();
            let cut = &mut cuts[index];
            let room = wanted.capacity / (area / cut.extent);
            let room = if lists { room.min(MOST_OFFSETS) } else { room };
            let grain = if index == 0 { wanted.grain } else { 1 };
            cut.grow(
                (run + have / 2) / have,
                room,
                grain,
                if have > 1 {
                    1
                } else if index == 0 {
                    wanted.vector
                } else {
                    wanted.vector / 2
                },
            );
            have *= cut.extent;
            if cut.extent < cut.dim.size {
                break;
            }
        }
    };
    if !is_whole {
        grow(&by_source, wanted.source_run);
        // A run ends at a gap, such as the edge of a block.
        let is_near =
            |pair: &&[Dim]| pair[1].to <= pair[0].to * pair[0].size as isize + LINE as isize;
        grow(&by_target[..=dims.windows(2).take_while(is_near).count()], wanted.target_run);
        grow(&by_source, wanted.capacity);
    }
}

/// The first element of each tile. The first cut changes fastest.
pub struct Tiles<'a> {
    next: Option<Place>,
    cuts: &'a [Cut],
    index: List<usize>,
}

impl<'a> Tiles<'a> {
    #[inline]
    pub fn new(start: Place, cuts: &'a [Cut]) -> Self {
        let mut index = List::new();
        cuts.iter().for_each(|_| index.push(0));
        Tiles { next: Some(start), cuts, index }
    }

    pub fn peek(&self) -> Option<Place> {
        self.next
    }
}

impl Iterator for Tiles<'_> {
    type Item = Place;

    #[inline]
    fn next(&mut self) -> Option<Place> {
        let current = self.next.take()?;
        let mut at = current;
        for (cut, index) in self.cuts.iter().zip(self.index.iter_mut()) {
            let steps = cut.extent.min(cut.dim.size - cut.extent - *index);
            if steps > 0 {
                *index += steps;
                self.next = Some(at.step(cut.dim, steps));
                break;
            }
            at = at.step(cut.dim, std::mem::take(index).wrapping_neg());
        }
        Some(current)
    }
}
