//! The envelope of Pi's RPC protocol around an operation and what it gives.

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Operation, Reply};
use crate::session::{Done, Session};
use crate::vocabulary::{ErrorCode, Result};

/// The answer to one command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Response {
    /// The command's own, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    /// Tells it from an event.
    pub r#type: ResponseType,
    /// The command's type, or `parse` if it had none.
    pub command: String,
    /// False when there is an `error`.
    pub success: bool,
    /// What the command gave.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
    /// Why it failed, for a person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why it failed, for a program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
}

/// The `type` of every response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResponseType {
    /// The only value.
    Response,
}

impl Response {
    pub(crate) fn new(id: Option<Value>, command: String, result: Result<Value>) -> Self {
        let (data, error) = result.map_or_else(|error| (Value::Null, Some(error)), |data| (data, None));
        let (code, error) = error.map(|error| (error.code, error.message)).unzip();
        Self { id, r#type: ResponseType::Response, command, success: error.is_none(), data, error, code }
    }
}

impl Session {
    /// Serves one protocol command. It takes effect at the call; a refusal is a response like any other.
    pub fn request(&self, command: Value) -> Done<Response> {
        respond(command, |operation| operation.execute(self))
    }
}

pub(crate) fn respond(mut record: Value, execute: impl FnOnce(Operation) -> Result<Reply>) -> Done<Response> {
    let id = record.as_object_mut().and_then(|fields| fields.shift_remove("id"));
    let name = record["type"].as_str().map_or("parse".into(), |name| name.chars().take(100).collect());
    match Operation::from_json(record).and_then(execute) {
        Ok(reply) => Done::new(reply.into_future().map(|result| Response::new(id, name, result))),
        Err(error) => Done::now(Response::new(id, name, Err(error))),
    }
}
