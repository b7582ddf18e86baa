//! Files, mappings and sockets.
