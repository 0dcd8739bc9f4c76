//! Shows the editor what a session does.

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandsUpdate, ContentChunk, SessionId, SessionNotification, SessionUpdate, ToolCall,
    ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
};
use serde_json::{Map, Value};

use super::content::block;
use crate::resources::CommandInfo;
use crate::vocabulary::{AssistantContent, AssistantMessageEvent, Content, Event, Message};

/// The editor's view of one session.
#[derive(Clone)]
pub(super) struct Editor {
    pub client: ConnectionTo<Client>,
    pub session: SessionId,
}

impl Editor {
    pub fn show(&self, event: &Event) {
        match event {
            Event::MessageUpdate { assistant_message_event: update, .. } => match update {
                AssistantMessageEvent::TextDelta { delta, .. } => self.say(delta),
                AssistantMessageEvent::ThinkingDelta { delta, .. } => self.think(delta),
                _ => {}
            },
            Event::ToolExecutionStart { tool_call_id, tool_name, args } => {
                self.send(SessionUpdate::ToolCall(tool_call(tool_call_id, tool_name, args)));
            }
            Event::ToolExecutionUpdate { tool_call_id, partial_result, .. } => {
                self.update_call(tool_call_id, ToolCallStatus::InProgress, Some(&partial_result.content));
            }
            Event::ToolExecutionEnd { tool_call_id, result, is_error, waiting: false, .. } => {
                self.end_call(tool_call_id, *is_error, &result.content);
            }
            // Text that was streamed cannot be taken back, so the user is told why a reply starts again.
            Event::AutoRetryStart { error_message, .. } => {
                self.think(&format!("\n\nTrying again: {error_message}\n\n"))
            }
            Event::ModelFallback { to, error_message, .. } => {
                self.think(&format!("\n\nSwitching to {to}: {error_message}\n\n"));
            }
            Event::ExtensionError { error, .. } => self.think(&format!("\n\n{error}\n\n")),
            _ => {}
        }
    }

    /// Shows a message of a session that was loaded.
    pub fn replay(&self, message: &Message) {
        match message {
            Message::User(user) => {
                let chunks = user.content.iter().map(|content| ContentChunk::new(block(content)));
                chunks.for_each(|chunk| self.send(SessionUpdate::UserMessageChunk(chunk)));
            }
            Message::Assistant(reply) => reply.content.iter().for_each(|content| match content {
                AssistantContent::Text { text, .. } => self.say(text),
                AssistantContent::Thinking { thinking, .. } => self.think(thinking),
                AssistantContent::ToolCall(call) => {
                    self.send(SessionUpdate::ToolCall(tool_call(&call.id, &call.name, &call.arguments)));
                }
            }),
            Message::ToolResult(result) => self.end_call(&result.tool_call_id, result.is_error, &result.content),
            Message::CompactionSummary(compaction) => self.think(&compaction.summary),
            _ => {}
        }
    }

    pub fn list_commands(&self, commands: Vec<CommandInfo>) {
        if !commands.is_empty() {
            let listed = |info: CommandInfo| AvailableCommand::new(info.name, info.description.unwrap_or_default());
            let update = AvailableCommandsUpdate::new(commands.into_iter().map(listed).collect());
            self.send(SessionUpdate::AvailableCommandsUpdate(update));
        }
    }

    pub fn update_call(&self, id: &str, status: ToolCallStatus, content: Option<&[Content]>) {
        let content = content.map(|blocks| blocks.iter().map(|content| block(content).into()).collect::<Vec<_>>());
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    fn end_call(&self, id: &str, is_error: bool, content: &[Content]) {
        self.update_call(id, if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed }, Some(content));
    }

    fn say(&self, text: &str) {
        self.send(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    }

    fn think(&self, text: &str) {
        self.send(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())));
    }

    fn send(&self, update: SessionUpdate) {
        // It fails only once the editor has gone, which closes the session.
        let _ = self.client.send_notification(SessionNotification::new(self.session.clone(), update));
    }
}

pub(super) fn tool_call(id: &str, name: &str, arguments: &Map<String, Value>) -> ToolCall {
    ToolCall::new(id.to_owned(), name).name(name.to_owned()).raw_input(Value::Object(arguments.clone()))
}
