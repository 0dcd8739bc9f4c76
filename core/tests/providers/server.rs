//! A small HTTP server that records requests and gives prepared answers.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::Value;

#[derive(Clone)]
pub struct Answer {
    bytes: String,
    hang_up: bool,
}

impl Answer {
    pub fn status(status: u16, headers: &[(&str, &str)], body: &str) -> Self {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        Self::raw(format!("HTTP/1.1 {status} X\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()))
    }

    pub fn events(body: &str) -> Self {
        Self::raw(Self::unfinished(body).bytes + "0\r\n\r\n")
    }

    /// Events whose body never ends.
    pub fn unfinished(body: &str) -> Self {
        let chunks: String =
            body.split_inclusive("\n\n").map(|event| format!("{:x}\r\n{event}\r\n", event.len())).collect();
        Self::raw(format!(
            "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}"
        ))
    }

    pub fn raw(bytes: impl Into<String>) -> Self {
        Self { bytes: bytes.into(), hang_up: false }
    }

    pub fn then_hang_up(self) -> Self {
        Self { hang_up: true, ..self }
    }
}

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
    pub connection: usize,
}

pub struct Server {
    pub url: String,
    state: Arc<State>,
}

/// Gives the answer to the last of the requests so far.
type Rule = Box<dyn Fn(&[Received]) -> Answer + Send + Sync>;

struct State {
    rule: Rule,
    received: Mutex<Vec<Received>>,
    closed: tokio::sync::Notify,
}

impl Server {
    /// The last answer repeats.
    pub fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        Self::with_tls(None, answers)
    }

    /// Answers each request by its body.
    pub fn judging(rule: impl Fn(&Value) -> Answer + Send + Sync + 'static) -> Self {
        Self::listen(None, Box::new(move |received| rule(&received.last().unwrap().body)))
    }

    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>, answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers: Vec<_> = answers.into_iter().collect();
        Self::listen(tls, Box::new(move |received| answers[received.len().min(answers.len()) - 1].clone()))
    }

    fn listen(tls: Option<Arc<rustls::ServerConfig>>, rule: Rule) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let state = Arc::new(State { rule, received: Mutex::default(), closed: Default::default() });
        let shared = state.clone();
        thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let (state, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || {
                    match tls.map(|tls| rustls::ServerConnection::new(tls).unwrap()) {
                        Some(tls) => state.serve(rustls::StreamOwned::new(tls, socket), connection),
                        None => state.serve(socket, connection),
                    };
                    state.closed.notify_one();
                });
            }
        });
        Self { url, state }
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().clone()
    }

    pub fn last(&self) -> Received {
        self.state.received.lock().last().unwrap().clone()
    }

    pub async fn connection_closed(&self) {
        self.state.closed.notified().await;
    }
}

impl State {
    fn serve(&self, socket: impl Read + Write, connection: usize) -> Option<()> {
        let mut socket = BufReader::new(socket);
        loop {
            let mut lines = (&mut socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let path = lines.next()?.split(' ').nth(1)?.to_owned();
            let header = |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
            let headers: HashMap<String, String> = lines.filter_map(header).collect();
            let mut body = vec![0; headers.get("content-length")?.parse().unwrap()];
            socket.read_exact(&mut body).ok()?;
            let answer = {
                let mut received = self.received.lock();
                received.push(Received { path, headers, body: serde_json::from_slice(&body).unwrap(), connection });
                (self.rule)(&received)
            };
            socket.get_mut().write_all(answer.bytes.as_bytes()).and_then(|()| socket.get_mut().flush()).ok()?;
            if answer.hang_up {
                return None;
            }
        }
    }
}
