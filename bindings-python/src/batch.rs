//! A batch of the outbox as Python objects.

use std::sync::Arc;

use midrun::bridge::{Item, Notification};
use midrun::{AssistantMessageEvent, Event};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, intern};

use crate::objects::Maker;

/// A run of events is the tuple `(listeners, origin, events)`, and any other item a dict.
pub fn to_python<'py>(py: Python<'py>, item: &Item, maker: &mut Maker<'_, 'py>) -> PyResult<Bound<'py, PyAny>> {
    let Item::Events { listeners, events, origin } = item else { return maker.make(item) };
    let events = events.iter().map(|event| match event {
        Notification::Session(event) if text_delta(event).is_some() => Ok(Coming::TextDelta(event.clone())),
        event => maker.make(event).map(|made| Coming::Made(made.unbind())),
    });
    (listeners, origin, Events(events.collect::<PyResult<Vec<_>>>()?.into_iter())).into_bound_py_any(py)
}

/// Makes a text delta only when it is asked for. Hundreds at once would fill the cache and set off the collector.
#[pyclass(module = "midrun._native")]
struct Events(std::vec::IntoIter<Coming>);

enum Coming {
    Made(Py<PyAny>),
    TextDelta(Arc<Event>),
}

#[pymethods]
impl Events {
    fn __iter__(events: PyRef<Self>) -> PyRef<Self> {
        events
    }

    fn __next__(&mut self, py: Python) -> PyResult<Option<Py<PyAny>>> {
        let event = match self.0.next() {
            Some(Coming::TextDelta(event)) => event,
            Some(Coming::Made(made)) => return Ok(Some(made)),
            None => return Ok(None),
        };
        let (content_index, delta) = text_delta(&event).unwrap_or_default();
        let (event, update) = (PyDict::new(py), PyDict::new(py));
        update.set_item(intern!(py, "type"), intern!(py, "text_delta"))?;
        update.set_item(intern!(py, "contentIndex"), content_index)?;
        update.set_item(intern!(py, "delta"), delta)?;
        event.set_item(intern!(py, "type"), intern!(py, "message_update"))?;
        event.set_item(intern!(py, "assistantMessageEvent"), update)?;
        Ok(Some(event.into_any().unbind()))
    }
}

fn text_delta(event: &Event) -> Option<(usize, &str)> {
    let Event::MessageUpdate { assistant_message_event: update, .. } = event else { return None };
    if let AssistantMessageEvent::TextDelta { content_index, delta } = update {
        Some((*content_index, delta))
    } else {
        None
    }
}
