//! Checks a pickle before it is decoded. The decoder runs nothing, but it recurses, and it visits a
//! value for each reference to it, so a few bytes could take its stack or run for ever.

/// A snapshot's frames lie seven deep.
const MAX_DEPTH: u8 = 24;
/// How many values a byte may stand for. Events that share their long stacks come to about 60.
const MAX_EXPANSION: u64 = 256;

#[derive(Clone, Copy)]
struct Value {
    /// The values in it, counting each reference anew, and long text as several.
    weight: u64,
    depth: u8,
    is_memoized: bool,
    /// Whether it lies in another, whose weight would be wrong if this one changed.
    is_contained: bool,
}

/// A number is not kept, as nothing can refer to it.
const NUMBER: u32 = 0;

struct Screen<'a> {
    rest: &'a [u8],
    values: Vec<Value>,
    stack: Vec<u32>,
    marks: Vec<usize>,
    memo: Vec<u32>,
    most_weight: u64,
    /// The sign byte of each number from 2^63 up to 2^64, by the bytes that follow it.
    unsigned_signs: Vec<usize>,
}

type Checked<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "the file is cut short";
const DAMAGED: &str = "the pickle is damaged";
const TOO_DEEP: &str = "the pickle nests deeper than any snapshot";

/// Accepts plain data in a binary protocol. The error gives the offset of what is wrong.
///
/// PyTorch writes some -1s, such as an unknown line, as 2^64 - 1. The decoder refuses that even in a
/// field that is passed over, so such numbers are made negative again.
pub fn screen(bytes: &mut [u8]) -> Result<(), (usize, &'static str)> {
    let number = Value { weight: 1, depth: 0, is_memoized: true, is_contained: true };
    let values = vec![number];
    let (stack, marks, memo, unsigned_signs) = Default::default();
    let most_weight = MAX_EXPANSION * bytes.len() as u64;
    let mut screen =
        Screen { rest: bytes, values, stack, marks, memo, most_weight, unsigned_signs };
    loop {
        let at = bytes.len() - screen.rest.len();
        if !screen.step().map_err(|cause| (at, cause))? {
            break;
        }
    }
    for following in screen.unsigned_signs {
        bytes[bytes.len() - following - 1] = 0xff;
    }
    Ok(())
}

impl Screen<'_> {
    /// False at the end.
    fn step(&mut self) -> Checked<bool> {
        match self.number(1)? as u8 {
            b'.' if self.stack.len() != 1 || !self.marks.is_empty() => return Err(DAMAGED),
            b'.' if !self.rest.is_empty() => return Err("more follows the end of the pickle"),
            b'.' => return Ok(false),
            0x80 => _ = self.number(1)?, // PROTO
            0x95 => _ = self.number(8)?, // FRAME
            b'(' if self.marks.len() == MAX_DEPTH.into() => return Err(TOO_DEEP),
            b'(' => self.marks.push(self.stack.len()),
            b'N' | 0x88 | 0x89 => self.stack.push(NUMBER), // None, True, False
            b'K' => self.push_number(1)?,
            b'M' => self.push_number(2)?,
            b'J' => self.push_number(4)?,
            b'G' => self.push_number(8)?,
            0x8a => self.number(1).and_then(|length| self.push_number(length))?, // LONG1
            0x8c | b'C' | b'U' => self.push_text(1)?,
            b'X' | b'B' | b'T' => self.push_text(4)?,
            b']' | b'}' | b')' => self.push_new(1),
            code @ 0x85..=0x87 => self.tuple(self.last(usize::from(code - 0x84))?)?,
            b't' => self.marks.pop().ok_or(DAMAGED).and_then(|mark| self.tuple(mark))?,
            b'a' => self.add_items(self.last(1)?)?,
            b's' => self.add_items(self.last(2)?)?,
            b'e' | b'u' => self.marks.pop().ok_or(DAMAGED).and_then(|mark| self.add_items(mark))?,
            0x94 => self.memoize(self.memo.len())?,
            b'q' => self.number(1).and_then(|id| self.memoize(id))?,
            b'r' => self.number(4).and_then(|id| self.memoize(id))?,
            b'h' => self.recall(1)?,
            b'j' => self.recall(4)?,
            b'c' | 0x93 | b'R' | b'b' | b'i' | b'o' | 0x81 | 0x92 | b'P' | b'Q' => {
                return Err("the pickle names code or objects, which a snapshot never does");
            }
            _ => return Err("the pickle is damaged, or holds what no snapshot does"),
        }
        Ok(true)
    }

    fn take(&mut self, length: usize) -> Checked<&[u8]> {
        self.rest.split_off(..length).ok_or(CUT_SHORT)
    }

    fn number(&mut self, length: usize) -> Checked<usize> {
        Ok(self.take(length)?.iter().rev().fold(0, |high, &byte| high << 8 | usize::from(byte)))
    }

    fn push_number(&mut self, length: usize) -> Checked<()> {
        if let [_, _, _, _, _, _, _, 0x80..=0xff, 0] = self.take(length)? {
            self.unsigned_signs.push(self.rest.len());
        }
        self.stack.push(NUMBER);
        Ok(())
    }

    fn push_text(&mut self, prefix: usize) -> Checked<()> {
        let length = self.number(prefix)?;
        self.take(length)?;
        self.push_new(1 + length as u64 / 256);
        Ok(())
    }

    fn push_new(&mut self, weight: u64) {
        self.stack.push(self.values.len() as u32);
        self.values.push(Value { weight, depth: 0, is_memoized: false, is_contained: false });
    }

    /// Where the top `count` items start.
    fn last(&self, count: usize) -> Checked<usize> {
        let floor = self.marks.last().copied().unwrap_or(0);
        self.stack.len().checked_sub(count).filter(|&start| start >= floor).ok_or(DAMAGED)
    }

    fn tuple(&mut self, start: usize) -> Checked<()> {
        self.push_new(1);
        self.stack[start..].rotate_right(1);
        self.add_items(start + 1)
    }

    /// Moves the items from `start` on into the one before them.
    fn add_items(&mut self, start: usize) -> Checked<()> {
        let owner = self.stack[self.last(self.stack.len() - start + 1)?] as usize;
        let mut whole = self.values[owner];
        for item in self.stack.drain(start..) {
            let part = &mut self.values[item as usize];
            part.is_contained = true;
            (whole.weight, whole.depth) =
                (whole.weight + part.weight, whole.depth.max(part.depth + 1));
            if whole.weight > self.most_weight {
                return Err("the pickle unfolds to far more than any snapshot of its size");
            }
        }
        if self.values[owner].is_contained {
            return Err("the pickle is damaged, or contains itself");
        } else if whole.depth > MAX_DEPTH {
            return Err(TOO_DEEP);
        }
        self.values[owner] = whole;
        Ok(())
    }

    fn memoize(&mut self, id: usize) -> Checked<()> {
        let top = self.stack[self.last(1)?];
        if id != self.memo.len()
            || std::mem::replace(&mut self.values[top as usize].is_memoized, true)
        {
            return Err(DAMAGED);
        }
        self.memo.push(top);
        Ok(())
    }

    fn recall(&mut self, length: usize) -> Checked<()> {
        let id = self.number(length)?;
        self.stack.push(*self.memo.get(id).ok_or(DAMAGED)?);
        Ok(())
    }
}
