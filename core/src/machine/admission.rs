//! The one place that decides what becomes of new work: it starts a run, joins a queue, or is refused.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::activity::{AbortMode, Activity, ManualCompaction, Plan};
use super::outcome::{Logged, Settled};
use super::{Gate, Machine, Proposal, Refusal, Sender};
use crate::store::{Change, OutputSchema, Queued, SentAs};
use crate::tool::OutputSpec;
use crate::vocabulary::{
    CompactionResult, Disposition, Error, ErrorCode, Input, Notice, Origin, QueueName, Result, StreamingBehavior,
    WhenWaiting, ids,
};

pub(crate) enum Route {
    /// `prompt` or `submit`: starts a run if it can, and otherwise joins the queue `when_busy`.
    Prompt { when_busy: Option<StreamingBehavior>, output: Option<OutputSpec>, wants_outcome: bool },
    /// `steer` or `followUp`.
    Queue(StreamingBehavior),
}

pub(crate) struct Admitted {
    pub disposition: Disposition,
    pub id: Option<Arc<str>>,
    /// The settlement that will tell the message's outcome, if one is coming.
    pub settled: Option<Settled>,
    /// True for a resend.
    pub duplicate: bool,
}

/// Where an accepted message goes.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// It starts a run, and enters first.
    First,
    /// It starts a run, and enters behind what its sender has already queued.
    Behind(QueueName),
    Queue(QueueName),
}

impl Machine {
    /// Checks what can be checked before any handler runs. Returns the first answer, if the input is a resend.
    pub fn precheck(&self, input: &Input) -> Result<Option<Admitted>> {
        self.check_open()?;
        self.policy.limits.check_message(&input.text, input.attachment_bytes())?;
        let Some(id) = input.message_id.as_deref() else { return Ok(None) };
        ids::check_length("a messageId", id)?;
        let is_queued = self.ledger.queues.get(id).is_some();
        Ok(self.ledger.answers.disposition(id).or(is_queued.then_some(Disposition::Queued)).map(|disposition| {
            let starts = |activity: &&Activity| activity.prompt.as_ref().is_some_and(|prompt| *prompt.id == *id);
            let is_open = !self.ledger.answers.is_final(id) && self.ledger.answers.answer(Some(id)).is_some();
            let activity = self.activities.iter().find(starts);
            let activity = activity
                .or(self.activities.back().filter(|_| is_queued))
                .or(self.activities.front().filter(|_| is_open));
            let settled = activity.map(|activity| activity.settled.clone());
            Admitted { disposition, id: Some(id.into()), settled, duplicate: true }
        }))
    }

    pub fn admit(&mut self, input: Input, route: Route) -> Result<Proposal<Admitted>> {
        if let Some(first_answer) = self.precheck(&input)? {
            return Ok(Proposal::new(None, |_| first_answer));
        }
        Input::check_not_empty(&input.text, input.attachment_bytes())?;
        let place = self.place(&route)?;
        let (behavior, output, sent_as) = match route {
            Route::Queue(behavior) => (Some(behavior), None, SentAs::Addition),
            Route::Prompt { when_busy, output, wants_outcome } => {
                let corrects = place == Place::Queue(QueueName::Steering) && self.is_busy() && !wants_outcome;
                (when_busy, output, if corrects { SentAs::Correction } else { SentAs::Prompt })
            }
        };
        let Input { text, images, documents, message_id, origin, .. } = input;
        let has_receipt = message_id.is_some();
        let id: Arc<str> = message_id.unwrap_or_else(|| self.fresh_id()).into();
        let schema =
            output.as_ref().map(|spec| Arc::new(OutputSchema { schema: spec.schema(), retries: spec.retries }));
        let message = Queued {
            id: id.clone(),
            text: text.into(),
            images,
            documents,
            notice: None,
            sent_as: Some(sent_as),
            output: schema,
        };
        let (disposition, queue) = match place {
            Place::First => (Disposition::Started, QueueName::Steering),
            Place::Behind(queue) => (Disposition::Started, queue),
            Place::Queue(queue) => (Disposition::Queued, queue),
        };
        // The store has a prompt that starts at the front of steering, which is where it reopens after a crash.
        let change = self.accept(message, queue, has_receipt.then_some(disposition), place == Place::First)?;
        Ok(Proposal::new(Some(change), move |machine| {
            let is_now = behavior == Some(StreamingBehavior::Now);
            if sent_as == SentAs::Prompt {
                machine.senders.insert(id.clone(), Sender { origin: origin.clone(), output });
            }
            if disposition == Disposition::Started {
                let prompt = (place == Place::First).then(|| machine.ledger.queues.remove(&id)).flatten();
                machine.activities.push_back(Activity {
                    prompt,
                    is_new_work: true,
                    ..Activity::new(Plan::Run, origin.clone())
                });
                machine.refuse_waits = Some(if is_now { Refusal::Steered } else { Refusal::Prompted });
            }
            if place != Place::First {
                machine.enqueued(queue, true);
                machine.announce_queues();
                if is_now {
                    machine.hurry(id.clone(), origin);
                }
            }
            Admitted { disposition, id: Some(id), settled: machine.settled(), duplicate: false }
        }))
    }

