//! Python's plain data as the core's, without a detour through JSON text.

use midrun::bridge::Answer;
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use serde_json::{Map, Number, Value};

/// Far within the core's limit, whose error is the JSON reader's to give.
const MAX_DEPTH: usize = 32;

/// Data on its way to the core, which takes it once.
#[pyclass(frozen, module = "midrun._native")]
pub struct Plain(Mutex<Value>);

/// What Python hands to the core: a [`Plain`], or JSON text.
pub struct Encoded<'py>(Bound<'py, PyAny>);

impl<'py> FromPyObject<'_, 'py> for Encoded<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(value.to_owned()))
    }
}

impl Encoded<'_> {
    pub fn read(&self, parse: fn(&[u8]) -> Answer) -> PyResult<Answer> {
        match self.0.cast_exact::<Plain>() {
            Ok(plain) => Ok(Ok(plain.get().0.lock().take())),
            Err(_) => Ok(parse(self.0.cast::<PyString>()?.to_str()?.as_bytes())),
        }
    }
}

/// Gives `None` for a value that needs the rules of JSON text: a subclass, an odd key or number, or a lone surrogate.
///
/// `replace` gives what stands for an object of another type, or `None`.
#[pyfunction]
#[pyo3(signature = (value, replace=None))]
pub fn plain(value: &Bound<PyAny>, replace: Option<&Bound<PyAny>>) -> PyResult<Option<Plain>> {
    match read(value, replace, MAX_DEPTH) {
        Ok(value) => Ok(Some(Plain(Mutex::new(value)))),
        Err(raised) => raised.map_or(Ok(None), Err),
    }
}

fn read(value: &Bound<PyAny>, replace: Option<&Bound<PyAny>>, depth: usize) -> Result<Value, Option<PyErr>> {
    let inner = |value: Bound<PyAny>| read(&value, replace, depth.checked_sub(1).ok_or(None)?);
    if value.is_exact_instance_of::<PyString>() {
        Ok(Value::String(text(value).ok_or(None)?))
    } else if let Ok(dict) = value.cast_exact::<PyDict>() {
        let mut fields = Map::with_capacity(dict.len());
        // A copy, since `replace` lets other threads run.
        for (key, value) in dict.copy()? {
            fields.insert(text(&key).ok_or(None)?, inner(value)?);
        }
        Ok(fields.into())
    } else if value.is_none() {
        Ok(Value::Null)
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        Ok(flag.is_true().into())
    } else if value.is_exact_instance_of::<PyInt>() {
        Ok(value.extract::<i64>().map_err(|_| None)?.into())
    } else if let Ok(float) = value.cast_exact::<PyFloat>() {
        Ok(Number::from_f64(float.value()).ok_or(None)?.into())
    } else if let Ok(list) = value.cast_exact::<PyList>() {
        list.iter().map(inner).collect()
    } else if let Ok(tuple) = value.cast_exact::<PyTuple>() {
        tuple.iter().map(inner).collect()
    } else {
        inner(Some(replace.ok_or(None)?.call1((value,))?).filter(|other| !other.is_none()).ok_or(None)?)
    }
}

fn text(value: &Bound<PyAny>) -> Option<String> {
    Some(value.cast_exact::<PyString>().ok()?.to_str().ok()?.to_owned())
}
