//! The one place that decides what becomes of new work: it starts a run, joins a queue, or is refused.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::activity::{AbortMode, Activity, Expected, ManualCompaction, Plan, Settled, Signal};
use super::ledger::Receipt;
use super::{Gate, Machine};
use crate::store::{Change, Queued};
use crate::tool::OutputSpec;
use crate::vocabulary::{CompactionResult, Disposition, Error, ErrorCode, Input, Notice, QueueName, Result, ids};

const MAX_ID_BYTES: usize = 256;

pub(crate) enum Route {
    /// Starts a run if it can, and otherwise joins `when_busy`.
    Prompt {
        when_busy: Option<QueueName>,
        output: Option<OutputSpec>,
    },
    Queue(QueueName),
}

pub(crate) struct Admitted {
    pub disposition: Disposition,
    pub id: Option<Arc<str>>,
    /// The settlement that will tell the message's outcome, if one is coming.
    pub settled: Option<Settled>,
    /// True for a resent message that is already in the conversation.
    pub delivered: bool,
}

impl Machine {
    /// Checks what can be checked before any handler runs. Returns the first answer, if the input is a resend.
    pub fn precheck(&self, input: &Input) -> Result<Option<Admitted>> {
        self.check_open()?;
        self.policy.limits.check_message(&input.text, &input.images)?;
        let Some(id) = input.message_id.as_deref() else { return Ok(None) };
        if id.is_empty() || id.len() > MAX_ID_BYTES {
            return Err(Error::new(ErrorCode::InvalidInput, format!("a messageId has 1 to {MAX_ID_BYTES} bytes")));
        }
        let queued =
            || self.ledger.queues.get(id).map(|_| Receipt { disposition: Disposition::Queued, delivered: false });
        Ok(self.ledger.receipts.get(id).copied().or_else(queued).map(|Receipt { disposition, delivered }| {
            let starts = |activity: &&Activity| activity.prompt.as_ref().is_some_and(|prompt| *prompt.id == *id);
            let activity = if delivered {
                self.activities.front()
            } else {
                self.activities.iter().find(starts).or(self.activities.back())
            };
            let settled =
                activity.filter(|_| disposition != Disposition::Handled).map(|activity| activity.settled.clone());
            Admitted { disposition, id: Some(id.into()), settled, delivered }
        }))
    }

    pub fn admit(&mut self, input: Input, route: &Route) -> Result<Admitted> {
        if let Some(first_answer) = self.precheck(&input)? {
            return Ok(first_answer);
        }
        Input::check_not_empty(&input.text, &input.images)?;
        let has_receipt = input.message_id.is_some();
        let id: Arc<str> = input.message_id.unwrap_or_else(ids::fresh).into();
        let message = Queued { id: id.clone(), text: input.text.into(), images: input.images, notice: None };
        let disposition = match route {
            Route::Prompt { output, .. } if self.can_start()? => self.start(message, has_receipt, output.clone())?,
            Route::Prompt { when_busy: Some(queue), output: None } | Route::Queue(queue) => {
                self.enqueue(message, *queue, has_receipt, false)?;
                self.announce_queues();
                Disposition::Queued
            }
            Route::Prompt { output: Some(_), .. } => return Err(busy("a prompt with an output type cannot be queued")),
            Route::Prompt { .. } => {
                return Err(busy("set streamingBehavior to steer or followUp to queue the message"));
            }
        };
        Ok(Admitted { disposition, id: Some(id), settled: self.settled(), delivered: false })
    }

    /// Records that a command or a handler took the input.
    pub fn handled(&mut self, id: Option<&str>) -> Result<Admitted> {
        if let Some(id) = id.filter(|id| !self.ledger.receipts.contains_key(*id)) {
            self.commit(Change::Handled { id: id.into() })?;
        }
        Ok(Admitted { disposition: Disposition::Handled, id: None, settled: None, delivered: false })
    }

    /// Queues a notice, and returns its id.
    pub fn notify(&mut self, notice: Notice) -> Result<Arc<str>> {
        self.check_open()?;
        self.policy.limits.check_message(&notice.text, &[])?;
        Input::check_not_empty(&notice.text, &[])?;
        let id: Arc<str> = ids::fresh().into();
        let custom_type = Some(notice.custom_type.unwrap_or_else(|| "notice".into()));
        let message = Queued { id: id.clone(), text: notice.text.into(), images: Vec::new(), notice: custom_type };
        self.enqueue(message, notice.deliver_as.into(), false, notice.urgent)?;
        let may_wake = !self.last_run_aborted && !self.policy.notices_wait_for_prompt && self.gate == Gate::Open;
        if notice.trigger_turn && may_wake && !self.is_busy() {
            self.activities.push_back(Activity::new(Plan::Run));
        }
        Ok(id)
    }

    /// Runs from the transcript and the queues as they stand.
    pub fn resume(&mut self) -> Result<Admitted> {
        self.check_idle()?;
        let reply_owed = self.awaits_reply();
        if !reply_owed && self.ledger.queues.len() == 0 {
            return Err(Error::new(ErrorCode::NothingToDo, "there is nothing to answer and nothing is queued"));
        }
        let mut activity = Activity::new(Plan::Run);
        activity.reply_owed = reply_owed;
        self.activities.push_back(activity);
        Ok(Admitted { disposition: Disposition::Started, id: None, settled: self.settled(), delivered: false })
    }

