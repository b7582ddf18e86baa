//! The native API. cbindgen turns this module into include/thalloc.h, doc comments included.

#![allow(non_camel_case_types)]

mod boundary;
mod device;
mod mapped;
mod types;
