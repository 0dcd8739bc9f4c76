//! Lets the `before_request` and `context` handlers shape one request.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Driver;
use crate::callback::{ABORTED, Callback};
use crate::machine::valid_request;
use crate::model::{Memo, Model, ModelSpec, Request, ToolChoice, shrink_memo};
use crate::session::hooks::{
    BeforeRequestAnswer, BeforeRequestEvent, ContextAnswer, ContextEvent, Hook, read_strict_answer,
};
use crate::tool::ToolSet;
use crate::vocabulary::{Content, Error, ErrorCode, Message, Result, json};

/// How many models a session remembers anything of.
const RECALLED: usize = 4;

/// What keeps one request like the last, so that a model need not write it anew and a provider's cache holds.
#[derive(Default)]
pub(in crate::session) struct Recall {
    memos: Vec<(Arc<dyn Model>, Memo)>,
    /// The models that handlers chose, each with the answer that named it.
    chosen: Vec<(Value, Arc<dyn Model>)>,
    system_prompt: Arc<str>,
}

impl Recall {
    pub fn take_memo(&mut self, model: &Arc<dyn Model>) -> Memo {
        self.memos.iter_mut().find(|(owner, _)| Arc::ptr_eq(owner, model)).and_then(|(_, memo)| memo.take())
    }

    /// For when the session goes idle.
    pub fn shrink(&self) {
        self.memos.iter().for_each(|(_, memo)| shrink_memo(memo));
    }

    /// Gives what it has no more room for, for the caller to drop outside the lock.
    pub fn keep_memo(&mut self, model: Arc<dyn Model>, memo: Memo) -> Option<(Arc<dyn Model>, Memo)> {
        let old = self.memos.iter().position(|(owner, _)| Arc::ptr_eq(owner, &model));
        let old = old.or((self.memos.len() == RECALLED).then_some(0)).map(|at| self.memos.remove(at));
        self.memos.reserve_exact(1);
        self.memos.push((model, memo));
        old
    }
}

