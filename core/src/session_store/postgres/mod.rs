//! A store in Postgres. The `.sql` files hold the tables and the statements; this converts to and from them.

mod mail;
mod pool;
mod save;
mod schema;
mod tls;
mod url;

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use self::pool::{Connector, Parameters, Pool};
use self::schema::Schema;
use super::letter::Letter;
use super::listing::{ListCursor, SessionStatus, StoredSession};
use super::location::*;
use super::naming::{Labels, Name};
use super::numbers::{Address, Key, StreamId, Token};
use super::options::StoreOptions;
use super::request::{Progress, Request, Stage};
use super::text::{from_text, to_text};
use crate::runtime;
use crate::store::Change;
use crate::vocabulary::Result;

/// With the one that listens, and a worker's two, a process has at most seven connections.
const CALL_CONNECTIONS: usize = 4;
const COMMIT_TIME: Duration = Duration::from_secs(30);
/// One renewal in this many also clears away what has expired.
const RENEWALS_PER_TIDY: u32 = 60;
/// Further labels of a filter are checked row by row.
const INDEXED_LABELS: usize = 4;

pub(super) struct Postgres {
    address: Address,
    schema: Schema,
    prepared: OnceCell<()>,
    calls: Pool,
    /// Neither a commit nor a renewal ever waits behind anything else.
    commits: Pool,
    renewals: Pool,
    listen_connector: Arc<Connector>,
}

impl Postgres {
    pub fn new(url: &str, address: Address, options: &StoreOptions) -> Result<Self> {
        let connector = Connector::new(url, "location")?;
        let direct = options.listen_url.as_deref().map(|url| Connector::new(url, "listenUrl")).transpose()?;
        Ok(Self {
            address,
            schema: Schema::new(options.schema.as_deref().unwrap_or("midrun"))?,
            prepared: OnceCell::new(),
            calls: Pool::new(&connector, CALL_CONNECTIONS, options.patience()),
            commits: Pool::new(&connector, 1, COMMIT_TIME),
            renewals: Pool::new(&connector, 1, (options.lease() / 3).max(Duration::from_secs(2))),
            listen_connector: direct.unwrap_or(connector),
        })
    }

    async fn prepared(&self) -> Result<()> {
        let prepare = || async {
            let preparing = tokio::time::timeout(self.calls.patience, self.schema.prepare(&self.calls));
            preparing.await.map_err(|_| self.calls.connector.error("it did not answer in time"))?
        };
        self.prepared.get_or_try_init(prepare).await.copied()
    }

    async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.query_on(&self.calls, statement, parameters).await
    }

    async fn query_on(&self, pool: &Pool, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>> {
        self.prepared().await?;
        pool.query(&self.schema.qualify(statement), parameters).await
    }

    async fn query_one(&self, statement: &str, parameters: Parameters<'_>) -> Result<Row> {
        self.query(statement, parameters).await?.pop().ok_or_else(|| self.calls.connector.error("it gave no row"))
    }

    async fn page(&self, labels: &Labels, limit: u32, after: Option<&ListCursor>) -> Result<Vec<StoredSession>> {
        const MICROSECONDS: &str = "(extract(epoch from updated) * 1000000)::bigint";
        let mut conditions = String::from("number > 0");
        if let Some(after) = after {
            let statement = format!("select {MICROSECONDS}, key from midrun.sessions where id = $1 and number > 0");
            let now = self.query(&statement, &[(&escape(after.id()), Type::TEXT)]).await?;
            let (time, key) = after.place(now.first().map(|row| (row.get(0), row.get(1))))?;
            conditions += &format!(" and (updated, key) < (timestamptz 'epoch' + {time} * interval '1 us', {key})");
        }
        let labels = labels.texts();
        let (indexed, others) = labels.split_at(labels.len().min(INDEXED_LABELS));
        let mut parameters: Vec<(&(dyn ToSql + Sync), Type)> = vec![(&others, Type::TEXT_ARRAY)];
        for label in indexed {
            parameters.push((label, Type::TEXT));
            let number = parameters.len();
            conditions +=
                &format!(" and key in (select session from midrun.labels where label = midrun.hash(${number}))");
        }
        let statement = format!(
            "select id, metadata, status, {MICROSECONDS} / 1000 from midrun.sessions
            where {conditions} and ($1 = '{{}}' or midrun.has_labels(key, $1))
            order by updated desc, key desc limit {limit}"
        );
        let entry = |row: &Row| {
            let (metadata, status) = (from_text(row.get(1))?, status(row.get(2)));
            Ok(StoredSession { id: unescape(row.get(0)), metadata, status, updated_at: row.get(3) })
        };
        self.query(&statement, &parameters).await?.iter().map(entry).collect()
    }
}

