//! Shapes and views of `THCuda*Tensor`. Every function's safety condition is the crate's.
//!
//! The host's functions work out each new shape, on a stand-in tensor over an endless storage.
//! The real storage is then grown to fit, and only after that does the tensor change.

use crate::abi::*;
use crate::error::{Failure, Outcome, refuse, zeroed};
use crate::host::*;
use crate::{storage, tensor};
use std::ffi::c_int;
use std::mem::swap;
use std::ptr::{dangling_mut, null, null_mut};

/// It is not counted, and its elements are never touched.
static mut ENDLESS: HostStorage =
    HostStorage { data: dangling_mut(), size: isize::MAX, rest: [0; 4] };

/// The tensor that a call changes, and what it needs to grow a storage.
#[derive(Clone, Copy)]
pub struct Target(pub *mut State, pub *mut Tensor, pub DType);

/// How long a storage must be for a tensor.
unsafe fn length<S>(tensor: &TensorOver<S>) -> isize {
    let (sizes, strides) = tensor.shape();
    let reaches =
        sizes.iter().zip(strides).map(|(size, stride)| (size - 1).saturating_mul(*stride));
    let last = reaches.fold(tensor.offset as i64, |last, reach| last.saturating_add(reach.max(0)));
    if sizes.is_empty() { 0 } else { last.saturating_add(1) as isize }
}

unsafe fn is_short(storage: *const Storage, length: isize) -> bool {
    length > storage.as_ref().map_or(0, |storage| storage.size)
}

pub unsafe fn free_arrays<S>(tensor: &TensorOver<S>) {
    th_free(tensor.size.cast());
    th_free(tensor.stride.cast());
}

impl Target {
    /// Gives the tensor the shape that `edit` gives the stand-in, over `storage` or a new one.
    unsafe fn reshape(self, storage: *mut Storage, edit: impl FnOnce(*mut HostTensor)) -> Outcome {
        let (Target(state, tensor, dtype), mut new) = (self, HostTensor::empty());
        edit(&mut new);
        if new.storage.is_null() {
            return Err(Failure::Reported);
        }
        let provided = match length(&new) {
            length if !is_short(storage, length) => Ok(storage),
            length if storage.is_null() => storage::new(state, dtype, length),
            length => storage::resize(state, storage, dtype, length).map(|()| storage),
        };
        let provided = provided.inspect_err(|_| free_arrays(&new))?;
        storage::retain(storage);
        let tensor = &mut *tensor;
        if new.dims > tensor.dims {
            swap(&mut tensor.size, &mut new.size);
            swap(&mut tensor.stride, &mut new.stride);
        } else if new.dims > 0 {
            tensor.size.copy_from(new.size, new.dims as usize);
            tensor.stride.copy_from(new.stride, new.dims as usize);
        }
        (tensor.dims, tensor.offset) = (new.dims, new.offset);
        free_arrays(&new);
        storage::release(std::mem::replace(&mut tensor.storage, provided), dtype)
    }

    /// Makes the tensor a view of `source`, or for null of itself, as `edit` does on the host.
    pub unsafe fn view(
        self,
        source: *const Tensor,
        edit: impl FnOnce(*mut HostTensor, *const HostTensor),
    ) -> Outcome {
        let source = if source.is_null() { self.1 } else { source };
        let Tensor { size, stride, dims, storage, offset, .. } = *source;
        let endless = &raw mut ENDLESS;
        let from =
            HostTensor { size, stride, dims, storage: endless, offset, ..HostTensor::empty() };
        self.reshape(storage, |to| edit(to, &from))
    }

    pub unsafe fn alias(self, source: *const Tensor) -> Outcome {
        self.view(source, |to, from| THByteTensor_set(to, from))
    }

    pub unsafe fn narrow(
        self,
        source: *const Tensor,
        dim: c_int,
        first: i64,
        size: i64,
    ) -> Outcome {
        self.view(source, |to, from| THByteTensor_narrow(to, from, dim, first, size))
    }

    pub unsafe fn select(self, source: *const Tensor, dim: c_int, index: i64) -> Outcome {
        self.view(source, |to, from| THByteTensor_select(to, from, dim, index))
    }

    pub unsafe fn transpose(self, source: *const Tensor, dim_a: c_int, dim_b: c_int) -> Outcome {
        self.view(source, |to, from| THByteTensor_transpose(to, from, dim_a, dim_b))
    }

    pub unsafe fn unfold(self, source: *const Tensor, dim: c_int, size: i64, step: i64) -> Outcome {
        self.view(source, |to, from| THByteTensor_unfold(to, from, dim, size, step))
    }

    pub unsafe fn expand(self, source: *const Tensor, sizes: *const HostStorage) -> Outcome {
        self.view(source, |to, from| THByteTensor_expand(to, from, sizes))
    }

    pub unsafe fn view_as(self, source: *const Tensor, sizes: *const HostStorage) -> Outcome {
        self.view(source, |to, from| {
            let made = THByteTensor_newView(from, sizes);
            if !made.is_null() {
                to.write(made.read());
                th_free(made.cast());
            }
        })
    }

