//! Has the program make the `Session` for a stored one.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::journal::Journal;
use crate::runtime;
use crate::session::{Session, SessionOptions};
use crate::session_store::options::{WorkerFunctions, invalid};
use crate::session_store::{Metadata, settings};
use crate::store::Change;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Calls [`Opening::open`] once, and sets the session up. It fails with the bare message of what was thrown.
pub(crate) type Opener = Arc<dyn Fn(Arc<Opening>) -> BoxFuture<'static, Result<(), String>> + Send + Sync>;

/// It lives until its session has been closed.
pub(crate) struct Opening {
    journal: Arc<Journal>,
    metadata: Arc<Metadata>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    changes: Option<Vec<Change>>,
    session: Option<Session>,
    refusal: Option<Error>,
    kept: Option<Box<dyn Any + Send>>,
}

/// `None` for a process that is only a client.
pub(in crate::session_store) fn opener_of(functions: &WorkerFunctions) -> Result<Option<Opener>> {
    let WorkerFunctions { session, setup } = functions.clone();
    let Some(options) = session else {
        return setup.map_or(Ok(None), |_| Err(invalid("setup needs session: without it no session runs here")));
    };
    Ok(Some(Arc::new(move |opening| {
        let (options, setup) = (options.clone(), setup.clone());
        Box::pin(async move {
            let options = options(opening.id().into(), opening.metadata().clone()).await?;
            let session = opening.open(options).map_err(|error| error.message)?;
            match setup {
                Some(setup) => setup(session, opening.id().into()).await,
                None => Ok(()),
            }
        })
    })))
}

impl Opening {
    pub(super) fn new(journal: &Arc<Journal>, metadata: &Arc<Metadata>, changes: Vec<Change>) -> Arc<Self> {
        let state = Mutex::new(State { changes: Some(changes), ..State::default() });
        Arc::new(Self { journal: journal.clone(), metadata: metadata.clone(), state })
    }

    pub fn id(&self) -> &str {
        &self.journal.id
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Drops the value when the session has been closed.
    pub fn keep(&self, value: impl Any + Send) {
        self.state.lock().kept = Some(Box::new(value));
    }

    pub fn open(&self, options: SessionOptions) -> Result<Session> {
        let mut state = self.state.lock();
        let changes = state.changes.take().ok_or_else(|| invalid("the store no longer waits for this session"))?;
        let opened = self.build(options, changes);
        (state.session, state.refusal) = (opened.clone().ok(), opened.clone().err());
        opened
    }

    /// Lets the calls fail with this, where the opener then fails because of it.
    pub fn refuse(&self, error: &Error) {
        self.state.lock().refusal = Some(error.clone());
    }

    fn build(&self, mut options: SessionOptions, changes: Vec<Change>) -> Result<Session> {
        if !changes.is_empty() {
            // They are how the conversation began.
            options.messages.clear();
        }
        let session = Session::open(options, self.journal.stored(changes))?;
        session.set_metadata(self.metadata.clone());
        self.journal.attach(Some(&session));
        settings::restore(&session);
        Ok(session)
    }

    pub(super) async fn ask(self: &Arc<Self>, opener: &Opener, time: Duration) -> Result<Session> {
        let (opener, opening) = (opener.clone(), self.clone());
        let asking = AbortOnDropHandle::new(runtime::spawn(async move { opener(opening).await }));
        let why = match tokio::time::timeout(time, asking).await {
            Ok(Ok(Ok(()))) => match self.state.lock().session.clone() {
                Some(session) => return Ok(session),
                None => "it made no session".into(),
            },
            Ok(Ok(Err(why))) => why,
            Ok(Err(panic)) => panic.to_string(),
            Err(_) => format!("it took longer than {} ms (timeoutMs)", time.as_millis()),
        };
        let failed =
            Error::new(ErrorCode::HandlerFailed, format!("the store's session or setup function failed: {why}"));
        Err(self.state.lock().refusal.take().unwrap_or(failed))
    }

    /// Stops the session, if one was made, and records nothing of that. The wait is for its shutdown handlers.
    pub(super) fn discard(self: Arc<Self>) -> impl Future<Output = ()> + Send {
        let session = {
            let mut state = self.state.lock();
            state.changes = None;
            state.session.take()
        };
        self.journal.attach(None);
        let closed = session.map(|session| session.abandon());
        async move {
            futures_util::future::OptionFuture::from(closed).await;
            drop(self);
        }
    }
}
