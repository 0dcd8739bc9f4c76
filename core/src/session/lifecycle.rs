//! The start and the end of a conversation.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::hooks::Hook;
use super::{Done, Pace, Session};
use crate::callback::{Callback, Context};
use crate::machine::Signal;
use crate::runtime;
use crate::vocabulary::{Cleared, Error, ErrorCode, Event, Result};

const SHUTDOWN_TIME: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Closed {
    /// How many `session_shutdown` handlers were still running when their time was up.
    pub unfinished_handlers: usize,
}

impl Session {
    /// Aborts with `keep`, gives the `session_shutdown` handlers 3 s in all, and releases everything. Twice is fine.
    pub fn close(&self) -> Done<Closed> {
        let closing = self.step(|state| {
            state.machine.close();
            let start = || runtime::spawn(self.clone().shut_down()).map(Result::unwrap_or_default).boxed().shared();
            state.closing.get_or_insert_with(start).clone()
        });
        if self.is_waiting_for_caller() { Done::now(Closed::default()) } else { Done::new(closing) }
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
        self.step(|state| {
            let cleared = state.machine.restart(&session_id)?;
            state.session_id = session_id.into();
            state
                .handlers
                .entries(Hook::SessionStart)
                .for_each(|handler| handler.started.store(false, Ordering::Relaxed));
            Ok(cleared)
        })
    }

    /// Tells the `session_start` handlers that have not yet heard of this conversation.
    pub(super) async fn announce_start(&self, abort: &CancellationToken) {
        for handler in self.handlers().entries(Hook::SessionStart) {
            if !abort.is_cancelled() && !handler.started.swap(true, Ordering::Relaxed) {
                self.notify_handler(Hook::SessionStart, handler.callback.clone(), abort).await;
            }
        }
    }

    /// False if the handler was left behind.
    async fn notify_handler(&self, hook: Hook, handler: Arc<dyn Callback>, abort: &CancellationToken) -> bool {
        let answer = self.ask(&handler, hook.event(json!({})), abort).await;
        if let Some(Err(error)) = &answer {
            self.report_handler(hook, error.clone());
        }
        answer.is_some()
    }

    /// `None` if the abort came first. The handler is then told so, and left behind.
    pub(super) async fn ask(
        &self,
        handler: &Arc<dyn Callback>,
        event: Value,
        abort: &CancellationToken,
    ) -> Option<crate::callback::Answer> {
        if abort.is_cancelled() {
            return None;
        }
        let call = handler.call(event, Context::new(self.serial(), abort.clone()));
        abort.run_until_cancelled(call).await.filter(|_| !abort.is_cancelled())
    }

    pub(super) fn report_handler(&self, hook: Hook, error: String) {
        self.step(|state| state.machine.events.push(Event::ExtensionError { event: hook.name(), error }));
    }

    async fn shut_down(self) -> Closed {
        OptionFuture::from(self.read(|state| state.machine.settled())).await;
        let unfinished_handlers = self.run_shutdown_handlers().await;
        let ending = Signal::default();
        ending.abort.cancel();
        self.catch_up(Pace::holds_results, &ending).await;

        let (taps, sources, mut store, rest) = self.step(|state| {
            let rest = (std::mem::take(&mut state.tools), std::mem::take(&mut state.handlers), state.memo.take());
            state.machine.watched = false;
            (std::mem::take(&mut state.taps), std::mem::take(&mut state.sources), state.machine.store.take(), rest)
        });
        taps.flush();
        join_all(sources.iter().map(|source| source.close())).await;
        if let Some(sync) = store.as_mut().and_then(|store| store.sync_job()) {
            // All of it has been written, and nobody is left to hear that it could not be synced.
            let _ = tokio::task::spawn_blocking(sync).await;
        }
        drop((taps, store, rest));
        Closed { unfinished_handlers }
    }

    /// They run side by side, so one that hangs does not cost the others their turn.
    async fn run_shutdown_handlers(&self) -> usize {
        let (start_time_up, time_up) = (CancellationToken::new(), CancellationToken::new());
        let handlers = async {
            self.announce_start(&start_time_up).await;
            let handlers = self.handlers().of(Hook::SessionShutdown).into_iter();
            let ends = join_all(handlers.map(|handler| self.notify_handler(Hook::SessionShutdown, handler, &time_up)));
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
