//! A tool's schema as JSON text, written once for all the sessions that share the tool.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use once_cell::sync::Lazy;
use parking_lot::Mutex;

use crate::model::ToolSpec;
use crate::model::repair::SchemaForm;
use crate::weak_table::make_room;

/// By the tool's address, which its weak reference keeps from being reused.
type Texts = HashMap<(usize, SchemaForm), (Weak<ToolSpec>, Arc<str>)>;

static TEXTS: Lazy<Mutex<Texts>> = Lazy::new(Mutex::default);

pub(super) fn schema_text(tool: &Arc<ToolSpec>, form: SchemaForm) -> Arc<str> {
    let key = (Arc::as_ptr(tool).addr(), form);
    if let Some((_, text)) = TEXTS.lock().get(&key) {
        return text.clone();
    }
    let text: Arc<str> = form.of(tool).to_string().into();
    let mut texts = TEXTS.lock();
    make_room(&mut texts, |(tool, _)| tool.strong_count() > 0);
    texts.insert(key, (Arc::downgrade(tool), text.clone()));
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tool_that_is_changed_or_replaced_never_gets_an_earlier_text() {
        let spec = |number| ToolSpec { name: "a".into(), description: "".into(), parameters: json!({"const": number}) };
        let mut changing = Arc::new(spec(0));
        for number in 0..100 {
            *Arc::make_mut(&mut changing) = spec(number);
            for tool in [&changing, &Arc::new(spec(number))] {
                assert_eq!(*schema_text(tool, SchemaForm::default()), format!(r#"{{"const":{number}}}"#));
                let without_const = SchemaForm { constants_as_enums: true, ..SchemaForm::default() };
                assert_eq!(*schema_text(tool, without_const), format!(r#"{{"enum":[{number}]}}"#));
            }
        }
    }
}
