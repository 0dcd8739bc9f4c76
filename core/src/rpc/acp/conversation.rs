//! One session, as an editor drives it.

use agent_client_protocol::v1::schema::{SessionId, StopReason};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::permissions;
use super::updates::Editor;
use crate::machine::AbortMode;
use crate::session::{Closed, Done, PromptOptions, Session};
use crate::vocabulary::{Disposition, ErrorCode, Input, OutcomeStop, Result, StreamingBehavior};

pub(super) struct Conversation {
    session: Session,
    editor: Editor,
    /// Cancelled, and replaced, for all the prompts that are open.
    cancellation: Mutex<CancellationToken>,
}

pub(super) enum Steered {
    Injected,
    Started,
    /// Nothing was running, and the message was not taken.
    Idle,
}

impl Conversation {
    pub fn new(session: Session, editor: Editor) -> Result<Self> {
        let shown = editor.clone();
        // Awaited, so that the editor has seen a call before it is asked about it.
        session.subscribe_and_wait(move |event| {
            shown.show(&event);
            std::future::ready(())
        })?;
        permissions::ask_before_each_call(&session, editor.clone())?;
        Ok(Self { session, editor, cancellation: Mutex::default() })
    }

    pub fn id(&self) -> SessionId {
        self.editor.session.clone()
    }

    pub fn replay(&self) {
        self.session.messages().iter().for_each(|message| self.editor.replay(message));
    }

    pub fn list_commands(&self) {
        self.editor.list_commands(self.session.commands());
    }

    /// It takes effect at the call. Behind a turn that a steer started, it waits as a follow-up.
    pub fn prompt(&self, input: Input) -> impl Future<Output = Result<StopReason>> + Send + use<> {
        let options = PromptOptions { streaming_behavior: Some(StreamingBehavior::FollowUp), ..Default::default() };
        let (run, cancellation) = (self.session.prompt_with(input, options), self.cancellation.lock().clone());
        async move {
            let canceller = run.canceller();
            let ended = run.await.map(|outcome| outcome.stop_reason);
            // The editor is told that this prompt is over, so it must not stay queued.
            let _ = canceller.cancel();
            match ended {
                _ if cancellation.is_cancelled() => Ok(StopReason::Cancelled),
                Ok(OutcomeStop::Aborted) => Ok(StopReason::Cancelled),
                Ok(OutcomeStop::Length) => Ok(StopReason::MaxTokens),
                Ok(_) => Ok(StopReason::EndTurn),
                Err(error) => match error.code {
                    ErrorCode::OutputLimit => Ok(StopReason::MaxTokens),
                    ErrorCode::MaxTurns => Ok(StopReason::MaxTurnRequests),
                    ErrorCode::Refused => Ok(StopReason::Refusal),
                    _ => Err(error),
                },
            }
        }
    }

    pub fn steer(&self, input: Input, now: bool, may_start: bool) -> Result<Steered> {
        if may_start {
            let behavior = if now { StreamingBehavior::Now } else { StreamingBehavior::Steer };
            let started = self.session.submit(input, Some(behavior))? == Disposition::Started;
            return Ok(if started { Steered::Started } else { Steered::Injected });
        }
        // Queued first and taken back if need be, since a run may end between a look and the steer.
        let id = Uuid::new_v4().to_string();
        let steer = if now { Session::steer_now } else { Session::steer };
        steer(&self.session, input.with_id(&id))?;
        if !self.session.state().is_streaming && self.session.withdraw_queued(&id).is_ok() {
            return Ok(Steered::Idle);
        }
        Ok(Steered::Injected)
    }

    /// The editor shows a steer as sent, so one that has not entered stays for the next prompt.
    pub fn cancel(&self) {
        std::mem::take(&mut *self.cancellation.lock()).cancel();
        drop(self.session.abort_with(AbortMode::Keep));
    }

    pub fn close(&self) -> Done<Closed> {
        self.cancel();
        self.session.close()
    }
}
