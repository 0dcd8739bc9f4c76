//! Takes one call to its session, wherever that runs, and waits for the answer.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Client;
use super::lanes::Turn;
use crate::protocol::Operation;
use crate::session::Done;
use crate::session_store::letter::{Letter, Query};
use crate::session_store::location::{Sending, Sent, closed};
use crate::session_store::naming::{self, Name};
use crate::session_store::numbers::{EVERY_WORKER, Key};
use crate::session_store::request::{Request, Stage};
use crate::session_store::worker::{Errand, Fate, Offer, Step};
use crate::vocabulary::{Error, ErrorCode, Result, ids, json};

/// How long the worker that last had the session has to take a request, before all are asked.
const FIRST_REFUSAL: Duration = Duration::from_millis(50);
/// How many looks in a row must fail before a call that is not yet acknowledged does.
const FAILED_LOOKS: u32 = 4;

/// What a handle asks for.
pub(in crate::session_store) struct Call {
    pub name: Arc<Name>,
    pub operation: Operation,
    pub request_id: Option<String>,
    pub trace: Option<Value>,
}

struct Journey {
    client: Arc<Client>,
    name: Arc<Name>,
    request: Arc<Request>,
    may_repeat: bool,
    turn: Turn,
    deadline: Instant,
    /// Set once the request may have reached the session.
    key: Option<Key>,
    is_accepted: bool,
    /// Cancelled when nobody waits for the answer any more.
    unwanted: CancellationToken,
}

impl Client {
    /// It takes its place in the order now, and goes on to its acknowledgement even if the wait is dropped.
    pub(in crate::session_store) fn call(self: &Arc<Self>, call: Call) -> Done<Result<Value>> {
        let (name, may_repeat) = (call.name.clone(), call.request_id.is_some());
        let request = match self.admit(call) {
            Ok(request) => Arc::new(request),
            Err(error) => return Done::now(Err(error)),
        };
        let (turn, unwanted) = (self.lanes.join(&name.id, self.options.timeout()), CancellationToken::new());
        let (request_id, wanted) = (request.id.clone(), unwanted.clone().drop_guard());
        let answer = self.start_work(|client| {
            let deadline = Instant::now();
            Journey { client, name, request, may_repeat, turn, deadline, key: None, is_accepted: false, unwanted }.run()
        });
        Done::new(async move {
            let _wanted = wanted;
            answer.await.map_err(|error| if error == closed() { unknown(error, &request_id) } else { error })
        })
    }

    /// Refuses what no worker could accept.
    fn admit(&self, Call { name, mut operation, request_id, trace }: Call) -> Result<Request> {
        crate::runtime::check_process()?;
        if self.ended.is_cancelled() {
            return Err(Error { request_id, ..closed() });
        }
        name.check()?;
        request_id.iter().try_for_each(|id| naming::check_id("a requestId", id))?;
        let kind = json::to_value(&operation)["type"].as_str().unwrap_or_default().to_owned();
        if matches!(operation, Operation::NewSession {} | Operation::Fork { .. }) {
            let why = format!("{kind} is not for a stored session: use another id, or the handle's fork");
            return Err(Error::new(ErrorCode::InvalidInput, why));
        }
        if matches!(kind.as_str(), "run" | "resume" | "settled" | "compact" | "resolve_call")
            && let Some(session) = self.worker.as_ref().and_then(|worker| worker.journal(&name.id)?.session())
        {
            session.check_may_wait()?;
        }
        if let Operation::Run { input, .. } = &mut operation {
            // Another worker finds the outcome by it.
            input.message_id.get_or_insert_with(ids::fresh);
        }
        Ok(Request { id: request_id.unwrap_or_else(|| uuid::Uuid::new_v4().to_string()), kind, operation, trace })
    }
}

impl Journey {
    async fn run(mut self) -> Result<Value> {
        self.deadline = self.turn.wait().await;
        let client = self.client.clone();
        client.ready().await?;
        let operation = &self.request.operation;
        if operation.only_reads() {
            self.turn.pass();
            if let Some(data) = client.read(&self.name, Query::Operation(operation.clone()), self.deadline).await? {
                return Ok(data);
            }
        }
        let answer = self.deliver().await;
        if let Some(key) = self.key.filter(|_| self.request.operation.only_reads() && !self.may_repeat) {
            let request = self.request.clone();
            drop(client.start_work(|client| async move { client.location.forget(key, &request.id).await }));
        }
        answer
    }

