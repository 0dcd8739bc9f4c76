//! The commands, and the session method that each one stands for.

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Reply;
use crate::machine::AbortMode;
use crate::session::Session;
use crate::vocabulary::{Content, Image, Input, QueueMode, QueueName, Result, StreamingBehavior, ThinkingLevel, json};

/// On the wire, the name is the field `type`. Any command may have an `id`, which its response repeats.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
#[schemars(tag = "type")]
pub enum Command {
    Prompt(UserInput),
    Steer(UserInput),
    FollowUp(UserInput),
    Abort { queued: Option<AbortMode> },
    Interrupt {},
    ClearQueue {},
    Continue {},
    EditQueued { message_id: String, message: String },
    MoveQueued { message_id: String, queue: QueueName, index: Option<usize> },
    WithdrawQueued { message_id: String },
    SetSteeringMode { mode: QueueMode },
    SetFollowUpMode { mode: QueueMode },
    Compact { custom_instructions: Option<String> },
    NewSession {},
    SetModel { provider: String, model_id: String },
    SetThinkingLevel { level: ThinkingLevel },
    SetAutoCompaction { enabled: bool },
    SetAutoRetry { enabled: bool },
    AbortRetry {},
    GetState {},
    GetMessages {},
    GetQueue {},
    GetLastAssistantText {},
    GetSessionStats {},
    GetCommands {},
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct UserInput {
    pub message: String,
    pub images: Option<Vec<Image>>,
    pub message_id: Option<String>,
    /// For a prompt: the queue to join if the session is busy.
    pub streaming_behavior: Option<StreamingBehavior>,
}

impl UserInput {
    pub fn into_input(self) -> Input {
        Input {
            text: self.message,
            images: self.images.unwrap_or_default(),
            message_id: self.message_id,
            ..Input::default()
        }
    }
}

impl Command {
    pub fn execute(self, session: &Session) -> Result<Reply> {
        let disposition = |disposition| Reply::Now(json!({"disposition": disposition}));
        Ok(match self {
            Self::Prompt(input) => {
                let when_busy = input.streaming_behavior;
                disposition(session.submit(input.into_input(), when_busy)?)
            }
            Self::Steer(input) => disposition(session.steer(input.into_input())?),
            Self::FollowUp(input) => disposition(session.follow_up(input.into_input())?),
            Self::Abort { queued } => Reply::after(session.abort_with(queued.unwrap_or_default()).map(Ok))?,
            Self::Interrupt {} => Reply::now(session.interrupt()?),
            Self::ClearQueue {} => Reply::now(session.clear_queue()?),
            Self::Continue {} => session.continue_run().map(Reply::now)?,
            Self::EditQueued { message_id, message } => session.edit_queued(&message_id, &message).map(Reply::now)?,
            Self::MoveQueued { message_id, queue, index } => {
                session.move_queued(&message_id, queue, index).map(Reply::now)?
            }
            Self::WithdrawQueued { message_id } => {
                let Input { text, images, .. } = session.withdraw_queued(&message_id)?;
                let mut data = json!({"text": text});
                if !images.is_empty() {
                    data["images"] = images.into_iter().map(Content::Image).map(json::to_value).collect();
                }
                Reply::Now(data)
            }
            Self::SetSteeringMode { mode } => session.set_steering_mode(mode).map(Reply::now)?,
            Self::SetFollowUpMode { mode } => session.set_follow_up_mode(mode).map(Reply::now)?,
            Self::Compact { custom_instructions } => Reply::after(session.compact(custom_instructions)?)?,
            Self::NewSession {} => Reply::after(session.new_session().map(|cleared| {
                let mut data = json::to_value(cleared?);
                data["cancelled"] = false.into();
                Ok(data)
            }))?,
            Self::SetModel { provider, model_id } => Reply::now(session.switch_model(&provider, &model_id)?),
            Self::SetThinkingLevel { level } => session.set_thinking_level(level).map(Reply::now)?,
            Self::SetAutoCompaction { enabled } => session.set_auto_compaction(enabled).map(Reply::now)?,
            Self::SetAutoRetry { enabled } => session.set_auto_retry(enabled).map(Reply::now)?,
            Self::AbortRetry {} => {
                session.abort_retry();
                Reply::now(())
            }
            Self::GetState {} => Reply::now(session.state()),
            Self::GetMessages {} => Reply::Now(json!({"messages": session.messages()})),
            Self::GetQueue {} => Reply::now(session.queue()),
            Self::GetLastAssistantText {} => Reply::Now(json!({"text": session.last_assistant_text()})),
            Self::GetSessionStats {} => Reply::now(session.stats()),
            Self::GetCommands {} => Reply::Now(json!({"commands": session.commands()})),
        })
    }
}
