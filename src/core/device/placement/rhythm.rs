//! Notices when a program repeats itself exactly. Moving pages to and fro would then cost driver
//! calls in every round, where growing a little ends them.

/// A point in a program: the size that it asks for, and the bytes that it has live.
type Point = (usize, usize);

/// Finds a cycle as Brent's algorithm does: it keeps one point, and takes a new one at doubling
/// intervals until that point comes round.
pub struct Rhythm {
    anchor: Point,
    /// The requests since the anchor was last seen, and the sum of their sizes.
    lap: (usize, usize),
    last_lap: (usize, usize),
    patience: usize,
    equal_laps: usize,
}

impl Rhythm {
    pub const fn new() -> Rhythm {
        Rhythm { anchor: (0, 0), lap: (0, 0), last_lap: (0, 0), patience: 0, equal_laps: 0 }
    }

    #[inline]
    pub fn observe(&mut self, bytes: usize, live: usize) {
        self.lap = (self.lap.0 + 1, self.lap.1.wrapping_add(bytes));
        if (bytes, live) == self.anchor {
            self.equal_laps = if self.lap == self.last_lap { self.equal_laps + 1 } else { 0 };
            self.last_lap = std::mem::take(&mut self.lap);
        } else if self.lap.0 > self.patience {
            *self = Rhythm { anchor: (bytes, live), patience: 2 * self.lap.0, ..Rhythm::new() };
        }
    }

    pub fn is_steady(&self) -> bool {
        self.equal_laps > 0 && self.lap.0 <= self.last_lap.0
    }
}
