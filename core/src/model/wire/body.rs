//! A session's request body. Each request extends the one before it, so that a message is serialized once.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::schema_texts::schema_text;
use super::{Context, Dialect, arrange};
use crate::model::repair::{Repairs, SchemaForm};
use crate::model::target::Target;
use crate::model::{Request, ToolSpec};
use crate::runtime;
use crate::vocabulary::{AssistantMessage, Content, Message, size};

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

    pub fn schema(&mut self, tool: &Arc<ToolSpec>, form: SchemaForm) -> &mut Self {
        self.raw(&schema_text(tool, form))
    }

    /// Starts the next item of a list.
    pub fn item(&mut self, text: &str) -> &mut Self {
        if self.0.last() != Some(&b'[') {
            self.0.push(b',');
        }
        self.raw(text)
    }
}

/// An object of those fields that have a value.
pub(in crate::model) fn fields<const N: usize>(fields: [(&str, Option<Value>); N]) -> Map<String, Value> {
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

pub(super) struct Body {
    repairs: Arc<Repairs>,
    system_prompt: Arc<str>,
    tools: Arc<[Arc<ToolSpec>]>,
    signature_scope: String,
    /// Holding them keeps their addresses from being reused.
    messages: Vec<Arc<Message>>,
    bytes: Bytes,
    /// Where the opening ends, and then each reply and each group of inputs. Cache marks do not count.
    ends: Vec<End>,
    /// Where cache marks were inserted, last first, and the length of one.
    marks: Vec<usize>,
    mark_length: usize,
}

#[derive(Clone, Copy)]
struct End {
    messages: usize,
    bytes: usize,
    of_inputs: bool,
}

impl Body {
    /// `earlier` is a body for the same target.
    pub fn write<D: Dialect>(
        earlier: Option<Box<Self>>,
        target: &Target,
        request: &Request,
        repairs: &Arc<Repairs>,
    ) -> Box<Self> {
        let earlier = earlier.filter(|body| body.opens(request, repairs));
        let mut body = earlier.unwrap_or_else(|| Self::open::<D>(target, request, repairs));
        let mut json = body.rewind(request);
        let context = Context { target, request, repairs, signature_scope: &body.signature_scope };

        let added = &request.messages[body.messages.len()..];
        let added_bytes = added.iter().map(|message| size::message_bytes(message)).sum();
        // Room for escapes too, since growing would copy all that is there.
        json.0.reserve(added_bytes + added_bytes / 8);
        runtime::weighing(added_bytes, || {
            for group in added.chunk_by(|one, next| is_input(one) && is_input(next)) {
                write_group::<D>(&mut json, group, body.messages.last().map(|last| &**last), &context);
                body.messages.extend_from_slice(group);
                body.ends.push(End {
                    messages: body.messages.len(),
                    bytes: json.0.len(),
                    of_inputs: is_input(&group[0]),
                });
            }
        });
        if let Some(text) = D::cache_mark(&context) {
            // The earlier mark is where the last request ended, which a large batch puts out of the later one's reach.
            for end in body.ends.iter().rev().filter(|end| end.of_inputs).take(2) {
                let at = end.bytes - "}]}".len();
                json.0.splice(at..at, text.bytes());
                body.marks.push(at);
            }
            body.mark_length = text.len();
        }

        let mut settings = D::settings(&context);
        repairs.dropped_fields.iter().for_each(|name| remove(&mut settings, name));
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

    fn open<D: Dialect>(target: &Target, request: &Request, repairs: &Arc<Repairs>) -> Box<Self> {
        let signature_scope = D::signature_scope(target, request);
        let context = Context { target, request, repairs, signature_scope: &signature_scope };
        let mut json = Json(Vec::new());
        D::open(&mut json, &context);
        if !repairs.quirks.system_role && !request.system_prompt.trim().is_empty() {
            D::inputs(&mut json, &[arrange::user(vec![Content::text(&*request.system_prompt)])], None, &context);
            D::assistant(&mut json, &arrange::reply("Understood."), &context);
        }
        Box::new(Self {
            repairs: repairs.clone(),
            system_prompt: request.system_prompt.clone(),
            tools: request.tools.clone(),
            signature_scope,
            messages: Vec::new(),
            ends: vec![End { messages: 0, bytes: json.0.len(), of_inputs: false }],
            bytes: json.0.into(),
            marks: Vec::new(),
            mark_length: 0,
        })
    }

    /// Whether the request has the same opening and signature scope.
    fn opens(&self, request: &Request, repairs: &Arc<Repairs>) -> bool {
        Arc::ptr_eq(&self.repairs, repairs)
            && (Arc::ptr_eq(&self.tools, &request.tools) || self.tools == request.tools)
            && (Arc::ptr_eq(&self.system_prompt, &request.system_prompt) || self.system_prompt == request.system_prompt)
            && self.messages.first().zip(request.messages.first()).is_some_and(|(old, new)| Arc::ptr_eq(old, new))
    }

    /// Goes back to the end of the last group that the request still has, unchanged and not extended.
    fn rewind(&mut self, request: &Request) -> Json {
        // No copy is made once the connection has let go of the last request.
        let mut bytes = Vec::from(std::mem::take(&mut self.bytes));
        for at in self.marks.drain(..).rev() {
            bytes.drain(at..at + self.mark_length);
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

/// Writes one reply, or all the inputs between two.
fn write_group<D: Dialect>(json: &mut Json, group: &[Arc<Message>], before: Option<&Message>, context: &Context) {
    let last_reply: Option<&AssistantMessage> = before.and_then(Message::as_assistant);
    if let Some(reply) = group[0].as_assistant() {
        let alternates = context.repairs.quirks.alternates;
        if before.map_or(alternates || D::STARTS_WITH_USER, |_| alternates && last_reply.is_some()) {
            D::inputs(json, &[arrange::user(vec![Content::text("(Go on.)")])], None, context);
        }
        return D::assistant(json, reply, context);
    }
    for part in arrange::inputs::<D>(group, context).chunk_by(|one, next| is_input(one) && is_input(next)) {
        match part[0].as_assistant() {
            Some(reply) => D::assistant(json, reply, context),
            None => D::inputs(json, part, last_reply, context),
        }
    }
}

fn is_input(message: &Message) -> bool {
    message.as_assistant().is_none()
}

/// Removes the field of that name at any depth.
fn remove(fields: &mut Map<String, Value>, name: &str) {
    fields.shift_remove(name);
    fields.values_mut().filter_map(Value::as_object_mut).for_each(|inner| remove(inner, name));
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
