//! The core's data as Python objects, made without a detour through JSON text.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use midrun::bridge::{LONG_TEXT_BYTES, LongTexts, Sink, pour};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use serde::Serialize;

const WORD_BYTES: usize = 24;
const WORD_SLOTS: usize = 512;

/// Recent short strings, which are mostly keys. One that is found needs no decoding, allocation or hashing.
static WORDS: Mutex<Words> = Mutex::new(Vec::new());

type Words = Vec<Option<(Box<str>, Py<PyString>)>>;

pub type Texts = LongTexts<Py<PyString>>;

pub struct Maker<'a, 'py> {
    py: Python<'py>,
    /// Taken out of `WORDS` meanwhile: making an object may start the collector, and so any code.
    words: Words,
    texts: &'a mut Texts,
    open: Vec<Container<'py>>,
    key: Option<Bound<'py, PyString>>,
    made: Option<PyResult<Bound<'py, PyAny>>>,
}

enum Container<'py> {
    List(Bound<'py, PyList>),
    Dict(Bound<'py, PyDict>),
}

impl<'a, 'py> Maker<'a, 'py> {
    pub fn new(py: Python<'py>, texts: &'a mut Texts) -> Self {
        let mut words = std::mem::take(&mut *WORDS.lock());
        words.resize_with(WORD_SLOTS, || None);
        Self { py, words, texts, open: Vec::new(), key: None, made: None }
    }

    pub fn make(&mut self, value: &impl Serialize) -> PyResult<Bound<'py, PyAny>> {
        pour(value, self);
        self.made.take().expect("every value has a first piece")
    }

    fn add<T>(&mut self, value: Bound<'py, T>) {
        let value = value.into_any();
        let added = match self.open.last() {
            Some(Container::Dict(dict)) => dict.set_item(self.key.take(), value),
            Some(Container::List(list)) => list.append(value),
            None => return self.made = Some(Ok(value)),
        };
        if let Err(error) = added {
            self.made = Some(Err(error));
        }
    }

    fn string(&mut self, text: &str) -> Bound<'py, PyString> {
        let make = || PyString::new(self.py, text).unbind();
        if text.len() <= WORD_BYTES {
            let mut hasher = FixedState::default().build_hasher();
            hasher.write(text.as_bytes());
            let slot = &mut self.words[hasher.finish() as usize % WORD_SLOTS];
            slot.take_if(|(known, _)| **known != *text);
            return slot.get_or_insert_with(|| (text.into(), make())).1.bind(self.py).clone();
        }
        match (text.len() >= LONG_TEXT_BYTES).then(|| self.texts.place(text)).flatten() {
            Some(place) => place.get_or_insert_with(make).bind(self.py).clone(),
            None => make().into_bound(self.py),
        }
    }
}

impl Drop for Maker<'_, '_> {
    fn drop(&mut self) {
        std::mem::swap(&mut self.words, &mut WORDS.lock());
    }
}

impl Sink for Maker<'_, '_> {
    fn null(&mut self) {
        self.add(self.py.None().into_bound(self.py));
    }

    fn boolean(&mut self, value: bool) {
        self.add(PyBool::new(self.py, value).to_owned());
    }

    fn integer(&mut self, value: i128) {
        self.add(i64::try_from(value).map_or_else(|_| PyInt::new(self.py, value), |small| PyInt::new(self.py, small)));
    }

    fn float(&mut self, value: f64) {
        self.add(PyFloat::new(self.py, value));
    }

    fn text(&mut self, text: &str) {
        let text = self.string(text);
        self.add(text);
    }

    fn key(&mut self, key: &str) {
        self.key = Some(self.string(key));
    }

    fn begin_list(&mut self) {
        let list = PyList::empty(self.py);
        self.add(list.clone());
        self.open.push(Container::List(list));
    }

    fn begin_object(&mut self) {
        let dict = PyDict::new(self.py);
        self.add(dict.clone());
        self.open.push(Container::Dict(dict));
    }

    fn end(&mut self) {
        self.open.pop();
    }
}
