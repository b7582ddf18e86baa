//! Reads the pickle that `torch.cuda.memory._dump_snapshot` writes. Nothing in it is run.

mod fields;
mod history;
mod screen;

pub use fields::Change;
pub use history::History;

use crate::recording::{Allocation, Context, Record};
use fields::{Contents, STACKS, Stacks};
use std::collections::BTreeMap;
use std::io::Read;
use thalloc_base::memory::Memory;
use thalloc_memory::observe::Role;
use thalloc_memory::observe::trace::format::Occasion;

/// Decoding takes about ten times the file's size in memory.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// Whether a file that starts with these bytes is a pickle, of protocol 2 to 5.
pub fn is_pickle(start: &[u8]) -> bool {
    matches!(start, [0x80, 2..=5, ..])
}

pub struct Snapshot {
    pub devices: Vec<History>,
    stacks: Stacks,
}

impl Snapshot {
    /// `length` is that of the source, or 0 if it is not known.
    pub fn read(source: impl Read, length: u64) -> Result<Snapshot, String> {
        let mut bytes = Vec::new();
        if length <= MAX_FILE_BYTES {
            source
                .take(MAX_FILE_BYTES + 1)
                .read_to_end(&mut bytes)
                .map_err(|error| error.to_string())?;
        }
        if length.max(bytes.len() as u64) > MAX_FILE_BYTES {
            return Err(
                "the snapshot is over 1 GiB, the most that is read; record it with a lower \
                        max_entries, or with stacks=\"python\""
                    .into(),
            );
        }
        screen::screen(&mut bytes).map_err(|(at, cause)| format!("byte {at}: {cause}"))?;
        let contents = pickled::from_slice::<Contents>(&bytes, Default::default());
        let stacks = STACKS.take();
        let contents = contents.map_err(|error| {
            let cause: String = error.to_string().chars().take(200).collect();
            format!("this pickle is not a PyTorch memory snapshot: {}", cause.escape_debug())
        })?;
        let mut parts: BTreeMap<u16, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for (device, entries) in
            (0..=u16::MAX).zip(contents.device_traces).filter(|(_, e)| !e.is_empty())
        {
            parts.entry(device).or_default().0 = entries;
        }
        for segment in contents.segments {
            parts.entry(segment.device).or_default().1.push(segment);
        }
        let devices = parts.into_iter().map(|(device, part)| History::new(device, part.0, part.1));
        Ok(Snapshot { devices: devices.collect::<Result<_, _>>()?, stacks })
    }

    pub fn busiest_device(&self) -> Option<&History> {
        self.devices.iter().rev().max_by_key(|history| history.steps.len())
    }

    /// Whether its events have times. Without them, each takes a microsecond.
    pub fn has_clock(&self) -> bool {
        self.first_time().is_some()
    }

    fn first_time(&self) -> Option<i64> {
        self.devices
            .iter()
            .filter_map(|history| history.steps.iter().find_map(|step| step.micros))
            .min()
    }

    /// Passes on the records that a recording of the same run would have.
    pub fn for_each(&self, mut visit: impl FnMut(&Context, Record)) {
        let (mut context, origin) = (Context::default(), self.first_time());
        for (id, function) in (0..).zip(&self.stacks.functions) {
            visit(&context, Record::Function { id, function: Box::new(function.clone()) });
        }
        let mut timeline = Vec::new();
        for (index, history) in self.devices.iter().enumerate() {
            let mut micros = 0;
            for step in &history.steps {
                micros = match (origin, step.micros) {
                    (Some(origin), Some(now)) => now.saturating_sub(origin).max(micros),
                    (Some(_), None) => micros,
                    (None, _) => micros + 1,
                };
                timeline.push((micros as u64, index, step));
            }
        }
        timeline.sort_by_key(|&(micros, ..)| micros);
        let mut totals = vec![(0, 0); self.devices.len()];
        for (micros, index, step) in timeline {
            (context.nanos, context.memory) =
                (micros.saturating_mul(1000), Memory::Cuda(self.devices[index].device));
            let (address, bytes) = (step.address, step.bytes);
            if matches!(step.change, Change::Allocate | Change::Fail) {
                let lines = step.stack.0.map(|stack| self.stacks.lines[stack as usize].clone());
                visit(&context, Record::ScriptStack(lines.unwrap_or_default()));
                visit(&context, Record::Stack { interval: bytes, frames: Vec::new() });
            }
            match step.change {
                Change::Allocate => {
                    let block = Allocation { address, bytes, requested: bytes, role: Role::Data };
                    visit(&context, Record::Allocate(block));
                }
                Change::Free => visit(&context, Record::Free { address }),
                Change::Fail => visit(&context, Record::Fail { requested: bytes }),
                _ => {}
            }
            let (live, reserved) = &mut totals[index];
            let live = *step.apply(Change::Allocate, live);
            let bytes = step.apply(Change::Reserve, reserved).saturating_sub(live);
            visit(&context, Record::Cached { bytes });
        }
        for history in &self.devices {
            context.memory = Memory::Cuda(history.device);
            visit(&context, Record::Map(Occasion::Exit));
            for segment in &history.segments {
                visit(&context, Record::MapSegment { address: segment.address });
                for block in &segment.blocks {
                    visit(&context, Record::MapBlock { bytes: block.size, state: block.state() });
                }
            }
        }
        visit(&context, Record::Exit);
    }
}
