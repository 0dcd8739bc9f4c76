//! Operations made from C's arguments, for a session and for a store's handle alike.

use midrun::protocol::Operation;
use midrun::{AbortMode, ErrorCode, Result, json};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::status::invalid_options;
use crate::text::{Name, Text};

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

pub fn resolve_call(tool_call_id: Text, answer: Text) -> Result<Operation> {
    let (tool_call_id, answer) = (tool_call_id.string("tool_call_id")?, convert(answer.json("answer")?)?);
    Ok(Operation::ResolveCall { tool_call_id, answer })
}

pub fn abort(keep_queued: bool) -> Operation {
    Operation::Abort { queued: keep_queued.then_some(AbortMode::Keep) }
}

pub fn edit_queued(id: Text, text: Text) -> Result<Operation> {
    Ok(Operation::EditQueued { message_id: id.string("id")?, message: text.string("text")? })
}

pub fn move_queued(id: Text, queue: Name, index: usize) -> Result<Operation> {
    let index = Some(index).filter(|&index| index != usize::MAX);
    Ok(Operation::MoveQueued { message_id: id.string("id")?, queue: queue.parse("queue")?, index })
}

pub fn compact(instructions: Text) -> Result<Operation> {
    Ok(Operation::Compact { custom_instructions: instructions.optional("instructions")?.map(Into::into) })
}

pub fn set_budget(budget: Text) -> Result<Operation> {
    Ok(Operation::SetBudget { budget: json::convert(budget.options("budget")?.into(), ErrorCode::InvalidOptions)? })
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
