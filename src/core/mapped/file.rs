//! A range of a file, mapped for a native storage.

use super::counters::Mapping;
use super::{Kind, disk, failed};
use crate::error::{Errno, Result};
pub use crate::sys::file::Access;
use crate::sys::file::{Descriptor, Name, Region, Status, absolute_path, page_size};
use crate::{fail, sys};
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::null_mut;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub access: Access,
    pub offset: u64,
    /// In bytes, or `None` for the rest of the file.
    pub length: Option<u64>,
    /// The length must be a multiple of this.
    pub element_size: usize,
    /// Creates a missing file and lengthens a short one. This and the rest need `Access::Shared`.
    pub create: bool,
    pub exclusive: bool,
    /// Reserves no space.
    pub sparse: bool,
    /// Holds a descriptor, so that the file can grow after its name has gone.
    pub keep_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Normal,
    Sequential,
    Random,
    WillNeed,
    /// The memory may go to other uses. No change is lost.
    DontNeed,
}

pub struct MappedFile {
    /// `None` until there is a byte to map.
    mapping: Option<Mapping>,
    length: usize,
    options: Options,
    /// A C string. Growth opens it again, so that a mapping costs no descriptor.
    path: Vec<u8>,
    identity: (u64, u64),
    kept: Option<Descriptor>,
}

impl MappedFile {
    /// Maps the file and gives it to `finish`. The file is created or lengthened only for good
    /// if that succeeds too.
    pub fn open<T>(
        path: &CStr,
        options: Options,
        finish: impl FnOnce(MappedFile) -> Result<T>,
    ) -> Result<T> {
        Kind::File.attempt(|| {
            let name = Name::Path(path);
            let (file, creation) = open_file(name, &options)?;
            let status = regular_status(&file, name)?;
            let length = length_to_map(name, &options, status.size)?;
            let mut mapped = MappedFile {
                mapping: None,
                length: 0,
                options,
                path: remembered_path(path, options.access)?,
                identity: status.identity,
                kept: None,
            };
            if options.keep_open {
                mapped.kept = Some(
                    Descriptor::copy_of(file.raw())
                        .map_err(failed!("unable to keep <{name}> open"))?,
                );
            }
            mapped.mapping = mapped.map(&file, name, &status, length)?;
            mapped.length = length;
            let end = options.offset + length as u64;
            let finished = finish(mapped).inspect_err(|_| {
                if end > status.size {
                    disk::restore(&file, &status, end);
                }
            })?;
            creation.keep();
            Ok(finished)
        })
    }

    /// Null if nothing was ever mapped.
    pub fn data(&self) -> *mut u8 {
        self.mapping.as_ref().map_or(null_mut(), |region| region.start().wrapping_add(self.lead()))
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn access(&self) -> Access {
        self.options.access
    }

    /// The bytes between the page boundary where the mapping starts and the data.
    fn lead(&self) -> usize {
        self.options.offset as usize % page_size()
    }

    fn name(&self) -> Name<'_> {
        Name::Path(CStr::from_bytes_until_nul(&self.path).unwrap_or_default())
    }

    /// Maps `length` bytes, and makes room in the file for those that are not mapped yet.
    fn map(
        &self,
        file: &Descriptor,
        name: Name<'_>,
        status: &Status,
        length: usize,
    ) -> Result<Option<Mapping>> {
        if length == 0 {
            return Ok(None);
        }
        let (Options { access, offset, sparse, .. }, lead) = (self.options, self.lead());
        let size = status.size;
        let region =
            Region::map(file, offset - lead as u64, lead + length, access).map_err(failed!(
                "unable to map {length} bytes at offset {offset} of <{name}>, which has {size}"
            ))?;
        if access == Access::Shared {
            let end = offset + length as u64;
            // A write faults in its whole page, so the page's first bytes need blocks too.
            let unreserved = offset + self.length as u64;
            let start = if sparse { end } else { unreserved - unreserved % page_size() as u64 };
            disk::provide(file, &name, status, start..end)?;
        }
        Ok(Some(Mapping::new(region, Kind::File)))
    }

    /// Changes how much of a shared file is mapped, which may move the data. The file grows with
    /// the mapping, but never shrinks.
    pub fn set_length(&mut self, length: usize) -> Result<()> {
        let (name, mapped) = (self.name(), self.length);
        if self.options.access != Access::Shared {
            return fail!(
                NotResizable,
                "cannot go from {mapped} to {length} bytes of <{name}>: the mapping is not shared"
            );
        }
        if length > mapped {
            self.mapping = Kind::File.attempt(|| self.map_more(length))?;
        }
        self.length = length;
        Ok(())
    }

    fn map_more(&self, length: usize) -> Result<Option<Mapping>> {
        let (name, mapped) = (self.name(), self.length);
        end_of(name, self.options.offset, length as u64)?;
        let reopened;
        let file = match &self.kept {
            Some(file) => file,
            None => {
                reopened = name.open(libc::O_RDWR | libc::O_CLOEXEC).map_err(failed!(
                    "unable to open <{name}> again, to go from {mapped} to {length} bytes"
                ))?;
                &reopened
            }
        };
        let status = regular_status(file, name)?;
        if status.identity != self.identity {
            return fail!(
                NotResizable,
                "cannot go from {mapped} to {length} bytes: <{name}> is now another file"
            );
        }
        self.map(file, name, &status, length)
    }

