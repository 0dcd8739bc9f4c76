//! `midrun-rpc`, inside the Node process.

use napi_derive::napi;

/// Blocks until the session has closed. Returns the exit status.
#[napi(catch_unwind)]
pub fn serve_rpc(arguments: Vec<String>) -> u8 {
    #[cfg(unix)]
    block_on_stdio();
    crate::trust_extra_certificates();
    midrun::rpc::main(arguments)
}

/// Node makes a pipe non-blocking once any code, such as a preloaded module, has touched its stream.
#[cfg(unix)]
fn block_on_stdio() {
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    for stream in [std::io::stdin().as_fd(), std::io::stdout().as_fd()] {
        // The mode belongs to the open file, of whatever kind, and std can set it only through a socket type.
        let _ = stream.try_clone_to_owned().and_then(|copy| UnixStream::from(copy).set_nonblocking(false));
    }
}