impl Location for Postgres {
    fn ready(&self) -> Pending<'_, ()> {
        self.prepared().boxed()
    }

    fn receive(&self, mailbox: Weak<dyn Mailbox>) -> BoxFuture<'_, ()> {
        self.receive_letters(mailbox).boxed()
    }

    fn post<'a>(&'a self, letters: &'a [(Address, Letter)]) -> Pending<'a, ()> {
        self.post_letters(letters).boxed()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        [&self.calls, &self.commits, &self.renewals].into_iter().for_each(Pool::close);
        std::future::ready(()).boxed()
    }

    fn look<'a>(&'a self, sessions: &'a [(Arc<str>, Option<StreamId>)]) -> Pending<'a, Vec<Option<Found>>> {
        Box::pin(async move {
            let (ids, streams): (Vec<_>, Vec<_>) = sessions.iter().map(|(id, stream)| (escape(id), *stream)).unzip();
            let parameters: Parameters =
                &[(&ids, Type::TEXT_ARRAY), (&streams, Type::INT8_ARRAY), (&self.address, Type::INT8)];
            let found = |row: &Row| {
                let Some(key) = row.get(0) else { return Ok(None) };
                let (metadata, number) = (from_text(row.get(1))?, Some(row.get(2)).filter(|&number| number > 0));
                Ok(Some(Found { key, metadata, number, token: row.get(3), holder: row.get(4), has_work: row.get(5) }))
            };
            self.query("select * from midrun.look($1, $2, $3)", parameters).await?.iter().map(found).collect()
        })
    }

    fn watchers<'a>(&'a self, id: &'a str) -> Pending<'a, Vec<StreamId>> {
        Box::pin(async move {
            let statement = "select array(select stream from midrun.watchers where id = $1 and expires > now())";
            Ok(self.query_one(statement, &[(&escape(id), Type::TEXT)]).await?.get(0))
        })
    }

    fn unwatch(&self, stream: StreamId) -> Pending<'_, ()> {
        Box::pin(async move {
            self.query("delete from midrun.watchers where stream = $1", &[(&stream, Type::INT8)]).await.map(drop)
        })
    }

    fn load(&self, key: Key) -> Pending<'_, (i64, Vec<Change>)> {
        Box::pin(async move {
            let statement = "select number, body, true from midrun.checkpoints where session = $1
                union all
                select number, body, false from midrun.changes
                where session = $1 and number > coalesce((select number from midrun.checkpoints where session = $1), 0)
                order by number";
            let rows = self.query(statement, &[(&key, Type::INT8)]).await?;
            let is_long = rows.iter().map(Row::raw_size_bytes).sum::<usize>() > 64 * 1024;
            let decode = move || {
                let (mut number, mut changes) = (0, Vec::new());
                for row in rows {
                    let lines: Vec<_> = row.get::<_, &str>(1).lines().collect();
                    // A checkpoint may stand for the first changes of the next row.
                    let new = if row.get(2) { lines.len() } else { (row.get::<_, i64>(0) - number) as usize };
                    for line in &lines[lines.len().saturating_sub(new)..] {
                        changes.push(from_text(line)?);
                    }
                    number = row.get(0);
                }
                Ok((number, changes))
            };
            if is_long { runtime::blocking(decode).await } else { decode() }
        })
    }

    fn list<'a>(
        &'a self,
        labels: &'a Labels,
        limit: u32,
        after: Option<&'a ListCursor>,
    ) -> Pending<'a, Vec<StoredSession>> {
        self.page(labels, limit, after).boxed()
    }

    fn make<'a>(&'a self, name: &'a Name, request: &'a str, changes: Vec<Change>) -> Pending<'a, bool> {
        Box::pin(async move {
            let parameters: Parameters = &[
                (&escape(&name.id), Type::TEXT),
                (&to_text(&name.metadata), Type::TEXT),
                (&name.labels.texts(), Type::TEXT_ARRAY),
                (&escape(request), Type::TEXT),
                (&to_text(&Progress::Answered(().into())), Type::TEXT),
                (&(changes.len().max(1) as i64), Type::INT8),
                (&lines(&changes), Type::TEXT),
            ];
            Ok(self.query_one("select midrun.make($1, $2, $3, $4, $5, $6, $7)", parameters).await?.get(0))
        })
    }

    fn remove<'a>(&'a self, name: &'a Name) -> Pending<'a, Removed> {
        Box::pin(async move {
            let parameters: Parameters = &[(&escape(&name.id), Type::TEXT), (&name.labels.texts(), Type::TEXT_ARRAY)];
            let row = self.query_one("select * from midrun.remove($1, $2)", parameters).await?;
            match (row.get(0), row.get::<_, Option<_>>(2)) {
                ("mismatch", _) => Err(name.mismatch()),
                (verdict, Some(concerned)) => Ok(Removed { existed: verdict == "removed", key: row.get(1), concerned }),
                _ => Ok(Removed::default()),
            }
        })
    }

    fn send<'a>(&'a self, Sending { name, key, request, timeout, may_claim }: Sending<'a>) -> Pending<'a, Sent> {
        Box::pin(async move {
            let parameters: Parameters = &[
                (&escape(&name.id), Type::TEXT),
                (&to_text(&name.metadata), Type::TEXT),
                (&name.labels.texts(), Type::TEXT_ARRAY),
                (&key, Type::INT8),
                (&escape(&request.id), Type::TEXT),
                (&request.kind, Type::TEXT),
                (&to_text(request), Type::TEXT),
                (&(timeout.as_millis() as i64), Type::INT8),
                (&self.address, Type::INT8),
                (&may_claim, Type::BOOL),
            ];
            let row = self.query_one("select * from midrun.send($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)", parameters);
            let row = row.await?;
            match (row.get(0), row.get::<_, Option<_>>(3)) {
                ("vacant", _) => Ok(Sent::Vacant),
                ("mismatch", _) => Err(name.mismatch()),
                ("reused", kind) => Err(reused(&request.id, kind.unwrap_or_default())),
                (verdict, body) => {
                    let key = row.get::<_, Option<Key>>(1).unwrap_or_default();
                    Ok(Sent::Stored { key, stage: stage(verdict, body)?, worker: row.get(2) })
                }
            }
        })
    }

    fn follow<'a>(&'a self, requests: &'a [(Key, String)]) -> Pending<'a, Vec<Stage>> {
        Box::pin(async move {
            let (keys, ids): (Vec<_>, Vec<_>) = requests.iter().map(|(key, id)| (*key, escape(id))).unzip();
            let parameters: Parameters = &[(&keys, Type::INT8_ARRAY), (&ids, Type::TEXT_ARRAY)];
            let rows = self.query("select * from midrun.follow($1, $2)", parameters).await?;
            let stage = |row: &Row| stage(row.get(0), row.get(1)).unwrap_or_else(|error| Stage::Ended(Err(error)));
            Ok(rows.iter().map(stage).collect())
        })
    }

    fn forget<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, ()> {
        Box::pin(async move {
            let statement = "delete from midrun.requests where session = $1 and id = $2";
            self.query(statement, &[(&key, Type::INT8), (&escape(request), Type::TEXT)]).await.map(drop)
        })
    }

    fn enrol(&self, lease: Duration) -> Pending<'_, ()> {
        Box::pin(async move {
            let parameters: Parameters = &[(&self.address, Type::INT8), (&(lease.as_millis() as i64), Type::INT8)];
            self.query("select midrun.enrol($1, $2)", parameters).await.map(drop)
        })
    }

    fn renew(&self, gap: Duration, room: usize) -> Pending<'_, Option<Vec<Arc<str>>>> {
        Box::pin(async move {
            let parameters: Parameters =
                &[(&self.address, Type::INT8), (&(gap.as_millis() as i64), Type::INT8), (&(room as i64), Type::INT8)];
            let rows = self.query_on(&self.renewals, "select midrun.renew($1, $2, $3)", parameters).await?;
            if fastrand::u32(..RENEWALS_PER_TIDY) == 0 {
                // What it leaves, the next one takes.
                let _ = self.query_on(&self.renewals, "select midrun.tidy()", &[]).await;
            }
            let due: Option<Vec<&str>> = rows.first().and_then(|row| row.get(0));
            Ok(due.map(|ids| ids.into_iter().map(|id| unescape(id).into()).collect()))
        })
    }

    fn leave(&self) -> Pending<'_, ()> {
        Box::pin(async move { self.query("select midrun.leave($1)", &[(&self.address, Type::INT8)]).await.map(drop) })
    }

    fn claim<'a>(&'a self, Claim { id, kept, fresh, if_due }: Claim<'a>) -> Pending<'a, Option<Claimed>> {
        Box::pin(async move {
            let parameters: Parameters = &[
                (&escape(id), Type::TEXT),
                (&self.address, Type::INT8),
                (&kept, Type::INT8),
                (&fresh, Type::INT8),
                (&if_due, Type::BOOL),
            ];
            let rows = self.query("select * from midrun.claim($1, $2, $3, $4, $5)", parameters).await?;
            let Some(row) = rows.first() else { return Ok(None) };
            let (waits, watchers): (Vec<&str>, Vec<i64>) = (row.get(8), row.get(9));
            let wait = |[id, kind, body]: &[&str; 3]| match from_text(body) {
                Ok(Progress::Accepted(wait)) => Some((unescape(id), kind.to_string(), wait)),
                _ => None,
            };
            Ok(Some(Claimed {
                key: row.get(0),
                metadata: from_text(row.get(1))?,
                status: status(row.get(2)),
                number: row.get(3),
                token: row.get(4),
                suspicion: Suspicion { crashes: row.get(5), strikes: row.get(6) },
                has_pending: row.get(7),
                waits: waits.as_chunks().0.iter().filter_map(wait).collect(),
                watchers: watchers.as_chunks().0.iter().map(|&[address, stream]| (address, stream)).collect(),
            }))
        })
    }

    fn knows<'a>(&'a self, key: Key, request: &'a str) -> Pending<'a, bool> {
        Box::pin(async move {
            let statement = "select from midrun.requests where session = $1 and id = $2";
            Ok(!self.query(statement, &[(&key, Type::INT8), (&escape(request), Type::TEXT)]).await?.is_empty())
        })
    }

    fn take(&self, key: Key, token: Token) -> Pending<'_, Vec<Request>> {
        Box::pin(async move {
            let rows = self.query("select midrun.take($1, $2)", &[(&key, Type::INT8), (&token, Type::INT8)]).await?;
            // One that only a newer midrun can read is left for such a worker, or for its sender to give up on.
            Ok(rows.iter().filter_map(|row| from_text(row.get(0)).ok()).collect())
        })
    }

    fn save<'a>(&'a self, batches: &'a [Arc<Batch>]) -> BoxFuture<'a, Vec<Result<Saved>>> {
        Box::pin(self.save_together(batches).map(|saved| match saved {
            Ok(saved) => saved.into_iter().map(Ok).collect(),
            Err(error) => batches.iter().map(|_| Err(error.clone())).collect(),
        }))
    }

    fn put_away(&self, _: Key, _: Token) {}
}