    /// Where `bytes` of the data lie in the mapping, unless there are none.
    fn locate(&self, bytes: Range<usize>) -> Result<Option<(&Region, Range<usize>)>> {
        let (Range { start, end }, length) = (bytes, self.length);
        if start > end || end > length {
            let name = self.name();
            return fail!(
                OutOfRange,
                "bytes {start} to {end} are outside the {length} of <{name}>"
            );
        }
        let region = self.mapping.as_deref().filter(|_| start < end);
        Ok(region.map(|region| (region, self.lead() + start..self.lead() + end)))
    }

    pub fn advise(&self, bytes: Range<usize>, advice: Advice) -> Result<()> {
        let Some((region, range)) = self.locate(bytes)? else { return Ok(()) };
        let code = match advice {
            Advice::Normal => libc::MADV_NORMAL,
            Advice::Sequential => libc::MADV_SEQUENTIAL,
            Advice::Random => libc::MADV_RANDOM,
            Advice::WillNeed => libc::MADV_WILLNEED,
            Advice::DontNeed if self.access() == Access::CopyOnWrite => libc::MADV_COLD,
            Advice::DontNeed => libc::MADV_DONTNEED,
        };
        // SAFETY: only `MADV_DONTNEED` drops pages, and it is given only where the file has them.
        match unsafe { region.advise(range, code) } {
            // Kernels before 5.4 do not know this advice, and advice may be ignored.
            Err(errno) if code == libc::MADV_COLD && errno.0 == libc::EINVAL => Ok(()),
            result => result.map_err(failed!("unable to advise {advice:?} for <{}>", self.name())),
        }
    }

    pub fn flush(&self, bytes: Range<usize>) -> Result<()> {
        let (name, Range { start, end }) = (self.name(), bytes.clone());
        if self.access() == Access::CopyOnWrite {
            return fail!(Unsupported, "changes to a copy-on-write mapping never reach <{name}>");
        }
        let Some((region, range)) = self.locate(bytes)? else { return Ok(()) };
        region.flush(range).map_err(failed!("unable to flush bytes {start} to {end} of <{name}>"))
    }
}

fn open_file<'a>(name: Name<'a>, options: &Options) -> Result<(Descriptor, disk::Creation<'a>)> {
    let &Options { access, create, exclusive, sparse, keep_open, offset, .. } = options;
    let shared = access == Access::Shared;
    if !shared && (create || exclusive || sparse || keep_open) {
        return fail!(Invalid, "only a shared mapping can create, grow or keep open <{name}>");
    }
    if exclusive && !create {
        return fail!(
            Invalid,
            "an exclusive mapping of <{name}> must also be allowed to create it"
        );
    }
    if let Some(length) = options.length {
        check_length(name, options, length)?;
    }
    let flags = match (shared, create, exclusive) {
        (false, ..) => libc::O_RDONLY,
        (true, false, _) => libc::O_RDWR,
        (true, true, false) => libc::O_RDWR | libc::O_CREAT,
        (true, true, true) => libc::O_RDWR | libc::O_CREAT | libc::O_EXCL,
    };
    disk::open(name, flags | libc::O_CLOEXEC).map_err(|errno| {
        let purpose = if shared { "write" } else { "read" };
        match options.length {
            Some(length) => failed!(
                "unable to open <{name}> to {purpose} {length} bytes at offset {offset}"
            )(errno),
            None => failed!("unable to open <{name}> to {purpose} from offset {offset}")(errno),
        }
    })
}

fn regular_status(file: &Descriptor, name: Name<'_>) -> Result<Status> {
    let status = file.status().and_then(|status| disk::require_regular(&status).map(|()| status));
    status.map_err(failed!("unable to map <{name}> as a regular file"))
}

fn end_of(name: Name<'_>, offset: u64, length: u64) -> Result<u64> {
    match offset.checked_add(length) {
        Some(end) if end <= i64::MAX as u64 => Ok(end),
        _ => {
            fail!(Overflow, "{length} bytes at offset {offset} of <{name}> overflow a file's size")
        }
    }
}

fn check_length(name: Name<'_>, options: &Options, length: u64) -> Result<()> {
    let &Options { offset, element_size, .. } = options;
    end_of(name, offset, length)?;
    if !length.is_multiple_of(element_size as u64) {
        return fail!(
            Invalid,
            "the {length} bytes at offset {offset} of <{name}> are not a multiple of the element \
             size, {element_size}: {}",
            Errno(libc::EINVAL)
        );
    }
    Ok(())
}

fn length_to_map(name: Name<'_>, options: &Options, size: u64) -> Result<usize> {
    let offset = options.offset;
    let length = options.length.unwrap_or(size.saturating_sub(offset));
    let lengthens = options.create && length > 0;
    if end_of(name, offset, length)? > size && !lengthens {
        return fail!(
            OutOfRange,
            "<{name}> has {size} bytes, too short for {length} bytes at offset {offset}: {}",
            Errno(libc::ENXIO)
        );
    }
    check_length(name, options, length)?;
    Ok(length as usize)
}

/// A shared file may have to be opened again, from another working directory.
fn remembered_path(path: &CStr, access: Access) -> Result<Vec<u8>> {
    let mut buffer = [0; libc::PATH_MAX as usize];
    let absolute = (access == Access::Shared).then(|| absolute_path(path, &mut buffer).ok());
    let bytes = absolute.flatten().unwrap_or(path).to_bytes_with_nul();
    let mut copy = Vec::new();
    sys::reserve(&mut copy, bytes.len())?;
    copy.extend_from_slice(bytes);
    Ok(copy)
}
