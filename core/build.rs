//! Has the linker put the code that most programs run side by side. Scattered, it keeps 6 MiB more in memory.
//!
//! The bindings' build scripts call this too. It changes nothing in a program that only depends on the crate.

use std::env::var;
use std::path::Path;
use std::process::{Command, Stdio};

const HOT_CODE: &str = include_str!("hot-code.ld");

/// Applies to the programs and shared libraries of the package that is being built.
pub fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") || var("PROFILE").as_deref() != Ok("release") {
        return;
    }
    let folder = var("OUT_DIR").expect("cargo sets it");
    let script = Path::new(&folder).join("hot-code.ld");
    std::fs::write(&script, HOT_CODE).expect("cargo's folder can be written");
    let argument = format!("-T{}", script.display());
    if links_with(&argument, &folder) {
        println!("cargo::rustc-link-arg={argument}");
    }
}

/// Neither gold nor mold reads such a script.
fn links_with(argument: &str, folder: &str) -> bool {
    let flags = var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    Command::new(var("RUSTC").expect("cargo sets it"))
        .args(["-", "--crate-type=cdylib", "--out-dir", folder, "--target", &var("TARGET").expect("cargo sets it")])
        .args(flags.split('\x1f').filter(|flag| !flag.is_empty()))
        .args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(format!("-Clink-arg={argument}"))
        .stdin(Stdio::null())
        .output()
        .is_ok_and(|output| output.status.success())
}
