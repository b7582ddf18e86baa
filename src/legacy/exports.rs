//! The exports that the build script writes from exports.txt, and the names that they use.

use super::references::{free_storage, free_tensor, new_storage, new_tensor};
use super::{blocks, elements, infer, queries, shapes, storages, values, views};
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicIsize, Ordering::SeqCst};
use thalloc_core::abi::{Allocator, Description, RawStorage, RawTensor};
use thalloc_core::callback::gc;
use thalloc_core::callback::handlers::{self, finish};
use thalloc_core::dtype::{DType, Half};
use thalloc_core::geometry::{describe, edit::Edit};
use thalloc_core::heap;
use thalloc_core::kernel::{float_to_half, half_to_float};
use thalloc_core::mapped::legacy as map;
use thalloc_core::storage::{self, default_allocator};
use thalloc_core::sys::openmp;
use thalloc_core::tensor::{self, element, layout, longs};

include!(concat!(env!("OUT_DIR"), "/legacy_exports.rs"));
