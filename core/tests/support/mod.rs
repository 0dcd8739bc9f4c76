//! What the session's and the supervisor's tests share.

#![allow(dead_code, reason = "each test program uses its own part")]

use std::collections::HashMap;
use std::future::{Ready, ready};
use std::sync::Arc;

use futures_util::StreamExt;
use midrun::model::Request;
use midrun::{
    Context, Event, EventStream, Message, RetryOptions, ScriptedModel, ScriptedReply, Session, SessionOptions, Tool,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

pub fn say(text: &str) -> ScriptedReply {
    ScriptedReply::text(text)
}

/// A call of the tool `work`, which ends when the gate of that name is opened.
pub fn work(name: &str) -> ScriptedReply {
    ScriptedReply::call("work", json!({"name": name}))
}

pub fn ok<T>(value: T) -> Ready<Result<T, String>> {
    ready(Ok(value))
}

/// Named one-way flags, so that a test waits on events and never on time.
#[derive(Clone, Default)]
pub struct Gates(Arc<Mutex<HashMap<String, CancellationToken>>>);

impl Gates {
    fn gate(&self, name: &str) -> CancellationToken {
        self.0.lock().entry(name.into()).or_default().clone()
    }

    pub fn open(&self, name: &str) {
        self.gate(name).cancel();
    }

    pub fn is_open(&self, name: &str) -> bool {
        self.gate(name).is_cancelled()
    }

    pub fn opened(&self, name: &str) -> impl Future<Output = ()> + use<> {
        self.gate(name).cancelled_owned()
    }

    pub fn started(&self, name: &str) -> impl Future<Output = ()> + use<> {
        self.opened(&format!("started {name}"))
    }

    /// `now` returns at once, and `stubborn` ignores cancellation.
    pub fn tool(&self) -> Tool {
        let gates = self.clone();
        let run = move |arguments: Value, call: Context| {
            let (gates, name) = (gates.clone(), arguments["name"].as_str().unwrap().to_owned());
            gates.open(&format!("started {name}"));
            async move {
                tokio::select! {
                    () = ready(()), if name == "now" => {}
                    () = gates.opened(&name) => {}
                    () = call.cancelled(), if name != "stubborn" => return Err("cancelled"),
                }
                Ok(format!("{name} done"))
            }
        };
        Tool::with_schema("work", "Works.", json!({"required": ["name"]}), run).unwrap()
    }
}

pub fn options(model: &ScriptedModel, gates: &Gates) -> SessionOptions {
    let retry = RetryOptions { base_delay_ms: 1, ..RetryOptions::default() };
    SessionOptions { retry, abort_grace_ms: 50, ..SessionOptions::new(model.clone()).with_tool(gates.tool()) }
}

pub struct Rig {
    pub session: Session,
    pub model: ScriptedModel,
    pub gates: Gates,
    pub events: EventStream,
}

impl Rig {
    pub fn new(replies: impl IntoIterator<Item = ScriptedReply>) -> Self {
        Self::with(replies, |_| {})
    }

    pub fn with(replies: impl IntoIterator<Item = ScriptedReply>, adjust: impl FnOnce(&mut SessionOptions)) -> Self {
        let (model, gates) = (ScriptedModel::new(replies), Gates::default());
        let mut options = options(&model, &gates);
        adjust(&mut options);
        let session = Session::new(options).unwrap();
        Self { events: session.events().unwrap(), session, model, gates }
    }

    /// The next event of that type.
    pub async fn event(&mut self, wanted: &str) -> Arc<Event> {
        loop {
            let event = self.events.next().await.expect("the stream ended").unwrap();
            if kind(&event) == wanted {
                return event;
            }
        }
    }

    pub async fn first_delta(&mut self) {
        while self.event("message_update").await.text_delta().is_empty() {}
    }

    pub fn requests(&self) -> Vec<String> {
        self.model.requests().iter().map(line).collect()
    }
}

pub fn kind(event: &Event) -> String {
    serde_json::to_value(event).unwrap()["type"].as_str().unwrap().into()
}

/// The texts of a request's messages, with `[]` for a call.
pub fn line(request: &Request) -> String {
    texts(&request.messages).join(" | ")
}

pub fn texts(messages: &[Arc<Message>]) -> Vec<String> {
    let calls = |message: &Message| "[]".repeat(message.as_assistant().map_or(0, |reply| reply.calls().count()));
    messages.iter().map(|message| message.text() + &calls(message)).collect()
}

/// The id of the call of `work` with that name.
pub fn call_id(session: &Session, name: &str) -> String {
    let messages = session.messages();
    let mut calls = messages.iter().rev().filter_map(|message| message.as_assistant()).flat_map(|reply| reply.calls());
    calls.find(|call| call.arguments.get("name").is_some_and(|own| own == name)).unwrap().id.clone()
}

/// The texts of the transcript's tool results.
pub fn results(session: &Session) -> Vec<String> {
    session
        .messages()
        .iter()
        .filter(|message| matches!(***message, Message::ToolResult(_)))
        .map(|result| result.text())
        .collect()
}

/// A session file in a folder of its own.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> Option<std::path::PathBuf> {
        Some(self.0.path().join("session.jsonl"))
    }

    /// The file as a killed process would leave it now.
    pub fn after_a_crash(&self) -> Self {
        let copy = Self::new();
        std::fs::copy(self.path().unwrap(), copy.path().unwrap()).unwrap();
        copy
    }
}
