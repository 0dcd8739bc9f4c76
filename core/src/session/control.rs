//! Talking to a session while it works.

use std::sync::Arc;

use super::listeners::Backpressure;
use super::{Done, PromptOptions, Run, Session};
use crate::machine::{AbortMode, Admitted, Proposal, Route};
use crate::vocabulary::{
    CallAnswer, Cleared, CompactionResult, Destination, Disposition, Error, ErrorCode, Input, Notice, Result,
    StreamingBehavior,
};

impl Session {
    /// Starts a run, or joins the named queue if the session is busy.
    pub fn submit(&self, input: impl Into<Input>, when_busy: Option<StreamingBehavior>) -> Result<Disposition> {
        Ok(self.take_in(input.into(), Route::Prompt { when_busy, output: None, wants_outcome: false })?.disposition)
    }

    /// Starts a run. The outcome comes when the session has settled.
    pub fn prompt(&self, input: impl Into<Input>) -> Run {
        self.prompt_with(input, PromptOptions::default())
    }

    /// As [`Self::prompt`], with a queue to join or an output to ask for.
    pub fn prompt_with(&self, input: impl Into<Input>, options: PromptOptions) -> Run {
        let route =
            Route::Prompt { when_busy: options.streaming_behavior, output: options.output, wants_outcome: true };
        Run::new(self, self.check_may_wait().and_then(|()| self.take_in(input.into(), route)))
    }

    /// Queues a message for the end of the current turn. An idle session holds it for the next run.
    pub fn steer(&self, input: impl Into<Input>) -> Result<Disposition> {
        self.enqueue(input.into(), StreamingBehavior::Steer)
    }

    /// Queues a steer and ends the current turn for it: a reply is cut, calls that have not started never run, and
    /// running ones go on in the background unless their tools say otherwise.
    pub fn steer_now(&self, input: impl Into<Input>) -> Result<Disposition> {
        self.enqueue(input.into(), StreamingBehavior::Now)
    }

    /// Queues a message for when there is no other work. An idle session holds it for the next run.
    pub fn follow_up(&self, input: impl Into<Input>) -> Result<Disposition> {
        self.enqueue(input.into(), StreamingBehavior::FollowUp)
    }

    fn enqueue(&self, input: Input, behavior: StreamingBehavior) -> Result<Disposition> {
        Ok(self.take_in(input, Route::Queue(behavior))?.disposition)
    }

    /// Queues a notice. The id that it returns can withdraw it.
    pub fn send_message(&self, notice: Notice) -> Result<Arc<str>> {
        self.act(|state| state.machine.notify(notice, self.origin()))
    }

    /// Runs from the transcript and the queues as they stand.
    pub fn resume(&self) -> Run {
        Run::new(self, self.check_may_wait().and_then(|()| self.admit_resume()))
    }

    /// As [`Self::resume`], without the wait.
    pub(crate) fn continue_run(&self) -> Result<()> {
        self.admit_resume().map(drop)
    }

    /// Children that were at work before a restart are something to go on with, too.
    fn admit_resume(&self) -> Result<Admitted> {
        let resumed = self.step(|state| state.machine.resume(self.origin()));
        match resumed {
            Err(error) if error.code == ErrorCode::NothingToDo && self.wake_children() => {
                Ok(self.read(|state| state.machine.next_settlement()))
            }
            resumed => resumed,
        }
    }

    /// Answers one of [`Self::pending_calls`]. The work goes on at once, and the outcome is that of the next settlement.
    ///
    /// The first answer wins: any later one fails with `not_waiting`. A tool or handler of this session may answer too,
    /// but cannot wait for the settlement, so its outcome comes at once.
    pub fn resolve_call(&self, tool_call_id: &str, answer: CallAnswer) -> Run {
        let admitted = if self.read(|state| state.machine.is_child_call(tool_call_id)) {
            self.resolve_child_call(tool_call_id, answer)
        } else {
            self.act(|state| state.machine.resolve_call(tool_call_id, answer, self.origin()))
        };
        let may_wait = !self.is_waiting_for_caller();
        Run::new(self, admitted.map(|admitted| Admitted { settled: admitted.settled.filter(|_| may_wait), ..admitted }))
    }

