//! Serves the protocol on standard input and output, as JSON lines.

mod acp;
mod cli;
mod lines;
mod signals;
mod writer;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::JoinSet;

pub use self::cli::main;
use self::signals::Signals;
use self::writer::Record;
use crate::outbox::{AnyOutbox, Outbox};
use crate::protocol::{Operation, Reply, Response, check_integers, respond};
use crate::runtime::{self, runtime};
use crate::session::{Backpressure, Done, Session, Subscriber};
use crate::vocabulary::{Error, ErrorCode, Result, json, size};

/// Serves the session until the input ends or a signal asks to stop, then closes it. It blocks, so it belongs in `main`.
///
/// `execute` is [`Operation::execute`], or a function of yours around it.
pub fn serve(session: Session, execute: impl Fn(Operation, &Session) -> Result<Reply> + Send + 'static) -> Result<()> {
    let outbox = writer::start();
    let events = outbox.clone();
    let push =
        Box::new(move |event: &Arc<_>, bytes, _: Option<&_>| events.push(Record::Event(Arc::clone(event)), bytes));
    session.add_subscriber(
        Subscriber { push, backlog: outbox.clone(), backpressure: Backpressure::Remote },
        false,
        Arc::default(),
    )?;
    // Commands run on the driver's thread, so that a prompt's response precedes the events of its run.
    runtime::use_one_thread();
    let served = runtime::spawn(async move {
        let mut signals = Signals::new()?;
        let mut waiting = JoinSet::new();
        let signalled = tokio::select! {
            () = answer(&session, execute, &outbox, &mut waiting) => false,
            () = signals.next() => true,
        };
        let finish = async {
            session.close().await;
            waiting.join_all().await;
            futures_util::future::OptionFuture::from(outbox.caught_up()).await;
        };
        signals.finish(signalled, finish).await;
        Ok(())
    });
    runtime().block_on(served).map_err(|fault| Error::new(ErrorCode::Internal, fault.to_string()))?
}

const UNREAD_BYTES: usize = 64 << 20;

async fn answer(
    session: &Session,
    execute: impl Fn(Operation, &Session) -> Result<Reply>,
    outbox: &Arc<Outbox<Record>>,
    waiting: &mut JoinSet<()>,
) {
    let limit = session.limits().rpc_line_bytes;
    let mut records = lines::read_stdin(limit, |record, line| (check_integers(&record, line), record));
    while let Some(record) = records.recv().await {
        let mut response = match record {
            Ok((exact, record)) => {
                runtime::keeping_turn(|| respond(record, |command| exact.and_then(|()| execute(command, session))))
            }
            Err(error) => Done::now(Response::new(None, "parse".into(), Err(error))),
        };
        let sink = outbox.clone();
        let send = move |response: Response| {
            let bytes = 100 + size::value_bytes(&response.data);
            sink.push(Record::Response(Box::new(response)), bytes);
            sink.flush();
        };
        match (&mut response).now_or_never() {
            Some(response) => send(response),
            None => drop(waiting.spawn(response.map(send))),
        }
        while waiting.try_join_next().is_some() {}
        // A client that asks and never reads is made to wait too, though only far behind the stream.
        if outbox.bytes() > UNREAD_BYTES {
            futures_util::future::OptionFuture::from(outbox.clone().caught_up()).await;
        }
    }
}

/// Reads bytes as the protocol's input, for fuzzing. Gives the number of commands that are well formed.
#[doc(hidden)]
pub fn parse_commands(input: &[u8], line_bytes: usize) -> usize {
    let records = lines::Lines::new(input, line_bytes).flatten().filter_map(|line| json::parse(&line).ok());
    records.filter_map(|record| Operation::from_json(record).ok()).count()
}
