//! `midrun._native`: the core's host bridge. The Python package above it is the public interface.

mod batch;
mod bridge;
mod logs;
mod objects;
mod plain;
mod waker;

/// Events are made on one thread and freed on another, which costs the system's allocator a fifth of a request.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use super::bridge::{Bridge, ToolDefinition};
    #[pymodule_export]
    use super::logs::{set_log_level, take_logs};
    #[pymodule_export]
    use super::plain::{Plain, plain};
    #[pymodule_export]
    use super::waker::Waker;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const FULL: u8 = midrun::bridge::Sent::Full as u8;
    #[pymodule_export]
    const OVER: u8 = midrun::bridge::Sent::Over as u8;

    /// For `os.register_at_fork`.
    #[pyo3::pyfunction]
    fn after_fork_in_child() {
        midrun::after_fork_in_child();
    }
}
