//! What the page, the text and the JSON all show.

use super::symbols::{Call, Symbols};
use super::words::{self, clipped};
use std::cmp::Reverse;
use std::collections::HashMap;
use thalloc_cli::analysis::{Analysis, Holding, StackId, Usage};

/// Holdings past this many are not symbolised, and end up among the others.
const STACKS_NAMED: usize = 1000;
const SITES_SHOWN: usize = 25;
const REGIONS_SHOWN: usize = 25;
/// After this many lines, those with under a thousandth of the first one's bytes join the others.
const CRUMBS_AFTER: usize = 10;
const CALLS_SHOWN: usize = 14;
const MEMORIES_SHOWN: usize = 12;
const MAX_LABEL: usize = 200;

/// A line of a table of who holds memory.
#[derive(Default)]
pub struct Share {
    /// What to call it, if it has no calls.
    pub label: String,
    pub calls: Vec<Call>,
    pub region: String,
    pub bytes: u64,
    pub blocks: u64,
    pub is_estimate: bool,
}

impl Share {
    fn labelled(label: impl Into<String>) -> Share {
        Share { label: label.into(), ..Share::default() }
    }

    fn add(&mut self, bytes: u64, blocks: u64, is_estimate: bool) {
        (self.bytes, self.blocks) = (self.bytes.saturating_add(bytes), self.blocks + blocks);
        self.is_estimate |= is_estimate;
    }

    /// The call into the library, and the named functions that led to it.
    fn callers(&self) -> impl Iterator<Item = &Call> {
        let mut outside = self.calls.iter().filter(|call| !call.is_entry);
        let first = outside.next().or(self.calls.last());
        first.into_iter().chain(outside.filter(|call| !call.function.is_empty()))
    }

    /// The first few callers, or the label. One word stands for Lua's interpreter and what led to
    /// it, which are the same for every site.
    fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for Call { function, place, .. } in self.callers().take(3) {
            if ["lua_", "luaL_", "luaT_", "lj_"].iter().any(|start| function.starts_with(start))
                && !names.is_empty()
            {
                names.push("Lua");
                break;
            }
            names.push(if function.is_empty() { place } else { function });
        }
        if names.is_empty() { vec![self.label.as_str()] } else { names }
    }

    pub fn title(&self) -> String {
        self.names().join(" ← ")
    }

    /// The title, with the place of its first function.
    pub fn placed_title(&self) -> String {
        let names = self.names();
        let place = self.place().map_or(String::new(), |place| format!(" ({place})"));
        names[1..].iter().fold(format!("{}{place}", names[0]), |title, name| title + " ← " + name)
    }

    /// Where the first function of the title is, unless the title says.
    pub fn place(&self) -> Option<&str> {
        self.callers()
            .next()
            .filter(|call| !call.function.is_empty())
            .map(|call| call.place.as_str())
    }
}

/// The live memory of one moment, largest first.
pub struct Breakdown {
    pub bytes: u64,
    pub sites: Vec<Share>,
    /// Empty if nothing was in a region.
    pub regions: Vec<Share>,
}

pub struct Summary {
    pub analysis: Analysis,
    pub has_clock: bool,
    pub symbols: Symbols,
    /// The peak and the end of each of the first memories.
    breakdowns: Vec<[Breakdown; 2]>,
}

/// The largest `most`, and one line for the rest.
fn ranked(shares: impl IntoIterator<Item = Share>, mut rest: Share, most: usize) -> Vec<Share> {
    let mut shares: Vec<Share> = shares.into_iter().collect();
    shares.sort_by_cached_key(|share| (Reverse(share.bytes), share.title(), share.region.clone()));
    let sizeable = shares.partition_point(|share| share.bytes >= shares[0].bytes / 1000);
    for share in shares.split_off(sizeable.clamp(CRUMBS_AFTER, most).min(shares.len())) {
        rest.add(share.bytes, share.blocks, share.is_estimate);
    }
    shares.extend((rest.bytes > 0).then_some(rest));
    shares
}

impl Summary {
    pub fn new(mut analysis: Analysis, has_clock: bool) -> Summary {
        analysis.memories.retain(|usage| usage.peak > 0 || usage.failures > 0);
        analysis.memories.sort_by_key(|usage| Reverse(usage.peak));
        let shown = analysis.memories.iter().take(MEMORIES_SHOWN);
        let holdings: Vec<_> =
            shown.map(|usage| (usage, [usage.at_peak(), usage.at_end()])).collect();
        let named = holdings
            .iter()
            .flat_map(|(_, both)| both)
            .flat_map(|all| all.iter().take(STACKS_NAMED));
        let refused = analysis.refusals.iter().map(|refusal| refusal.stack);
        let symbols = Symbols::of(
            &analysis.stacks,
            named.map(|holding| holding.stack).chain(refused).flatten(),
        );
        let namer = Namer { analysis: &analysis, symbols: &symbols, has_clock };
        let both = |(usage, [peak, end]): &(&Usage, [Vec<Holding>; 2])| {
            [
                namer.breakdown(usage.peak, usage.counted_at_peak, peak),
                namer.breakdown(usage.live, usage.counted, end),
            ]
        };
        let breakdowns = holdings.iter().map(both).collect();
        Summary { analysis, has_clock, symbols, breakdowns }
    }

