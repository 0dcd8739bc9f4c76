//! The session method that each operation stands for.

use futures_util::{FutureExt, TryFutureExt};
use serde_json::{Value, json};

use super::{Operation, OutputRequest, Reply};
use crate::session::{PromptOptions, Session};
use crate::tool::OutputSpec;
use crate::vocabulary::{Content, Input, Result, json};

impl Operation {
    /// It has taken effect when this returns. If it is refused, nothing has changed.
    pub fn execute(self, session: &Session) -> Result<Reply> {
        let disposition = |disposition| Reply::Now(json!({"disposition": disposition}));
        Ok(match self {
            Self::Prompt(input) => {
                let when_busy = input.streaming_behavior;
                disposition(session.submit(input.into_input(), when_busy)?)
            }
            Self::Run { input, output } => {
                let output = output.map(OutputRequest::into_spec).transpose()?;
                let options = PromptOptions { streaming_behavior: input.streaming_behavior, output };
                Reply::run(session.prompt_with(input.into_input(), options))?
            }
            Self::Steer(input) => disposition(session.steer(input.into_input())?),
            Self::FollowUp(input) => disposition(session.follow_up(input.into_input())?),
            Self::SendMessage(notice) => Reply::now(session.send_message(notice)?),
            Self::Continue {} => session.continue_run().map(Reply::now)?,
            Self::Resume {} => Reply::run(session.resume())?,
            // A wait also when idle, so that its end comes after the events that are still on their way.
            Self::Settled {} => {
                session.check_may_wait()?;
                Reply::Later(session.settled().map_ok(json::to_value).boxed())
            }
            Self::Abort { queued } => Reply::after(session.abort_with(queued.unwrap_or_default()).map(Ok))?,
            Self::Interrupt {} => Reply::now(session.interrupt()?),
            Self::AbortRetry {} => {
                session.abort_retry();
                Reply::now(())
            }
            Self::ClearQueue {} => Reply::now(session.clear_queue()?),
            Self::EditQueued { message_id, message } => session.edit_queued(&message_id, &message).map(Reply::now)?,
            Self::MoveQueued { message_id, queue, index } => {
                session.move_queued(&message_id, queue, index).map(Reply::now)?
            }
            Self::WithdrawQueued { message_id } => Reply::Now(handed_back(session.withdraw_queued(&message_id)?)),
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
            Self::GetState {} => Reply::now(session.state()),
            Self::GetSnapshot {} => Reply::now(session.snapshot()),
            Self::GetMessages {} => Reply::Now(json!({"messages": session.messages()})),
            Self::GetQueue {} => Reply::now(session.queue()),
            Self::GetUsage {} => Reply::now(session.usage()),
            Self::GetLastAssistantText {} => Reply::Now(json!({"text": session.last_assistant_text()})),
            Self::GetSessionStats {} => Reply::now(session.stats()),
            Self::GetCommands {} => Reply::Now(json!({"commands": session.commands()})),
        })
    }
}

impl OutputRequest {
    fn into_spec(self) -> Result<OutputSpec> {
        Ok(self.retries.into_iter().fold(OutputSpec::new(self.schema)?, OutputSpec::retries))
    }
}

fn handed_back(Input { text, images, documents, .. }: Input) -> Value {
    let mut data = json!({"text": text});
    if !images.is_empty() {
        data["images"] = images.into_iter().map(Content::Image).map(json::to_value).collect();
    }
    if !documents.is_empty() {
        data["documents"] = documents.into_iter().map(Content::Document).map(json::to_value).collect();
    }
    data
}
