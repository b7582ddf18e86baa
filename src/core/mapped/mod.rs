//! Mapped files and shared memory.
