//! Repairs for a model of the program's own, which may pass on a provider's refusal. The wire format is its affair, so
//! only attachments, signatures and schemas change.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};

use super::{Refusal, Repairs, Replies, Route, ask, fingerprint};
use crate::model::quirks::{COMPATIBLE, Quirks};
use crate::model::{Deltas, Failure, Memo, Model, ModelInfo, Request, ToolSpec};
use crate::vocabulary::{AssistantContent, AssistantMessage, Content, Message, json};

pub(in crate::model) struct Repaired(Arc<Arc<dyn Model>>);

impl Repaired {
    pub fn new(model: Arc<dyn Model>) -> Self {
        Self(Arc::new(model))
    }
}

impl Model for Repaired {
    fn info(&self) -> &ModelInfo {
        self.0.info()
    }

    fn redact(&self, text: String) -> String {
        self.0.redact(text)
    }

    fn has_prices(&self) -> bool {
        self.0.has_prices()
    }

    fn stream(&self, request: &Request, memo: &mut Memo) -> Deltas {
        ask(&self.0, request, memo)
    }
}

impl Route for Arc<dyn Model> {
    type Cache = Memo;
    type Prepared = Request;

    fn quirks(&self) -> Quirks {
        COMPATIBLE
    }

    fn prepare(&self, request: &Request, repairs: &Arc<Repairs>, _: &mut Memo) -> Request {
        let mut request = request.clone();
        if !repairs.left_out.is_empty() || !repairs.stale_signatures.is_empty() {
            request.messages = Arc::new(request.messages.iter().map(|message| repaired(message, repairs)).collect());
        }
        if repairs.quirks.flat_schemas || repairs.quirks.complete_schemas {
            let plainer = |tool: &Arc<ToolSpec>| {
                Arc::new(ToolSpec { parameters: repairs.schema_form().of(tool).into_owned(), ..ToolSpec::clone(tool) })
            };
            request.tools = request.tools.iter().map(plainer).collect();
        }
        request
    }

    fn fingerprint(request: &Request) -> u64 {
        fingerprint(json::to_value(request).to_string())
    }

    fn send(&self, request: &Request, _: &Request, memo: &mut Memo) -> Replies {
        let refusal = |failure: Failure| {
            let wording = failure.error.message.to_lowercase();
            Refusal::new(failure, None, &wording)
        };
        self.stream(request, memo).map_err(refusal).boxed()
    }
}

fn repaired(message: &Arc<Message>, repairs: &Repairs) -> Arc<Message> {
    let mut copy = message.clone();
    for (at, block) in message.content().iter().enumerate() {
        let Some(note) = repairs.note_for(message, block) else { continue };
        match Arc::make_mut(&mut copy) {
            Message::User(user) => user.content[at] = Content::text(note),
            Message::ToolResult(result) => result.content[at] = Content::text(note),
            _ => {}
        }
    }
    if message.as_assistant().is_some_and(|reply| super::signatures(reply).any(|signature| repairs.is_stale(signature)))
        && let Message::Assistant(reply) = Arc::make_mut(&mut copy)
    {
        unsign(reply);
    }
    copy
}

fn unsign(reply: &mut AssistantMessage) {
    reply.text_signatures.clear();
    reply.content.retain_mut(|block| {
        if let AssistantContent::ToolCall(call) = block {
            call.thought_signature = None;
        }
        !matches!(block, AssistantContent::Thinking { .. })
    });
}
