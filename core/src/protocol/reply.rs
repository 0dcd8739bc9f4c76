//! What an operation gives.

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use serde::Serialize;
use serde_json::Value;

use crate::runtime;
use crate::session::Run;
use crate::vocabulary::{Outcome, Result, json, size};

/// An operation has taken effect. Its data may still take a wait.
#[non_exhaustive]
pub enum Reply {
    /// The data.
    Now(Value),
    /// The wait for the data. Dropping it changes nothing.
    Later(BoxFuture<'static, Result<Value>>),
    /// Work that was accepted. The data is its outcome.
    Run(Box<Run>),
}

impl Reply {
    /// Data that is there at once.
    pub fn now(data: impl Serialize) -> Self {
        Self::Now(json::to_value(data))
    }

    /// A wait that is already over counts as none.
    pub fn after<T: Serialize>(wait: impl Future<Output = Result<T>> + Send + 'static) -> Result<Self> {
        let mut wait = wait.map(|result| result.map(json::to_value)).boxed();
        (&mut wait).now_or_never().map_or(Ok(Self::Later(wait)), |result| result.map(Self::Now))
    }

    /// Fails at once if the run was refused.
    pub fn run(run: Run) -> Result<Self> {
        run.disposition()?;
        Ok(Self::Run(Box::new(run)))
    }
}

impl IntoFuture for Reply {
    type Output = Result<Value>;
    type IntoFuture = BoxFuture<'static, Result<Value>>;

    fn into_future(self) -> Self::IntoFuture {
        match self {
            Self::Now(data) => std::future::ready(Ok(data)).boxed(),
            Self::Later(data) => data,
            Self::Run(run) => run.into_future().map_ok(outcome_value).boxed(),
        }
    }
}

fn outcome_value(outcome: Outcome) -> Value {
    let bytes = outcome.messages.iter().map(|message| size::message_bytes(message)).sum();
    runtime::weighing(bytes, || json::to_value(outcome))
}
