//! Storages and tensors on devices.
