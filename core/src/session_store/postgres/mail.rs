//! Carries letters by NOTIFY, and through a table while a process cannot listen, as behind a pooler.

use std::collections::{BTreeMap, HashMap};
use std::sync::Weak;
use std::time::Duration;

use tokio_postgres::types::Type;

use super::Postgres;
use super::pool::Connection;
use crate::runtime::sleep;
use crate::session_store::letter::Letter;
use crate::session_store::location::Mailbox;
use crate::session_store::numbers::{Address, random};
use crate::session_store::text::{from_text, to_text};
use crate::vocabulary::Result;

/// A payload must be under 8000 bytes.
const PIECE_BYTES: usize = 7900;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const PROBE_TIME: Duration = Duration::from_secs(2);
/// A probe that failed may only have been slow.
const PROBE_INTERVAL: Duration = Duration::from_secs(300);

/// Puts parcels together again. A parcel is the letters for one address, and a piece is `parcel pieces-left text`.
#[derive(Default)]
struct Parcels(HashMap<String, String>);

impl Postgres {
    pub(super) async fn post_letters(&self, letters: &[(Address, Letter)]) -> Result<()> {
        let mut parcels = BTreeMap::<Address, String>::new();
        for (address, letter) in letters {
            parcels.entry(*address).or_default().extend([&to_text(letter), "\n"]);
        }
        let pieces = parcels.iter().flat_map(|(&address, text)| cut(text).map(move |piece| (address, piece)));
        let (addresses, pieces): (Vec<_>, Vec<_>) = pieces.unzip();
        let parameters = [(&addresses as _, Type::INT8_ARRAY), (&pieces as _, Type::TEXT_ARRAY)];
        self.query("select midrun.post($1, $2)", &parameters).await.map(drop)
    }

    pub(super) async fn receive_letters(&self, mailbox: Weak<dyn Mailbox>) {
        loop {
            let (listening, stop_polling) = tokio::sync::oneshot::channel();
            let (mut listener, ()) = tokio::join!(self.listen(listening), self.poll(&mailbox, stop_polling));
            // Once the lock is held, nothing more goes to the table. What is there is older than any notification.
            if self.collect(&mailbox).await.is_err() {
                missed(&mailbox);
            }
            let mut parcels = Parcels::default();
            while let Some(piece) = listener.notifications.recv().await {
                parcels.add(&piece, &mailbox);
            }
            tracing::warn!("lost the connection that listens for notifications");
            missed(&mailbox);
        }
    }

    async fn listen(&self, listening: tokio::sync::oneshot::Sender<()>) -> Connection {
        loop {
            match self.try_to_listen().await {
                Ok(Some(listener)) => {
                    drop(listening);
                    return listener;
                }
                Ok(None) => {
                    tracing::info!("notifications do not come through, so this process polls; see listenUrl");
                    sleep(PROBE_INTERVAL).await;
                }
                Err(_) => sleep(RETRY_DELAY).await,
            }
        }
    }

    /// `None` if notifications do not come through. A pooler in transaction mode takes LISTEN without a word, so that
    /// is first tried on a channel which is never used again.
    async fn try_to_listen(&self) -> Result<Option<Connection>> {
        self.prepared().await?;
        let failed = |fault| self.listen_connector.failed(&fault);
        let mut listener = self.listen_connector.connect().await?;
        let probe = format!("midrun_{}", random());
        listener.client.batch_execute(&format!("listen {probe}")).await.map_err(failed)?;
        self.query("select pg_notify($1, '')", &[(&probe, Type::TEXT)]).await?;
        if tokio::time::timeout(PROBE_TIME, listener.notifications.recv()).await.is_err() {
            return Ok(None);
        }
        // A backend whose connection was cut may hold the lock for a while, and then this waits for it.
        let address = self.address;
        listener.client.batch_execute(&format!("listen midrun_{address}")).await.map_err(failed)?;
        listener.client.batch_execute(&format!("select pg_advisory_lock({address})")).await.map_err(failed)?;
        Ok(Some(listener))
    }

    async fn poll(&self, mailbox: &Weak<dyn Mailbox>, mut stop: tokio::sync::oneshot::Receiver<()>) {
        let mut delay = POLL_INTERVAL;
        while tokio::time::timeout(delay, &mut stop).await.is_err() {
            delay = POLL_INTERVAL;
            if mailbox.upgrade().is_some_and(|mailbox| mailbox.expects_letters())
                && self.collect(mailbox).await.is_err()
            {
                missed(mailbox);
                delay = RETRY_DELAY;
            }
        }
    }

    async fn collect(&self, mailbox: &Weak<dyn Mailbox>) -> Result<()> {
        let statement = "with taken as (delete from midrun.mail where address = $1 returning place, body)
            select body from taken order by place";
        let mut parcels = Parcels::default();
        for row in self.query(statement, &[(&self.address, Type::INT8)]).await? {
            parcels.add(row.get(0), mailbox);
        }
        Ok(())
    }
}

fn missed(mailbox: &Weak<dyn Mailbox>) {
    mailbox.upgrade().inspect(|mailbox| mailbox.missed());
}

/// Each piece differs from all others, since Postgres would drop a notification that repeats within a transaction.
fn cut(mut text: &str) -> impl Iterator<Item = String> {
    let (parcel, mut pieces) = (random(), Vec::new());
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
        pieces.push(piece);
        text = rest;
    }
    let count = pieces.len();
    pieces.into_iter().enumerate().map(move |(index, piece)| format!("{parcel:x} {} {piece}", count - index - 1))
}

impl Parcels {
    fn add(&mut self, piece: &str, mailbox: &Weak<dyn Mailbox>) {
        let mut parts = piece.splitn(3, ' ');
        let (Some(parcel), Some(left), Some(text)) = (parts.next(), parts.next(), parts.next()) else { return };
        self.0.entry(parcel.into()).or_default().push_str(text);
        if left == "0"
            && let (Some(whole), Some(mailbox)) = (self.0.remove(parcel), mailbox.upgrade())
        {
            // A letter that only a newer midrun can read counts as lost.
            whole.lines().filter_map(|line| from_text(line).ok()).for_each(|letter| mailbox.deliver(letter));
        }
    }
}
