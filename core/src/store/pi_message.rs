//! The message of a `message` entry. Pi has more roles than a midrun transcript.

use std::sync::{Arc, LazyLock};

use memchr::memmem::Finder;
use serde::de::IgnoredAny;
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Deserializer};

use super::format::ENTRY_NESTING;
use crate::vocabulary::tagged::{self, Tagged};
use crate::vocabulary::{Content, CustomMessage, Message, json};

/// `None` for a message that stays out of the transcript: Pi's system prompt, or an unknown role.
pub struct PiMessage(pub Option<Arc<Message>>);

impl Tagged for PiMessage {
    const TAG: &str = "role";
    type Kind = String;

    fn read<'de, D: Deserializer<'de>>(role: String, fields: D) -> Result<Self, D::Error> {
        let message = match Deserialize::deserialize(StrDeserializer::<D::Error>::new(&role)) {
            Ok(role) => Some(Message::read(role, fields).map(Arc::new)?),
            Err(_) if role == "bashExecution" => ShellCommand::deserialize(fields)?.into_message().map(Arc::new),
            Err(_) => IgnoredAny::deserialize(fields).map(|_| None)?,
        };
        Ok(Self(message))
    }
}

impl<'de> Deserialize<'de> for PiMessage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tagged::object(deserializer)
    }
}

/// Pi keeps a signature in each text block of a reply. `line` is the message's entry, which is parsed again only if it has one.
pub fn with_text_signatures(mut message: Arc<Message>, line: &[u8]) -> Arc<Message> {
    static KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""textSignature""#));
    if message.as_assistant().is_some_and(|reply| reply.text_signatures.is_empty())
        && KEY.find(line).is_some()
        && let Ok(SignedEntry { message: signed }) = json::parse_nested(line, ENTRY_NESTING)
        && let Message::Assistant(reply) = Arc::make_mut(&mut message)
    {
        let texts = signed.content.into_iter().filter(|block| block.r#type == "text");
        let signatures = texts.map(|block| block.text_signature.unwrap_or_default());
        reply.text_signatures =
            if reply.api.ends_with("-responses") { signatures.map(phase_in).collect() } else { signatures.collect() };
        while reply.text_signatures.pop_if(|last| last.is_empty()).is_some() {}
    }
    message
}

#[derive(Deserialize)]
struct SignedEntry {
    message: SignedReply,
}

#[derive(Deserialize)]
struct SignedReply {
    content: Vec<SignedBlock>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignedBlock {
    r#type: String,
    text_signature: Option<String>,
}

/// For Responses, Pi keeps an item's id, alone or in JSON with its phase. Only the phase goes back.
fn phase_in(signature: String) -> String {
    #[derive(Deserialize)]
    struct Item {
        phase: String,
    }
    json::parse(signature.as_bytes()).map(|Item { phase }| phase).unwrap_or_default()
}

/// A command that the user ran from Pi's editor.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct ShellCommand {
    command: String,
    output: String,
    exit_code: Option<i64>,
    cancelled: bool,
    truncated: bool,
    full_output_path: Option<String>,
    exclude_from_context: bool,
    timestamp: u64,
}

impl ShellCommand {
    fn into_message(self) -> Option<Message> {
        if self.exclude_from_context {
            return None;
        }
        let mut text = format!("The user ran a shell command.\n$ {}\n{}", self.command, self.output.trim_end());
        match self.exit_code {
            _ if self.cancelled => text += "\n[stopped before it ended]",
            Some(code) if code != 0 => text += &format!("\n[exit status {code}]"),
            _ => {}
        }
        match self.full_output_path {
            Some(path) if self.truncated => text += &format!("\n[part of the output; all of it is in {path}]"),
            None if self.truncated => text += "\n[part of the output]",
            _ => {}
        }
        Some(Message::Custom(CustomMessage {
            id: None,
            custom_type: "bashExecution".into(),
            content: vec![Content::text(text)],
            display: true,
            details: None,
            timestamp: self.timestamp,
        }))
    }
}
