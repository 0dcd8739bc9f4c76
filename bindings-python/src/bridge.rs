//! One bridge, as Python sees it. It holds no Python object but strings, so the garbage collector need not know of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use midrun::Error;
use midrun::bridge::{self, Answer, Caller, Item};
use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use serde_json::Value;

use crate::batch;
use crate::objects::{Maker, Texts};
use crate::plain::Encoded;
use crate::waker::{Route, Waker};

#[pyclass(frozen, module = "midrun._native")]
pub struct Bridge {
    core: bridge::Bridge,
    route: Arc<Mutex<Route>>,
    texts: Mutex<Texts>,
}

#[pymethods]
impl Bridge {
    /// `number` is what its waker will call it.
    #[new]
    fn new(number: u64) -> Self {
        let route = Arc::new(Mutex::new(Route::new(number)));
        let woken = route.clone();
        Self { core: bridge::Bridge::new(move || woken.lock().wake()), route, texts: Mutex::default() }
    }

    fn route(&self, waker: Option<&Waker>) {
        self.route.lock().change(waker);
    }

    /// `run(callback, input)` gives `(True, JSON)` or `(False, the message of what was raised, in JSON)`.
    fn call<'py>(
        &self,
        py: Python<'py>,
        target: u64,
        operation: Encoded,
        within: Vec<u64>,
        run: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let run = |callback: u64, input: Value| {
            let answer = Python::try_attach(|py| {
                let input = Maker::new(py, &mut Texts::default()).make(&input)?;
                let (succeeded, answer) = run.call1(py, (callback, input))?.into_bound(py).extract()?;
                self.read_answer(succeeded, &answer)
            });
            answer.ok_or("Python is shutting down")?.map_err(|error| error.to_string())?
        };
        guard(|| {
            let operation = operation.read(bridge::parse_operation, &self.texts)?;
            // A call may read or sync a session file, so other threads go on meanwhile.
            let called =
                py.detach(|| self.core.call_enveloped(target, operation, &Caller { within: &within, run: &run }));
            Maker::new(py, &mut Texts::default()).make(&called)
        })?
    }

    fn take<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        guard(|| self.convert(py, &self.core.take()))?
    }

    /// Gives an event stream's events, as `take` does a listener's, and what follows them.
    fn read<'py>(&self, py: Python<'py>, target: u64) -> PyResult<(Option<Bound<'py, PyAny>>, Bound<'py, PyAny>)> {
        guard(|| {
            let (events, next) = self.core.read(target);
            Ok((self.convert(py, &[events])?.pop(), Maker::new(py, &mut Texts::default()).make(&next)?))
        })?
    }

    fn finish(&self) -> PyResult<bool> {
        guard(|| self.core.finish())
    }

    fn begin(&self, request: u64) -> PyResult<bool> {
        guard(|| self.core.begin(request))
    }

    /// Gives `FULL`, `OVER`, or another number if there is room for more.
    fn send(&self, request: u64, value: Encoded) -> PyResult<u8> {
        let value = value.read(bridge::parse, &self.texts)?.map_err(PyValueError::new_err)?;
        guard(|| self.core.send(request, value) as u8)
    }

    fn refuse(&self, request: u64, why: Encoded) -> PyResult<()> {
        let why = self.read_answer(false, &why)?.err().unwrap_or_default();
        guard(|| self.core.refuse(request, why))
    }

    fn reply(&self, request: u64, succeeded: bool, answer: Encoded) -> PyResult<()> {
        let answer = self.read_answer(succeeded, &answer)?;
        guard(|| self.core.reply(request, answer))
    }

    fn is_cancelled(&self, request: u64) -> PyResult<bool> {
        guard(|| self.core.is_cancelled(request))
    }

    fn is_busy(&self) -> PyResult<bool> {
        guard(|| self.core.is_busy())
    }
}

impl Bridge {
    fn convert<'py>(&self, py: Python<'py>, items: &[Item]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let mut texts = std::mem::take(&mut *self.texts.lock());
        texts.learn(items);
        let mut maker = Maker::new(py, &mut texts);
        let batch = items.iter().map(|item| batch::to_python(py, item, &mut maker)).collect();
        drop(maker);
        texts.tidy(items, || self.core.awaits_outcome());
        *self.texts.lock() = texts;
        batch
    }

    /// A failure's message is JSON too, so that the core's rule for lone surrogates covers it.
    fn read_answer(&self, succeeded: bool, answer: &Encoded) -> PyResult<Answer> {
        let value = answer.read(bridge::parse_result, &self.texts)?;
        Ok(value.and_then(|value| if succeeded { Ok(value) } else { Err(value.as_str().unwrap_or_default().into()) }))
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

/// PyO3's own `PanicException` would escape `except Exception`.
fn guard<T>(body: impl FnOnce() -> T) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|panic| PyRuntimeError::new_err(Error::from_panic(panic).message))
}
