//! Names the shared library as it is installed, and keeps it mapped: its threads outlive a `dlclose`.

#[path = "../core/build.rs"]
mod layout;

fn main() {
    layout::main();
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("windows") => {}
        Ok("macos") => println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libmidrun.{major}.dylib"),
        _ => println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmidrun.so.{major},-z,nodelete"),
    }
}
