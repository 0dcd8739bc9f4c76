//! Serves the protocol on standard input and output, as JSON lines.

mod cli;
mod lines;
mod writer;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub use self::cli::main;
use self::writer::Record;
use crate::outbox::{Lane, Outbox};
use crate::protocol::{Operation, Reply, Response, check_integers, respond};
use crate::runtime::{self, runtime};
use crate::session::{Done, Pace, Session, Tap};
use crate::vocabulary::{Error, ErrorCode, Result, json, size};

/// Serves the session until the input ends or a signal asks to stop, then closes it. It blocks, so it belongs in `main`.
///
/// `execute` is [`Operation::execute`], or a function of yours around it.
pub fn serve(session: Session, execute: impl Fn(Operation, &Session) -> Result<Reply> + Send + 'static) -> Result<()> {
    let outbox = writer::start();
    let events = outbox.clone();
    let push =
        Box::new(move |event: &Arc<_>, bytes, _: Option<&_>| events.push(Record::Event(Arc::clone(event)), bytes));
    session.add_tap(Tap { push, lane: outbox.clone(), pace: Pace::Remote }, false, Arc::default())?;
    // Commands run on the driver's thread, so that a prompt's response precedes the events of its run.
    let served = runtime::spawn(async move {
        let mut signals = Signals::new()
            .map_err(|fault| Error::new(ErrorCode::Internal, format!("cannot watch signals: {fault}")))?;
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
        // A signal is often sent together with the end of the input, so only a second one cuts the closing short.
        let impatience = async {
            if !signalled {
                signals.next().await;
            }
            tokio::select! {
                () = signals.next() => {}
                () = runtime::sleep(STALLED_READER_TIME) => {}
            }
        };
        tokio::select! {
            () = finish => {}
            () = impatience => {}
        }
        Ok(())
    });
    runtime().block_on(served).map_err(|fault| Error::new(ErrorCode::Internal, fault.to_string()))?
}

/// After a signal: longer than a close can take, so only a client that has stopped reading runs into it.
const STALLED_READER_TIME: std::time::Duration = std::time::Duration::from_secs(10);

const UNREAD_BYTES: usize = 64 << 20;

async fn answer(
    session: &Session,
    execute: impl Fn(Operation, &Session) -> Result<Reply>,
    outbox: &Arc<Outbox<Record>>,
    waiting: &mut JoinSet<()>,
) {
    let limit = session.limits().rpc_line_bytes;
    let (sender, mut records) = mpsc::channel(1);
    std::thread::spawn(move || {
        let parse = |line: Vec<u8>| {
            let invalid = |fault| Error::new(ErrorCode::InvalidInput, format!("the line is not valid JSON: {fault}"));
            let record = json::parse(&line).map_err(invalid)?;
            Ok((check_integers(&record, &line), record))
        };
        lines::Lines::new(std::io::stdin().lock(), limit)
            .try_for_each(|line| sender.blocking_send(line.and_then(parse)).ok())
    });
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

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 3]);

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::hangup())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Reads bytes as the protocol's input, for fuzzing. Gives the number of commands that are well formed.
#[doc(hidden)]
pub fn parse_commands(input: &[u8], line_bytes: usize) -> usize {
    let records = lines::Lines::new(input, line_bytes).flatten().filter_map(|line| json::parse(&line).ok());
    records.filter_map(|record| Operation::from_json(record).ok()).count()
}
