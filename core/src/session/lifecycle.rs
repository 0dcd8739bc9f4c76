//! The start and the end of a conversation.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::hooks::Hook;
use super::{Backpressure, Done, Journal, Session, State};
use crate::callback::{Callback, Context};
use crate::machine::{AbortSignal, Machine};
use crate::runtime;
use crate::store::Reliance;
use crate::vocabulary::{Cleared, Error, ErrorCode, Event, Origin, Result, ids};

const SHUTDOWN_TIME: Duration = Duration::from_secs(3);

/// How a session's closing went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Closed {
    /// How many `session_shutdown` handlers were still running when their time was up.
    pub unfinished_handlers: usize,
}

impl State {
    /// Whether closing needs no run, handler, store, server or child to end.
    fn has_nothing_to_end(&self) -> bool {
        let mut handlers =
            [Hook::SessionStart, Hook::SessionShutdown].into_iter().flat_map(|hook| self.handlers.entries(hook));
        !self.machine.is_busy()
            && handlers.next().is_none()
            && self.journal.store.is_none()
            && self.toolbox.sources.is_empty()
            && self.family.supervision.is_none()
    }
}

impl Session {
    /// Aborts with `keep`, gives the `session_shutdown` handlers 3 s in all, and releases everything. Twice is fine.
    pub fn close(&self) -> Done<Closed> {
        let (closing, is_quick) = self.step(|state| {
            state.machine.close();
            let is_quick = state.closing.is_none() && state.has_nothing_to_end();
            let start = || match self.clone().shut_down() {
                closing if is_quick => closing.boxed().shared(),
                closing => runtime::spawn(closing).map(Result::unwrap_or_default).boxed().shared(),
            };
            (state.closing.get_or_insert_with(start).clone(), is_quick)
        });
        // Waking another thread would cost more than the closing does.
        if is_quick && closing.clone().now_or_never().is_none() {
            runtime::spawn(closing.clone());
        }
        if self.is_waiting_for_caller() { Done::now(Closed::default()) } else { Done::new(closing) }
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.read(|state| state.closing.is_some())
    }

    /// Stops the run and begins an empty conversation, in a new file beside the old one if there was a file.
    ///
    /// What was queued is handed back. An idle session is ready at the call; a busy one refuses prompts until then.
    pub fn new_session(&self) -> Done<Result<Cleared>> {
        let waits = !self.is_waiting_for_caller();
        let stopping = self.step(|state| {
            if !waits {
                return Err(Error::new(
                    ErrorCode::WouldDeadlock,
                    "a session cannot be renewed from inside its own run",
                ));
            }
            state.machine.begin_restart().map(|()| state.machine.settled())
        });
        match stopping {
            Ok(Some(settled)) => {
                let session = self.clone();
                let restart = runtime::spawn(settled.map(move |_| session.restart()));
                Done::new(restart.map(|done| done.map_err(|fault| Error::new(ErrorCode::Internal, fault.to_string()))?))
            }
            Ok(None) => Done::now(self.restart()),
            Err(error) => Done::now(Err(error)),
        }
    }

    fn restart(&self) -> Result<Cleared> {
        let session_id = uuid::Uuid::new_v4().to_string();
        let restarted = self.step(|state| {
            let modes = state.machine.end_restart()?;
            let successor = state.journal.store.as_ref().map(|store| store.successor(&session_id)).transpose()?;
            let mut journal = successor.map(|store| Journal::new(store, 0)).unwrap_or_default();
            modes.iter().try_for_each(|mode| journal.append(mode))?;
            let mut machine = Machine::new(state.machine.policy.clone(), ids::seed(), state.family.call_ids(), modes)?;
            let proposal = state.machine.clear_queue()?;
            let cleared = state.commit(proposal)?;
            let resolved = state
                .machine
                .pending_calls()
                .into_iter()
                .map(|call| Event::ToolCallResolved { tool_call_id: call.tool_call_id });
            (machine.events, machine.watched) = (std::mem::take(&mut state.machine.events), state.machine.watched);
            machine.events.extend(resolved);
            state.session_id = session_id.into();
            state
                .handlers
                .entries(Hook::SessionStart)
                .for_each(|handler| handler.started.store(false, Ordering::Relaxed));
            let old = (std::mem::replace(&mut state.machine, machine), std::mem::replace(&mut state.journal, journal));
            Ok((cleared, old, std::mem::take(&mut state.recall), state.family.forget_children()))
        });
        restarted.map(|(cleared, ..)| cleared).inspect(|_| drop(self.leave_children(Duration::ZERO)))
    }