    pub fn compact(&mut self, instructions: Option<String>) -> Result<oneshot::Receiver<Result<CompactionResult>>> {
        self.check_idle()?;
        let (reply, result) = oneshot::channel();
        let mut activity = Activity::new(Plan::Compact { instructions });
        let aborted = Err(Error::new(ErrorCode::Aborted, "the compaction was aborted"));
        activity.manual = Some(ManualCompaction { result: aborted, reply });
        self.activities.push_back(activity);
        Ok(result)
    }

    /// Stops the latest work that was accepted; all before it is already ending.
    pub fn abort(&mut self, mode: AbortMode) -> Option<Arc<Signal>> {
        let activity = self.activities.back_mut()?;
        activity.stop(mode);
        Some(activity.signal.clone())
    }

    /// A caller gave up on its prompt. Returns true if it was still queued, and so was only withdrawn.
    pub fn cancel(&mut self, id: Option<&str>, settled: &Settled) -> Result<bool> {
        if let Some(id) = id.filter(|id| self.ledger.queues.get(id).is_some()) {
            return self.withdraw(id).map(|_| true);
        }
        if let Some(activity) = self.activities.iter_mut().find(|activity| activity.settled.ptr_eq(settled)) {
            let is_it =
                |logged: &super::Logged| matches!(logged, super::Logged::Message(message) if message.id() == id);
            let starts = activity.prompt.as_ref().is_some_and(|prompt| Some(&*prompt.id) == id);
            // One that was cleared has no part in the run.
            if id.is_some() && !starts && !activity.log.iter().any(is_it) {
                return Ok(true);
            }
            activity.stop(AbortMode::Keep);
        }
        Ok(false)
    }

    /// Ends a back-off, and settles with the failure that caused it.
    pub fn abort_retry(&mut self) {
        if let Some(activity) = self.activities.front_mut()
            && (activity.back_off.is_some() || matches!(activity.plan, Plan::BackOff(_)))
        {
            activity.plan = Plan::Fail;
            activity.back_off.take().inspect(|wait| wait.cancel());
        }
    }

    /// True when idle, and while an aborted run is ending with nothing to continue.
    fn can_start(&self) -> Result<bool> {
        self.check_startable()?;
        let waiting = self.activities.len().saturating_sub(1);
        if waiting > 0 && waiting >= self.policy.limits.queue_messages {
            return Err(Error::limit(
                "the number of waiting prompts",
                "queueMessages",
                self.policy.limits.queue_messages,
            ));
        }
        Ok(self.activities.back().is_none_or(|last| last.abort.is_some() && !self.continues_queue(last)))
    }

    pub(super) fn continues_queue(&self, activity: &Activity) -> bool {
        activity.abort == Some(AbortMode::Continue) && activity.plan != Plan::Fail && self.ledger.queues.pending() > 0
    }

    /// The store has the prompt at the front of steering, which is where it reopens after a crash.
    fn start(&mut self, message: Queued, has_receipt: bool, output: Option<OutputSpec>) -> Result<Disposition> {
        let (disposition, queue) = (Disposition::Started, QueueName::Steering);
        let before = self.ledger.queues.front(queue).map(|first| first.id.clone());
        let id = message.id.clone();
        self.commit(Change::Accept { message, queue, before, receipt: has_receipt.then_some(disposition) })?;
        let mut activity = Activity::new(Plan::Run);
        activity.prompt = self.ledger.queues.remove(&id);
        activity.expected = output.map(|spec| Expected { spec, mismatches: 0, value: None });
        self.activities.push_back(activity);
        Ok(disposition)
    }

    fn enqueue(&mut self, message: Queued, queue: QueueName, has_receipt: bool, urgent: bool) -> Result<()> {
        let queues = &self.ledger.queues;
        if !urgent {
            queues.check_room(1, message.text.len(), message.image_bytes(), &self.policy.limits)?;
        }
        let before = queues.front(queue).filter(|_| urgent).map(|first| first.id.clone());
        self.commit(Change::Accept { message, queue, before, receipt: has_receipt.then_some(Disposition::Queued) })?;
        // After a compaction on request, only what was queued during it is a reason to run.
        if let Some(activity) = self.activities.back_mut().filter(|activity| activity.manual.is_some()) {
            activity.is_agent = true;
        }
        Ok(())
    }

    pub(super) fn check_startable(&self) -> Result<()> {
        self.check_open()?;
        if self.gate == Gate::Restarting { Err(busy("it is starting a new conversation")) } else { Ok(()) }
    }

    fn check_idle(&self) -> Result<()> {
        self.check_startable()?;
        if self.is_busy() { Err(busy("wait until it has settled")) } else { Ok(()) }
    }
}

fn busy(advice: &str) -> Error {
    Error::new(ErrorCode::Busy, format!("the session is busy: {advice}"))
}
