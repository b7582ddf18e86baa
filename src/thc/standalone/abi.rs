//! The structs of include/THC and include/TH. Clients read, write and build them by hand.

pub use crate::caching::streams::THCStream;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, AtomicIsize};

pub type Pointer = *mut c_void;
pub type Collect = unsafe extern "C-unwind" fn(Pointer);

pub const REFCOUNTED: u8 = 1;
pub const RESIZABLE: u8 = 2;
pub const FREEMEM: u8 = 4;
pub const VIEW: u8 = 8;

/// The values are those of `th_dtype`.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum DType {
    Byte,
    Char,
    Short,
    Int,
    Long,
    Float,
    Double,
    Half,
}

impl DType {
    pub fn size(self) -> usize {
        crate::host::th_dtype_size(self)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Half(u16);

#[repr(C)]
pub struct Description([c_char; 64]);

#[repr(C)]
pub struct HostAllocator {
    pub malloc: Option<unsafe extern "C-unwind" fn(Pointer, isize) -> Pointer>,
    pub realloc: Pointer,
    pub free: Option<unsafe extern "C-unwind" fn(Pointer, Pointer)>,
}

/// Each function takes a context first, and returns a `cudaError_t`.
#[repr(C)]
pub struct DeviceAllocator {
    pub malloc: Option<unsafe extern "C-unwind" fn(Pointer, *mut Pointer, usize, Pointer) -> c_int>,
    pub realloc:
        Option<unsafe extern "C-unwind" fn(Pointer, *mut Pointer, usize, usize, Pointer) -> c_int>,
    pub free: Option<unsafe extern "C-unwind" fn(Pointer, Pointer) -> c_int>,
    pub empty_cache: Option<unsafe extern "C-unwind" fn(Pointer) -> c_int>,
    pub cache_info:
        Option<unsafe extern "C-unwind" fn(Pointer, c_int, *mut usize, *mut usize) -> c_int>,
    pub state: Pointer,
}

/// `THStorage`, as far as it is read here.
#[repr(C)]
pub struct HostStorage {
    pub data: Pointer,
    pub size: isize,
    pub rest: [usize; 4],
}

#[repr(C)]
pub struct Storage {
    pub data: Pointer,
    pub size: isize,
    pub refcount: AtomicI32,
    pub flag: u8,
    pub allocator: *mut DeviceAllocator,
    pub context: Pointer,
    pub view: *mut Storage,
    pub device: c_int,
}

#[repr(C)]
pub struct TensorOver<S> {
    pub size: *mut i64,
    pub stride: *mut i64,
    pub dims: c_int,
    pub storage: *mut S,
    pub offset: isize,
    pub refcount: AtomicI32,
    pub flag: u8,
}

pub type Tensor = TensorOver<Storage>;
pub type HostTensor = TensorOver<HostStorage>;

impl<S> TensorOver<S> {
    pub fn empty() -> Self {
        let (size, stride, storage) = (null_mut(), null_mut(), null_mut());
        Self { size, stride, dims: 0, storage, offset: 0, refcount: 1.into(), flag: REFCOUNTED }
    }

    /// # Safety
    /// The arrays hold `dims` values, and are not changed for `'a`.
    pub unsafe fn shape<'a>(&self) -> (&'a [i64], &'a [i64]) {
        (longs(self.size, self.dims as isize), longs(self.stride, self.dims as isize))
    }
}

/// # Safety
/// A positive count of values is readable for `'a`.
pub unsafe fn longs<'a>(values: *const i64, count: isize) -> &'a [i64] {
    if count > 0 && !values.is_null() {
        std::slice::from_raw_parts(values, count as usize)
    } else {
        &[]
    }
}

/// The values of a `THLongStorage`, and none for null.
///
/// # Safety
/// The storage is null or lives for `'a`.
pub unsafe fn listed<'a>(storage: *const HostStorage) -> &'a [i64] {
    storage.as_ref().map_or(&[], |storage| longs(storage.data.cast(), storage.size))
}

#[repr(C)]
pub struct Sparse {
    pub size: *mut i64,
    pub nnz: isize,
    pub sparse_dims: c_int,
    pub dense_dims: c_int,
    pub indices: *mut Tensor,
    pub values: *mut Tensor,
    pub coalesced: c_int,
    pub refcount: AtomicI32,
}

#[repr(C)]
pub struct Resources {
    /// The default stream, then the reserved ones.
    pub streams: *mut *mut THCStream,
    maths: [usize; 5],
}

/// The members that serve THC's maths stay zero.
#[repr(C)]
pub struct State {
    maths_tables: [Pointer; 2],
    pub resources: *mut Resources,
    pub devices: c_int,
    pub user_streams: c_int,
    maths_counts: [c_int; 2],
    pub host_allocator: *mut HostAllocator,
    pub managed_allocator: *mut HostAllocator,
    pub device_allocator: *mut DeviceAllocator,
    maths_keys: [libc::pthread_key_t; 2],
    /// For each device, the key of this thread's stream.
    pub current_streams: *mut libc::pthread_key_t,
    peer_access: [usize; 2],
    pub collect: Option<Collect>,
    pub collect_data: Pointer,
    pub soft_limit: AtomicIsize,
    heap_delta: isize,
}

const _: () = {
    assert!(size_of::<Storage>() == 56 && size_of::<Tensor>() == 48);
    assert!(size_of::<Sparse>() == 48 && size_of::<State>() == 128);
};
