//! Rough sizes of messages and events, found without serializing them.

use serde_json::{Map, Value};

use super::{
    AssistantContent, AssistantMessageEvent, Content, Document, Event, Image, Message, QueueState, ToolOutput,
};

pub const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_IMAGE: usize = 1200;
/// Most of a PDF is fonts and pictures, of which the model is charged for little.
const BASE64_PER_DOCUMENT_BYTE: usize = 20;
/// The field names and punctuation of one record.
const ENVELOPE: usize = 100;

/// About what the model is charged for a message, when it sees at most `result_bytes` of a tool's text.
pub fn tokens(message: &Message, result_bytes: usize) -> u64 {
    let (text, images) = match message {
        Message::Assistant(reply) if !reply.is_complete() => (0, 0),
        Message::User(_) | Message::Custom(_) | Message::ToolResult(_) => {
            let blocks = message.content();
            let text: usize = blocks.iter().filter_map(Content::as_text).map(str::len).sum();
            let seen = if matches!(message, Message::ToolResult(_)) { text.min(result_bytes) } else { text };
            let documents = blocks.iter().map(|block| match block {
                Content::Document(document) if document.mime_type.starts_with("text/") => document.data.len() / 4 * 3,
                Content::Document(document) => document.data.len() / BASE64_PER_DOCUMENT_BYTE,
                _ => 0,
            });
            (seen + documents.sum::<usize>(), blocks.iter().filter(|block| matches!(block, Content::Image(_))).count())
        }
        _ => (message_bytes(message), 0),
    };
    (text.div_ceil(BYTES_PER_TOKEN) + images * TOKENS_PER_IMAGE) as u64
}

/// About the length of the event as JSON.
pub fn event_bytes(event: &Event) -> usize {
    let all = |messages: &[std::sync::Arc<Message>]| messages.iter().map(|one| ENVELOPE + message_bytes(one)).sum();
    ENVELOPE
        + match event {
            Event::MessageUpdate { assistant_message_event, .. } => update_bytes(assistant_message_event),
            Event::MessageStart { message } | Event::MessageEnd { message } => message_bytes(message),
            Event::TurnEnd { message, tool_results } => message_bytes(message) + all(tool_results),
            Event::AgentEnd { messages, .. } => all(messages),
            Event::Snapshot { messages, queue, .. } => all(messages) + queue_bytes(queue),
            Event::ToolExecutionStart { args, .. } => object_bytes(args),
            Event::ToolExecutionUpdate { args, partial_result, .. } => {
                object_bytes(args) + output_bytes(partial_result)
            }
            Event::ToolExecutionEnd { result, .. } => output_bytes(result),
            Event::QueueUpdate(queue) => queue_bytes(queue),
            _ => 0,
        }
}

pub fn attachment_bytes(images: &[Image], documents: &[Document]) -> usize {
    images.iter().map(|image| image.data.len()).chain(documents.iter().map(|document| document.data.len())).sum()
}

/// A tool's text as the model sees it: at most `limit` bytes, with a mark if there was more.
pub fn cut_result(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        let mark = format!("\n[Cut here: the whole result has {} bytes.]", text.len());
        text.truncate(text.floor_char_boundary(limit.saturating_sub(mark.len())));
        text += &mark;
    }
    text
}

pub fn value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 2,
        Value::Array(items) => items.iter().map(value_bytes).sum::<usize>() + 2,
        Value::Object(fields) => object_bytes(fields),
        _ => 4,
    }
}

fn object_bytes(fields: &Map<String, Value>) -> usize {
    fields.iter().map(|(name, value)| name.len() + 4 + value_bytes(value)).sum()
}

pub fn message_bytes(message: &Message) -> usize {
    match message {
        Message::Assistant(reply) => reply.content.iter().map(block_bytes).sum(),
        Message::CompactionSummary(summary) => summary.summary.len(),
        Message::BranchSummary(summary) => summary.summary.len(),
        Message::ToolResult(result) => content_bytes(&result.content) + result.details.as_ref().map_or(0, value_bytes),
        _ => content_bytes(message.content()),
    }
}

fn block_bytes(block: &AssistantContent) -> usize {
    match block {
        AssistantContent::Text { text } | AssistantContent::Thinking { thinking: text, .. } => text.len(),
        AssistantContent::ToolCall(call) => call.name.len() + object_bytes(&call.arguments),
    }
}

fn content_bytes(blocks: &[Content]) -> usize {
    blocks.iter().filter_map(|block| block.as_text().or(block.data())).map(str::len).sum()
}

fn output_bytes(output: &ToolOutput) -> usize {
    content_bytes(&output.content) + output.details.as_ref().map_or(0, value_bytes)
}

fn queue_bytes(queue: &QueueState) -> usize {
    let lists = [&queue.steering, &queue.follow_up, &queue.steering_ids, &queue.follow_up_ids];
    lists.into_iter().flatten().map(|text| text.len() + 3).sum()
}

fn update_bytes(update: &AssistantMessageEvent) -> usize {
    use AssistantMessageEvent::*;
    match update {
        TextDelta { delta, .. } | ThinkingDelta { delta, .. } | ToolcallDelta { delta, .. } => delta.len(),
        TextEnd { content, .. } | ThinkingEnd { content, .. } => content.len(),
        ToolcallEnd { tool_call, .. } => block_bytes(tool_call),
        TextStart { .. } | ThinkingStart { .. } | ToolcallStart { .. } => 0,
    }
}
