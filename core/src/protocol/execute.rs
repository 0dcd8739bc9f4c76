//! The session method that each operation stands for.

use futures_util::{FutureExt, TryFutureExt};
use serde_json::{Value, json};

use super::{Operation, OutputRequest, Reply, choices};
use crate::session::{PromptOptions, Session};
use crate::tool::OutputSpec;
use crate::vocabulary::{Content, Input, Message, Result, StreamingBehavior, json};

impl Operation {
    /// It has taken effect when this returns. If it is refused, nothing has changed.
    pub fn execute(self, session: &Session) -> Result<Reply> {
        let disposition = |disposition| Reply::Now(json!({"disposition": disposition}));
        Ok(match self {
            Self::Prompt(input) => {
                let when_busy = input.when_busy()?;
                disposition(session.submit(input.into_input(), when_busy)?)
            }
            Self::Run { input, output } => {
                let output = output.map(OutputRequest::into_spec).transpose()?;
                let options = PromptOptions { streaming_behavior: input.when_busy()?, output };
                Reply::run(session.prompt_with(input.into_input(), options))?
            }
            Self::Steer(input) => disposition(match input.when_busy()? {
                Some(StreamingBehavior::Now) => session.steer_now(input.into_input())?,
                _ => session.steer(input.into_input())?,
            }),
            Self::FollowUp(mut input) => {
                input.streaming_behavior = Some(StreamingBehavior::FollowUp);
                input.when_busy()?;
                disposition(session.follow_up(input.into_input())?)
            }
            Self::SendMessage(notice) => Reply::now(session.send_message(notice)?),
            Self::Continue {} => session.continue_run().map(Reply::now)?,
            Self::Resume {} => Reply::run(session.resume())?,
            Self::ResolveCall { tool_call_id, answer } => Reply::run(session.resolve_call(&tool_call_id, answer))?,
            Self::StopCall { tool_call_id } => Reply::after(session.stop_call(&tool_call_id)?.map(Ok))?,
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
            Self::Rewind { message_id } => Reply::Now(handed_back(session.rewind(&message_id)?)),
            Self::Fork { entry_id } => Reply::Now(not_cancelled(handed_back(session.rewind(&entry_id)?))),
            Self::NewSession {} => Reply::after(session.new_session().map_ok(json::to_value).map_ok(not_cancelled))?,
            Self::SetModel { provider, model_id } => Reply::now(session.switch_model(&provider, &model_id)?),
            Self::SetThinkingLevel { level } => session.set_thinking_level(level).map(Reply::now)?,
            Self::SetSystemPrompt { system_prompt } => session.set_system_prompt(system_prompt).map(Reply::now)?,
            Self::RemoveTool { name } => session.remove_tool(&name).map(Reply::now)?,
            Self::SetBudget { budget } => session.set_budget(budget.unwrap_or_default()).map(Reply::now)?,
            Self::SetAutoCompaction { enabled } => session.set_auto_compaction(enabled).map(Reply::now)?,
            Self::SetAutoRetry { enabled } => session.set_auto_retry(enabled).map(Reply::now)?,
            Self::GetState {} => Reply::now(session.state()),
            Self::GetSnapshot {} => Reply::now(session.snapshot()),
            Self::GetMessages {} => Reply::Now(json!({"messages": session.messages()})),
            Self::GetQueue {} => Reply::now(session.queue()),
            Self::GetPendingCalls {} => Reply::Now(json!({"pendingCalls": session.pending_calls()})),
            Self::GetForkMessages {} => Reply::Now(json!({"messages": fork_messages(session)})),
            Self::GetUsage {} => Reply::now(session.usage()),
            Self::GetLastAssistantText {} => Reply::Now(json!({"text": session.last_assistant_text()})),
            Self::GetAvailableModels {} => Reply::Now(json!({"models": choices::models(session.state().model)})),
            Self::GetAvailableThinkingLevels {} => Reply::Now(json!({"levels": choices::levels(&session.state())})),
            Self::GetModels {} => Reply::Now(json!({"models": crate::model::models()})),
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

/// In Pi an extension may cancel the command.
fn not_cancelled(mut data: Value) -> Value {
    data["cancelled"] = false.into();
    data
}

fn fork_messages(session: &Session) -> Vec<Value> {
    let listed = |message: &Message| {
        let (Message::User(user), text) = (message, message.text()) else { return None };
        (!text.is_empty()).then(|| json!({"entryId": user.id, "text": text}))
    };
    session.messages().iter().filter_map(|message| listed(message)).collect()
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
