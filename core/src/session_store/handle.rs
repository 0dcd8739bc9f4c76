//! A stored session, as any process sees it.

use std::sync::Arc;

use futures_util::FutureExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::Call;
use super::naming::Name;
use super::{Metadata, SessionStore, StoreEvents};
use crate::machine::AbortMode;
use crate::protocol::{Operation, OutputRequest, Reply, Response, UserInput, respond};
use crate::session::Done;
use crate::vocabulary::{
    Budget, CallAnswer, Cleared, CompactionResult, Content, Destination, Disposition, Error, ErrorCode, Event, Input,
    Notice, Outcome, Result, StreamingBehavior, json,
};

/// Has a [`Session`](crate::Session)'s control methods, for a session that may run on any worker.
///
/// A call takes its place in this process's order when it is made. When its future resolves, its effect is durable.
/// Dropping the future changes nothing.
#[derive(Clone)]
pub struct SessionHandle {
    store: SessionStore,
    name: Arc<Name>,
    request_id: Option<String>,
    trace: Option<Value>,
}

type Answer<T> = Done<Result<T>>;

#[derive(Deserialize)]
struct Admission {
    disposition: Disposition,
}

#[derive(Deserialize)]
struct HandedBack {
    text: String,
    #[serde(default)]
    images: Vec<Content>,
    #[serde(default)]
    documents: Vec<Content>,
}

impl SessionHandle {
    pub(super) fn new(store: &SessionStore, name: Name) -> Self {
        Self { store: store.clone(), name: Arc::new(name), request_id: None, trace: None }
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.name.id
    }

    /// The metadata that this handle was made with.
    pub fn metadata(&self) -> &Metadata {
        &self.name.metadata
    }

    /// A handle for one call. Repeated with the same id, that call gets its first answer and has no second effect.
    pub fn with_request_id(&self, request_id: impl Into<String>) -> Self {
        Self { request_id: Some(request_id.into()), ..self.clone() }
    }

    /// The work that this handle's calls start has this as the [`Trace`](crate::Trace) in its origin, on any worker.
    pub fn with_trace(&self, trace: Value) -> Self {
        Self { trace: Some(trace), ..self.clone() }
    }

    /// Performs any operation, and gives its data.
    pub fn call(&self, operation: Operation) -> Answer<Value> {
        let (name, request_id, trace) = (self.name.clone(), self.request_id.clone(), self.trace.clone());
        let (store, answer) =
            (self.store.clone(), self.store.client().call(Call { name, operation, request_id, trace }));
        Done::new(answer.inspect(|_| drop(store)))
    }

    /// Starts a run, or joins the named queue if the session is busy.
    pub fn submit(&self, input: impl Into<Input>, when_busy: Option<StreamingBehavior>) -> Answer<Disposition> {
        self.admit(input, when_busy, Operation::Prompt)
    }

    /// Starts a run. The outcome comes when the session has settled, on whichever worker.
    pub fn prompt(&self, input: impl Into<Input>) -> Answer<Outcome> {
        self.prompt_with(input, None, None)
    }

    /// As [`Self::prompt`], with the queue to join if the session is busy, or the schema of the outcome's `output`.
    pub fn prompt_with(
        &self,
        input: impl Into<Input>,
        when_busy: Option<StreamingBehavior>,
        output: Option<OutputRequest>,
    ) -> Answer<Outcome> {
        match user_input(input.into(), when_busy) {
            Ok(input) => self.ask(Operation::Run { input, output }),
            Err(error) => Done::now(Err(error)),
        }
    }

    /// Queues a message for the end of the current turn.
    pub fn steer(&self, input: impl Into<Input>) -> Answer<Disposition> {
        self.admit(input, None, Operation::Steer)
    }

    /// Queues a steer, and brings the end of the turn forward.
    pub fn steer_now(&self, input: impl Into<Input>) -> Answer<Disposition> {
        self.admit(input, None, |input| Operation::Steer(UserInput { now: Some(true), ..input }))
    }

    /// Queues a message for when there is no other work.
    pub fn follow_up(&self, input: impl Into<Input>) -> Answer<Disposition> {
        self.admit(input, None, Operation::FollowUp)
    }

    /// Queues a notice. The id that it gives can withdraw it.
    pub fn send_message(&self, notice: Notice) -> Answer<String> {
        self.ask(Operation::SendMessage(notice))
    }

    /// Runs from the transcript and the queues as they stand.
    pub fn resume(&self) -> Answer<Outcome> {
        self.ask(Operation::Resume {})
    }

    /// Answers a call that waits, and gives the outcome of the next settlement.
    pub fn resolve_call(&self, tool_call_id: &str, answer: CallAnswer) -> Answer<Outcome> {
        self.ask(Operation::ResolveCall { tool_call_id: tool_call_id.into(), answer })
    }

    /// Cancels one running or detached call.
    pub fn stop_call(&self, tool_call_id: &str) -> Answer<()> {
        self.ask(Operation::StopCall { tool_call_id: tool_call_id.into() })
    }

    /// Empties both queues and hands their messages back.
    pub fn clear_queue(&self) -> Answer<Cleared> {
        self.ask(Operation::ClearQueue {})
    }

    /// Clears the queues and aborts, as one step.
    pub fn interrupt(&self) -> Answer<Cleared> {
        self.ask(Operation::Interrupt {})
    }

    /// Stops the run. Queued messages continue in a new one. Resolves when the stopped run has ended.
    pub fn abort(&self) -> Answer<()> {
        self.abort_with(AbortMode::Continue)
    }

