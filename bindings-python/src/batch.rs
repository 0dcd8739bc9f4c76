//! A batch of the outbox as Python objects, made without a detour through JSON text.

use midrun::bridge::{Item, Notification};
use midrun::{AssistantMessageEvent, Event};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{IntoPyObjectExt, intern};
use pythonize::pythonize;

/// A run of events is the tuple `(listeners, origin, events)`, and any other item a dict.
pub fn to_python(py: Python, item: Item) -> PyResult<Bound<PyAny>> {
    match item {
        Item::Events { listeners, events, origin } => {
            let events: Vec<_> = events.iter().map(|event| event_to_python(py, event)).collect::<PyResult<_>>()?;
            (listeners, origin, events).into_bound_py_any(py)
        }
        item => Ok(pythonize(py, &item)?),
    }
}

/// Most events are text deltas, and most of making one would be making its keys.
fn event_to_python<'py>(py: Python<'py>, event: &Notification) -> PyResult<Bound<'py, PyAny>> {
    if let Notification::Session(event) = event
        && let Event::MessageUpdate { assistant_message_event: update, .. } = &**event
        && let AssistantMessageEvent::TextDelta { content_index, delta } = update
    {
        let (event, update) = (PyDict::new(py), PyDict::new(py));
        update.set_item(intern!(py, "type"), intern!(py, "text_delta"))?;
        update.set_item(intern!(py, "contentIndex"), content_index)?;
        update.set_item(intern!(py, "delta"), &**delta)?;
        event.set_item(intern!(py, "type"), intern!(py, "message_update"))?;
        event.set_item(intern!(py, "assistantMessageEvent"), update)?;
        return Ok(event.into_any());
    }
    Ok(pythonize(py, event)?)
}
