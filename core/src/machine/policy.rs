//! The options that the machine decides by.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::Failure;
use crate::vocabulary::{Budget, Error, Limits, WhenWaiting};

#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    pub limits: Limits,
    pub retry: RetryOptions,
    pub compaction: CompactionOptions,
    pub max_turns: Option<u32>,
    pub keep_interrupted_text: bool,
    pub notices_wait_for_prompt: bool,
    pub when_waiting: WhenWaiting,
    pub budget: Budget,
    /// Whether workers take turns with the session, so that it must record that work is under way.
    pub shared: bool,
}

/// How a request that failed for a passing reason is made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct RetryOptions {
    /// With false, a transient failure is not retried. The default is true.
    pub enabled: bool,
    /// How many times in a row a request is repeated. The default is 3.
    pub max_retries: u32,
    /// Doubles with each attempt. Each wait is up to a quarter shorter, at random.
    pub base_delay_ms: u64,
    /// The longest wait, by default 60 000. If the provider asks for a longer one, the request fails at once.
    pub max_delay_ms: u64,
}

/// When the older part of a conversation is replaced by a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct CompactionOptions {
    /// Whether it runs by itself, at the threshold and after an overflow.
    pub enabled: bool,
    /// The threshold is the context window less this. The default is 16384, or a quarter of the window if that is less.
    pub reserve_tokens: Option<u64>,
    /// The default is 20000, or a quarter of the window if that is less.
    pub keep_recent_tokens: Option<u64>,
}

impl Default for RetryOptions {
    fn default() -> Self {
        Self { enabled: true, max_retries: 3, base_delay_ms: 2000, max_delay_ms: 60_000 }
    }
}

impl Default for CompactionOptions {
    fn default() -> Self {
        Self { enabled: true, reserve_tokens: None, keep_recent_tokens: None }
    }
}

impl RetryOptions {
    /// How long to wait before the next try, after `retries` earlier ones, or the error to give up with.
    ///
    /// `jitter`, from 0 to 1, keeps sessions that failed together from trying again together.
    pub(crate) fn delay(&self, failure: &Failure, retries: u32, jitter: f64) -> Result<Duration, Error> {
        let longest = Duration::from_millis(self.max_delay_ms);
        match failure.retry_after {
            _ if !(failure.transient && self.enabled && retries < self.max_retries) => Err(failure.error.clone()),
            Some(asked) if asked > longest => {
                let (error, seconds) = (&failure.error, asked.as_secs_f64().ceil());
                let message = format!("{error} (the provider asks to wait {seconds} s, past retry.maxDelayMs)");
                Err(Error::new(error.code, message))
            }
            Some(asked) => Ok(longest.min(asked.saturating_add((asked / 10).mul_f64(jitter)))),
            None => {
                let full =
                    longest.min(Duration::from_millis(self.base_delay_ms.saturating_mul(2u64.saturating_pow(retries))));
                Ok(full - (full / 4).mul_f64(jitter))
            }
        }
    }
}

impl CompactionOptions {
    /// A reserve that leaves no room, say after a switch to a smaller model, gives way to the default.
    pub(crate) fn threshold(&self, window: u64) -> u64 {
        window - self.reserve_tokens.filter(|&reserve| reserve < window).unwrap_or(16_384.min(window / 4))
    }

    pub(crate) fn keep(&self, window: Option<u64>) -> u64 {
        let asked = self.keep_recent_tokens.unwrap_or(20_000.min(window.unwrap_or(u64::MAX) / 4));
        window.map_or(asked, |window| asked.min(self.threshold(window) / 2))
    }
}
