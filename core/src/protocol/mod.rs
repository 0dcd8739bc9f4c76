//! Pi's RPC commands and responses, for any transport.

mod command;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::command::{Command, UserInput};
use crate::session::{Done, Session};
use crate::vocabulary::{Error, ErrorCode, Result, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Response {
    /// The command's own, if it had one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Value>,
    pub r#type: ResponseType,
    /// The command's type, or `parse` if it had none.
    pub command: String,
    pub success: bool,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<ErrorCode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum ResponseType {
    Response,
}

/// A command has taken effect. Its data may still take a wait.
pub enum Reply {
    Now(Value),
    Later(BoxFuture<'static, Result<Value>>),
}

impl Reply {
    pub fn now(data: impl Serialize) -> Self {
        Self::Now(json::to_value(data))
    }

    /// A wait that is already over counts as none.
    pub fn after<T: Serialize>(wait: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        let mut wait = wait.map(|result| result.map(json::to_value)).boxed();
        (&mut wait).now_or_never().map_or(Ok(Self::Later(wait)), |result| result.map(Self::Now))
    }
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
        respond(command, |command| command.execute(self))
    }
}

pub(crate) fn respond(mut record: Value, execute: impl FnOnce(Command) -> Result<Reply>) -> Done<Response> {
    let id = record.as_object_mut().and_then(|fields| fields.shift_remove("id"));
    let name = record["type"].as_str().map_or("parse".into(), |name| name.chars().take(100).collect());
    match read_tagged(record).and_then(execute) {
        Ok(Reply::Later(data)) => Done::new(data.map(|result| Response::new(id, name, result))),
        Ok(Reply::Now(data)) => Done::now(Response::new(id, name, Ok(data))),
        Err(error) => Done::now(Response::new(id, name, Err(error))),
    }
}

/// Reads `{"type": name, …fields}` as an externally tagged enum, where serde can name the field that is wrong.
pub(crate) fn read_tagged<T: DeserializeOwned>(mut record: Value) -> Result<T> {
    let Some(Value::String(name)) = record.as_object_mut().and_then(|fields| fields.shift_remove("type")) else {
        return Err(Error::new(ErrorCode::InvalidInput, "a command is a JSON object with a string field `type`"));
    };
    serde_path_to_error::deserialize(Value::Object(Map::from_iter([(name.clone(), record)]))).map_err(|fault| {
        if fault.path().iter().next().is_none() {
            Error::new(ErrorCode::UnknownCommand, format!("midrun does not support the command `{name:.100}`"))
        } else {
            Error::new(ErrorCode::InvalidInput, format!("{:.500}", fault.to_string()))
        }
    })
}
