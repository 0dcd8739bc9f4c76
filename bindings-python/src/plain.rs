//! Python's plain data as the core's, without a detour through JSON text.

use midrun::bridge::{Answer, Fingerprint, HUGE_TEXT_BYTES, room_for_text};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PySlice, PyString, PyTuple};
use serde_json::{Map, Number, Value};

use crate::objects::Texts;

/// Far within the core's limit, whose error is the JSON reader's to give.
const MAX_DEPTH: usize = 32;
/// Few enough to stay in the cache.
const SLICE_CHARACTERS: usize = 16 * 1024;
/// After this many, other threads get a turn.
const TURN_CHARACTERS: usize = 128 * SLICE_CHARACTERS;

/// Data on its way to the core, which takes it once.
#[pyclass(frozen, module = "midrun._native")]
pub struct Plain(Mutex<(Value, Option<HugeText>)>);

type HugeText = (Fingerprint, Py<PyString>);

/// What Python hands to the core: a [`Plain`], or JSON text.
pub struct Encoded<'py>(Bound<'py, PyAny>);

impl<'py> FromPyObject<'_, 'py> for Encoded<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self(value.to_owned()))
    }
}

impl Encoded<'_> {
    pub fn read(&self, parse: fn(&[u8]) -> Answer, texts: &Mutex<Texts>) -> PyResult<Answer> {
        let Ok(plain) = self.0.cast_exact::<Plain>() else {
            return Ok(parse(self.0.cast::<PyString>()?.to_str()?.as_bytes()));
        };
        let (value, huge) = std::mem::take(&mut *plain.get().0.lock());
        huge.map(|(text, string)| texts.lock().lend(text, string));
        Ok(Ok(value))
    }
}

/// Gives `None` for a value that needs the rules of JSON text: a subclass, an odd key or number, or a lone surrogate.
///
/// `replace` gives what stands for an object of another type, or `None`.
#[pyfunction]
#[pyo3(signature = (value, replace=None))]
pub fn plain(value: &Bound<PyAny>, replace: Option<&Bound<PyAny>>) -> PyResult<Option<Plain>> {
    let mut reader = Reader { replace, huge: None };
    match reader.read(value, MAX_DEPTH) {
        Ok(value) => Ok(Some(Plain(Mutex::new((value, reader.huge))))),
        Err(raised) => raised.map_or(Ok(None), Err),
    }
}

struct Reader<'a, 'py> {
    replace: Option<&'a Bound<'py, PyAny>>,
    huge: Option<HugeText>,
}

impl Reader<'_, '_> {
    fn read(&mut self, value: &Bound<PyAny>, depth: usize) -> Result<Value, Option<PyErr>> {
        if value.is_exact_instance_of::<PyString>() {
            return Ok(Value::String(self.text(value).ok_or(None)?));
        }
        let replace = self.replace;
        let mut inner = |value: Bound<PyAny>| self.read(&value, depth.checked_sub(1).ok_or(None)?);
        if let Ok(dict) = value.cast_exact::<PyDict>() {
            let mut fields = Map::with_capacity(dict.len());
            // A copy, since `replace` lets other threads run.
            for (key, value) in dict.copy()? {
                let key = key.cast_exact::<PyString>().ok().and_then(|key| key.to_str().ok()).ok_or(None)?;
                fields.insert(key.into(), inner(value)?);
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

    /// A huge one goes in slices. Of the whole, Python would make two more copies, and keep one in the string.
    fn text(&mut self, value: &Bound<PyAny>) -> Option<String> {
        let (py, string, characters) = (value.py(), value.cast_exact::<PyString>().ok()?, value.len().ok()?);
        if characters < HUGE_TEXT_BYTES {
            return Some(string.to_str().ok()?.to_owned());
        }
        let mut text = String::from_utf8(py.detach(|| room_for_text(characters))).ok()?;
        for start in (0..characters).step_by(SLICE_CHARACTERS) {
            if start.is_multiple_of(TURN_CHARACTERS) {
                py.detach(|| ());
            }
            let range = PySlice::new(py, start.cast_signed(), (start + SLICE_CHARACTERS).cast_signed(), 1);
            text.push_str(value.get_item(range).ok()?.cast::<PyString>().ok()?.to_str().ok()?);
        }
        self.huge = Some((py.detach(|| Fingerprint::of(&text)), string.clone().unbind()));
        Some(text)
    }
}
