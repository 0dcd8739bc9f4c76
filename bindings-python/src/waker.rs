//! Tells an event loop which bridges have news, through a socket, so that no thread of the core enters Python.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::net::TcpStream;
#[cfg(unix)]
use std::os::fd::{FromRawFd, RawFd as RawSocket};
#[cfg(windows)]
use std::os::windows::io::{FromRawSocket, RawSocket};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use pyo3::prelude::*;

/// Stands among the numbers of the bridges, and says that the log has records.
const LOGS: u64 = 0;

static WAKERS: Mutex<Vec<Weak<Mutex<Ready>>>> = Mutex::new(Vec::new());

/// One serves all the bridges of an event loop.
#[pyclass(frozen, module = "midrun._native")]
pub struct Waker(Arc<Mutex<Ready>>);

struct Ready {
    bridges: VecDeque<u64>,
    /// The reading end and the writing end, until `close`.
    sockets: Option<(TcpStream, TcpStream)>,
    /// Whether a byte is on its way. There is never more than one, so a write cannot block.
    signalled: bool,
}

/// Where one bridge's wake goes. The core has one outstanding at most, and it moves with the route.
pub struct Route {
    bridge: u64,
    waker: Option<Arc<Mutex<Ready>>>,
    /// A wake came while there was no waker.
    parked: bool,
}

#[pymethods]
impl Waker {
    /// Takes over both ends of a non-blocking `socket.socketpair()`.
    #[new]
    fn new(reader: &Bound<PyAny>, writer: &Bound<PyAny>) -> PyResult<Self> {
        let sockets = Some((take_over(reader)?, take_over(writer)?));
        let ready = Arc::new(Mutex::new(Ready { bridges: VecDeque::new(), sockets, signalled: false }));
        // After a fork the core logs nothing, and a thread that is gone may hold the lock.
        if midrun::check_process().is_ok() {
            let mut wakers = WAKERS.lock();
            wakers.retain(|waker| waker.strong_count() > 0);
            wakers.push(Arc::downgrade(&ready));
        }
        Ok(Self(ready))
    }

    /// Clears the signal, and says how many bridges are ready.
    fn reset(&self) -> usize {
        let mut ready = self.0.lock();
        if ready.sockets.as_mut().is_some_and(|(reader, _)| reader.read(&mut [0]).is_ok()) {
            ready.signalled = false;
        }
        ready.bridges.len()
    }

    /// The next bridge that is ready. They leave one at a time, so that the others can still be routed elsewhere.
    fn pop(&self) -> Option<u64> {
        self.0.lock().bridges.pop_front()
    }

    fn close(&self) {
        self.0.lock().sockets = None;
    }
}

/// The log belongs to no bridge, so whichever loop runs first emits it.
pub fn wake_all_for_logs() {
    for waker in WAKERS.lock().iter().filter_map(Weak::upgrade) {
        let mut ready = waker.lock();
        if ready.bridges.front() != Some(&LOGS) {
            ready.bridges.push_front(LOGS);
            ready.signal();
        }
    }
}

fn take_over(socket: &Bound<PyAny>) -> PyResult<TcpStream> {
    let raw: RawSocket = socket.call_method0("detach")?.extract()?;
    // SAFETY: `detach` gives up Python's ownership of an open stream socket.
    #[cfg(unix)]
    let stream = unsafe { TcpStream::from_raw_fd(raw) };
    // SAFETY: as above.
    #[cfg(windows)]
    let stream = unsafe { TcpStream::from_raw_socket(raw) };
    Ok(stream)
}

impl Ready {
    fn push(&mut self, bridge: u64) {
        self.bridges.push_back(bridge);
        self.signal();
    }

    fn signal(&mut self) {
        if !self.signalled {
            self.signalled = self.sockets.as_mut().is_some_and(|(_, writer)| writer.write_all(&[0]).is_ok());
        }
    }

    fn remove(&mut self, bridge: u64) -> bool {
        self.bridges.iter().position(|&other| other == bridge).and_then(|at| self.bridges.remove(at)).is_some()
    }
}

impl Route {
    pub fn new(bridge: u64) -> Self {
        Self { bridge, waker: None, parked: false }
    }

    pub fn wake(&mut self) {
        match &self.waker {
            Some(waker) => waker.lock().push(self.bridge),
            None => self.parked = true,
        }
    }

    pub fn change(&mut self, waker: Option<&Waker>) {
        let old = std::mem::replace(&mut self.waker, waker.map(|waker| waker.0.clone()));
        if old.map_or(std::mem::take(&mut self.parked), |old| old.lock().remove(self.bridge)) {
            self.wake();
        }
    }
}
