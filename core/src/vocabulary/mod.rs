//! The words that every other module speaks. Nothing here imports from the rest of the crate.

mod content;
mod error;
mod event;
pub(crate) mod ids;
mod input;
pub mod json;
mod limits;
mod message;
mod origin;
mod outcome;
pub(crate) mod size;
pub(crate) mod tagged;
mod usage;
mod waiting;

pub use content::{AssistantContent, Content, Document, Image, ToolCall, ToolOutput};
pub use error::{Error, ErrorCode, Result};
pub use event::{
    AssistantMessageEvent, CompactionReason, CompactionResult, Event, PartialArguments, QueueState, RunningTool,
};
pub use input::{Cleared, Destination, Disposition, Input, Notice, QueueMode, QueueName, StreamingBehavior};
pub use limits::Limits;
pub use message::{
    AssistantMessage, BranchSummaryMessage, CompactionSummaryMessage, CustomMessage, Message, StopReason,
    ThinkingLevel, ToolResultMessage, UserMessage,
};
pub(crate) use origin::Enclosing;
pub use origin::{Origin, Trace};
pub use outcome::{Outcome, OutcomeStop};
pub use usage::{Budget, Cost, TotalUsage, Usage};
pub use waiting::{CallAnswer, PendingCall, PendingKind, WhenWaiting};
