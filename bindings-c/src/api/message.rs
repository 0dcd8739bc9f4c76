//! The operations that send text, made from C's text and options.

use midrun::protocol::Operation;
use midrun::{ErrorCode, Result, json};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::status::invalid_options;
use crate::text::Text;

pub fn prompt(text: Text, options: Text) -> Result<Operation> {
    convert(user_input(text, options, &["streamingBehavior"])?).map(Operation::Prompt)
}

pub fn run(text: Text, options: Text) -> Result<Operation> {
    let mut fields = user_input(text, options, &["streamingBehavior", "output"])?;
    let output = convert(fields.shift_remove("output").unwrap_or_default())?;
    Ok(Operation::Run { input: convert(fields)?, output })
}

pub fn steer(text: Text, options: Text) -> Result<Operation> {
    convert(user_input(text, options, &["now"])?).map(Operation::Steer)
}

pub fn follow_up(text: Text, options: Text) -> Result<Operation> {
    convert(user_input(text, options, &[])?).map(Operation::FollowUp)
}

pub fn notice(text: Text, options: Text) -> Result<Operation> {
    let known = ["deliverAs", "triggerTurn", "urgent", "customType"];
    convert(with_text("text", text, options, &known)?).map(Operation::SendMessage)
}

fn user_input(text: Text, options: Text, others: &[&str]) -> Result<Map<String, Value>> {
    with_text("message", text, options, &[&["images", "documents", "messageId"], others].concat())
}

/// The protocol skips a field that it does not know, and a program's option must not be skipped.
fn with_text(key: &str, text: Text, options: Text, known: &[&str]) -> Result<Map<String, Value>> {
    let mut fields = options.options("options")?;
    if let Some(unknown) = fields.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(invalid_options(format!("unknown option `{unknown:.100}`, expected one of: {}", known.join(", "))));
    }
    fields.insert(key.into(), text.read("text")?.into());
    Ok(fields)
}

fn convert<T: DeserializeOwned>(fields: impl Into<Value>) -> Result<T> {
    json::convert(fields.into(), ErrorCode::InvalidInput)
}
