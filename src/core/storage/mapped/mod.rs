//! Storages over mapped files and shared memory.
