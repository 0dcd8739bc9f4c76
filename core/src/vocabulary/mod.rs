//! The words that every other module speaks. Nothing here imports from the rest of the crate.

mod content;
mod error;
mod event;
pub(crate) mod ids;
mod input;
pub mod json;
mod limits;
mod message;
mod outcome;
pub(crate) mod size;
pub(crate) mod tagged;
mod usage;

pub use content::{AssistantContent, Content, Image, ToolCall, ToolOutput};
pub use error::{Error, ErrorCode, Result};
pub use event::{AssistantMessageEvent, CompactionReason, CompactionResult, Event, QueueState, RunningTool};
pub use input::{Cleared, Disposition, Input, Notice, QueueMode, QueueName, StreamingBehavior};
pub use limits::Limits;
pub use message::{
    AssistantMessage, BranchSummaryMessage, CompactionSummaryMessage, CustomMessage, Message, StopReason,
    ThinkingLevel, ToolResultMessage, UserMessage,
};
pub use outcome::{Outcome, OutcomeStop};
pub use usage::{Cost, Usage};
