//! OpenAI's two APIs count cached tokens inside the prompt, and midrun counts them apart.

use serde::Deserialize;

use crate::vocabulary::Usage;

#[derive(Default, Deserialize)]
pub(in crate::model) struct CacheCounts {
    pub cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl CacheCounts {
    /// `prompt` includes the tokens that were read from the cache or written to it.
    pub fn usage(&self, prompt: u64, output: u64) -> Usage {
        let (read, written) = (self.cached_tokens.unwrap_or(0), self.cache_write_tokens.unwrap_or(0));
        Usage::new(prompt.saturating_sub(read).saturating_sub(written), output, read, written)
    }
}