    async fn deliver(&mut self) -> Result<Value> {
        let client = self.client.clone();
        let is_sure = client.unsure_until.lock().is_none_or(|time| time < std::time::Instant::now());
        let mut worker = client.worker.as_ref().filter(|worker| is_sure && worker.is_in_service());
        let mut is_here = worker.is_some_and(|worker| worker.has_resident(&self.name.id));
        loop {
            if is_here && let Some(worker) = worker.take() {
                let (fate, (steps, receiver)) = (Arc::<Mutex<Fate>>::default(), mpsc::unbounded_channel());
                let (name, request, may_repeat) = (self.name.clone(), self.request.clone(), self.may_repeat);
                worker
                    .send(&self.name.id, Errand::Call(Offer { name, request, may_repeat, fate: fate.clone(), steps }));
                if let Some(answer) = self.await_offer(&fate, receiver).await {
                    return answer;
                }
            }
            let mut waiter = client.waiters.add(&self.name.id, &self.request.id);
            let may_claim = worker.is_some_and(|worker| worker.has_room());
            let Sent::Stored { key, stage, worker: last_worker } = self.send(may_claim).await? else {
                is_here = true;
                continue;
            };
            self.key = Some(key);
            waiter.stored(key);
            let wake = |to| client.post.send(to, Letter::Wake { id: self.name.id.clone() });
            let mut ask_all = None;
            match (&stage, last_worker) {
                (Stage::Pending, Some(worker)) => {
                    wake(worker);
                    ask_all = Some(Instant::now() + FIRST_REFUSAL);
                }
                (Stage::Pending, None) => wake(EVERY_WORKER),
                (Stage::Accepted, _) => client.waiters.look_now(),
                _ => {}
            }

            let (mut news, mut failed_looks, mut is_late) = (Ok(stage), 0, false);
            loop {
                match news {
                    Ok(Stage::Ended(answer)) => return self.ended(answer),
                    Ok(Stage::Dropped) if !self.is_accepted => return Err(self.no_worker()),
                    Ok(Stage::Gone | Stage::Dropped) => return Err(self.gone()),
                    Ok(Stage::Accepted) => self.accepted(),
                    Ok(Stage::Pending) => failed_looks = 0,
                    Err(_) if self.is_accepted => {}
                    Err(error) if is_late || failed_looks + 1 == FAILED_LOOKS => return Err(self.unknown(error)),
                    Err(_) => failed_looks += 1,
                }
                // The location's clock began a moment later than this one.
                let next_deadline = self.deadline + if is_late { client.options.timeout() * 2 } else { FIRST_REFUSAL };
                news = tokio::select! {
                    biased;
                    news = waiter.next(key) => news,
                    () = self.unwanted.cancelled(), if self.is_accepted => return Ok(Value::Null),
                    () = sleep_until(ask_all.unwrap_or(next_deadline)), if !self.is_accepted => {
                        if ask_all.take().is_some() {
                            client.post.send(EVERY_WORKER, Letter::Wake { id: self.name.id.clone() });
                        } else if std::mem::replace(&mut is_late, true) {
                            return Err(self.unknown(unanswered()));
                        } else {
                            client.waiters.look_now();
                        }
                        Ok(Stage::Pending)
                    }
                };
            }
        }
    }

    /// `None` if the request is to be sent the ordinary way.
    async fn await_offer(
        &mut self,
        fate: &Mutex<Fate>,
        mut steps: mpsc::UnboundedReceiver<Step>,
    ) -> Option<Result<Value>> {
        let mut deadline = self.deadline;
        loop {
            let step = tokio::select! {
                biased;
                step = steps.recv() => step,
                () = self.unwanted.cancelled(), if self.is_accepted => return Some(Ok(Value::Null)),
                () = sleep_until(deadline), if !self.is_accepted => match fate.lock().withdraw() {
                    None => return Some(Err(self.no_worker())),
                    Some(_) if deadline > self.deadline => Some(Step::Stalled(unanswered())),
                    Some(_) => {
                        deadline += self.client.options.timeout();
                        continue;
                    }
                },
            };
            match step {
                Some(Step::Accepted) => self.accepted(),
                Some(Step::Stalled(error)) => return Some(Err(self.unknown(error))),
                Some(Step::Ended(answer)) => return Some(self.ended(answer)),
                None => {
                    self.key = fate.lock().withdraw();
                    return None;
                }
            }
        }
    }

    /// A request that has been accepted is looked for until the location is back.
    async fn send(&mut self, may_claim: bool) -> Result<Sent> {
        loop {
            let left = self.deadline.saturating_duration_since(Instant::now());
            if left.is_zero() && self.key.is_none() {
                return Err(self.no_worker());
            }
            let sending = Sending { name: &self.name, key: self.key, request: &self.request, timeout: left, may_claim };
            let limit = Instant::now() + self.client.options.patience();
            match timeout_at(limit, self.client.location.send(sending)).await.unwrap_or_else(|_| Err(unanswered())) {
                Err(error) if error.code != ErrorCode::Store => return Err(error),
                Err(error) if !self.is_accepted || self.unwanted.is_cancelled() => return Err(self.unknown(error)),
                Err(_) => tokio::time::sleep(super::LOOK_INTERVAL).await,
                sent => return sent,
            }
        }
    }

    fn accepted(&mut self) {
        self.is_accepted = true;
        self.turn.pass();
    }

    fn ended(&mut self, answer: Result<Value>) -> Result<Value> {
        self.turn.pass();
        answer
    }

    fn no_worker(&self) -> Error {
        self.client.no_worker(&self.name)
    }

    fn gone(&self) -> Error {
        Error::new(ErrorCode::Closed, format!("the session {:?} has been deleted", self.name.id))
    }

    fn unknown(&self, error: Error) -> Error {
        *self.client.unsure_until.lock() = Some(std::time::Instant::now() + self.client.options.timeout());
        unknown(error, &self.request.id)
    }
}

fn unanswered() -> Error {
    Error::new(ErrorCode::Store, "the call was not acknowledged in time")
}

pub(super) fn unknown(error: Error, request_id: &str) -> Error {
    let message = format!(
        "{error}; whether the call took effect is unknown, so repeat it with the requestId {request_id:?} to get its answer"
    );
    Error { message, request_id: Some(request_id.into()), ..error }
}
