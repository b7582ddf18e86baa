//! What is used of libthalloc.so, beyond what the caching allocators use.

use crate::abi::{DType, Description, Half, HostStorage, HostTensor, Pointer};
use crate::caching::api::Status;
use std::ffi::{c_char, c_int};

pub const TH_MEMORY_HOST: u32 = 0;
pub const TH_READ_WRITE: u32 = 0;

type Shape = *const HostTensor;
type Target = *mut HostTensor;

unsafe extern "C-unwind" {
    pub fn _THArgCheck(
        file: *const c_char,
        line: c_int,
        condition: c_int,
        argument: c_int,
        format: *const c_char,
        ...
    );
    pub fn TH_float2half(value: f32) -> Half;
    pub fn TH_half2float(value: Half) -> f32;
    pub fn THLongStorage_newWithSize(size: isize) -> *mut HostStorage;

    // These read only a tensor's shape, so they serve device tensors too.
    pub fn THByteTensor_size(tensor: Shape, dim: c_int) -> i64;
    pub fn THByteTensor_stride(tensor: Shape, dim: c_int) -> i64;
    pub fn THByteTensor_nElement(tensor: Shape) -> isize;
    pub fn THByteTensor_isContiguous(tensor: Shape) -> c_int;
    pub fn THByteTensor_isSameSizeAs(tensor: Shape, other: Shape) -> c_int;
    pub fn THByteTensor_isSetTo(tensor: Shape, other: Shape) -> c_int;
    pub fn THByteTensor_isSize(tensor: Shape, size: *const HostStorage) -> c_int;
    pub fn THByteTensor_sizeDesc(tensor: Shape) -> Description;

    pub fn THByteTensor_set(to: Target, from: Shape);
    pub fn THByteTensor_narrow(to: Target, from: Shape, dim: c_int, first: i64, size: i64);
    pub fn THByteTensor_select(to: Target, from: Shape, dim: c_int, index: i64);
    pub fn THByteTensor_transpose(to: Target, from: Shape, dim_a: c_int, dim_b: c_int);
    pub fn THByteTensor_unfold(to: Target, from: Shape, dim: c_int, size: i64, step: i64);
    pub fn THByteTensor_squeeze(to: Target, from: Shape);
    pub fn THByteTensor_squeeze1d(to: Target, from: Shape, dim: c_int);
    pub fn THByteTensor_unsqueeze1d(to: Target, from: Shape, dim: c_int);
    pub fn THByteTensor_expand(to: Target, from: Shape, size: *const HostStorage);
    pub fn THByteTensor_newView(from: Shape, size: *const HostStorage) -> Target;
    pub fn THByteTensor_setStorageNd(
        to: Target,
        storage: *mut HostStorage,
        offset: isize,
        dims: c_int,
        size: *const i64,
        stride: *const i64,
    );

    pub safe fn th_dtype_size(dtype: DType) -> usize;
    pub safe fn th_alloc(bytes: usize) -> Pointer;
    pub fn th_free(block: Pointer);
    pub fn th_storage_borrow(
        dtype: DType,
        data: Pointer,
        count: i64,
        memory: u32,
        access: u32,
        out: &mut Pointer,
    ) -> Status;
    pub fn th_storage_release(storage: Pointer) -> Status;
    pub fn th_tensor_from_storage(
        storage: Pointer,
        offset: i64,
        dims: i32,
        sizes: *const i64,
        strides: *const i64,
        out: &mut Pointer,
    ) -> Status;
    pub fn th_tensor_release(tensor: Pointer) -> Status;
    pub fn th_tensor_copy_async(to: Pointer, from: Pointer, stream: Pointer) -> Status;
    pub fn th_tensor_fill_async(tensor: Pointer, value: Pointer, stream: Pointer) -> Status;
    pub fn th_sparse_from_parts(
        indices: Pointer,
        values: Pointer,
        dims: i32,
        sizes: *const i64,
        out: &mut Pointer,
    ) -> Status;
    pub fn th_sparse_sizes(sparse: Pointer) -> *const i64;
    pub fn th_sparse_is_coalesced(sparse: Pointer) -> bool;
    pub fn th_sparse_release(sparse: Pointer) -> Status;

    pub safe fn th_cuda_alloc_managed(bytes: usize) -> Pointer;
    pub safe fn th_cuda_push_device(device: c_int) -> Status;
    pub safe fn th_cuda_pop_device() -> Status;
    pub safe fn th_cuda_synchronize_device(device: c_int) -> Status;
    pub safe fn th_cuda_memory_of(pointer: Pointer, out: &mut u32) -> Status;
    pub safe fn th_cuda_memory_info(device: c_int, free: &mut usize, total: &mut usize) -> Status;
    pub fn th_cuda_synchronize(device: c_int, stream: Pointer) -> Status;
    pub fn th_cuda_stream_adopt(stream: Pointer) -> Status;
    pub fn th_cuda_stream_create(
        device: c_int,
        flags: u32,
        priority: c_int,
        stream: &mut Pointer,
    ) -> Status;
}
