//! thalloc.h, from the exports in src/native.

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use std::env;
use std::path::Path;

const BANNER: &str = "/* thalloc: tensor memory for C and C++.
 * Generated from src/native by scripts/headers; do not edit.
 *
 * A call that only reads an object is thread-safe while no other thread changes or releases that
 * object. A call that fails leaves its reason in th_last_error, and calls no TH error handler. */";

const MACROS: &str = "
#define TH_MEMORY_ON(kind, device) ((th_memory)(kind) | (th_memory)(device) << 8)
#define TH_MEMORY_KIND(memory) ((th_memory)(memory) & 0xff)
#define TH_MEMORY_DEVICE(memory) ((int)((th_memory)(memory) >> 8))";

/// Only declared, so that the header can be included beside any dlpack.h.
const FOREIGN_STRUCTS: [&str; 2] = ["DLManagedTensor", "DLManagedTensorVersioned"];

pub fn write(header: &Path) {
    println!("cargo::rerun-if-changed=src/native");
    let declared = FOREIGN_STRUCTS.map(|name| format!("\nstruct {name};")).concat();
    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        cpp_compat: true,
        usize_is_size_t: true,
        no_includes: true,
        sys_includes: ["stdbool.h", "stddef.h", "stdint.h"].map(String::from).into(),
        header: Some(BANNER.into()),
        include_guard: Some("THALLOC_H".into()),
        after_includes: Some(version_macros() + MACROS + "\n" + &declared),
        trailer: Some(include_str!("../native/scratch_inline.h").trim_end().into()),
        documentation_style: DocumentationStyle::Doxy,
        ..Config::default()
    };
    config
        .export
        .rename
        .extend(FOREIGN_STRUCTS.map(|name| (name.into(), format!("struct {name}"))));
    Builder::new()
        .with_config(config)
        .with_src("src/native/mod.rs")
        .generate()
        .expect("cbindgen reads src/native")
        .write_to_file(header);
}

fn version_macros() -> String {
    let part = |name: &str| env::var(format!("CARGO_PKG_VERSION{name}")).expect("cargo sets it");
    let numbers = ["_MAJOR", "_MINOR", "_PATCH"]
        .map(|name| format!("#define THALLOC_VERSION{name} {}\n", part(name)));
    format!("\n#define THALLOC_VERSION \"{}\"\n{}", part(""), numbers.concat())
}
