//! The operations that a session and a store's handle both have.

mod arguments;
#[macro_use]
mod functions;
mod results;

use midrun::AbortMode;
use midrun::protocol::Operation;

use self::arguments::{convert, user_input, with_text};
use self::results::{Disposition, ResultPlace};
use super::future::Future;
use super::handle::SessionHandle;
use super::session::Session;
use crate::pointer::{Borrowed, Out};
use crate::status::Status;
use crate::text::{Name, Text};
use crate::value::Data;

/// The library compiles the functions. `tests/header.rs` has a macro of this name that gives their text to cbindgen.
macro_rules! exports {
    ($({ $($function:item)* })*) => { $($($function)*)* };
}

include!("operations.rs");
