//! One bridge, as Python sees it. It holds no Python object, so the garbage collector need not know of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use midrun::Error;
use midrun::bridge::{self, Answer, Caller};
use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::batch;
use crate::waker::{Route, Waker};

#[pyclass(frozen, module = "midrun._native")]
pub struct Bridge {
    core: bridge::Bridge,
    route: Arc<Mutex<Route>>,
}

#[pymethods]
impl Bridge {
    /// `number` is what its waker will call it.
    #[new]
    fn new(number: u64) -> Self {
        let route = Arc::new(Mutex::new(Route::new(number)));
        let woken = route.clone();
        Self { core: bridge::Bridge::new(move || woken.lock().wake()), route }
    }

    fn route(&self, waker: Option<&Waker>) {
        self.route.lock().change(waker);
    }

    /// `run(callback, input)` gives `(True, JSON)` or `(False, the message of what was raised, in JSON)`.
    fn call(&self, py: Python, target: u64, operation: &str, within: Vec<u64>, run: Py<PyAny>) -> PyResult<String> {
        let run = |callback: u64, input| {
            let input = ToString::to_string(&input);
            let answer = Python::try_attach(|py| run.call1(py, (callback, input))?.extract::<(bool, String)>(py));
            let (succeeded, text) = answer.ok_or("Python is shutting down")?.map_err(|error| error.to_string())?;
            read_answer(succeeded, &text)
        };
        // A call may read or sync a session file, so other threads go on meanwhile.
        guard(|| {
            py.detach(|| self.core.call_json(target, operation.as_bytes(), &Caller { within: &within, run: &run }))
        })
    }

    fn take<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        guard(|| self.core.take().into_iter().map(|item| batch::to_python(py, item)).collect())?
    }

    fn finish(&self) -> PyResult<bool> {
        guard(|| self.core.finish())
    }

    fn begin(&self, request: u64) -> PyResult<bool> {
        guard(|| self.core.begin(request))
    }

    /// Gives `FULL`, `OVER`, or another number if there is room for more.
    fn send(&self, request: u64, json: &str) -> PyResult<u8> {
        let value = bridge::parse(json.as_bytes()).map_err(PyValueError::new_err)?;
        guard(|| self.core.send(request, value) as u8)
    }

    fn refuse(&self, request: u64, json: &str) -> PyResult<()> {
        guard(|| self.core.refuse(request, read_answer(false, json).err().unwrap_or_default()))
    }

    fn reply(&self, request: u64, succeeded: bool, json: &str) -> PyResult<()> {
        guard(|| self.core.reply(request, read_answer(succeeded, json)))
    }

    fn is_cancelled(&self, request: u64) -> PyResult<bool> {
        guard(|| self.core.is_cancelled(request))
    }

    fn is_busy(&self) -> PyResult<bool> {
        guard(|| self.core.is_busy())
    }
}

/// What the sessions that offer one tool share.
#[pyclass(frozen, module = "midrun._native")]
pub struct ToolDefinition(bridge::ToolDefinition);

#[pymethods]
impl ToolDefinition {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        let defined = guard(|| bridge::ToolDefinition::new(json.as_bytes()))?;
        defined.map(Self).map_err(|error| PyValueError::new_err(error.message))
    }

    #[getter]
    fn number(&self) -> u64 {
        self.0.number()
    }
}

/// A failure's message is JSON too, so that the core's rule for lone surrogates covers it.
fn read_answer(succeeded: bool, json: &str) -> Answer {
    let value = bridge::parse_result(json.as_bytes())?;
    if succeeded { Ok(value) } else { Err(value.as_str().unwrap_or_default().into()) }
}

/// PyO3's own `PanicException` would escape `except Exception`.
fn guard<T>(body: impl FnOnce() -> T) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| PyRuntimeError::new_err(Error::from_panic(panic).message))
}
