//! Copy, convert and fill loops.