    /// As [`Self::abort`], with a choice of what becomes of the queued messages.
    pub fn abort_with(&self, queued: AbortMode) -> Answer<()> {
        self.ask(Operation::Abort { queued: Some(queued) })
    }

    /// Replaces the text of a queued message.
    pub fn edit_queued(&self, id: &str, text: &str) -> Answer<()> {
        self.ask(Operation::EditQueued { message_id: id.into(), message: text.into() })
    }

    /// Without an index, or past the end, the message goes last.
    pub fn move_queued(&self, id: &str, queue: impl Into<Destination>, index: Option<usize>) -> Answer<()> {
        self.ask(Operation::MoveQueued { message_id: id.into(), queue: queue.into(), index })
    }

    /// Hands one queued message back.
    pub fn withdraw_queued(&self, id: &str) -> Answer<Input> {
        self.take_back(Operation::WithdrawQueued { message_id: id.into() })
    }

    /// Takes that user message and all after it out of the conversation, and gives it back.
    pub fn rewind(&self, message_id: &str) -> Answer<Input> {
        self.take_back(Operation::Rewind { message_id: message_id.into() })
    }

    /// Makes a session with this one's metadata and its conversation, up to and including that message.
    pub fn fork(&self, new_id: &str, message_id: Option<&str>) -> Answer<Self> {
        let (name, request_id) = (self.name.clone(), self.request_id.clone());
        let made = self.store.client().fork(name, new_id.into(), message_id.map(Into::into), request_id);
        let fork = self.store.get_with(new_id, self.name.metadata.clone());
        Done::new(made.map(|made| made.map(|()| fork)))
    }

    /// Applies from the next request, and outranks the options on every worker.
    pub fn set_system_prompt(&self, text: &str) -> Answer<()> {
        self.ask(Operation::SetSystemPrompt { system_prompt: text.into() })
    }

    /// Applies from the next request, and outranks the options on every worker.
    pub fn remove_tool(&self, name: &str) -> Answer<()> {
        self.ask(Operation::RemoveTool { name: name.into() })
    }

    /// Outranks the options on every worker.
    pub fn set_budget(&self, budget: Budget) -> Answer<()> {
        self.ask(Operation::SetBudget { budget: Some(budget) })
    }

    /// Summarizes the older part of an idle session's conversation.
    pub fn compact(&self, instructions: Option<String>) -> Answer<CompactionResult> {
        self.ask(Operation::Compact { custom_instructions: instructions })
    }

    /// Resolves when the work accepted so far has settled.
    pub fn settled(&self) -> Answer<()> {
        self.ask(Operation::Settled {})
    }

    /// The `snapshot` event. It needs no worker unless one runs the session.
    pub fn snapshot(&self) -> Answer<Event> {
        self.ask(Operation::GetSnapshot {})
    }

    /// A snapshot, and then every event. Wherever some were missed, there is a new snapshot.
    pub fn events(&self) -> Result<StoreEvents> {
        self.store.client().watch(self.name.clone())
    }

    /// Serves one protocol command. A refusal is a response like any other, and only the store's own failures are errors.
    ///
    /// The command may carry its own `requestId`.
    pub fn request(&self, command: Value) -> Answer<Response> {
        let handle = command["requestId"].as_str().map_or_else(|| self.clone(), |id| self.with_request_id(id));
        let (failed, failure) = tokio::sync::oneshot::channel();
        let response = respond(command, |operation| {
            let answer = handle.call(operation).inspect(|answer| {
                drop(
                    answer
                        .as_ref()
                        .err()
                        .filter(|error| is_of_the_store(error))
                        .map(|error| failed.send(error.clone())),
                );
            });
            Ok(Reply::Later(answer.boxed()))
        });
        Done::new(async {
            let response = response.await;
            failure.await.map_or(Ok(response), Err)
        })
    }

    /// Stops the session and removes it, after the check of this handle's metadata. False if there was none.
    pub fn delete(&self) -> Answer<bool> {
        let store = self.store.clone();
        Done::new(self.store.client().delete(self.name.clone()).inspect(|_| drop(store)))
    }

    fn ask<T: DeserializeOwned + Send + 'static>(&self, operation: Operation) -> Answer<T> {
        Done::new(self.call(operation).map(|data| json::convert(data?, ErrorCode::Internal)))
    }

    fn admit(
        &self,
        input: impl Into<Input>,
        when_busy: Option<StreamingBehavior>,
        operation: impl FnOnce(UserInput) -> Operation,
    ) -> Answer<Disposition> {
        let admission = user_input(input.into(), when_busy).map(|input| self.ask::<Admission>(operation(input)));
        Done::new(async { Ok(admission?.await?.disposition) })
    }

    fn take_back(&self, operation: Operation) -> Answer<Input> {
        Done::new(self.ask(operation).map(|message| {
            let HandedBack { text, images, documents } = message?;
            Ok(images.into_iter().chain(documents).fold(Input::from(text), |input, block| match block {
                Content::Image(image) => input.with_image(image),
                Content::Document(document) => input.with_document(document),
                Content::Text { .. } => input,
            }))
        }))
    }
}

fn user_input(input: Input, streaming_behavior: Option<StreamingBehavior>) -> Result<UserInput> {
    if input.verbatim || input.origin.is_some() {
        return Err(Error::new(
            ErrorCode::InvalidInput,
            "neither verbatim nor an origin can be sent to a stored session",
        ));
    }
    Ok(UserInput { streaming_behavior, ..input.into() })
}

fn is_of_the_store(error: &Error) -> bool {
    matches!(error.code, ErrorCode::Store | ErrorCode::NoWorker | ErrorCode::MetadataMismatch | ErrorCode::Closed)
}