    fn place(&self, route: &Route) -> Result<Place> {
        let (when_busy, output) = match route {
            Route::Queue(behavior) => return Ok(Place::Queue((*behavior).into())),
            Route::Prompt { when_busy, output, .. } => (*when_busy, output),
        };
        let queue = when_busy.map(QueueName::from);
        if !self.can_start()? {
            return match queue {
                _ if output.is_some() => Err(busy("a prompt with an output type cannot be queued")),
                Some(queue) => Ok(Place::Queue(queue)),
                None => Err(busy("set streamingBehavior to steer or followUp to queue the message")),
            };
        }
        let holds = match when_busy {
            Some(StreamingBehavior::Now) => false,
            Some(StreamingBehavior::FollowUp) => true,
            _ => self.policy.when_waiting == WhenWaiting::Hold,
        };
        let has_own = |queue| self.ledger.queues.shown(queue).next().is_some();
        Ok(match queue {
            _ if holds && self.ledger.calls.has_waits() && self.refuse_waits.is_none() => {
                Place::Queue(queue.unwrap_or(QueueName::Steering))
            }
            Some(queue) if has_own(QueueName::Steering) || has_own(queue) => Place::Behind(queue),
            _ => Place::First,
        })
    }

    /// Records that a command or a handler took the input.
    pub fn handled(&self, id: Option<&str>) -> Proposal<Admitted> {
        let new_id = id.filter(|id| self.ledger.answers.disposition(id).is_none());
        Proposal::new(new_id.map(|id| Change::Handled { id: id.into() }), |_| Admitted {
            disposition: Disposition::Handled,
            id: None,
            settled: None,
            duplicate: false,
        })
    }

    /// Queues a notice, and gives its id.
    pub fn notify(&mut self, notice: Notice, origin: Option<Origin>) -> Result<Proposal<Arc<str>>> {
        let id: Arc<str> = self.fresh_id().into();
        let Proposal { change, then } = self.propose_notice(id.clone(), None, notice, origin)?;
        Ok(Proposal::new(change, |machine| {
            then(machine);
            id
        }))
    }

    pub(super) fn propose_notice(
        &self,
        id: Arc<str>,
        receipt: Option<Disposition>,
        notice: Notice,
        origin: Option<Origin>,
    ) -> Result<Proposal<()>> {
        self.check_open()?;
        self.policy.limits.check_message(&notice.text, 0)?;
        Input::check_not_empty(&notice.text, 0)?;
        let Notice { text, deliver_as, trigger_turn, urgent, custom_type } = notice;
        let queue = deliver_as.into();
        let notice = Some(custom_type.unwrap_or_else(|| "notice".into()));
        let message = Queued { id: id.clone(), text: text.into(), notice, ..Queued::default() };
        Ok(Proposal::new(Some(self.accept(message, queue, receipt, urgent)?), move |machine| {
            machine.enqueued(queue, false);
            let may_wake =
                !machine.last_run_aborted && !machine.policy.notices_wait_for_prompt && machine.gate == Gate::Open;
            if trigger_turn && may_wake && !machine.is_busy() && !machine.ledger.calls.has_waits() {
                machine.activities.push_back(Activity::new(Plan::Run, origin.clone()));
            }
            if deliver_as == StreamingBehavior::Now {
                machine.hurry(id, origin);
            }
        }))
    }

    /// A message that goes `first` is also past the queue limits.
    fn accept(&self, message: Queued, queue: QueueName, receipt: Option<Disposition>, first: bool) -> Result<Change> {
        let queues = &self.ledger.queues;
        if !first {
            queues.check_room(1, message.text.len(), message.attachment_bytes(), &self.policy.limits)?;
        }
        let before = queues.front(queue).filter(|_| first).map(|first| first.id.clone());
        Ok(Change::Accept { message, queue, before, receipt })
    }

    /// Tells the work under way that there is more.
    pub(super) fn enqueued(&mut self, queue: QueueName, from_user: bool) {
        let waits_for_calls = !self.active.is_empty() && matches!(self.step, super::Step::Decide);
        let Some(activity) = self.activities.back_mut() else { return };
        // After a compaction on request, only what was queued during it is a reason to run.
        activity.is_agent |= activity.manual.is_some();
        // A failed run that only waits for its detached calls must still hear "stop that".
        if from_user
            && queue == QueueName::Steering
            && waits_for_calls
            && activity.abort.is_none()
            && activity.plan == Plan::Fail
        {
            (activity.plan, activity.failure) = (Plan::Run, None);
        }
        let goes_on = activity.plan != Plan::Fail && activity.abort != Some(AbortMode::Keep);
        activity.concluded &= !goes_on;
    }

