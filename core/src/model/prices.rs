//! What tokens cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::vocabulary::{Cost, Usage};

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Prices {
    /// For the part of the prompt that was neither read from the cache nor written to it.
    pub input: f64,
    /// For the reply, thinking included.
    pub output: f64,
    /// By default, the price of input.
    pub cache_read: Option<f64>,
    /// By default, the price of input.
    pub cache_write: Option<f64>,
}

impl Prices {
    pub(crate) fn of(&self, usage: &Usage) -> Cost {
        let dollars = |tokens: u64, price: f64| tokens as f64 * price / 1e6;
        let input = dollars(usage.input, self.input);
        let output = dollars(usage.output, self.output);
        let cache_read = dollars(usage.cache_read, self.cache_read.unwrap_or(self.input));
        let cache_write = dollars(usage.cache_write, self.cache_write.unwrap_or(self.input));
        Cost { input, output, cache_read, cache_write, total: input + output + cache_read + cache_write }
    }
}

/// Prices, each with the length of prompt in tokens above which it applies. The first has 0, and they rise.
#[derive(Clone)]
pub(super) struct Tariff(pub Vec<(u64, Prices)>);

impl Tariff {
    /// Anthropic charges twice the price of input to cache a prompt for an hour.
    pub fn with_long_cache(mut self) -> Self {
        self.0.iter_mut().for_each(|(_, prices)| prices.cache_write = Some(2.0 * prices.input));
        self
    }

    pub fn of(&self, usage: &Usage) -> Cost {
        let prompt = usage.total_tokens.saturating_sub(usage.output);
        let tier = self.0.iter().rfind(|(above, _)| prompt > *above).or(self.0.first());
        tier.map(|(_, prices)| prices.of(usage)).unwrap_or_default()
    }
}

/// What the provider says that it charged, divided as the estimate is.
pub(super) fn charged(total: f64, estimate: Cost) -> Cost {
    let share = |part: f64| if estimate.total > 0.0 { part / estimate.total * total } else { 0.0 };
    let Cost { input, output, cache_read, cache_write, .. } = estimate;
    Cost {
        input: share(input),
        output: share(output),
        cache_read: share(cache_read),
        cache_write: share(cache_write),
        total,
    }
}
