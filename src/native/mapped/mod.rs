//! Mapped and shared storages.
