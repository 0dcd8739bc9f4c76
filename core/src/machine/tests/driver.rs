//! The turn loop without its I/O: each step is what the real driver does between two waits.

use std::collections::HashSet;
use std::sync::Arc;

use fastrand::Rng;

use crate::machine::{Machine, Next, Reply, Summary};
use crate::model::{Delta, Failure, ModelInfo, Stop};
use crate::vocabulary::{CompactionReason, Error, ErrorCode, Message, ToolCall, ToolOutput, Usage};

const WINDOW: Option<u64> = Some(1000);

#[derive(Default)]
pub enum Driver {
    #[default]
    Deciding,
    Starting,
    Consulting,
    BeforeTurn,
    Compacting(CompactionReason, usize),
    Taking,
    Requesting,
    Streaming {
        sent: bool,
    },
    Calling(Reply, Vec<ToolCall>, Vec<Arc<Message>>),
    AfterTurn,
    Ending,
}

impl Driver {
    /// When `calm`, the model just answers.
    pub fn step(&mut self, machine: &mut Machine, rng: &mut Rng, calm: bool) {
        let mut chance = |percent: u8| !calm && rng.u8(..100) < percent;
        let compact = |machine: &mut Machine, reason| {
            machine.begin_compaction(reason, WINDOW).map(|old| Self::Compacting(reason, old.len()))
        };
        *self = match std::mem::take(self) {
            Self::Deciding => match machine.advance() {
                Some((Next::Run, _)) => Self::Starting,
                Some((Next::Recover, _)) => compact(machine, CompactionReason::Overflow).unwrap_or_default(),
                Some((Next::Compact { .. }, _)) => compact(machine, CompactionReason::Manual).unwrap_or_default(),
                Some((Next::Consult { .. }, _)) => Self::Consulting,
                Some((Next::BackOff { .. } | Next::Sync(_), _)) | None => Self::Deciding,
            },
            Self::Starting => {
                machine.begin_run();
                Self::BeforeTurn
            }
            Self::BeforeTurn if machine.is_over_threshold(WINDOW, || 0) => {
                compact(machine, CompactionReason::Threshold).unwrap_or(Self::Taking)
            }
            Self::BeforeTurn => Self::Taking,
            Self::Compacting(reason, cut) => {
                let text = if chance(20) { Err(Error::new(ErrorCode::Provider, "no")) } else { Ok("notes".into()) };
                machine.end_compaction(reason, cut, Summary { text, usage: Usage::new(1, 1, 0, 0) });
                if reason == CompactionReason::Threshold { Self::Taking } else { Self::Deciding }
            }
            Self::Taking if machine.begin_turn() => Self::Requesting,
            Self::Taking => Self::Ending,
            Self::Requesting => Self::Streaming {
                sent: machine.begin_reply(&ModelInfo::default()).inspect(|request| check_request(request)).is_some(),
            },
            Self::Streaming { sent } => {
                let streamed = if sent { stream(machine, &mut chance) } else { Ok(()) };
                let reply = machine.end_reply(streamed);
                let calls: Vec<_> = reply.calls.iter().map(|(call, _)| call.clone()).collect();
                calls.iter().for_each(|call| _ = machine.begin_call(call));
                Self::Calling(reply, calls, Vec::new())
            }
            Self::Calling(reply, calls, results) if calls.is_empty() => {
                if machine.end_turn(reply.message, results) {
                    Self::AfterTurn
                } else {
                    Self::BeforeTurn
                }
            }
            Self::Calling(reply, mut calls, mut results) => {
                let call = calls.remove(if chance(50) { 0 } else { calls.len() - 1 });
                results.push(machine.end_call(&call, ToolOutput::text(if chance(20) { "" } else { "done" }), None));
                Self::Calling(reply, calls, results)
            }
            boundary @ (Self::AfterTurn | Self::Consulting) => {
                machine.add_entries(
                    chance(10).then(|| Message::custom("test", "entry")).into_iter().collect(),
                    chance(15),
                );
                if matches!(boundary, Self::AfterTurn) { Self::BeforeTurn } else { Self::Deciding }
            }
            Self::Ending => {
                machine.end_run();
                Self::Deciding
            }
        };
    }
}

fn stream(machine: &mut Machine, chance: &mut impl FnMut(u8) -> bool) -> Result<(), Failure> {
    machine.add_delta(Delta::Text(if chance(10) { " " } else { "some words of an answer" }.into()))?;
    while chance(40) {
        machine.add_delta(Delta::Call { id: "reused".into(), name: "work".into() })?;
    }
    machine.add_delta(Delta::Usage(Usage::new(if chance(15) { 900 } else { 10 }, 1, 0, 0)))?;
    match () {
        () if chance(15) => Ok(()),
        () if chance(5) => Err(Error::new(ErrorCode::ContextOverflow, "too long").into()),
        () if chance(3) => Err(Error::new(ErrorCode::Authentication, "bad key").into()),
        () => machine.add_delta(Delta::Stop(if chance(5) { Stop::Length } else { Stop::Done })),
    }
}

/// What a strict provider demands.
fn check_request(messages: &[Arc<Message>]) {
    let (mut ids, mut open) = (HashSet::new(), Vec::new());
    for message in messages {
        if let Message::ToolResult(result) = &**message {
            assert_eq!(open.pop(), Some(&result.tool_call_id), "results follow their calls, in order");
        } else {
            assert!(open.is_empty(), "nothing comes between a call and its result");
            open = message.as_assistant().into_iter().flat_map(|reply| reply.calls()).map(|call| &call.id).collect();
            open.reverse();
            assert!(open.iter().all(|id| ids.insert(*id)), "call ids are unique");
        }
        assert!(!open.is_empty() || !message.text().trim().is_empty(), "no message is empty");
    }
    assert!(
        open.is_empty() && messages.last().is_some_and(|last| last.as_assistant().is_none()),
        "there is something to answer"
    );
}
