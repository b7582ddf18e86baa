//! Options: one table, read from the environment on first use and changed through the API.

mod parse;
mod table;

pub use parse::{parse_size, parse_switch};
pub use table::*;

use crate::error::Escaped;
use crate::sync::{AtomicUsize, Once, Relaxed};
use crate::sys;
use std::ffi::CStr;

/// The value of a limit that is not set.
pub const UNLIMITED: usize = usize::MAX;

#[derive(Clone, Copy)]
pub enum Kind {
    /// A number of bytes.
    Size,
    /// A number of bytes, where 0 means [`UNLIMITED`].
    Limit,
    /// 0 or 1.
    Switch,
    /// The index of one of these words.
    Choice(&'static [&'static str]),
}

pub struct Setting {
    pub variable: &'static CStr,
    pub kind: Kind,
    pub help: &'static str,
    value: AtomicUsize,
}

impl Setting {
    const fn new(variable: &'static CStr, kind: Kind, default: usize, help: &'static str) -> Self {
        Setting { variable, kind, help, value: AtomicUsize::new(default) }
    }

    /// The current value. [`load`] must have run.
    #[inline]
    pub fn get(&self) -> usize {
        self.value.load(Relaxed)
    }

    /// Overrides the default and the environment.
    pub fn set(&self, value: usize) {
        load();
        self.store(value);
    }

    fn store(&self, value: usize) {
        let unlimited = matches!(self.kind, Kind::Limit) && value == 0;
        self.value.store(if unlimited { UNLIMITED } else { value }, Relaxed);
    }

    fn parse(&self, text: &[u8]) -> Option<usize> {
        let text = std::str::from_utf8(text).ok()?.trim();
        match self.kind {
            Kind::Size | Kind::Limit => parse_size(text),
            Kind::Switch => parse_switch(text).map(usize::from),
            Kind::Choice(words) => words.iter().position(|word| word.eq_ignore_ascii_case(text)),
        }
    }

    fn read_variable(&self, text: &[u8]) {
        if text.trim_ascii().is_empty() {
            return;
        }
        if let Some(value) = self.parse(text) {
            return self.store(value);
        }
        let (name, text) = (Escaped(self.variable.to_bytes()), Escaped(text));
        let warn = |expected: std::fmt::Arguments<'_>| {
            sys::warn(format_args!("{name}=\"{text}\" is not {expected}; using the default"));
        };
        match self.kind {
            Kind::Size | Kind::Limit => warn(format_args!("a size such as 512M or 0.5GiB")),
            Kind::Switch => warn(format_args!("1 or 0")),
            Kind::Choice(words) => warn(format_args!("one of {words:?}")),
        }
    }
}

/// Reads the environment, the first time it is called.
pub fn load() {
    extern "C" fn read_environment() {
        CACHE.store((sys::physical_memory() / 8).max(CACHE.get()));
        for setting in ALL {
            sys::environment(setting.variable, |text| setting.read_variable(text));
        }
    }
    static LOADED: Once = Once::new();
    LOADED.call(read_environment);
}
