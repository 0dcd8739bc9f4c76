//! All of a session's servers as one source of tools. One that is away costs only its own tools, until it is back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::server::{Listing, Server};
use crate::runtime;
use crate::tool::{Tool, ToolSource};
use crate::vocabulary::{Error, ErrorCode, Result};

/// A server that took longer than this to fail is tried again in the background, so that no later run waits for it.
const QUICK_FAILURE: Duration = Duration::from_secs(3);

pub(super) struct Servers(Vec<Member>);

struct Member {
    server: Arc<Server>,
    state: Mutex<State>,
}

enum State {
    /// The next run waits for an attempt.
    Due,
    /// The next run starts an attempt, and goes on.
    Slow,
    Trying(AbortOnDropHandle<Result<Listing>>),
    Listed {
        instructions: Option<String>,
    },
}

impl Servers {
    pub fn new(servers: Vec<Arc<Server>>) -> Self {
        Self(servers.into_iter().map(|server| Member { server, state: Mutex::new(State::Due) }).collect())
    }
}

impl ToolSource for Servers {
    fn tools(&self) -> BoxFuture<'_, Result<Vec<Result<Tool>>>> {
        async {
            // Nothing counts as listed until all have answered, since an abort drops the whole result.
            let attempts = join_all(self.0.iter().map(Member::attempt)).await;
            Ok(self.0.iter().zip(attempts).flat_map(|(member, attempt)| member.conclude(attempt)).collect())
        }
        .boxed()
    }

    fn has_more(&self) -> bool {
        self.0.iter().any(|member| !matches!(*member.state.lock(), State::Listed { .. }))
    }

    fn instructions(&self) -> Option<String> {
        let of_member = |member: &Member| match &*member.state.lock() {
            State::Listed { instructions } => instructions.clone(),
            _ => None,
        };
        self.0.iter().filter_map(of_member).reduce(|all, next| all + "\n\n" + &next)
    }

    fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, member| member.server.redact_elsewhere(text))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        let close = |member: &Member| {
            *member.state.lock() = State::Due;
            let server = member.server.clone();
            async move { server.close().await }
        };
        join_all(self.0.iter().map(close)).map(drop).boxed()
    }
}

impl Member {
    /// What an attempt in the foreground gave, and how long it took.
    async fn attempt(&self) -> Option<(Result<Listing>, Duration)> {
        if !matches!(*self.state.lock(), State::Due) {
            return None;
        }
        let began = Instant::now();
        Some((self.server.list().await, began.elapsed()))
    }

    fn conclude(&self, attempt: Option<(Result<Listing>, Duration)>) -> Vec<Result<Tool>> {
        let mut state = self.state.lock();
        let (listing, after_failure) = match (attempt, &mut *state) {
            (Some((listing, took)), _) => (listing, if took < QUICK_FAILURE { State::Due } else { State::Slow }),
            (None, State::Slow) => {
                *state = self.try_in_background();
                return Vec::new();
            }
            (None, State::Trying(task)) => {
                let Some(ended) = task.now_or_never() else { return Vec::new() };
                (ended.unwrap_or_else(|fault| Err(Error::new(ErrorCode::Internal, fault.to_string()))), State::Slow)
            }
            (None, State::Due | State::Listed { .. }) => return Vec::new(),
        };
        let tools;
        (*state, tools) = match listing {
            Ok(Listing { tools, instructions }) => (State::Listed { instructions }, tools),
            Err(error) => (after_failure, vec![Err(error)]),
        };
        tools
    }

    fn try_in_background(&self) -> State {
        let server = self.server.clone();
        State::Trying(AbortOnDropHandle::new(runtime::spawn(async move { server.list().await })))
    }
}
