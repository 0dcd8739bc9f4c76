//! A session's request body. Each request extends the one before it, so that a message is serialized once.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Dialect;
use crate::model::target::Target;
use crate::model::{Request, ToolSpec};
use crate::vocabulary::{AssistantMessage, Content, Image, Message};

pub(in crate::model) struct Context<'a> {
    pub target: &'a Target,
    pub request: &'a Request,
    pub signature_scope: &'a str,
}

impl Context<'_> {
    /// Whether this model wrote the reply, and so can read its thinking.
    pub fn wrote(&self, reply: &AssistantMessage) -> bool {
        reply.api == self.target.info.api && reply.model == self.target.info.id
    }
}

/// The texts and images that the model is shown. Providers refuse blank text.
pub(in crate::model) fn visible<'a>(content: &'a [Content], target: &Target) -> (Vec<&'a str>, Vec<&'a Image>) {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in content {
        match block {
            Content::Text { text } if text.trim().is_empty() => {}
            Content::Text { text } => texts.push(text.as_str()),
            Content::Image(image) if target.images => images.push(image),
            Content::Image(_) => texts.push("(An image was left out: this model reads only text.)"),
            Content::Document(_) => texts.push("(A document was left out: this model cannot read it.)"),
        }
    }
    (texts, images)
}

/// JSON text under construction.
pub(in crate::model) struct Json(Vec<u8>);

impl Json {
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub fn value(&mut self, value: &(impl Serialize + ?Sized)) -> &mut Self {
        serde_json::to_writer(&mut self.0, value).expect("our types have only string keys");
        self
    }

    /// Starts the next item of a list.
    pub fn item(&mut self, text: &str) -> &mut Self {
        if self.0.last() != Some(&b'[') {
            self.0.push(b',');
        }
        self.raw(text)
    }
}

pub(super) struct Body {
    target: Arc<Target>,
    system_prompt: Arc<str>,
    tools: Arc<[ToolSpec]>,
    signature_scope: String,
    /// Holding them keeps their addresses from being reused.
    messages: Vec<Arc<Message>>,
    bytes: Bytes,
    /// Where the opening ends, and then each reply and each group of inputs. Cache marks do not count.
    ends: Vec<End>,
    /// Where cache marks were inserted, last first.
    marks: Vec<usize>,
}

#[derive(Clone, Copy)]
struct End {
    messages: usize,
    bytes: usize,
    of_inputs: bool,
}

impl Body {
    pub fn write<D: Dialect>(earlier: Option<Box<Self>>, target: &Arc<Target>, request: &Request) -> Box<Self> {
        let mut body =
            earlier.filter(|body| body.opens(target, request)).unwrap_or_else(|| Self::open::<D>(target, request));
        let mark = D::cache_mark(target);
        let mut json = body.rewind(request, mark.map_or(0, |(text, _)| text.len()));
        let context = Context { target, request, signature_scope: &body.signature_scope };

        let added = &request.messages[body.messages.len()..];
        for group in added.chunk_by(|one, next| is_input(one) && is_input(next)) {
            match group[0].as_assistant() {
                Some(reply) => D::assistant(&mut json, reply, &context),
                None => D::inputs(&mut json, group, &context),
            }
            body.messages.extend_from_slice(group);
            body.ends.push(End { messages: body.messages.len(), bytes: json.0.len(), of_inputs: is_input(&group[0]) });
        }
        if let Some((text, from_end)) = mark {
            // The earlier mark is where the last request ended, which a large batch puts out of the later one's reach.
            for end in body.ends.iter().rev().filter(|end| end.of_inputs).take(2) {
                let at = end.bytes - from_end;
                json.0.splice(at..at, text.bytes());
                body.marks.push(at);
            }
        }

        let mut settings = D::settings(&context);
        merge(&mut settings, &target.extra_body);
        json.raw("]");
        for (name, value) in &settings {
            json.raw(",").value(name).raw(":").value(value);
        }
        json.raw("}");
        body.bytes = json.0.into();
        body
    }

    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub fn signature_scope(&self) -> &str {
        &self.signature_scope
    }

    fn open<D: Dialect>(target: &Arc<Target>, request: &Request) -> Box<Self> {
        let signature_scope = D::signature_scope(target, request);
        let mut json = Json(Vec::new());
        D::open(&mut json, &Context { target, request, signature_scope: &signature_scope });
        Box::new(Self {
            target: target.clone(),
            system_prompt: request.system_prompt.clone(),
            tools: request.tools.clone(),
            signature_scope,
            messages: Vec::new(),
            ends: vec![End { messages: 0, bytes: json.0.len(), of_inputs: false }],
            bytes: json.0.into(),
            marks: Vec::new(),
        })
    }

    /// Whether the request has the same opening and signature scope.
    fn opens(&self, target: &Arc<Target>, request: &Request) -> bool {
        Arc::ptr_eq(&self.target, target)
            && Arc::ptr_eq(&self.tools, &request.tools)
            && (Arc::ptr_eq(&self.system_prompt, &request.system_prompt) || self.system_prompt == request.system_prompt)
            && self.messages.first().zip(request.messages.first()).is_some_and(|(old, new)| Arc::ptr_eq(old, new))
    }

    /// Goes back to the end of the last group that the request still has, unchanged and not extended.
    fn rewind(&mut self, request: &Request, mark_length: usize) -> Json {
        // No copy is made once the connection has let go of the last request.
        let mut bytes = Vec::from(std::mem::take(&mut self.bytes));
        for at in self.marks.drain(..).rev() {
            bytes.drain(at..at + mark_length);
        }
        let same =
            self.messages.iter().zip(request.messages.iter()).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
        let stale = |end: &mut End| {
            end.messages > same
                || end.of_inputs && request.messages.get(end.messages).is_some_and(|next| is_input(next))
        };
        while self.ends.pop_if(stale).is_some() {}
        let end = self.ends.last().expect("the opening is never stale");
        self.messages.truncate(end.messages);
        bytes.truncate(end.bytes);
        Json(bytes)
    }
}

fn is_input(message: &Message) -> bool {
    message.as_assistant().is_none()
}

/// Objects merge, a null removes, and anything else replaces.
fn merge(fields: &mut Map<String, Value>, changes: &Map<String, Value>) {
    for (name, change) in changes {
        match (fields.get_mut(name), change) {
            (Some(Value::Object(inner)), Value::Object(changes)) => merge(inner, changes),
            (_, Value::Null) => drop(fields.shift_remove(name)),
            _ => drop(fields.insert(name.clone(), change.clone())),
        }
    }
}
