//! TH's memory layer.
