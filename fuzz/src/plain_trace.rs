//! Plain traces, in any encoding or as xz.

use thalloc_cli::plain_trace::{Action, Event, parse};

pub fn run(bytes: &[u8]) -> usize {
    // lzma-rs lets this footer size wrap, and cargo-fuzz checks overflow in every crate.
    if bytes.starts_with(b"\xfd7zXZ") && bytes.windows(4).any(|word| word == [0xff; 4]) {
        return 0;
    }
    let trace = match parse(bytes) {
        Ok(trace) => trace,
        Err(error) => {
            let error = error.to_string();
            assert!(!error.contains(char::is_control), "{error:?} is not one line");
            return 0;
        }
    };
    // A replay trusts this, and would otherwise leak a block or free one twice.
    let mut is_full = vec![false; trace.slots];
    let mut tidy = String::new();
    for &Event { action, slot, .. } in &trace.events {
        let was_full = std::mem::replace(&mut is_full[slot], action != Action::Free);
        assert_eq!(was_full, !matches!(action, Action::Allocate(_)));
        tidy += &match action {
            Action::Allocate(bytes) => format!("a {slot} {bytes}\n"),
            Action::Resize(bytes) => format!("r {slot} {bytes}\n"),
            Action::Free => format!("f {slot}\n"),
        };
    }
    assert!(trace.events.is_sorted_by(|a, b| a.line < b.line));
    let requests = |events: &[Event]| -> Vec<_> {
        events.iter().map(|event| (event.action, event.slot)).collect()
    };
    assert_eq!(requests(&parse(tidy.as_bytes()).unwrap().events), requests(&trace.events));
    trace.events.len()
}
