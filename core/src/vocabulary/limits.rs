//! The sizes past which a session refuses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Content, Error, Result, ToolOutput};

const MIB: usize = 1 << 20;

/// The sizes and counts past which a session refuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Limits {
    /// One message, with its images and documents.
    pub message_bytes: usize,
    /// Both queues together.
    pub queue_messages: usize,
    /// The text in both queues together. The default is 8 MiB.
    pub queue_text_bytes: usize,
    /// Images and documents.
    pub queue_image_bytes: usize,
    /// One line that is sent to `midrun-rpc`. The default is 64 MiB.
    pub rpc_line_bytes: usize,
    /// One event of a provider's stream. The default is 16 MiB.
    pub stream_event_bytes: usize,
    /// One whole reply of a model or an MCP server. The default is 64 MiB.
    pub reply_bytes: usize,
    /// A tool result's text as the model sees it. The transcript keeps it whole.
    pub tool_result_bytes: usize,
    /// How far a reader of `events()` may fall behind.
    pub event_buffer_bytes: usize,
    /// How many calls of one reply run at once. The others follow as those end.
    pub concurrent_calls: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 32 * MIB,
            queue_messages: 1000,
            queue_text_bytes: 8 * MIB,
            queue_image_bytes: 256 * MIB,
            rpc_line_bytes: 64 * MIB,
            stream_event_bytes: 16 * MIB,
            reply_bytes: 64 * MIB,
            tool_result_bytes: 256 * 1024,
            event_buffer_bytes: 64 * MIB,
            concurrent_calls: 128,
        }
    }
}

impl Limits {
    pub(crate) fn check_message(&self, text: &str, attachment_bytes: usize) -> Result<()> {
        if text.len() + attachment_bytes > self.message_bytes {
            return Err(Error::limit("the size of the message", "messageBytes", self.message_bytes));
        }
        Ok(())
    }

    /// Says why a result's images or documents cannot enter the conversation.
    pub(crate) fn check_result(&self, output: &ToolOutput) -> Result<(), String> {
        if output.content.iter().filter_map(Content::data).map(str::len).sum::<usize>() > self.message_bytes {
            return Err(Error::limit(
                "the size of the result's images and documents",
                "messageBytes",
                self.message_bytes,
            )
            .message);
        }
        Content::check_attachments(&output.content)
    }
}
