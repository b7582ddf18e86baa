//! Sequences of native calls, each checked against a model of what should be alive and hold what.

mod bytes;
mod contents;
mod model;
mod owners;
mod tensors;

use crate::input::Input;
use crate::native::heap::*;
use crate::native::types::*;
use crate::{last_error, without_leaks};

/// Refuses whatever is too large to model, before the system is asked.
const LIMIT: usize = 64 << 20;
const MAX_CALLS: usize = 200;

/// One run: its arguments, and everything that it has made.
struct Run<'a> {
    input: Input<'a>,
    verdict: Verdict,
    objects: model::Objects,
    owners: owners::Owners,
    bytes: bytes::Bytes,
}

#[derive(Default)]
struct Verdict {
    /// Whether the limit is so near that any call may be refused its memory.
    is_tight: bool,
    successes: usize,
}

impl Verdict {
    /// Checks a call's outcome, and returns what the model `expected` of it if it succeeded. It may
    /// lack memory only if the limit is tight, or if it takes `bytes` that come near the limit.
    #[track_caller]
    fn judge<T>(&mut self, status: th_status, expected: Option<T>, bytes: i128) -> Option<T> {
        let is_near = bytes.saturating_mul(2).saturating_add(th_heap_bytes() as i128 + (1 << 20));
        match (status, &expected) {
            (TH_OK, Some(_)) => self.successes += 1,
            (TH_OK, None) => panic!("the call should have failed"),
            (TH_ERR_NO_MEMORY, _) if self.is_tight || is_near > LIMIT as i128 => {}
            (TH_ERR_OVERFLOW, _) if bytes > i64::MAX.into() => {}
            (_, Some(_)) => panic!("the call should have succeeded: {}", last_error()),
            (_, None) => assert!(last_error().starts_with("th_"), "{}", last_error()),
        }
        expected.filter(|_| status == TH_OK)
    }

    #[track_caller]
    fn judge_plain(&mut self, status: th_status, is_valid: bool) -> bool {
        self.judge(status, is_valid.then_some(()), 0).is_some()
    }
}

pub fn run(bytes: &[u8]) -> usize {
    without_leaks(|| {
        let mut run = Run {
            input: Input(bytes),
            verdict: Verdict::default(),
            objects: Default::default(),
            owners: Default::default(),
            bytes: Default::default(),
        };
        th_set_limit(LIMIT);
        th_set_cache_limit(LIMIT);
        for _ in 0..MAX_CALLS {
            if run.input.0.is_empty() {
                break;
            }
            run.step();
            run.objects.check(model::WITHIN_REACH);
        }
        run.objects.check(usize::MAX);
        run.bytes.check_and_free();
        run.owners.end_all(&mut run.objects);
        run.objects.release_all();
        th_set_limit(0);
        run.verdict.successes
    })
}

impl Run<'_> {
    fn step(&mut self) {
        match self.input.below(32) {
            0..4 => self.make(),
            4..11 => self.view(),
            11..13 => self.resize(),
            13..15 => self.share_or_release(),
            15..20 => self.touch_elements(),
            20..23 => self.use_pool(),
            23..25 => self.use_scope(),
            25..27 => self.use_block(),
            27..29 => self.use_buffer(),
            29..31 => self.use_scratchpad(),
            _ => self.steer_heap(),
        }
    }

    fn steer_heap(&mut self) {
        match self.input.below(4) {
            0 => _ = th_trim(),
            1 => th_set_cache_limit(self.input.pick(&[0, 4096, 1 << 20, LIMIT])),
            _ => {
                self.verdict.is_tight ^= true;
                let near = th_heap_bytes() + 1 + 8 * usize::from(self.input.byte());
                th_set_limit(if self.verdict.is_tight { near } else { LIMIT });
            }
        }
    }
}
