//! The two C functions that each entry of `operations.rs` becomes.

/// An entry is `session_function(arguments) -> result: Type, handle_function { the operation }`, and the result is
/// optional. `exports!` gets the session's functions and the handle's.
macro_rules! operations {
    ($(
        $(#[$session_doc:meta])*
        $on_session:ident($($argument:ident: $kind:ty),*) $(-> $result:ident: $result_kind:ty)?,
        $(#[$handle_doc:meta])*
        $on_handle:ident $operation:block
    )*) => {
        exports! {
            {$(
                $(#[$session_doc])*
                #[unsafe(no_mangle)]
                pub extern "C" fn $on_session(
                    session: Borrowed<Session>,
                    $($argument: $kind,)*
                    $($result: $result_kind)?
                ) -> Status {
                    ($($result)?).fill(session, || Ok($operation))
                }
            )*}
            {$(
                $(#[$handle_doc])*
                #[unsafe(no_mangle)]
                pub extern "C" fn $on_handle(
                    handle: Borrowed<SessionHandle>,
                    $($argument: $kind,)*
                    future: Out<*mut Future>,
                ) -> Status {
                    handle.call(future, || Ok($operation))
                }
            )*}
        }
    };
}
