//! How much more memory the system and this process's control groups would give it.

use super::{Name, retry};
use crate::error::Text;
use std::fmt;

const GROUPS: &str = "/sys/fs/cgroup";

/// An upper bound, if the system says. It counts page cache as free, and all of the swap.
pub fn available_memory() -> Option<u64> {
    let system = KernelFile::read(format_args!("/proc/meminfo"))?;
    let free = system.number("MemAvailable:")?.saturating_mul(1024);
    let swap = system.number("SwapFree:")?.saturating_mul(1024);
    let groups = [room_in_unified_groups(), room_in_version_1_group()];
    Some(groups.into_iter().flatten().fold(free, u64::min).saturating_add(swap))
}

/// The least room in the process's group and those above it.
fn room_in_unified_groups() -> Option<u64> {
    let membership = KernelFile::read(format_args!("/proc/self/cgroup"));
    let path = membership.as_ref().and_then(|file| file.field("0::")).unwrap_or("");
    let ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
    let room = |group| {
        let limit = KernelFile::read(format_args!("{GROUPS}{group}/memory.max"))?.number("")?;
        let usage = KernelFile::read(format_args!("{GROUPS}{group}/memory.stat"));
        Some(room_under(limit, usage, ["anon ", "shmem "]))
    };
    ancestors.chain([path]).filter_map(room).min()
}

/// A container sees its own group at the root.
fn room_in_version_1_group() -> Option<u64> {
    let limit = KernelFile::read(format_args!("{GROUPS}/memory/memory.limit_in_bytes"))?;
    let usage = KernelFile::read(format_args!("{GROUPS}/memory/memory.stat"));
    Some(room_under(limit.number("")?, usage, ["total_rss ", "total_shmem "]))
}

/// `pinned` labels the kinds of usage that the kernel cannot simply drop.
fn room_under(limit: u64, usage: Option<KernelFile>, pinned: [&str; 2]) -> u64 {
    let amounts = pinned.into_iter().filter_map(|label| usage.as_ref()?.number(label));
    amounts.fold(limit, u64::saturating_sub)
}

/// The start of a small text file.
struct KernelFile {
    bytes: [u8; 2048],
    length: usize,
}

impl KernelFile {
    fn read(path: fmt::Arguments<'_>) -> Option<KernelFile> {
        let path = Text::<512>::of(path);
        let file = Name::Path(path.as_c_str()).open(libc::O_RDONLY | libc::O_CLOEXEC).ok()?;
        let mut bytes = [0u8; 2048];
        // SAFETY: the call writes at most `bytes.len()` bytes.
        let read = || unsafe { libc::read(file.raw(), bytes.as_mut_ptr().cast(), bytes.len()) };
        let length = retry(read).ok()? as usize;
        Some(KernelFile { bytes, length })
    }

    /// The rest of the first line that starts with `label`.
    fn field(&self, label: &str) -> Option<&str> {
        let text = str::from_utf8(&self.bytes[..self.length]).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label))
    }

    fn number(&self, label: &str) -> Option<u64> {
        self.field(label)?.split_whitespace().next()?.parse().ok()
    }
}
