#[path = "../core/build.rs"]
mod layout;

fn main() {
    layout::main();
    napi_build::setup();
}
