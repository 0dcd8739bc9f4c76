//! Everything that can be asked of a session without passing a function.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use super::tagging;
use crate::machine::AbortMode;
use crate::vocabulary::{
    Budget, CallAnswer, Destination, Document, Error, ErrorCode, Image, Input, Notice, QueueMode, Result,
    StreamingBehavior, ThinkingLevel,
};

/// One thing that is asked of a session. The field `type` names it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
// The derived functions take the name as an outer key, because only then can serde say which field is wrong. The trait
// implementations below move it to `type`.
#[serde(remote = "Self", rename_all = "snake_case", rename_all_fields = "camelCase")]
#[schemars(tag = "type", rename = "Operation")]
#[non_exhaustive]
pub enum Operation {
    /// Starts a run or joins a queue, and gives the `disposition`.
    Prompt(UserInput),
    /// As `prompt`, but gives the outcome, at the settlement.
    Run {
        /// The message, in the fields of `prompt`.
        input: UserInput,
        /// Asks for a validated value.
        output: Option<OutputRequest>,
    },
    /// Queues a message for the end of the current turn, which `now` brings forward.
    Steer(UserInput),
    /// Queues a message for when there is no other work.
    FollowUp(UserInput),
    /// Queues a notice from the program, and gives its id.
    SendMessage(Notice),
    /// Runs from the transcript and the queues as they stand.
    Continue {},
    /// As `continue`, but gives the outcome, at the settlement.
    Resume {},
    /// Answers a call that waits, and gives the outcome of the next settlement.
    ResolveCall {
        /// One of `pendingCalls`. Any other fails with `not_waiting`.
        tool_call_id: String,
        /// It must fit the call's `kind`.
        answer: CallAnswer,
    },
    /// Cancels one running or detached call, and answers when it has ended.
    StopCall {
        /// A call that is neither running nor detached fails with `not_running`.
        tool_call_id: String,
    },
    /// Answers when the work accepted so far has settled.
    Settled {},
    /// Stops the run, and answers when it has ended.
    Abort {
        /// What becomes of the queued messages. By default they continue in a new run.
        queued: Option<AbortMode>,
    },
    /// Clears the queues and aborts, as one step.
    Interrupt {},
    /// Ends the wait before a retry, and gives up.
    AbortRetry {},
    /// Empties both queues and hands their messages back.
    ClearQueue {},
    /// Replaces the text of a queued message.
    EditQueued {
        /// Fails with `not_queued` once the message has left its queue.
        message_id: String,
        /// The new text.
        message: String,
    },
    /// Moves a queued message. Without an `index` it goes last.
    MoveQueued {
        /// Fails with `not_queued` once the message has left its queue.
        message_id: String,
        /// It may be the one that the message is in.
        queue: Destination,
        /// Its new place in that queue, from 0.
        index: Option<usize>,
    },
    /// Hands one queued message back.
    WithdrawQueued {
        /// Of a message or a notice. Fails with `not_queued` once it has left its queue.
        message_id: String,
    },
    /// Sets how many steers a turn takes.
    SetSteeringMode {
        /// Applies from the next boundary.
        mode: QueueMode,
    },
    /// Sets how many follow-ups a turn takes.
    SetFollowUpMode {
        /// Applies from the next boundary.
        mode: QueueMode,
    },
    /// Summarizes the older messages of an idle session.
    Compact {
        /// Added to the request for the summary, such as what it must keep.
        custom_instructions: Option<String>,
    },
    /// Drops that message of the user's and all after it, and hands the message back.
    Rewind {
        /// The `id` of a user's message that is still in the transcript.
        message_id: String,
    },
    /// `rewind` as Pi's client asks for it.
    Fork {
        /// One that `get_fork_messages` gave.
        entry_id: String,
    },
    /// Stops the run and begins an empty conversation.
    NewSession {},
    /// Changes the model from the next request on. The session's own endpoint counts as a provider.
    SetModel {
        /// With the current one, the address and the key stay. Any other must be a preset.
        provider: String,
        /// What the provider calls the model.
        model_id: String,
    },
    /// Applies from the next request.
    SetThinkingLevel {
        /// One that the model lacks becomes the nearest that it has.
        level: ThinkingLevel,
    },
    /// Applies from the next request.
    SetSystemPrompt {
        /// Replaces the whole of it. An empty one means none.
        system_prompt: String,
    },
    /// Withdraws a tool from the next request on.
    RemoveTool {
        /// An unknown one fails with `invalid_input`.
        name: String,
    },
    /// Replaces the budget. Null sets no limit.
    SetBudget {
        /// What was spent so far counts toward it.
        // Required, so that a misspelled field cannot lift the limit.
        #[serde(deserialize_with = "Option::deserialize")]
        #[schemars(with = "Option<Budget>")]
        budget: Option<Budget>,
    },
    /// Turns compaction near the end of the context window on or off.
    SetAutoCompaction {
        /// It also decides whether an overflow is answered with a compaction.
        enabled: bool,
    },
    /// Turns retries on or off.
    SetAutoRetry {
        /// Takes the place of the option `retry.enabled`.
        enabled: bool,
    },
    /// Gives the settings, and what the session is doing.
    GetState {},
    /// Gives the `snapshot` event.
    GetSnapshot {},
    /// Gives the transcript, as `messages`.
    GetMessages {},
    /// Gives the queued texts and their ids.
    GetQueue {},
    /// Gives the `pendingCalls`, those of descendants included.
    GetPendingCalls {},
    /// Gives the `messages` that `fork` takes, each as `entryId` and `text`.
    GetForkMessages {},
    /// Gives the sum over every request of the conversation.
    GetUsage {},
    /// Gives the `text` of the last reply that has any.
    GetLastAssistantText {},
    /// Gives the `models` that `set_model` is known to take, the current one first.
    GetAvailableModels {},
    /// Gives the catalogue, as `models`.
    GetModels {},
    /// Gives the thinking `levels` of the current model, and the one that is set.
    GetAvailableThinkingLevels {},
    /// Gives counts of messages and tokens.
    GetSessionStats {},
    /// Gives the `commands`: the program's own, the templates and the skills.
    GetCommands {},
}