impl Driver<'_> {
    pub(super) async fn shape(
        &self,
        turn: u32,
        messages: Arc<Vec<Arc<Message>>>,
        cut: &CancellationToken,
    ) -> Result<(Arc<dyn Model>, Request)> {
        let (mut model, mut request) = self.plain_request(messages);
        let (handlers, mut only) = (self.session.handlers(), None);
        for handler in handlers.of(Hook::BeforeRequest) {
            let event = self.session.read(|state| BeforeRequestEvent {
                turn,
                system_prompt: request.system_prompt.to_string(),
                tools: only
                    .clone()
                    .unwrap_or_else(|| state.toolbox.tools.iter().map(|tool| tool.spec.name.clone()).collect()),
                model: model.info().clone(),
                usage: state.machine.ledger.usage,
            });
            let failed = failure(Hook::BeforeRequest);
            let mut answer =
                self.ask_handler(&handler, Hook::BeforeRequest.event(&event), cut).await.map_err(&failed)?;
            // An answer may be the event itself, with some fields changed.
            answer
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|name, _| !["type", "turn", "usage"].contains(&&**name)));
            let BeforeRequestAnswer { system_prompt, tools, tool_choice, model: named, thinking_level } =
                read_strict_answer(answer).map_err(&failed)?;
            if let Some(unknown) = tools.iter().flatten().find(|name| !event.tools.contains(name)) {
                return Err(failed(format!("tools: {unknown:.100} is not among the tools that it was told of")));
            }
            only = tools.or(only);
            request.system_prompt = system_prompt
                .map_or(request.system_prompt.clone(), |text| self.same_prompt(text, &request.system_prompt));
            request.tool_choice = tool_choice.unwrap_or(request.tool_choice);
            request.thinking_level = thinking_level.unwrap_or(request.thinking_level);
            if let Some(named) =
                named.filter(|named| *named != json::to_value(&event.model) && *named != event.model.name())
            {
                model = self.chosen_model(named, &*handler).map_err(|error| failed(format!("model: {error}")))?;
                self.session.read(|state| state.check_prices(&model))?;
            }
        }
        let tools = self.offer_tools(only.as_deref())?;
        check_choice(&request.tool_choice, &tools).map_err(failure(Hook::BeforeRequest))?;
        request.tools = tools.specs().clone();
        for handler in handlers.of(Hook::Context) {
            request.messages =
                self.edit_context(&handler, request.messages, cut).await.map_err(failure(Hook::Context))?;
        }
        Ok((model, request))
    }

    pub(super) fn offer_tools(&self, only: Option<&[String]>) -> Result<Arc<ToolSet>> {
        let state = &mut *self.session.0.state.lock();
        let stops_calls_of = state.machine.ledger.calls.ever_detached.then(|| self.session.downgrade());
        let earlier = state.toolbox.offer(only, state.machine.expected_output(), stops_calls_of)?;
        // It may hold the last reference to a tool that was removed, whose destructor is the program's code.
        if Arc::strong_count(&earlier) == 1 {
            crate::runtime::spawn(async move { drop(earlier) });
        }
        Ok(state.toolbox.offered.clone())
    }

    async fn ask_handler(
        &self,
        handler: &Arc<dyn Callback>,
        event: Value,
        cut: &CancellationToken,
    ) -> Result<Value, String> {
        self.catch_up_before(&**handler).await;
        self.ask(handler, event, cut).await.ok_or(ABORTED)?.map_err(|why| self.redact(why))
    }

    fn same_prompt(&self, text: String, current: &Arc<str>) -> Arc<str> {
        let recall = &mut self.session.0.state.lock().recall;
        if **current != text && *recall.system_prompt != text {
            recall.system_prompt = text.as_str().into();
        }
        if **current == text { current.clone() } else { recall.system_prompt.clone() }
    }

    /// A name within the session's own provider keeps that endpoint and its key, which may be a tenant's.
    fn chosen_model(&self, named: Value, handler: &dyn Callback) -> Result<Arc<dyn Model>> {
        let (known, own) = self.session.read(|state| {
            let known = state.recall.chosen.iter().find(|(answer, _)| *answer == named).map(|(_, model)| model);
            (
                known.or(state.models.iter().find(|model| named == model.info().name())).cloned(),
                state.model_spec().clone(),
            )
        });
        if let Some(model) = known {
            return Ok(model);
        }
        let spec = match named.as_str().and_then(|name| name.split_once('/')) {
            Some((provider, id)) => own.switched(provider, id),
            None => own.beside(match handler.read_model(&named).transpose()?.and_then(|spec| spec.downcast().ok()) {
                Some(spec) => *spec,
                None => json::convert(named.clone(), ErrorCode::InvalidOptions)?,
            }),
        };
        let model = ModelSpec::resolve(Some(&spec))?;
        let mut state = self.session.0.state.lock();
        state.recall.chosen.push((named, model.clone()));
        let forgotten = (state.recall.chosen.len() > RECALLED).then(|| state.recall.chosen.remove(0));
        drop(state);
        drop(forgotten);
        Ok(model)
    }

    async fn edit_context(
        &self,
        handler: &Arc<dyn Callback>,
        messages: Arc<Vec<Arc<Message>>>,
        cut: &CancellationToken,
    ) -> Result<Arc<Vec<Arc<Message>>>, String> {
        let event = Hook::Context.event(ContextEvent { messages: messages.to_vec() });
        let mut answer = self.ask_handler(handler, event, cut).await?;
        answer.as_object_mut().map(|fields| fields.shift_remove("type"));
        let ContextAnswer { messages: Some(mut chosen) } = read_strict_answer(answer)? else { return Ok(messages) };
        if chosen == *messages {
            return Ok(messages);
        }
        // A message that did not change stays the same allocation, which the model has already written.
        let by_id: HashMap<_, _> = messages.iter().filter_map(|message| Some((message.id()?, message))).collect();
        for (at, message) in chosen.iter_mut().enumerate() {
            match message.id().and_then(|id| by_id.get(id).copied()).or(messages.get(at)).filter(|old| *old == message)
            {
                Some(old) => *message = old.clone(),
                None => Content::check_attachments(message.content())?,
            }
        }
        Ok(valid_request(&chosen, self.session.limits().tool_result_bytes))
    }
}

fn failure(hook: Hook) -> impl Fn(String) -> Error {
    move |why| Error::new(ErrorCode::HandlerFailed, format!("a {} handler failed: {why}", hook.name()))
}

fn check_choice(choice: &ToolChoice, tools: &ToolSet) -> Result<(), String> {
    match choice {
        ToolChoice::Name(name) if tools.get(name).is_none() => {
            Err(format!("toolChoice: no tool named {name:.100} is offered"))
        }
        ToolChoice::Required if tools.iter().next().is_none() => {
            Err("toolChoice is required, and no tool is offered".into())
        }
        _ => Ok(()),
    }
}