    /// Cancels one running or detached call, as an abort would, and lets the run go on. Resolves when the call has ended.
    pub fn stop_call(&self, tool_call_id: &str) -> Result<Done<()>> {
        Ok(Done::new(self.step(|state| state.machine.stop_call(tool_call_id))?.cancelled_owned()))
    }

    /// Empties both queues and hands their messages back.
    pub fn clear_queue(&self) -> Result<Cleared> {
        self.act(|state| state.machine.clear_queue())
    }

    /// Stops the run. Queued messages continue in a new one. Resolves when the stopped run has ended.
    pub fn abort(&self) -> Done<()> {
        self.abort_with(AbortMode::Continue)
    }

    /// As [`Self::abort`]. With `Keep`, queued messages and calls that wait stay as they are.
    pub fn abort_with(&self, queued: AbortMode) -> Done<()> {
        match self.step(|state| state.machine.abort(queued)) {
            Some(signal) if !self.is_waiting_for_caller() => Done::new(signal.ended.clone().cancelled_owned()),
            _ => Done::now(()),
        }
    }

    /// Clears the queues and aborts, as one step.
    pub fn interrupt(&self) -> Result<Cleared> {
        let cleared = self.act(|state| {
            let Proposal { change, then } = state.machine.clear_queue()?;
            Ok(Proposal::new(change, |machine| {
                let cleared = then(machine);
                machine.abort(AbortMode::Continue);
                cleared
            }))
        });
        // The run stops even if the queues could not be handed back.
        cleared.inspect_err(|_| drop(self.abort_with(AbortMode::Keep)))
    }

    /// Ends a back-off, and settles with the failure that caused it.
    pub fn abort_retry(&self) {
        self.step(|state| state.machine.abort_retry());
    }

    /// The new text passes the input handlers. If one of them takes it, the message stays as it was.
    pub fn edit_queued(&self, id: &str, text: &str) -> Result<()> {
        self.read(|state| state.machine.queued(id).map(drop))?;
        let Some(input) = self.screen_here(text.into(), false)? else { return Ok(()) };
        self.act(|state| state.machine.edit(id, &input.text))
    }

    /// Without an index, or past the end, the message goes last. A steer that is moved to `Now` keeps its place.
    pub fn move_queued(&self, id: &str, to: impl Into<Destination>, index: Option<usize>) -> Result<()> {
        self.act(|state| state.machine.move_queued(id, to.into(), index, self.origin()))
    }

    /// Takes one message back.
    pub fn withdraw_queued(&self, id: &str) -> Result<Input> {
        self.act(|state| state.machine.remove(id, false))
    }

    /// Summarizes the older part of an idle session's conversation.
    pub fn compact(&self, instructions: Option<String>) -> Result<Done<Result<CompactionResult>>> {
        self.check_may_wait()?;
        let result = self.step(|state| state.machine.compact_on_request(instructions, self.origin()))?;
        Ok(Done::new(async {
            result.await.map_err(|_| Error::new(ErrorCode::Internal, "the compaction was dropped"))?
        }))
    }

    /// Resolves when the work accepted so far has settled and the listeners have seen its events.
    pub fn settled(&self) -> Done<Result<()>> {
        self.wake_children();
        match self.check_may_wait() {
            Ok(()) => Done::new(futures_util::FutureExt::map(self.quiet(), Ok)),
            Err(error) => Done::now(Err(error)),
        }
    }

    pub(crate) fn quiet(&self) -> impl Future<Output = ()> + Send + use<> {
        let (session, settled) = (self.with_origin(None), self.read(|state| state.machine.settled()));
        async move {
            let settlement = futures_util::future::OptionFuture::from(settled).await.and_then(Result::ok);
            let signal = settlement.map(|settlement| settlement.signal.clone()).unwrap_or_default();
            session.catch_up(Backpressure::holds_results, &signal).await;
        }
    }
}
