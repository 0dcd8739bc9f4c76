//! Token counts and what they cost.

use std::ops::{AddAssign, Deref, SubAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, ErrorCode, Result};

/// Tokens used, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Usage {
    /// Input tokens that were neither read from the cache nor written to it.
    pub input: u64,
    /// Includes reasoning.
    pub output: u64,
    /// Input tokens that were read from the provider's cache.
    pub cache_read: u64,
    /// Input tokens that were written to the provider's cache.
    pub cache_write: u64,
    /// The sum of the four counts.
    pub total_tokens: u64,
    /// Zero unless the model was given prices.
    pub cost: Cost,
}

/// US dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Cost {
    /// For the input that was neither read from the cache nor written to it.
    pub input: f64,
    /// For the output, reasoning included.
    pub output: f64,
    /// For the input that was read from the cache.
    pub cache_read: f64,
    /// For the input that was written to the cache.
    pub cache_write: f64,
    /// For all of it. Where the provider reports its charge, this is that.
    pub total: f64,
}

/// What a session's own requests have used, and what its descendants have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TotalUsage {
    /// The session's own. Its fields can also be read directly.
    #[serde(flatten)]
    pub own: Usage,
    /// What the session's children, and theirs, have used.
    #[serde(default)]
    pub children: Usage,
}

/// The most that a session may spend over its life, its children included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Budget {
    /// Counted as `totalTokens`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<u64>,
    /// US dollars. It needs a model whose prices are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
}

impl Budget {
    /// Fails once the budget is spent.
    pub(crate) fn check(&self, TotalUsage { own: mut spent, children }: TotalUsage) -> Result<()> {
        spent += children;
        let why = match (self.tokens, self.cost_usd) {
            (Some(limit), _) if spent.total_tokens >= limit => {
                format!("{} of {limit} tokens (budget.tokens)", spent.total_tokens)
            }
            (_, Some(limit)) if spent.cost.total >= limit => {
                format!("${:.6} of ${limit} (budget.costUsd)", spent.cost.total)
            }
            _ => return Ok(()),
        };
        Err(Error::new(ErrorCode::BudgetExceeded, format!("the budget is spent: {why}; raise it and resume")))
    }
}

impl AddAssign for TotalUsage {
    fn add_assign(&mut self, other: Self) {
        self.own += other.own;
        self.children += other.children;
    }
}

impl Deref for TotalUsage {
    type Target = Usage;

    fn deref(&self) -> &Usage {
        &self.own
    }
}

impl Usage {
    /// These counts and their total, at no cost.
    pub fn new(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let total_tokens = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
        Self { input, output, cache_read, cache_write, total_tokens, cost: Cost::default() }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.total_tokens = self.total_tokens.saturating_add(other.total_tokens);
        self.cost.input += other.cost.input;
        self.cost.output += other.cost.output;
        self.cost.cache_read += other.cost.cache_read;
        self.cost.cache_write += other.cost.cache_write;
        self.cost.total += other.cost.total;
    }
}

impl SubAssign for Usage {
    fn sub_assign(&mut self, other: Self) {
        self.input = self.input.saturating_sub(other.input);
        self.output = self.output.saturating_sub(other.output);
        self.cache_read = self.cache_read.saturating_sub(other.cache_read);
        self.cache_write = self.cache_write.saturating_sub(other.cache_write);
        self.total_tokens = self.total_tokens.saturating_sub(other.total_tokens);
        self.cost.input -= other.cost.input;
        self.cost.output -= other.cost.output;
        self.cost.cache_read -= other.cost.cache_read;
        self.cost.cache_write -= other.cost.cache_write;
        self.cost.total -= other.cost.total;
    }
}
