//! Puts tool results and user messages in a form that the model can read and that its server accepts.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Context, Dialect};
use crate::model::repair::{described, note};
use crate::vocabulary::{AssistantContent, AssistantMessage, Content, Document, Image, Message, UserMessage};

pub(in crate::model) const PDF: &str = "application/pdf";
/// Beside `text/*`, the ends of the types that are text.
const TEXT_TYPES: [&str; 8] = ["json", "jsonl", "/xml", "+xml", "yaml", "toml", "/sql", "javascript"];

/// The blocks that a dialect writes. Providers refuse blank text.
#[derive(Default)]
pub(in crate::model) struct Visible<'a> {
    pub texts: Vec<&'a str>,
    pub images: Vec<&'a Image>,
    pub documents: Vec<&'a Document>,
}

impl<'a> Visible<'a> {
    pub fn of(message: &'a Message) -> Self {
        let mut visible = Self::default();
        for block in message.content() {
            match block {
                Content::Text { text } if text.trim().is_empty() => {}
                Content::Text { text } => visible.texts.push(text),
                Content::Image(image) => visible.images.push(image),
                Content::Document(document) => visible.documents.push(document),
            }
        }
        visible
    }

    pub fn has_attachments(&self) -> bool {
        !self.images.is_empty() || !self.documents.is_empty()
    }

    /// All the text in one piece, which is never empty.
    pub fn text(&self) -> Cow<'a, str> {
        match self.texts[..] {
            [] => "(No text.)".into(),
            [text] => text.into(),
            _ => self.texts.join("\n").into(),
        }
    }
}

/// The inputs between two replies. They may gain a short reply of their own, but they always end in an input.
pub(super) fn inputs<'a, D: Dialect>(group: &'a [Arc<Message>], context: &Context) -> Cow<'a, [Arc<Message>]> {
    let quirks = &context.repairs.quirks;
    let is_plain = group.iter().flat_map(|message| message.content()).all(|block| block.as_text().is_some());
    if is_plain && (group.len() == 1 || !quirks.alternates && !quirks.answers_results) {
        return group.into();
    }
    let (mut arranged, mut lifted, mut said) = (Vec::new(), Vec::new(), Vec::new());
    for message in group {
        let mut content: Vec<_> =
            message.content().iter().map(|block| readable::<D>(block, message, context)).collect();
        let Message::ToolResult(result) = &**message else {
            said.push(content);
            continue;
        };
        if !D::attaches_to(result, context) {
            lifted.extend(content.extract_if(.., |block| block.as_text().is_none()));
            if content.is_empty() {
                content.push(Content::text("(No text. Any attachment follows.)"));
            }
        }
        let mut result = result.clone();
        result.content = content;
        arranged.push(Arc::new(Message::ToolResult(result)));
    }
    // Nothing may come between the results of a batch.
    if !lifted.is_empty() {
        lifted.insert(0, Content::text("The attachments of the tool results above:"));
        said.insert(0, lifted);
    }
    if quirks.answers_results && !arranged.is_empty() && !said.is_empty() {
        arranged.push(Arc::new(Message::Assistant(reply("I have the results."))));
    }
    if quirks.alternates && said.len() > 1 {
        said = vec![joined(said.concat())];
    }
    arranged.extend(said.into_iter().map(user));
    arranged.into()
}

/// A user's message that only the request has.
pub(super) fn user(content: Vec<Content>) -> Arc<Message> {
    Arc::new(Message::User(UserMessage { id: None, content, timestamp: 0 }))
}

/// A reply that only the request has.
pub(super) fn reply(text: &str) -> AssistantMessage {
    AssistantMessage { content: vec![AssistantContent::Text { text: text.into() }], ..AssistantMessage::default() }
}

pub(in crate::model) fn text_of(document: &Document) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(&document.data).unwrap_or_default()).into_owned()
}

/// The chat templates that demand alternation also take only one text.
fn joined(blocks: Vec<Content>) -> Vec<Content> {
    let text = blocks.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n\n");
    [Content::text(text)].into_iter().chain(blocks.into_iter().filter(|block| block.as_text().is_none())).collect()
}

/// The block, or the text that stands for it. A document that remains is a PDF, or `text/plain` for an API that takes it.
fn readable<D: Dialect>(block: &Content, message: &Message, context: &Context) -> Content {
    if let Some(note) = context.repairs.note_for(message, block) {
        return Content::text(note);
    }
    match block {
        Content::Image(_) if !context.target.images => Content::text(note(block, "this model reads only text")),
        Content::Text { .. } | Content::Image(_) => block.clone(),
        Content::Document(document) => match essence(&document.mime_type) {
            kind if kind == PDF && context.target.documents => with_type(document, PDF),
            kind if !kind.starts_with("text/") && !TEXT_TYPES.iter().any(|end| kind.ends_with(end)) => {
                Content::text(note(block, &format!("this model cannot read {kind}")))
            }
            _ if D::TAKES_TEXT_DOCUMENTS && context.target.documents => with_type(document, "text/plain"),
            kind => {
                let text = text_of(document).replace("</document>", "<\\/document>");
                Content::text(format!("{} ({kind}):\n<document>\n{text}\n</document>", described(block)))
            }
        },
    }
}

/// A type without its parameters.
fn essence(mime_type: &str) -> String {
    mime_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn with_type(document: &Document, mime_type: &str) -> Content {
    Content::Document(Document { mime_type: mime_type.into(), ..document.clone() })
}
