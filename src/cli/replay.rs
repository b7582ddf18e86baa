//! `thalloc replay`.

use crate::device_replay::DeviceReplay;
use crate::{Failure, plain_trace, print};
use std::path::PathBuf;
use thalloc_core::config::{UNLIMITED, parse_size};
use thalloc_core::device::placement::Stats;

/// Run a trace through the allocator and report the memory that it needs
///
/// The status is 1 if the trace does not fit the limit, and 2 if it cannot be read.
#[derive(clap::Args)]
pub struct Arguments {
    /// Use the device allocator, on a simulated GPU
    #[arg(long, required = true)]
    device: bool,
    /// Reserve at most this much, such as 512M or 1.5GiB; 0 means no limit
    #[arg(long, value_name = "SIZE", value_parser = read_size)]
    limit: Option<usize>,
    /// Use plain segments, as on a driver without virtual memory mapping
    #[arg(long)]
    no_vmm: bool,
    /// Print one JSON object, with sizes in bytes
    #[arg(long)]
    json: bool,
    /// Lines of `a SLOT BYTES`, `r SLOT BYTES` or `f SLOT`, plain or xz; - is standard input
    trace: PathBuf,
}

fn read_size(text: &str) -> Result<usize, &'static str> {
    parse_size(text).ok_or("expected a size such as 512M, 1.5GiB or 536870912")
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let name = arguments.trace.display();
    let trace = plain_trace::read(&arguments.trace)
        .map_err(|error| Failure::Unusable(format!("{name}: {error}")))?;
    let limit = arguments.limit.filter(|&limit| limit != 0).unwrap_or(UNLIMITED);
    let mut replay = DeviceReplay::new(limit, !arguments.no_vmm, trace.slots);
    for event in &trace.events {
        replay.apply(event).map_err(|cause| {
            Failure::Refused(format!(
                "{name}: line {}: the trace does not fit: {cause}",
                event.line
            ))
        })?;
    }
    let (stats, calls) = (replay.cache.stats(), replay.cache.backend().driver_calls());
    print(&if arguments.json { as_json(&stats, calls) } else { as_text(&stats, calls) })
}

fn as_json(stats: &Stats, driver_calls: u64) -> String {
    let Stats { peak_requested, peak_reserved, allocations, moved_bytes, .. } = stats;
    format!(
        "{{\"peak_requested\": {peak_requested}, \"peak_reserved\": {peak_reserved}, \
         \"driver_calls\": {driver_calls}, \"allocations\": {allocations}, \
         \"moved_bytes\": {moved_bytes}}}\n"
    )
}

fn as_text(stats: &Stats, driver_calls: u64) -> String {
    let size = |bytes: u64| format!("{bytes} bytes ({:.1} MiB)", bytes as f64 / 1048576.0);
    let share = match stats.peak_reserved {
        0 => "-".into(),
        reserved => format!("{:.4}", stats.peak_requested as f64 / reserved as f64),
    };
    let rows = [
        ("peak_requested", size(stats.peak_requested as u64)),
        ("peak_reserved", size(stats.peak_reserved as u64)),
        ("utilisation", share),
        ("driver_calls", driver_calls.to_string()),
        ("allocations", stats.allocations.to_string()),
        ("moved_bytes", size(stats.moved_bytes)),
    ];
    rows.map(|(name, value)| format!("{name:<15} {value}\n")).concat()
}