    /// Each memory, with what was live at its peak and at the end.
    pub fn memories(&self) -> impl Iterator<Item = (&Usage, &[Breakdown; 2])> {
        self.analysis.memories.iter().zip(&self.breakdowns)
    }

    pub fn site(&self, stack: Option<StackId>, region: u32) -> Share {
        Namer { analysis: &self.analysis, symbols: &self.symbols, has_clock: self.has_clock }
            .site(stack, region)
    }

    /// A time in the trace. A plain one has only the numbers of its events.
    pub fn moment(&self, nanos: u64) -> String {
        if self.has_clock {
            words::duration(nanos)
        } else {
            format!("event {}", words::count(nanos / 1000))
        }
    }

    pub fn command(&self) -> String {
        clipped(&self.analysis.process.command, 300)
    }

    pub fn subtitle(&self) -> String {
        let Analysis { process, nanos, events, .. } = &self.analysis;
        let events = words::several(*events, "event");
        match self.has_clock {
            true => format!("process {}, {}, {events}", process.id, words::duration(*nanos)),
            false => format!("a plain trace of {events}"),
        }
    }

    pub fn end_title(&self) -> &'static str {
        if self.analysis.has_exited {
            "Leaks: still live at exit"
        } else {
            "Live where the trace ends"
        }
    }

    /// What the reader should know before trusting the figures.
    pub fn notes(&self) -> Vec<String> {
        let (analysis, mut notes) = (&self.analysis, Vec::new());
        if self.has_clock && !analysis.has_exited {
            notes.push(
                "The recording has no normal exit: the process was killed, crashed, called _exit or \
                 is still running, or its recording was stopped."
                    .into(),
            );
        }
        if analysis.process.is_forked {
            let parent = analysis.process.parent;
            notes.push(format!("Forked from process {parent}, whose blocks are left out."));
        }
        if let more @ 1.. = analysis.memories.len().saturating_sub(MEMORIES_SHOWN) {
            notes.push(format!(
                "{} with lower peaks are left out.",
                words::several(more as u64, "device")
            ));
        }
        let missing = self.symbols.missing.iter().take(5);
        notes.extend(
            missing.map(|path| {
                format!("{path} is gone or has changed, so its functions have no names.")
            }),
        );
        notes
    }
}

struct Namer<'a> {
    analysis: &'a Analysis,
    symbols: &'a Symbols,
    has_clock: bool,
}

impl Namer<'_> {
    fn region(&self, id: u32) -> String {
        clipped(self.analysis.region_path(id), MAX_LABEL)
    }

    fn site(&self, stack: Option<StackId>, region: u32) -> Share {
        let mut calls =
            stack.map_or(Vec::new(), |id| self.symbols.calls(self.analysis.stacks.frames(id)));
        calls.truncate(CALLS_SHOWN);
        let is_unsampled = stack.is_none() && self.has_clock;
        let label =
            if is_unsampled { "small blocks with no sampled stack" } else { "no call stack" };
        Share { calls, region: self.region(region), ..Share::labelled(label) }
    }

    fn breakdown(&self, bytes: u64, counted: u64, holdings: &[Holding]) -> Breakdown {
        let mut sites: HashMap<(Vec<Call>, u32), Share> = HashMap::new();
        let mut regions: HashMap<u32, Share> = HashMap::new();
        let mut other_sites = Share::labelled("other call sites");
        for (rank, &Holding { stack, region, bytes, blocks, is_estimate }) in
            holdings.iter().enumerate()
        {
            let site = (rank < STACKS_NAMED).then(|| self.site(stack, region));
            let site = site.map(|site| sites.entry((site.calls.clone(), region)).or_insert(site));
            site.unwrap_or(&mut other_sites).add(bytes, blocks, is_estimate);
            let label =
                || if region == 0 { "outside any region".into() } else { self.region(region) };
            regions
                .entry(region)
                .or_insert_with(|| Share::labelled(label()))
                .add(bytes, blocks, false);
        }
        if regions.keys().all(|&region| region == 0) {
            regions.clear();
        }
        let counted = (counted > 0)
            .then(|| Share { bytes: counted, ..Share::labelled("counted by THHeapUpdate") });
        Breakdown {
            bytes,
            sites: ranked(sites.into_values().chain(counted), other_sites, SITES_SHOWN),
            regions: ranked(regions.into_values(), Share::labelled("other regions"), REGIONS_SHOWN),
        }
    }
}