/// `text` cannot hold NUL.
fn escape(id: &str) -> String {
    id.replace('\\', r"\\").replace('\0', r"\0")
}

fn unescape(stored: &str) -> String {
    stored.split(r"\\").map(|part| part.replace(r"\0", "\0")).collect::<Vec<_>>().join(r"\")
}

fn lines(changes: &[Change]) -> String {
    changes.iter().map(to_text).collect::<Vec<_>>().join("\n")
}

fn status_name(status: SessionStatus) -> &'static str {
    match status {
        SessionStatus::Idle => "idle",
        SessionStatus::Running => "running",
        SessionStatus::Waiting => "waiting",
    }
}

fn status(name: &str) -> SessionStatus {
    [SessionStatus::Running, SessionStatus::Waiting].into_iter().find(|&it| status_name(it) == name).unwrap_or_default()
}

fn stage(name: &str, body: Option<&str>) -> Result<Stage> {
    Ok(match (name, body) {
        ("gone", _) => Stage::Gone,
        ("dropped", _) => Stage::Dropped,
        ("accepted", _) => Stage::Accepted,
        (_, Some(body)) => from_text::<Progress>(body)?.into(),
        _ => Stage::Pending,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_id_comes_back_from_its_escape() {
        for id in ["chat-42", "a\0b", r"a\0b", "\\\0", "\0\\", r"\\0\", "\\\\\0\x000"] {
            assert!(!escape(id).contains('\0'));
            assert_eq!(unescape(&escape(id)), id);
        }
    }
}
