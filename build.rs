//! Generates the headers and the legacy exports into `OUT_DIR`, and sets the link arguments.
//! `scripts/headers` copies the headers to include/.

#[path = "src/build/legacy.rs"]
mod legacy;
#[path = "src/build/native_header.rs"]
mod native_header;
#[path = "src/build/table.rs"]
mod table;

use std::path::{Path, PathBuf};
use std::{env, fs};

const SONAME: &str = "libthalloc.so.0";

fn main() -> std::io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    let include = out.join("include");
    fs::create_dir_all(&include)?;
    native_header::write(&include.join("thalloc.h"));
    legacy::write(&out, &include)?;

    // nodelete: thread destructors and fork handlers outlive a dlclose. Only functions are bound
    // locally, since a program may hold its own copy of a data symbol.
    for argument in [&format!("-soname,{SONAME}"), "-z,nodelete", "-Bsymbolic-functions"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,{argument}");
    }
    if let Some(profile_dir) = out.ancestors().nth(3) {
        link(Path::new("libthalloc.so"), &profile_dir.join(SONAME))?;
        link(&include, &profile_dir.join("generated-include"))?;
    }
    Ok(())
}

fn link(target: &Path, name: &Path) -> std::io::Result<()> {
    let _ = fs::remove_file(name);
    std::os::unix::fs::symlink(target, name)
}
