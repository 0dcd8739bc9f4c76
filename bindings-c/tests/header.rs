//! Keeps `include/midrun.h` in step with the Rust. With `MIDRUN_GENERATE` set, it writes the file.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// cbindgen expands no macro, so it is given the text of what the library compiles.
macro_rules! exports {
    ({ $($on_session:tt)* } { $($on_handle:tt)* }) => {
        const SESSION_FUNCTIONS: &str = stringify!($($on_session)*);
        const HANDLE_FUNCTIONS: &str = stringify!($($on_handle)*);
    };
}

#[macro_use]
#[path = "../src/api/shared/functions.rs"]
mod functions;

include!("../src/api/shared/operations.rs");

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A module's source, with its submodules and the shared operations written out in place.
fn expanded(file: &Path) -> String {
    let inline = |line: &str| {
        let Some(name) = line.trim_start_matches("pub ").strip_prefix("mod ").and_then(|rest| rest.strip_suffix(';'))
        else {
            return format!("{line}\n");
        };
        let plain = file.with_file_name(format!("{name}.rs"));
        let source = expanded(&if plain.exists() { plain } else { file.with_file_name(name).join("mod.rs") });
        let shared = match name {
            "shared" => SESSION_FUNCTIONS,
            "handle" => HANDLE_FUNCTIONS,
            _ => "",
        };
        format!("mod {name} {{\n{source}{shared}\n}}\n")
    };
    fs::read_to_string(file).unwrap().lines().map(inline).collect()
}

static HEADER: LazyLock<String> = LazyLock::new(generate);

fn generate() -> String {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("midrun-c-{}.rs", std::process::id()));
    fs::write(&source, expanded(&root().join("src/lib.rs"))).unwrap();
    let mut config = cbindgen::Config::from_file(root().join("cbindgen.toml")).unwrap();
    config.after_includes = config.after_includes.map(|text| text.replace("@VERSION@", env!("CARGO_PKG_VERSION")));
    let bindings = cbindgen::Builder::new().with_config(config).with_src(&source).generate().unwrap();
    fs::remove_file(source).unwrap();
    let mut header = Vec::new();
    bindings.write(&mut header);
    with_plain_pointers(&String::from_utf8(header).unwrap())
}

/// cbindgen gives each use of `Borrowed<T>` and `Out<T>` a typedef, which would only hide the pointer from a reader.
fn with_plain_pointers(header: &str) -> String {
    let mut plain = header.to_owned();
    for line in header.lines() {
        let typedef = line.strip_prefix("typedef ").and_then(|line| line.strip_suffix(';')?.rsplit_once('*'));
        if let Some((target, name)) =
            typedef.filter(|(_, name)| name.starts_with("Borrowed_") || name.starts_with("Out_"))
        {
            plain = plain.replace(&format!("{line}\n\n"), "").replace(&format!("{name} "), &format!("{target}*"));
        }
    }
    plain
}

#[test]
fn the_header_is_what_cbindgen_writes() {
    let path = root().join("include/midrun.h");
    if std::env::var_os("MIDRUN_GENERATE").is_some() {
        fs::write(&path, &*HEADER).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == *HEADER, "midrun.h is stale: run `make generate-c`");
}

#[test]
fn each_error_code_of_the_core_has_a_status() {
    let schema = fs::read(root().join("../schema/midrun.schema.json")).unwrap();
    let schema: serde_json::Value = serde_json::from_slice(&schema).unwrap();
    for code in schema["$defs"]["ErrorCode"]["oneOf"].as_array().unwrap() {
        let status = format!("MIDRUN_{} = ", code["const"].as_str().unwrap().to_uppercase());
        assert!(HEADER.contains(&status), "the header has no {status}");
    }
}
