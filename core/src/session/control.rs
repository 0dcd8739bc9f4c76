//! Talking to a session while it works.

use std::sync::Arc;

use super::listeners::Pace;
use super::{Done, PromptOptions, Run, Session, State};
use crate::machine::{AbortMode, Route};
use crate::model::{ModelInfo, ModelSpec};
use crate::tool::Tool;
use crate::vocabulary::{
    Cleared, CompactionResult, Disposition, Error, ErrorCode, Event, Input, Notice, QueueMode, QueueName, Result,
    StreamingBehavior, ThinkingLevel,
};

impl Session {
    /// Starts a run, or joins the named queue if the session is busy.
    pub fn submit(&self, input: impl Into<Input>, when_busy: Option<StreamingBehavior>) -> Result<Disposition> {
        let route = Route::Prompt { when_busy: when_busy.map(Into::into), output: None };
        Ok(self.take_in(input.into(), route)?.disposition)
    }

    /// Starts a run. The outcome comes when the session has settled.
    pub fn prompt(&self, input: impl Into<Input>) -> Run {
        self.prompt_with(input, PromptOptions::default())
    }

    pub fn prompt_with(&self, input: impl Into<Input>, options: PromptOptions) -> Run {
        let route = Route::Prompt { when_busy: options.streaming_behavior.map(Into::into), output: options.output };
        Run::new(self, self.check_may_wait().and_then(|()| self.take_in(input.into(), route)))
    }

    /// Queues a message for the end of the current turn. An idle session holds it for the next run.
    pub fn steer(&self, input: impl Into<Input>) -> Result<Disposition> {
        Ok(self.take_in(input.into(), Route::Queue(QueueName::Steering))?.disposition)
    }

    /// Queues a message for when there is no other work. An idle session holds it for the next run.
    pub fn follow_up(&self, input: impl Into<Input>) -> Result<Disposition> {
        Ok(self.take_in(input.into(), Route::Queue(QueueName::FollowUp))?.disposition)
    }

    /// Queues a notice. The id that it returns can withdraw it.
    pub fn send_message(&self, notice: Notice) -> Result<Arc<str>> {
        self.step(|state| state.machine.notify(notice))
    }

    /// Runs from the transcript and the queues as they stand.
    pub fn resume(&self) -> Run {
        Run::new(self, self.check_may_wait().and_then(|()| self.step(|state| state.machine.resume())))
    }

    /// As [`Self::resume`], without the wait.
    pub(crate) fn continue_run(&self) -> Result<()> {
        self.step(|state| state.machine.resume()).map(drop)
    }

    /// Empties both queues and hands their messages back.
    pub fn clear_queue(&self) -> Result<Cleared> {
        self.step(|state| state.machine.clear_queue())
    }

    /// Stops the run. Queued messages continue in a new one. Resolves when the stopped run has ended.
    pub fn abort(&self) -> Done<()> {
        self.abort_with(AbortMode::Continue)
    }

    pub fn abort_with(&self, queued: AbortMode) -> Done<()> {
        match self.step(|state| state.machine.abort(queued)) {
            Some(signal) if !self.is_waiting_for_caller() => Done::new(signal.ended.clone().cancelled_owned()),
            _ => Done::now(()),
        }
    }

    /// Clears the queues and aborts, as one step.
    pub fn interrupt(&self) -> Result<Cleared> {
        self.step(|state| {
            let cleared = state.machine.clear_queue();
            // The run stops even if the queues could not be handed back.
            state.machine.abort(if cleared.is_ok() { AbortMode::Continue } else { AbortMode::Keep });
            cleared
        })
    }

    /// Ends a back-off, and settles with the failure that caused it.
    pub fn abort_retry(&self) {
        self.step(|state| state.machine.abort_retry());
    }

    /// The new text passes the input handlers. If one of them takes it, the message stays as it was.
    pub fn edit_queued(&self, id: &str, text: &str) -> Result<()> {
        self.read(|state| state.machine.queued(id).map(drop))?;
        let Some(input) = self.screen_here(text.into(), false)? else { return Ok(()) };
        self.step(|state| state.machine.edit(id, &input.text))
    }