/// A user's message, as it is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UserInput {
    /// The text.
    pub message: String,
    /// With one, the text may be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<Image>>,
    /// With one, the text may be empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub documents: Option<Vec<Document>>,
    /// Makes a resend harmless.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// For a prompt: the queue to join if the session is busy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub streaming_behavior: Option<StreamingBehavior>,
    /// For a steer: it does not wait for the reply or the calls that are under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub now: Option<bool>,
}

/// Asks for a validated value in the outcome's `output`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputRequest {
    /// A JSON Schema.
    pub schema: Value,
    /// How many mismatches go back to the model before the prompt fails.
    pub retries: Option<u32>,
}

impl Operation {
    /// Reads `{"type": name, …fields}`. Fails with `unknown_command`, or with `invalid_input` and the field's name.
    pub fn from_json(record: Value) -> Result<Self> {
        #[derive(Deserialize)]
        struct ByName(#[serde(deserialize_with = "Operation::deserialize")] Operation);
        tagging::read(record).map(|ByName(operation)| operation)
    }

    /// Whether it leaves the session as it was.
    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Settled {}
                | Self::GetState {}
                | Self::GetSnapshot {}
                | Self::GetMessages {}
                | Self::GetQueue {}
                | Self::GetPendingCalls {}
                | Self::GetForkMessages {}
                | Self::GetUsage {}
                | Self::GetLastAssistantText {}
                | Self::GetSessionStats {}
                | Self::GetCommands {}
                | Self::GetAvailableModels {}
                | Self::GetModels {}
                | Self::GetAvailableThinkingLevels {}
        )
    }
}

impl Serialize for Operation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let by_name = Self::serialize(self, serde_json::value::Serializer).map_err(ser::Error::custom)?;
        tagging::with_type_field(by_name).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Operation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Map::deserialize(deserializer)?.into()).map_err(de::Error::custom)
    }
}

impl UserInput {
    /// What `streaming_behavior` and `now` ask for together.
    pub fn when_busy(&self) -> Result<Option<StreamingBehavior>> {
        match (self.now, self.streaming_behavior) {
            (Some(true), Some(StreamingBehavior::FollowUp)) => {
                Err(Error::new(ErrorCode::InvalidInput, "a follow-up waits for all other work, so it cannot be `now`"))
            }
            (Some(true), _) => Ok(Some(StreamingBehavior::Now)),
            (_, behavior) => Ok(behavior),
        }
    }

    /// The message alone, without what says when it is to enter.
    pub fn into_input(self) -> Input {
        Input {
            text: self.message,
            images: self.images.unwrap_or_default(),
            documents: self.documents.unwrap_or_default(),
            message_id: self.message_id,
            ..Input::default()
        }
    }
}

impl From<Input> for UserInput {
    fn from(input: Input) -> Self {
        let images = Some(input.images).filter(|images| !images.is_empty());
        let documents = Some(input.documents).filter(|documents| !documents.is_empty());
        Self { message: input.text, images, documents, message_id: input.message_id, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::vocabulary::{ErrorCode, json};

    #[test]
    fn it_is_written_as_it_is_read() {
        let records = [
            json!({"type": "steer", "message": "Stop", "messageId": "m1"}),
            json!({"type": "run", "input": {"message": "Go"}, "output": {"schema": {"type": "integer"}, "retries": 1}}),
            json!({"type": "abort", "queued": "keep"}),
            json!({"type": "resolve_call", "toolCallId": "c1", "answer": {"result": null}}),
            json!({"type": "set_budget", "budget": null}),
            json!({"type": "get_snapshot"}),
        ];
        for record in records {
            let operation: Operation = serde_json::from_value(record.clone()).unwrap();
            assert_eq!(json::to_value(operation), record);
        }
    }

    #[test]
    fn a_refusal_names_the_operation_or_the_field() {
        let refusal = |record| Operation::from_json(record).unwrap_err();
        assert_eq!(refusal(json!({"type": "dance"})).code, ErrorCode::UnknownCommand);
        assert!(refusal(json!({"type": "set_budget", "tokens": 5})).message.contains("missing field `budget`"));
        let wrong = refusal(json!({"type": "run", "input": {"message": 3}}));
        assert_eq!(wrong.code, ErrorCode::InvalidInput);
        assert!(wrong.message.starts_with("run.input.message: "), "{wrong}");
    }
}
