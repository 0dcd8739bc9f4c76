//! One stretch of work, from a prompt to the settlement, and what it leaves for those who wait.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::Shared;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::store::Queued;
use crate::tool::OutputSpec;
use crate::vocabulary::{
    CompactionResult, Disposition, Error, ErrorCode, Message, Outcome, OutcomeStop, Result, StopReason, Usage,
};

pub(crate) struct Activity {
    /// Accepted as `started`, and not yet in the transcript.
    pub prompt: Option<Queued>,
    pub plan: Plan,
    /// The model has something to answer: a message, tool results, or a handler's `continue`.
    pub reply_owed: bool,
    pub abort: Option<AbortMode>,
    /// True from an abort until a later run begins a turn.
    pub cut_short: bool,
    pub signal: Arc<Signal>,
    pub failure: Option<crate::model::Failure>,
    pub retries: u32,
    /// Ends the back-off that is under way.
    pub back_off: Option<CancellationToken>,
    pub recovered_from_overflow: bool,
    pub turns: u32,
    pub expected: Option<Expected>,
    pub manual: Option<ManualCompaction>,
    /// Whether `agent_settled` is due. A compaction on request that leads to no run has none.
    pub is_agent: bool,
    pub synced: bool,
    pub log: Vec<Logged>,
    /// Where the current run begins in `log`.
    pub run_start: usize,
    settle: oneshot::Sender<Arc<Settlement>>,
    pub settled: Settled,
}

/// What to do at the next decision, unless an abort comes first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Plan {
    Run,
    Compact { instructions: Option<String> },
    BackOff(Duration),
    Recover,
    Consult,
    RunOrSettle,
    Settle,
    Fail,
}

/// What an abort does with the queued messages.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum AbortMode {
    /// They continue in a new run.
    #[default]
    Continue,
    /// The session settles, and they stay queued.
    Keep,
}

/// Carries one abort. A run that continues the queue gets a new one, so an abort never reaches a later run.
#[derive(Default)]
pub(crate) struct Signal {
    pub abort: CancellationToken,
    /// Fires when the work that this signal could stop has ended.
    pub ended: CancellationToken,
    /// Set once listeners have used up their grace, so that they get it only once.
    pub listeners_left_behind: AtomicBool,
}

pub(crate) struct Expected {
    pub spec: OutputSpec,
    pub mismatches: u32,
    pub value: Option<Value>,
}

pub(crate) struct ManualCompaction {
    pub result: Result<CompactionResult>,
    pub reply: oneshot::Sender<Result<CompactionResult>>,
}

pub(crate) enum Logged {
    Message(Arc<Message>),
    Spent(Usage),
}

pub(crate) type Settled = Shared<oneshot::Receiver<Arc<Settlement>>>;

pub(crate) struct Settlement {
    log: Vec<Logged>,
    aborted: bool,
    failure: Option<Error>,
    output: Option<Value>,
    still_queued: Vec<Arc<str>>,
    pub signal: Arc<Signal>,
}

impl Activity {
    pub fn new(plan: Plan) -> Self {
        let (settle, settled) = oneshot::channel();
        Self {
            prompt: None,
            is_agent: plan == Plan::Run,
            plan,
            reply_owed: false,
            abort: None,
            cut_short: false,
            signal: Arc::default(),
            failure: None,
            retries: 0,
            back_off: None,
            recovered_from_overflow: false,
            turns: 0,
            expected: None,
            manual: None,
            synced: false,
            log: Vec::new(),
            run_start: 0,
            settle,
            settled: settled.shared(),
        }
    }

    pub fn stop(&mut self, mode: AbortMode) {
        self.abort = self.abort.max(Some(mode));
        self.cut_short = true;
        self.signal.abort.cancel();
    }

    /// Whether the run may start another request or call.
    pub fn may_go_on(&self) -> bool {
        self.abort.is_none() && self.failure.is_none()
    }

    pub fn final_failure(&self) -> Option<Error> {
        self.failure.as_ref().filter(|_| self.plan == Plan::Fail).map(|failure| failure.error.clone())
    }

    pub fn answer_compaction(&mut self) {
        if let Some(ManualCompaction { result, reply }) = self.manual.take() {
            let _ = reply.send(result);
        }
    }

    pub fn settle(mut self, still_queued: Vec<Arc<str>>) {
        self.answer_compaction();
        self.signal.ended.cancel();
        let failure = self.final_failure();
        let _ = self.settle.send(Arc::new(Settlement {
            log: self.log,
            aborted: self.cut_short,
            failure,
            output: self.expected.and_then(|expected| expected.value),
            still_queued,
            signal: self.signal,
        }));
    }
}

impl Logged {
    pub fn messages(log: &[Self]) -> Vec<Arc<Message>> {
        let message = |logged: &Self| match logged {
            Self::Message(message) => Some(message.clone()),
            Self::Spent(_) => None,
        };
        log.iter().filter_map(message).collect()
    }

    fn usage(&self) -> Usage {
        match self {
            Self::Message(message) => message.as_assistant().map(|reply| reply.usage).unwrap_or_default(),
            Self::Spent(usage) => *usage,
        }
    }
}

impl Settlement {
    /// The outcome of the message with that id, or of the whole activity.
    pub fn outcome(&self, id: Option<&str>, disposition: Disposition) -> Result<Outcome> {
        let is_it = |logged: &Logged| matches!(logged, Logged::Message(message) if message.id() == id);
        let start = if id.is_some() { self.log.iter().position(is_it) } else { Some(0) };
        let mut outcome = Outcome::undelivered(disposition);
        if let Some(start) = start {
            // A compaction just before the prompt that started the run is part of its cost.
            let log = &self.log[if disposition == Disposition::Started { 0 } else { start }..];
            outcome.delivered = true;
            outcome.messages = Logged::messages(log);
            log.iter().for_each(|logged| outcome.usage.own += logged.usage());
            if let Some(reply) = outcome.messages.iter().rev().find_map(|message| message.as_assistant()) {
                outcome.text = reply.text();
                if reply.stop_reason == StopReason::Length {
                    outcome.stop_reason = OutcomeStop::Length;
                }
            }
            outcome.output = self.output.clone();
        }
        if self.aborted {
            outcome.stop_reason = OutcomeStop::Aborted;
        }
        let handed_back = start.is_none() && !self.still_queued.iter().any(|queued| Some(&**queued) == id);
        match &self.failure {
            Some(error) if !handed_back => {
                outcome.stop_reason =
                    if error.code == ErrorCode::OutputLimit { OutcomeStop::Length } else { OutcomeStop::Error };
                Err(Error { outcome: Some(Box::new(outcome)), ..error.clone() })
            }
            _ => Ok(outcome),
        }
    }
}