    /// Without an index, or past the end, the message goes last.
    pub fn move_queued(&self, id: &str, queue: QueueName, index: Option<usize>) -> Result<()> {
        self.step(|state| state.machine.move_queued(id, queue, index))
    }

    pub fn withdraw_queued(&self, id: &str) -> Result<Input> {
        self.step(|state| state.machine.withdraw(id))
    }

    /// Summarizes the older part of an idle session's conversation.
    pub fn compact(&self, instructions: Option<String>) -> Result<Done<Result<CompactionResult>>> {
        self.check_may_wait()?;
        let result = self.step(|state| state.machine.compact(instructions))?;
        Ok(Done::new(async {
            result.await.map_err(|_| Error::new(ErrorCode::Internal, "the compaction was dropped"))?
        }))
    }

    /// Resolves when the work accepted so far has settled and the listeners have seen its events.
    pub fn settled(&self) -> Done<Result<()>> {
        match self.check_may_wait() {
            Ok(()) => Done::new(futures_util::FutureExt::map(self.quiet(), Ok)),
            Err(error) => Done::now(Err(error)),
        }
    }

    pub(crate) fn quiet(&self) -> impl Future<Output = ()> + Send + use<> {
        let (session, settled) = (self.clone(), self.read(|state| state.machine.settled()));
        async move {
            let settlement = futures_util::future::OptionFuture::from(settled).await.and_then(Result::ok);
            let signal = settlement.map(|settlement| settlement.signal.clone()).unwrap_or_default();
            session.catch_up(Pace::holds_results, &signal).await;
        }
    }

    pub fn set_steering_mode(&self, mode: QueueMode) -> Result<()> {
        self.step(|state| state.machine.set_mode(QueueName::Steering, mode))
    }

    pub fn set_follow_up_mode(&self, mode: QueueMode) -> Result<()> {
        self.step(|state| state.machine.set_mode(QueueName::FollowUp, mode))
    }

    /// Takes effect with the next request.
    pub fn set_model(&self, model: impl Into<ModelSpec>) -> Result<ModelInfo> {
        let mut spec = model.into();
        let mut model = ModelSpec::resolve(Some(&spec))?;
        let info = model.info().clone();
        self.configure(|state| {
            std::mem::swap(&mut state.model_spec, &mut spec);
            std::mem::swap(&mut state.model, &mut model);
        })?;
        Ok(info)
    }

    /// Pi's way to name a model: the session's own endpoint counts as a provider.
    pub(crate) fn switch_model(&self, provider: &str, id: &str) -> Result<ModelInfo> {
        self.set_model(self.read(|state| state.model_spec.switched(provider, id)))
    }

    pub fn set_thinking_level(&self, level: ThinkingLevel) -> Result<()> {
        self.configure(|state| {
            if std::mem::replace(&mut state.thinking_level, level) != level {
                state.machine.events.push(Event::ThinkingLevelChanged { level });
            }
        })
    }

    pub fn set_auto_compaction(&self, enabled: bool) -> Result<()> {
        self.configure(|state| state.machine.policy.compaction.enabled = enabled)
    }

    pub fn set_auto_retry(&self, enabled: bool) -> Result<()> {
        self.configure(|state| state.machine.policy.retry.enabled = enabled)
    }

    fn configure(&self, change: impl FnOnce(&mut State)) -> Result<()> {
        self.step(|state| state.machine.check_open().map(|()| change(state)))
    }

    /// Offers the tool from the next request on.
    pub fn add_tool(&self, tool: Tool) -> Result<()> {
        self.add_tools(&[tool])
    }

    /// Adds all of them, or none.
    pub fn add_tools(&self, tools: &[Tool]) -> Result<()> {
        self.step(|state| {
            state.machine.check_open()?;
            state.tools = state.tools.with(tools)?;
            Ok(())
        })
    }
}
