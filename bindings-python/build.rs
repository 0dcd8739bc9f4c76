#[path = "../core/build.rs"]
mod layout;

fn main() {
    layout::main();
}
