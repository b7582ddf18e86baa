//! Call stacks for checking mode: each is kept once, and printed with its function names.

use super::ledger::{Map, empty_map};
use crate::error::Escaped;
use crate::sys::code::{self, Backtrace};
use crate::sys::{self, symbols};

const MAX_STACKS: usize = 1 << 20;
const FRAMES_SHOWN: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(u32);

impl StackId {
    pub const UNKNOWN: StackId = StackId(u32::MAX);
}

pub struct Stacks {
    all: Vec<&'static [usize]>,
    ids: Map<&'static [usize], StackId>,
}

impl Stacks {
    pub const EMPTY: Stacks = Stacks { all: Vec::new(), ids: empty_map() };

    /// The caller's stack.
    pub fn here(&mut self) -> StackId {
        self.intern(Backtrace::here().frames()).unwrap_or(StackId::UNKNOWN)
    }

    fn intern(&mut self, frames: &[usize]) -> Option<StackId> {
        if let Some(&id) = self.ids.get(frames) {
            return Some(id);
        }
        if self.all.len() == MAX_STACKS {
            return None;
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(frames.len()).ok()?;
        self.all.try_reserve(1).and(self.ids.try_reserve(1)).ok()?;
        copy.extend_from_slice(frames);
        let (id, frames) = (StackId(self.all.len() as u32), &*copy.leak());
        self.all.push(frames);
        self.ids.insert(frames, id);
        Some(id)
    }

    /// Writes a stack to stderr, from the call that entered the library outwards to `main`.
    pub fn print(&self, id: StackId) {
        let Some(frames) = self.all.get(id.0 as usize) else {
            return sys::warn(format_args!("    (no call stack)"));
        };
        let is_inner = |&&frame: &&usize| symbols::describe(frame, |at| is_internal(at.mangled));
        for &frame in frames.iter().skip_while(is_inner).take(FRAMES_SHOWN) {
            let is_main = symbols::describe(frame, |at| {
                let file = Escaped(at.path.rsplit(|&byte| byte == b'/').next().unwrap_or_default());
                code::demangled(at.mangled, |name| {
                    let name = Escaped(if name.is_empty() { b"?" } else { name });
                    sys::warn(format_args!("    {name} ({file}+{:#x})", at.offset));
                });
                at.mangled == b"main"
            });
            if is_main {
                break;
            }
        }
    }
}

/// Whether a symbol is one of Rust's. The exports have plain names.
pub fn is_internal(mangled: &[u8]) -> bool {
    let hash = mangled.windows(3).rposition(|part| part == b"17h");
    mangled.starts_with(b"_R")
        || (mangled.starts_with(b"_ZN")
            && hash.is_some_and(|at| mangled.get(at + 19) == Some(&b'E')))
}
