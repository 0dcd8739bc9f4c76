//! The part of a store that every process has: it sends calls, reads and watches, and sorts the letters that come.

mod call;
mod lanes;
mod read;
mod waiters;
mod watch;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

pub(super) use self::call::Call;
use self::lanes::Lanes;
use self::waiters::Waiters;
pub use self::watch::StoreEvents;
use self::watch::Watchers;
use super::letter::Letter;
use super::location::{self, Location, Mailbox};
use super::naming::Name;
use super::numbers::Address;
use super::options::StoreOptions;
use super::post::Post;
use super::request::Stage;
use super::worker::{Errand, Opener, Worker};
use crate::runtime;
use crate::session::Done;
use crate::vocabulary::{Error, ErrorCode, Result};

/// How often a process looks for what a lost letter would have told it.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// How long the letters of a store that closes may take.
const LAST_POST_TIME: Duration = Duration::from_secs(1);

pub(super) struct Client {
    options: StoreOptions,
    pub location: Arc<dyn Location>,
    post: Arc<Post>,
    pub worker: Option<Arc<Worker>>,
    lanes: Lanes,
    waiters: Waiters,
    watchers: Watchers,
    readings: Mutex<HashMap<i64, oneshot::Sender<Option<Result<Value>>>>>,
    /// Until then a call whose fate is unknown may be pending, and later ones must not overtake it.
    unsure_until: Mutex<Option<Instant>>,
    pub closing: CancellationToken,
    /// Ends the calls and streams that are left after the hand-over.
    ended: CancellationToken,
    pub closed: CancellationToken,
}

impl Client {
    pub fn start(
        location: Arc<dyn Location>,
        address: Address,
        options: StoreOptions,
        opener: Option<Opener>,
    ) -> Arc<Self> {
        let client = Arc::new_cyclic(|client: &Weak<Self>| {
            let post = Post::new(address, location.clone(), client.clone());
            Self {
                worker: opener.map(|opener| Worker::new(&options, opener, &location, &post)),
                options,
                location,
                post,
                lanes: Lanes::default(),
                waiters: Waiters::default(),
                watchers: Watchers::default(),
                readings: Mutex::default(),
                unsure_until: Mutex::default(),
                closing: CancellationToken::new(),
                ended: CancellationToken::new(),
                closed: CancellationToken::new(),
            }
        });
        runtime::spawn(client.clone().run());
        client
    }

    pub async fn ready(&self) -> Result<()> {
        self.location.ready().await?;
        match &self.worker {
            Some(worker) => worker.ready().await,
            None => Ok(()),
        }
    }

    /// Starts the work at the call, on the runtime. It ends with `closed` if the store does first.
    pub fn start_work<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Done<Result<T>> {
        if let Err(error) = runtime::check_process() {
            return Done::now(Err(error));
        }
        let task = runtime::spawn(self.ended.clone().run_until_cancelled_owned(work(self.clone())));
        Done::new(async {
            let result = task.await.map_err(|fault| Error::new(ErrorCode::Internal, fault.to_string()))?;
            result.unwrap_or_else(|| Err(location::closed()))
        })
    }

    pub fn delete(self: &Arc<Self>, name: Arc<Name>) -> Done<Result<bool>> {
        let mut turn = self.lanes.join(&name.id, self.options.timeout());
        self.start_work(|client| async move {
            turn.wait().await;
            name.check()?;
            let removed = client.location.remove(&name).await?;
            turn.pass();
            if let Some(key) = removed.key {
                let others = removed.concerned.into_iter().filter(|&address| address != client.post.address);
                for address in others.chain([client.post.address]) {
                    client.post.send(address, Letter::Deleted { id: name.id.clone(), key });
                }
            }
            Ok(removed.existed)
        })
    }

    async fn run(self: Arc<Self>) {
        let mailbox: Weak<Self> = Arc::downgrade(&self);
        let work = futures_util::future::OptionFuture::from(self.worker.as_ref().map(Worker::run));
        let serving = async {
            tokio::join!(self.location.receive(mailbox), self.follow_requests(), self.follow_sessions(), work);
        };
        let closing = async {
            self.closing.cancelled().await;
            // Calls that have been made get their acknowledgements, if those are about to come.
            let _ = tokio::time::timeout(LAST_POST_TIME, self.lanes.emptied()).await;
            if let Some(worker) = &self.worker {
                worker.hand_over().await;
            }
            let _ = tokio::time::timeout(LAST_POST_TIME, self.post.emptied()).await;
        };
        tokio::select! {
            () = serving => {}
            () = closing => {}
        }
        self.ended.cancel();
        self.location.close().await;
        self.closed.cancel();
    }

    fn to_worker(&self, id: &Arc<str>, errand: Errand) {
        self.worker.iter().zip([errand]).for_each(|(worker, errand)| worker.send(id, errand));
    }
}

impl Mailbox for Client {
    fn deliver(&self, letter: Letter) {
        match letter {
            Letter::Wake { id } => self.to_worker(&id, Errand::Wake),
            Letter::Read { id, key, query, reader, ticket } => {
                self.to_worker(&id, Errand::Read { key, query, reader, ticket });
            }
            Letter::Watch { id, watcher, stream } => self.to_worker(&id, Errand::Watch { watcher, stream }),
            Letter::Unwatch { id, stream } => self.to_worker(&id, Errand::Unwatch { stream }),
            Letter::Progress { id, key, request, stage } => self.waiters.tell(&id, key, Some(&request), &stage),
            Letter::Reading { ticket, answer } => drop(self.readings.lock().remove(&ticket).map(|to| to.send(answer))),
            Letter::Events(frame) => self.watchers.deliver(frame),
            Letter::Deleted { id, key } => {
                self.worker.iter().for_each(|worker| worker.deleted(&id, key));
                self.waiters.tell(&id, key, None, &Stage::Gone);
                self.watchers.deleted(&id, key);
            }
        }
    }

    fn missed(&self) {
        self.waiters.look_now();
        self.watchers.missed();
    }

    fn expects_letters(&self) -> bool {
        self.worker.is_some()
            || !self.waiters.is_empty()
            || !self.watchers.is_empty()
            || !self.readings.lock().is_empty()
    }
}
