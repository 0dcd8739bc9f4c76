//! Keeps `include/midrun.h` in step with the Rust. With `MIDRUN_GENERATE` set, it writes the file.

use std::fs;
use std::path::Path;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn generate() -> String {
    let mut config = cbindgen::Config::from_file(root().join("cbindgen.toml")).unwrap();
    config.after_includes = config.after_includes.map(|text| text.replace("@VERSION@", env!("CARGO_PKG_VERSION")));
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root().join("src/lib.rs")).generate().unwrap();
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
        fs::write(&path, generate()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == generate(), "midrun.h is stale: run `make generate-c`");
}

#[test]
fn each_error_code_of_the_core_has_a_status() {
    let schema = fs::read(root().join("../schema/midrun.schema.json")).unwrap();
    let schema: serde_json::Value = serde_json::from_slice(&schema).unwrap();
    let header = generate();
    for code in schema["$defs"]["ErrorCode"]["enum"].as_array().unwrap() {
        let status = format!("MIDRUN_{} = ", code.as_str().unwrap().to_uppercase());
        assert!(header.contains(&status), "the header has no {status}");
    }
}
