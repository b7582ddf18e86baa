#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    thalloc_fuzz::settings::run(bytes);
});