    /// If the tensor has the sizes already, it keeps the strides that are not given.
    pub unsafe fn place(
        self,
        storage: *mut Storage,
        offset: isize,
        sizes: &[i64],
        strides: &[i64],
    ) -> Outcome {
        let sizes = &sizes[..sizes.iter().position(|&size| size < 1).unwrap_or(sizes.len())];
        let (tensor, (own_sizes, own_strides)) = (&*self.1, (*self.1).shape());
        let agrees = |(&given, &own): (&i64, &i64)| given < 0 || given == own;
        let is_met = sizes == own_sizes && strides.iter().zip(own_strides).all(agrees);
        let stays = is_met && (tensor.storage, tensor.offset) == (storage, offset);
        if stays && !is_short(storage, length(tensor)) {
            return Ok(());
        }
        let (dims, strides) = (sizes.len() as c_int, if is_met { own_strides } else { strides });
        let strides = if strides.is_empty() { null() } else { strides.as_ptr() };
        self.reshape(storage, |to| {
            THByteTensor_setStorageNd(to, &raw mut ENDLESS, offset, dims, sizes.as_ptr(), strides);
        })
    }

    pub unsafe fn place_listed(
        self,
        (storage, offset): (*mut Storage, isize),
        sizes: *const HostStorage,
        strides: *const HostStorage,
    ) -> Outcome {
        if !sizes.is_null() && !strides.is_null() && (*sizes).size != (*strides).size {
            return refuse!(4 => "inconsistent size/stride sizes");
        }
        self.place(storage, offset, listed(sizes), listed(strides))
    }

    pub unsafe fn resize(self, sizes: &[i64], strides: &[i64]) -> Outcome {
        self.place((*self.1).storage, (*self.1).offset, sizes, strides)
    }

    /// As `resize`, for an empty tensor. It calls none of TH's functions, whose errors would jump
    /// past a caller that has things to free. After a failure the tensor must be cleared.
    pub unsafe fn pack(self, sizes: &[i64]) -> Outcome {
        let Target(state, tensor, dtype) = self;
        let dims = sizes.iter().take_while(|&&size| size > 0).count();
        if dims == 0 {
            return Ok(());
        }
        (*tensor).size = zeroed(dims)?;
        (*tensor).stride = zeroed(dims)?;
        let mut packed = 1;
        for (dim, &size) in sizes[..dims].iter().enumerate().rev() {
            (*(*tensor).size.add(dim), *(*tensor).stride.add(dim)) = (size, packed);
            packed = size.saturating_mul(packed);
        }
        (*tensor).storage = storage::new(state, dtype, packed as isize)?;
        (*tensor).dims = dims as c_int;
        Ok(())
    }

    pub unsafe fn resize_listed(
        self,
        sizes: *const HostStorage,
        strides: *const HostStorage,
    ) -> Outcome {
        if sizes.is_null() {
            return refuse!(2 => "invalid size");
        } else if !strides.is_null() && (*sizes).size != (*strides).size {
            return refuse!(3 => "invalid stride");
        }
        self.resize(listed(sizes), listed(strides))
    }
}

/// Expands each source to the size that all broadcast to. A failure changes none of them.
pub unsafe fn expand_together(
    dtype: DType,
    (results, sources): (*mut *mut Tensor, *mut *mut Tensor),
    count: c_int,
) -> Outcome {
    let (mut sizes, mut first) = ([1; 64], 64);
    for at in 0..count {
        let own = (**sources.add(at as usize)).shape().0;
        if own.is_empty() || own.len() > sizes.len() {
            return refuse!(at => "can't expand tensor {at}, which has {} dimensions", own.len());
        }
        first = first.min(sizes.len() - own.len());
        for (size, &own) in
            sizes.iter_mut().rev().zip(own.iter().rev()).filter(|(_, own)| **own != 1)
        {
            if *size != 1 && *size != own {
                return refuse!(
                    "The size of tensor {at} ({own}) must match the others' ({size}) at a non-singleton dimension"
                );
            }
            *size = own;
        }
    }
    let count = count.max(0) as usize;
    let views = zeroed::<Tensor>(count)?;
    let mut outcome =
        (0..count).try_for_each(|at| broadcast(views.add(at), *sources.add(at), &sizes[first..]));
    for at in (0..count).filter(|_| outcome.is_ok()) {
        let (view, result) = (&mut *views.add(at), &mut **results.add(at));
        swap(&mut view.size, &mut result.size);
        swap(&mut view.stride, &mut result.stride);
        swap(&mut view.storage, &mut result.storage);
        (result.dims, result.offset) = (view.dims, view.offset);
    }
    for at in 0..count {
        outcome = outcome.and(tensor::clear(&*views.add(at), dtype));
    }
    th_free(views.cast());
    outcome
}

/// Fills in the zeroed `view` with `source`, repeated to `sizes`.
unsafe fn broadcast(view: *mut Tensor, source: *const Tensor, sizes: &[i64]) -> Outcome {
    (*view).size = zeroed(sizes.len())?;
    (*view).stride = zeroed(sizes.len())?;
    let (own_sizes, own_strides) = (*source).shape();
    let mut own = own_sizes.iter().copied().zip(own_strides.iter().copied()).rev();
    // As on the host, a new dimension of size one gets the stride that would pack it.
    let mut packed = 1;
    for (dim, &size) in sizes.iter().enumerate().rev() {
        let (own_size, own_stride) = own.next().unwrap_or((1, packed));
        let stride = if own_size == size { own_stride } else { 0 };
        (*(*view).size.add(dim), *(*view).stride.add(dim)) = (size, stride);
        packed = size.saturating_mul(stride);
    }
    storage::retain((*source).storage);
    ((*view).storage, (*view).offset) = ((*source).storage, (*source).offset);
    (*view).dims = sizes.len() as c_int;
    Ok(())
}

pub const NO_STORAGE: *mut Storage = null_mut();
