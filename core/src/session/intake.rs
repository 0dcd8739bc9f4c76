//! What text passes before it is admitted: commands, input handlers, then skills and templates.

use std::cell::Cell;
use std::sync::Arc;

use futures_util::FutureExt;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::hooks::{Hook, InputAction, InputEvent, read_answer};
use crate::callback::{Answer, Callback, Context};
use crate::machine::{Admitted, Route};
use crate::vocabulary::{Content, Document, Error, ErrorCode, Image, Input, Result};

/// What the commands, the input handlers and the expansions have made of a text.
pub(crate) struct Screened(Result<Option<Input>>);

thread_local!(static SCREENED: Cell<Option<Screened>> = const { Cell::new(None) });

impl Screened {
    /// Runs the operation that brought the text, which then passes none of them again.
    pub fn apply<T>(screened: Option<Self>, operation: impl FnOnce() -> T) -> T {
        SCREENED.set(screened);
        let result = operation();
        SCREENED.set(None);
        result
    }
}

impl Session {
    /// Passes text through the input handlers and the expansions, and waits for handlers that live on another thread.
    ///
    /// This is the way in for text that does not come from the user, such as a model's: it never runs a command.
    /// `None` means that a handler took it. The result is `verbatim`, ready for `prompt` or `steer`.
    pub async fn screen(&self, input: impl Into<Input>) -> Result<Option<Input>> {
        let context = || Context::new(0, CancellationToken::new()).with_origin(self.origin());
        let ask = |handler: &Arc<dyn Callback>, event| handler.call(event, context());
        self.pass_handlers(input.into(), ask).await
    }

    pub(super) fn take_in(&self, input: Input, route: Route) -> Result<Admitted> {
        if let Some(first_answer) = self.read(|state| state.machine.precheck(&input))? {
            return Ok(first_answer);
        }
        let (images, documents) = (input.images.iter().map(Image::check), input.documents.iter().map(Document::check));
        images.chain(documents).collect::<Result<(), _>>().map_err(|why| Error::new(ErrorCode::InvalidInput, why))?;
        let (id, origin) = (input.message_id.clone(), input.origin.clone().or_else(|| self.origin()));
        match self.screen_here(input, matches!(route, Route::Prompt { .. }))? {
            Some(input) => self.act(|state| state.machine.admit(Input { origin, ..input }, route)),
            None => self.act(|state| Ok(state.machine.handled(id.as_deref()))),
        }
    }

    /// Runs on the caller's thread with no lock held, so a handler may call back into the session.
    pub(super) fn screen_here(&self, input: Input, runs_commands: bool) -> Result<Option<Input>> {
        if let Some(Screened(screened)) = SCREENED.take() {
            return screened;
        }
        let screened =
            self.pass_all(input, runs_commands, |handler, event| std::future::ready(handler.call_here(event)));
        screened.now_or_never().expect("each handler has answered by the time its future is made")
    }

    /// For a user's text that did not come from a call of the host, so that its functions cannot run in that call.
    pub(crate) async fn screen_ahead(&self, input: Input, runs_commands: bool) -> Screened {
        let is_new = self.read(|state| state.machine.precheck(&input)).is_ok_and(|first_answer| first_answer.is_none());
        let ask = |handler: &Arc<dyn Callback>, event| handler.call(event, Context::new(0, CancellationToken::new()));
        Screened(if is_new { self.pass_all(input, runs_commands, ask).await } else { Ok(Some(input)) })
    }

    async fn pass_all<F: Future<Output = Answer>>(
        &self,
        input: Input,
        runs_commands: bool,
        ask: impl Fn(&Arc<dyn Callback>, Value) -> F,
    ) -> Result<Option<Input>> {
        if let Some(line) = input.text.strip_prefix('/').filter(|_| !input.verbatim) {
            let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            if let Some(command) = self.handlers().command(name) {
                if !runs_commands {
                    let why = format!("/{name} is a command and cannot be queued; send it with prompt or submit");
                    return Err(Error::new(ErrorCode::InvalidInput, why));
                }
                let failed = |why| Error::new(ErrorCode::HandlerFailed, format!("the command /{name} failed: {why}"));
                return ask(&command, arguments.trim().into()).await.map(|_| None).map_err(failed);
            }
        }
        self.pass_handlers(input, ask).await
    }

    async fn pass_handlers<F: Future<Output = Answer>>(
        &self,
        mut input: Input,
        ask: impl Fn(&Arc<dyn Callback>, Value) -> F,
    ) -> Result<Option<Input>> {
        if input.verbatim {
            return Ok(Some(input));
        }
        for handler in self.handlers().of(Hook::Input) {
            let images = input.images.iter().cloned().map(Content::Image).collect();
            let documents = input.documents.iter().cloned().map(Content::Document).collect();
            let answer =
                ask(&handler, Hook::Input.event(InputEvent { text: input.text.clone(), images, documents })).await;
            let failed = |why| Error::new(ErrorCode::HandlerFailed, format!("an input handler failed: {why}"));
            match read_answer(answer).map_err(failed)? {
                Some(InputAction::Handled) => return Ok(None),
                Some(InputAction::Transform { text }) => input.text = text,
                Some(InputAction::Continue) | None => {}
            }
        }
        let max_bytes = self.read(|state| state.machine.policy.limits.message_bytes);
        let text = self.0.resources.expand(&input.text, max_bytes)?.unwrap_or(input.text);
        Ok(Some(Input { text, verbatim: true, ..input }))
    }
}