    /// Tells the `session_start` handlers that have not yet heard of this conversation.
    pub(super) async fn announce_start(&self, abort: &CancellationToken, origin: Option<Origin>) {
        for handler in self.handlers().entries(Hook::SessionStart) {
            if !abort.is_cancelled() && !handler.started.swap(true, Ordering::Relaxed) {
                self.notify_handler(Hook::SessionStart, handler.callback.clone(), abort, origin.clone()).await;
            }
        }
    }

    /// False if the handler was left behind.
    async fn notify_handler(
        &self,
        hook: Hook,
        handler: Arc<dyn Callback>,
        abort: &CancellationToken,
        origin: Option<Origin>,
    ) -> bool {
        let context = Context::new(self.serial(), abort.clone()).with_origin(origin);
        let answer = context.ask(&*handler, hook.event(json!({}))).await;
        if let Some(Err(error)) = &answer {
            self.report_handler(hook, error.clone());
        }
        answer.is_some()
    }

    pub(super) fn report_handler(&self, hook: Hook, error: String) {
        self.step(|state| state.machine.events.push(Event::ExtensionError { event: hook.name(), error }));
    }

    async fn shut_down(self) -> Closed {
        OptionFuture::from(self.read(|state| state.machine.settled())).await;
        let children_left = self.leave_children(self.0.abort_grace);
        let (unfinished_handlers, _) = tokio::join!(self.run_shutdown_handlers(), children_left);
        let ending = AbortSignal::default();
        ending.abort.cancel();
        self.catch_up(Backpressure::holds_results, &ending).await;

        let (subscribers, toolbox, flush, rest) = self.step(|state| {
            let flush = state.journal.flush(Reliance::Settlement);
            let kept = (
                std::mem::take(&mut state.handlers),
                std::mem::take(&mut state.recall),
                state.family.forget_children(),
                state.family.supervision.take(),
            );
            state.machine.watched = false;
            let rest = (kept, state.journal.store.take(), state.machine.origin.take());
            (std::mem::take(&mut state.subscribers), std::mem::take(&mut state.toolbox), flush, rest)
        });
        subscribers.flush();
        join_all(toolbox.sources.iter().map(|source| source.close())).await;
        // All of it has been written, and nobody is left to hear that it could not be flushed.
        OptionFuture::from(flush).await;
        drop((subscribers, toolbox, rest));
        Closed { unfinished_handlers }
    }

    /// They run side by side, so one that hangs does not cost the others their turn.
    async fn run_shutdown_handlers(&self) -> usize {
        let (start_time_up, time_up) = (CancellationToken::new(), CancellationToken::new());
        let handlers = async {
            let origin = self.read(|state| state.machine.origin.clone());
            self.announce_start(&start_time_up, origin.clone()).await;
            let handlers = self.handlers().of(Hook::SessionShutdown).into_iter();
            let ends = join_all(
                handlers.map(|handler| self.notify_handler(Hook::SessionShutdown, handler, &time_up, origin.clone())),
            );
            ends.await.into_iter().filter(|finished| !finished).count()
        };
        let clock = async {
            runtime::sleep(SHUTDOWN_TIME / 3).await;
            start_time_up.cancel();
            runtime::sleep(SHUTDOWN_TIME - SHUTDOWN_TIME / 3).await;
            time_up.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            unfinished = handlers => unfinished,
            never = clock => never,
        }
    }
}
