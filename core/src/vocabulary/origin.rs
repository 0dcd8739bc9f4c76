//! Whose work a run is doing.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

/// Stands for the context of the caller who asked for some work, such as a tenant. The tools and handlers that do that
/// work get it back from [`Context::origin`](crate::Context::origin), and so do those of its child agents.
///
/// It may be dropped under the session's lock, so its destructor must not call the session.
#[derive(Clone)]
pub struct Origin(Arc<dyn Any + Send + Sync>, Option<Arc<Enclosing>>);

/// The span that some work runs within.
pub(crate) struct Enclosing {
    /// It is taken out at its end, which closes it.
    pub span: Mutex<tracing::Span>,
    /// The same span in a host that is not Rust.
    pub hosted: Option<Box<dyn Any + Send + Sync>>,
}

/// What an [`Origin`] holds in a session store, where nothing of a caller but its trace reaches the worker.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace(pub serde_json::Value);

impl Origin {
    /// Wraps any value.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Arc::new(value), None)
    }

    /// The value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.downcast_ref()
    }

    /// The same caller, within a span.
    pub(crate) fn within(origin: Option<Self>, span: Arc<Enclosing>) -> Self {
        Self(origin.map_or_else(|| Arc::new(()) as _, |origin| origin.0), Some(span))
    }

    pub(crate) fn enclosing(&self) -> Option<&Enclosing> {
        self.1.as_deref()
    }

    pub(crate) fn tracing_span(&self) -> tracing::Span {
        self.enclosing().map_or_else(tracing::Span::none, |enclosing| enclosing.span.lock().clone())
    }
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Origin")
    }
}
