//! The process's `malloc`.