    /// Runs from the transcript and the queues as they stand.
    pub fn resume(&mut self, origin: Option<Origin>) -> Result<Admitted> {
        self.check_idle()?;
        let reply_owed = self.is_reply_owed();
        if reply_owed || self.ledger.calls.has_any() || self.ledger.queues.len() > 0 {
            self.go_on(origin).reply_owed = reply_owed;
        } else if self.child_calls.is_empty() {
            return Err(Error::new(ErrorCode::NothingToDo, "there is nothing to answer and nothing is queued"));
        }
        Ok(self.next_settlement())
    }

    /// Whether the transcript ends with something for the model to answer.
    pub(super) fn is_reply_owed(&mut self) -> bool {
        !self.ledger.calls.is_open() && !self.ledger.is_terminated() && self.awaits_reply()
    }

    /// The activity that goes on with the last prompt's work. It is a new one unless the latest still can.
    pub(super) fn go_on(&mut self, origin: Option<Origin>) -> &mut Activity {
        if self.activities.back().is_none_or(|last| last.abort.is_some() || last.plan == Plan::Fail) {
            self.activities
                .push_back(Activity { turns: self.ledger.answers.turns, ..Activity::new(Plan::Run, origin) });
        }
        let last = self.activities.len() - 1;
        self.activities[last].concluded = false;
        &mut self.activities[last]
    }

    /// For a caller who waits for whatever settles next.
    pub fn next_settlement(&self) -> Admitted {
        Admitted { disposition: Disposition::Started, id: None, settled: self.settled(), duplicate: false }
    }

    pub fn compact_on_request(
        &mut self,
        instructions: Option<String>,
        origin: Option<Origin>,
    ) -> Result<oneshot::Receiver<Result<CompactionResult>>> {
        self.check_idle()?;
        if self.ledger.calls.is_open() {
            return Err(busy("a call has no result yet; resolve it, or resume"));
        }
        let (reply, result) = oneshot::channel();
        let manual =
            Some(ManualCompaction { result: Err(Error::new(ErrorCode::Aborted, "the compaction was aborted")), reply });
        self.activities.push_back(Activity { manual, ..Activity::new(Plan::Compact { instructions }, origin) });
        Ok(result)
    }

    /// A caller gave up on its prompt. Gives true if that had no part in the run, which therefore goes on.
    pub fn cancel(&mut self, id: Option<&str>, settled: &Settled) -> Result<Proposal<bool>> {
        if let Some(id) = id.filter(|id| self.ledger.queues.get(id).is_some()) {
            let Proposal { change, then } = self.remove(id, true)?;
            return Ok(Proposal::new(change, |machine| {
                then(machine);
                true
            }));
        }
        let mut left_alone = false;
        if let Some(activity) = self.activities.iter_mut().find(|activity| activity.settled.ptr_eq(settled)) {
            let starts = activity.prompt.as_ref().is_some_and(|prompt| Some(&*prompt.id) == id);
            // One that was cleared has no part in the run, and one that was answered has none in the next prompt's.
            let mut latest = activity.log.iter().rev().take_while(|logged| !matches!(logged, Logged::Ended(_)));
            left_alone = if id.is_some() {
                !starts && !latest.any(|logged| logged.is_message(id))
            } else {
                latest.count() < activity.log.len()
            };
            if !left_alone {
                activity.stop(AbortMode::Keep);
            }
        }
        Ok(Proposal::new(None, move |_| left_alone))
    }

    /// True when idle, and while an aborted run is ending with nothing to continue.
    fn can_start(&self) -> Result<bool> {
        self.check_startable()?;
        let (waiting, limit) = (self.activities.len().saturating_sub(1), self.policy.limits.queue_messages);
        if waiting > 0 && waiting >= limit {
            return Err(Error::limit("the number of waiting prompts", "queueMessages", limit));
        }
        Ok(self.activities.back().is_none_or(|last| last.abort.is_some() && !self.continues_queue(last)))
    }

    pub(super) fn continues_queue(&self, activity: &Activity) -> bool {
        activity.abort == Some(AbortMode::Continue) && activity.plan != Plan::Fail && self.ledger.queues.pending() > 0
    }

    pub(super) fn check_idle(&self) -> Result<()> {
        self.check_startable()?;
        if self.is_busy() { Err(busy("wait until it has settled")) } else { Ok(()) }
    }
}

pub(super) fn busy(advice: &str) -> Error {
    Error::new(ErrorCode::Busy, format!("the session is busy: {advice}"))
}
