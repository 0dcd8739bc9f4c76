//! What belongs to no session.

use std::ffi::c_char;

use midrun::bridge::{OnRoot, ROOT};

use crate::engine::host::Host;
use crate::pointer::Out;
use crate::status::{Status, guard, make};
use crate::value::Data;

/// The version of the library that is loaded, such as "1.2.3". MIDRUN_VERSION is that of this header.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// The catalogue, as an array of `{name, provider, id, contextWindow, maxTokens, cost?, thinkingLevels, input}`.
#[unsafe(no_mangle)]
pub extern "C" fn midrun_models(models: Out<*mut Data>) -> Status {
    make(models, || Ok(midrun::json::to_value(midrun::model::models()).into()))
}

/// Lets the tests see that a panic stays inside the library.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub extern "C" fn midrun_test_panic(in_core: bool) -> Status {
    guard(|| {
        assert!(in_core, "the tests asked for a panic");
        Host::new().call(ROOT, OnRoot::Panic {}).map(drop)
    })
}
