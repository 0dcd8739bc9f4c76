//! For whoever moves a session from one worker to another.

use std::time::Duration;

use futures_util::future::OptionFuture;
use serde_json::Value;

use super::{Done, Run, Session};
use crate::runtime;
use crate::store::{Change, Reliance};
use crate::vocabulary::{Disposition, Error, ErrorCode, Outcome, Result};

impl Session {
    /// Goes on with the work that was under way when the last worker left, if there was any.
    ///
    /// Its stored children go on too, so attach their supervisor first. Without one, their work is given up.
    pub fn recover(&self) -> Result<Option<Run>> {
        let admitted =
            self.step(|state| Ok::<_, Error>(state.machine.recover()?.then(|| state.machine.next_settlement())))?;
        if self.children().is_some() {
            self.wake_children();
        } else {
            self.give_up_children()?;
        }
        Ok(admitted.map(|admitted| Run::new(self, Ok(admitted))))
    }

    /// Settles the work that was under way with this error, and runs none of it. The queues stay.
    pub fn give_up(&self, error: Error) -> Result<()> {
        self.give_up_children()?;
        self.step(|state| {
            state.machine.recover()?;
            state.machine.fail(error);
            Ok(())
        })
    }

    /// Resolves when every change so far is durable enough to be acknowledged.
    pub fn durable(&self) -> Done<Result<()>> {
        let flush = self.read(|state| state.journal.flush(Reliance::Acknowledgement));
        Done::new(async { OptionFuture::from(flush).await.unwrap_or(Ok(())) })
    }

    /// The outcome of the latest prompt, as far as it has been recorded.
    pub fn latest_outcome(&self) -> Result<Outcome> {
        self.read(|state| state.machine.recorded_outcome(None, Disposition::Started))
    }

    /// Changes that rebuild the session as it stands, with the number of the last change that they stand for.
    pub fn checkpoint(&self) -> (Vec<Change>, u64) {
        self.read(|state| (state.machine.checkpoint(), state.journal.number))
    }

    /// Lets another worker go on: starts nothing more, gives the running calls `time` to end, and then closes.
    ///
    /// The work stays recorded as under way. Whoever waits for it here gets the error `closed`.
    pub fn drain(&self, time: Duration) -> Done<Result<()>> {
        let (session, calls_ended) = (self.clone(), self.step(|state| state.machine.drain()));
        let children_left = self.leave_children(time);
        let drained = runtime::spawn(async move {
            tokio::select! {
                () = calls_ended => {}
                () = runtime::sleep(time) => {}
            }
            children_left.await;
            let flush = session.let_go();
            let flushed = OptionFuture::from(flush).await;
            session.close().await;
            flushed.unwrap_or(Ok(()))
        });
        Done::new(async { drained.await.map_err(|fault| Error::new(ErrorCode::Internal, fault.to_string()))? })
    }

    /// For a worker that has lost the session: stops all work, records nothing more, and closes.
    pub fn abandon(&self) -> Done<super::Closed> {
        drop((self.let_go(), self.leave_children(Duration::ZERO)));
        self.close()
    }

    /// Parts from the store and the listeners, and only then stops the work. Gives the flush of what was recorded.
    fn let_go(&self) -> Option<futures_util::future::BoxFuture<'static, Result<()>>> {
        let (flush, store, subscribers) = self.step(|state| {
            let parts = (
                state.journal.flush(Reliance::Settlement),
                state.journal.store.take(),
                std::mem::take(&mut state.subscribers),
            );
            state.machine.close();
            state.machine.collapse(&Error::new(ErrorCode::Closed, "the session has left this worker"));
            parts
        });
        subscribers.flush();
        drop(store);
        flush
    }

    /// Keeps a value with the session, durably. Null deletes it.
    pub fn set_note(&self, key: &str, value: Value) -> Result<()> {
        self.step(|state| state.commit(Change::Note { key: key.into(), value }.into()))
    }

    /// What [`Self::set_note`] last kept under that key.
    pub fn note(&self, key: &str) -> Option<Value> {
        self.read(|state| state.machine.ledger.notes.get(key).cloned())
    }
}
