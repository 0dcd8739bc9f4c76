//! What can be asked of a session, as data. It serves Pi's RPC protocol, the bindings and a store's handles alike.

mod choices;
mod execute;
mod integers;
mod operation;
mod reply;
mod response;
mod tagging;

pub(crate) use self::integers::check_integers;
/// Pi's protocol calls an operation a command.
pub use self::operation::Operation as Command;
pub use self::operation::{Operation, OutputRequest, UserInput};
pub use self::reply::Reply;
pub(crate) use self::response::respond;
pub use self::response::{Response, ResponseType};
pub(crate) use self::tagging::{is_variant, read as read_tagged};
