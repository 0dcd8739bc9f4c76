//! The parts of the file format that writing and reading share.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::vocabulary::json::MAX_NESTING;
use crate::vocabulary::{Disposition, Image, Message, QueueMode, QueueName};

/// Pi's version, in the header.
pub const FILE_VERSION: u64 = 3;
/// Ours, in the `data` of each `midrun.*` entry.
pub const RECORD_VERSION: u64 = 1;
/// An entry wraps tool arguments and details that may themselves be at the limit.
pub const ENTRY_NESTING: usize = MAX_NESTING + 16;

pub const PREFIX: &str = "midrun.";
pub const ACCEPT: &str = "midrun.accept";
pub const HANDLED: &str = "midrun.handled";
pub const EDIT: &str = "midrun.edit";
pub const MOVE: &str = "midrun.move";
pub const REMOVE: &str = "midrun.remove";
pub const MODE: &str = "midrun.mode";
pub const RESULT: &str = "midrun.result";

#[derive(Serialize, Deserialize)]
pub struct Accept<'a> {
    pub id: Arc<str>,
    pub queue: QueueName,
    pub text: Arc<str>,
    #[serde(default, skip_serializing_if = "<[Image]>::is_empty")]
    pub images: Cow<'a, [Image]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub notice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt: Option<Disposition>,
}

#[derive(Serialize, Deserialize)]
pub struct Handled {
    pub id: Arc<str>,
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub id: Arc<str>,
    pub text: Arc<str>,
}

#[derive(Serialize, Deserialize)]
pub struct Move {
    pub id: Arc<str>,
    pub queue: QueueName,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
pub struct Remove {
    pub ids: Vec<Arc<str>>,
}

#[derive(Serialize, Deserialize)]
pub struct Mode {
    pub queue: QueueName,
    pub mode: QueueMode,
}

#[derive(Serialize, Deserialize)]
pub struct EarlyResult {
    pub message: Arc<Message>,
}
