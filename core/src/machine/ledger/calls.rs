//! The state of each call whose result has not entered the transcript.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::vocabulary::{AssistantContent, CallAnswer, Message, PendingCall, PendingKind, ToolCall};

const LATE_PREFIX: &str = "result-of-";

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Calls {
    /// The calls of the last reply, by id, until all their results have entered.
    batch: IndexMap<String, OpenCall>,
    /// The calls that went to the background, until their notices have entered.
    detached: IndexMap<String, OpenCall>,
    /// How many of the batch have no result, and how many of those wait.
    unfinished: usize,
    waiting: usize,
    /// The results of the batch's first so many calls have entered.
    entered: usize,
    pub ever_detached: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    #[serde(with = "call_alone")]
    place: (Arc<Message>, usize),
    pub state: CallState,
    pub approved: bool,
    /// The arguments that came with the approval.
    pub edited: Option<Map<String, Value>>,
    /// The input that was approved as it stood.
    #[serde(default)]
    pub shown: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum CallState {
    /// The file does not say whether it started.
    Untracked,
    Proposed,
    /// It can never run, and the model is to blame.
    Invalid(String),
    /// It will not run, for this reason.
    Refused(String),
    Waiting {
        kind: PendingKind,
        input: Map<String, Value>,
    },
    /// An external call has its answer, which the `tool_result` handlers have yet to see.
    Answered(CallAnswer),
    Started {
        idempotent: bool,
    },
    /// It waits for a child agent that itself waits.
    Suspended,
    /// With its result, or if it was detached, its notice.
    Done(Arc<Message>),
    Entered,
}

/// The id of the notice that brings a detached call's result. Its entering is thereby the record of that, too.
pub(crate) fn late_id(call_id: &str) -> String {
    format!("{LATE_PREFIX}{call_id}")
}

impl CallState {
    pub fn waits(&self) -> bool {
        matches!(self, Self::Waiting { .. } | Self::Suspended)
    }

    pub fn has_result(&self) -> bool {
        matches!(self, Self::Done(_) | Self::Entered)
    }
}

impl OpenCall {
    /// As the model made it.
    pub fn call(&self) -> &ToolCall {
        match self.place.0.as_assistant().map(|reply| &reply.content[self.place.1]) {
            Some(AssistantContent::ToolCall(call)) => call,
            _ => unreachable!("an open call points at a call"),
        }
    }

    /// What callers are shown of it, if it waits for them.
    pub fn pending(&self) -> Option<PendingCall> {
        let CallState::Waiting { kind, input } = &self.state else { return None };
        let (tool_call_id, tool_name) = (self.call().id.clone(), self.call().name.clone());
        Some(PendingCall { tool_call_id, tool_name, input: input.clone(), kind: *kind, agent_id: None })
    }

    pub fn arguments(&self) -> &Map<String, Value> {
        self.edited.as_ref().unwrap_or(&self.call().arguments)
    }
}

impl Calls {
    /// Whether the last reply has calls whose results have not entered.
    pub fn is_open(&self) -> bool {
        !self.batch.is_empty()
    }

    pub fn has_any(&self) -> bool {
        self.is_open() || !self.detached.is_empty()
    }

    pub fn batch(&self) -> &IndexMap<String, OpenCall> {
        &self.batch
    }

    pub fn detached(&self) -> &IndexMap<String, OpenCall> {
        &self.detached
    }

    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    /// Whether a call of the batch waits.
    pub fn has_waits(&self) -> bool {
        self.waiting > 0
    }

    pub fn get(&self, id: &str) -> Option<&OpenCall> {
        self.detached.get(id).or_else(|| self.batch.get(id))
    }

    /// The first call of the batch whose result has not entered.
    pub fn next_to_enter(&self) -> Option<&OpenCall> {
        self.batch.get_index(self.entered).map(|(_, open)| open)
    }

    /// A detached call's notice that may enter now: nothing comes between a call and its result.
    pub fn late_result(&self) -> Option<&Arc<Message>> {
        let mut notices = self.detached.values().filter(|_| !self.is_open());
        notices.find_map(|open| if let CallState::Done(notice) = &open.state { Some(notice) } else { None })
    }

    pub(super) fn set(&mut self, id: &str, state: CallState) {
        match self.detached.get_mut(id) {
            Some(open) => open.state = state,
            None => self.set_in_batch(id, state),
        }
    }

    fn set_in_batch(&mut self, id: &str, state: CallState) {
        let Some(open) = self.batch.get_mut(id).filter(|open| open.state != CallState::Entered) else { return };
        self.waiting = self.waiting + usize::from(state.waits()) - usize::from(open.state.waits());
        self.unfinished = self.unfinished + usize::from(open.state.has_result()) - usize::from(state.has_result());
        open.state = state;
    }

    pub(super) fn answer(&mut self, id: &str, answer: CallAnswer) {
        let state = match answer {
            CallAnswer::Approve { input } => {
                if let Some(open) = self.batch.get_mut(id) {
                    open.shown = open.pending().filter(|_| input.is_none()).map(|pending| pending.input);
                    (open.approved, open.edited) = (true, input);
                }
                CallState::Proposed
            }
            CallAnswer::Deny { reason } => CallState::Refused(match reason.filter(|text| !text.trim().is_empty()) {
                Some(reason) => format!("The call was denied, and was not run: {reason}"),
                None => "The call was denied, and was not run.".into(),
            }),
            result => CallState::Answered(result),
        };
        self.set(id, state);
    }

    pub(super) fn refuse(&mut self, id: &str, reason: &str) {
        let reason = match self.get(id).map(|open| &open.state) {
            Some(CallState::Suspended) => {
                format!(
                    "This call ended while its agent waited on a call of its own; the agent's earlier work stands. {reason}"
                )
            }
            _ => reason.into(),
        };
        self.set(id, CallState::Refused(reason));
    }

    pub(super) fn finish(&mut self, message: Arc<Message>) {
        if let Message::ToolResult(result) = &*message {
            self.set_in_batch(&result.tool_call_id, CallState::Done(message.clone()));
        }
    }

    pub(super) fn detach(&mut self, interim: Arc<Message>) {
        if let Message::ToolResult(result) = &*interim
            && let Some(open) = self.batch.get(&result.tool_call_id)
        {
            self.detached.insert(result.tool_call_id.clone(), open.clone());
            self.ever_detached = true;
        }
        self.finish(interim);
    }

    /// A notice with this id has entered.
    pub(super) fn report(&mut self, notice_id: &str) {
        if let Some(call_id) = notice_id.strip_prefix(LATE_PREFIX) {
            self.detached.shift_remove(call_id);
        }
    }

    /// A message has entered the transcript.
    pub(super) fn follow(&mut self, message: &Arc<Message>, proposed: Option<Vec<Option<String>>>) {
        if let Message::ToolResult(result) = &**message {
            self.set_in_batch(&result.tool_call_id, CallState::Entered);
            while self.next_to_enter().is_some_and(|open| open.state == CallState::Entered) {
                self.entered += 1;
            }
            if self.entered < self.batch.len() {
                return;
            }
        }
        (self.batch, self.waiting, self.entered) = (IndexMap::new(), 0, 0);
        let mut faults = proposed.into_iter().flatten();
        let blocks = message.as_assistant().filter(|reply| reply.is_complete()).map_or(&[][..], |reply| &reply.content);
        for (at, block) in blocks.iter().enumerate() {
            let AssistantContent::ToolCall(call) = block else { continue };
            let state = faults
                .next()
                .map_or(CallState::Untracked, |fault| fault.map_or(CallState::Proposed, CallState::Invalid));
            self.batch.insert(
                call.id.clone(),
                OpenCall { place: (message.clone(), at), state, approved: false, edited: None, shown: None },
            );
        }
        self.unfinished = self.batch.len();
    }
}

/// A checkpoint holds each call alone, and not its whole reply once for every call.
mod call_alone {
    use serde::{Deserializer, Serializer};

    use super::*;
    use crate::vocabulary::AssistantMessage;

    pub fn serialize<S: Serializer>((message, at): &(Arc<Message>, usize), serializer: S) -> Result<S::Ok, S::Error> {
        message.as_assistant().map(|reply| &reply.content[*at]).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<(Arc<Message>, usize), D::Error> {
        let content = vec![AssistantContent::ToolCall(ToolCall::deserialize(deserializer)?)];
        Ok((Arc::new(Message::Assistant(AssistantMessage { content, ..AssistantMessage::default() })), 0))
    }
}
