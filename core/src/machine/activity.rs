//! One stretch of work, from a prompt to the settlement.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::outcome::{Logged, Settled, Settlement};
use crate::model::Failure;
use crate::store::Queued;
use crate::tool::OutputSpec;
use crate::vocabulary::{CompactionResult, Error, Origin, Result};

pub(super) struct Activity {
    /// Accepted as `started`, and not yet in the transcript.
    pub prompt: Option<Queued>,
    /// The context of the call that began it, until its first run takes that up.
    pub origin: Option<Origin>,
    /// Whether it begins new work, or goes on with the last prompt's.
    pub is_new_work: bool,
    pub plan: Plan,
    /// The model has something to answer: a message, tool results, or a handler's `continue`.
    pub reply_owed: bool,
    pub abort: Option<AbortMode>,
    /// True from an abort until a later run begins a turn.
    pub cut_short: bool,
    /// True from an abort until the next message of the user's.
    pub prompt_aborted: bool,
    pub signal: Arc<AbortSignal>,
    pub failure: Option<Failure>,
    pub store_failed: bool,
    pub retries: u32,
    /// Ends the back-off that is under way.
    pub back_off: Option<CancellationToken>,
    pub recovered_from_overflow: bool,
    pub turns: u32,
    pub invalid_turns: u32,
    pub manual: Option<ManualCompaction>,
    /// Whether `agent_settled` is due. A compaction on request that leads to no run has none.
    pub is_agent: bool,
    pub has_begun: bool,
    pub has_tools: bool,
    /// Its end has been recorded, and only the flush is left.
    pub concluded: bool,
    pub log: Vec<Logged>,
    /// The ordinal of its first message.
    pub first_ordinal: u64,
    /// Where the current run begins in `log`.
    pub run_start: usize,
    pub settle: oneshot::Sender<Arc<Settlement>>,
    pub settled: Settled,
}

/// What to do at the next decision, unless an abort comes first.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Plan {
    Run,
    Compact { instructions: Option<String> },
    BackOff(Duration),
    FallBack,
    Recover,
    Consult,
    RunOrSettle,
    Settle,
    Fail,
}

/// What an abort does with the queued messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
pub(crate) struct AbortSignal {
    pub abort: CancellationToken,
    /// Fires when the work that this signal could stop has ended.
    pub ended: CancellationToken,
    /// Set once listeners have used up their grace, so that they get it only once.
    pub listeners_left_behind: AtomicBool,
}

/// The structured output that the latest prompt asked for.
pub(super) struct Expected {
    pub spec: OutputSpec,
    pub mismatches: u32,
    pub value: Option<Value>,
}

pub(super) struct ManualCompaction {
    pub result: Result<CompactionResult>,
    pub reply: oneshot::Sender<Result<CompactionResult>>,
}

impl Activity {
    pub fn new(plan: Plan, origin: Option<Origin>) -> Self {
        let (settle, settled) = oneshot::channel();
        Self {
            prompt: None,
            origin,
            is_new_work: false,
            is_agent: plan == Plan::Run,
            plan,
            reply_owed: false,
            abort: None,
            cut_short: false,
            prompt_aborted: false,
            signal: Arc::default(),
            failure: None,
            store_failed: false,
            retries: 0,
            back_off: None,
            recovered_from_overflow: false,
            turns: 0,
            invalid_turns: 0,
            manual: None,
            has_begun: false,
            has_tools: false,
            concluded: false,
            log: Vec::new(),
            first_ordinal: 0,
            run_start: 0,
            settle,
            settled: settled.shared(),
        }
    }

    pub fn stop(&mut self, mode: AbortMode) {
        self.abort = self.abort.max(Some(mode));
        (self.cut_short, self.prompt_aborted) = (true, true);
        self.signal.abort.cancel();
    }

    pub fn may_go_on(&self) -> bool {
        self.abort.is_none() && self.failure.is_none()
    }

    pub fn final_failure(&self) -> Option<Error> {
        self.failure.as_ref().filter(|_| self.plan == Plan::Fail).map(|failure| failure.error.clone())
    }

    pub fn failure_text(&self) -> String {
        self.failure.as_ref().map(|failure| failure.error.to_string()).unwrap_or_default()
    }

    pub fn answer_compaction(&mut self) {
        if let Some(ManualCompaction { result, reply }) = self.manual.take() {
            let _ = reply.send(result);
        }
    }
}

impl Expected {
    pub fn new(spec: OutputSpec) -> Box<Self> {
        Box::new(Self { spec, mismatches: 0, value: None })
    }
}
