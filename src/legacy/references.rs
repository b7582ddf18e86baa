//! Every reference that a constructor hands to a client, or that a client frees, passes here.

use thalloc_core::abi::{RawStorage, RawTensor};
use thalloc_core::error::Result;
use thalloc_core::{storage, tensor};

#[inline(always)]
pub fn new_storage(made: Result<*mut RawStorage>) -> Result<*mut RawStorage> {
    made
}

#[inline(always)]
pub fn new_tensor(made: Result<*mut RawTensor>) -> Result<*mut RawTensor> {
    made
}

/// # Safety
/// `storage` is null or live, and the client owns a reference to it.
#[inline(always)]
pub unsafe fn free_storage(storage: *mut RawStorage) {
    storage::release(storage);
}

/// # Safety
/// `tensor` is null or live, and the client owns a reference to it.
#[inline(always)]
pub unsafe fn free_tensor(tensor: *mut RawTensor) {
    tensor::release(tensor);
}
