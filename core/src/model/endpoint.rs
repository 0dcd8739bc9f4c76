//! A model behind an HTTP API, as users describe it.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Prices, Supplier};
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) const EXAMPLE: &str = "openai/gpt-6.2-sol";

/// A model behind an HTTP API. It needs `id`, and either a preset as `provider`, or `api` and `baseUrl`.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Endpoint {
    /// What the provider calls the model.
    pub id: String,
    /// A preset, which fills in what is left out. Beside `api` and `baseUrl` it is only a label.
    pub provider: Option<String>,
    /// By default, the preset's.
    pub api: Option<Api>,
    /// The URL to which the API's own path is added. A query in it is kept. By default, the preset's.
    pub base_url: Option<String>,
    /// By default the preset's variable is read, but only for the preset's own URL.
    pub api_key: Option<String>,
    /// Gives the key anew for each request, in place of `api_key`.
    #[serde(skip)]
    pub api_key_from: Option<Supplier>,
    /// Sent with each request, in place of midrun's own of the same name.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Gives headers anew for each request. They outrank `headers`.
    #[serde(skip)]
    pub headers_from: Option<Supplier>,
    /// In tokens. If the catalogue has none either, compaction waits for the provider's overflow error.
    pub context_window: Option<u64>,
    /// The most tokens of one reply, thinking included.
    pub max_tokens: Option<u64>,
    /// The name under which Chat Completions gets `maxTokens`.
    pub max_tokens_field: Option<MaxTokensField>,
    /// By default none is sent. It is also left out for a model that is known to refuse it.
    pub temperature: Option<f64>,
    /// Merged into each request. A null removes the field.
    #[serde(default)]
    pub extra_body: Map<String, Value>,
    /// The prices for `usage.cost` and budgets. By default, the catalogue's.
    pub cost: Option<Prices>,
    /// The default is `short`.
    pub prompt_cache: Option<PromptCache>,
    /// How Claude or Gemini is asked to think: by a level, or by a number of tokens. By default the model decides.
    pub thinking_mode: Option<ThinkingMode>,
    /// False for a model that reads only text: it gets a note in place of each image.
    pub images: Option<bool>,
    /// False for a model that reads no PDFs: it gets a note in place of each.
    pub documents: Option<bool>,
}

/// The wire format that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Api {
    /// OpenAI's Chat Completions, which most other servers speak too.
    #[serde(rename = "openai-completions")]
    OpenAiCompletions,
    /// Anthropic's Messages.
    #[serde(rename = "anthropic-messages")]
    AnthropicMessages,
    /// OpenAI's Responses.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// The Gemini API.
    #[serde(rename = "google-generative-ai")]
    GoogleGenerativeAi,
}

/// What a Chat Completions server calls the output limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxTokensField {
    /// The older name, which most servers take.
    MaxTokens,
    /// The name that OpenAI wants.
    MaxCompletionTokens,
}

/// How long the provider is asked to keep the prompt: not at all, five minutes, or an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PromptCache {
    /// The request does not ask for caching.
    Off,
    /// Five minutes.
    #[default]
    Short,
    /// An hour for Claude, which charges more to write it.
    Long,
}

/// How a model is asked to think.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingMode {
    /// By a level, within which the model decides how long to think.
    Adaptive,
    /// By a number of tokens, which follows from the level.
    Budget,
}

impl Endpoint {
    /// The model of that id at that URL, with all other fields left to their defaults.
    pub fn new(api: Api, base_url: impl Into<String>, id: impl Into<String>) -> Self {
        Self { api: Some(api), base_url: Some(base_url.into()), id: id.into(), ..Self::default() }
    }

    pub(super) fn from_name(name: &str) -> Result<Self> {
        // The messages below quote the name, and JSON may hold a key.
        if name.contains('{') {
            let message =
                "a model's name has no `{`; an endpoint in MIDRUN_MODEL is one object, with no quotes around it";
            return Err(Error::new(ErrorCode::InvalidOptions, message));
        }
        let (provider, id) = name.split_once('/').ok_or_else(|| {
            let message = format!("the model {name:?} must be written \"provider/id\", such as {EXAMPLE:?}");
            Error::new(ErrorCode::InvalidOptions, message)
        })?;
        Ok(Self { provider: Some(provider.into()), id: id.into(), ..Self::default() })
    }

    /// Another model at the same address, with the same key. What describes or tunes this model stays behind.
    pub(super) fn with_other_model(&self, id: &str) -> Self {
        if id == self.id {
            return self.clone();
        }
        let Self { provider, api, base_url, api_key, api_key_from, headers, headers_from, .. } = self.clone();
        Self {
            id: id.into(),
            provider,
            api,
            base_url,
            api_key,
            api_key_from,
            headers,
            headers_from,
            max_tokens_field: self.max_tokens_field,
            prompt_cache: self.prompt_cache,
            ..Self::default()
        }
    }

    /// The provider that replies are credited to.
    pub(super) fn label(&self) -> &str {
        self.provider.as_deref().unwrap_or("custom")
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL can hold credentials before its host and in its query.
        let base_url = self.base_url.as_deref().and_then(|url| url.split('?').next()?.rsplit('@').next());
        formatter
            .debug_struct("Endpoint")
            .field("id", &self.id)
            .field("provider", &self.provider)
            .field("api", &self.api)
            .field("base_url", &base_url)
            .field("api_key", &self.api_key.as_ref().map(|_| "[redacted]"))
            .field("headers", &self.headers.keys())
            .field("context_window", &self.context_window)
            .field("max_tokens", &self.max_tokens)
            .finish_non_exhaustive()
    }
}

impl Api {
    /// Its name in options and messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::OpenAiCompletions => "openai-completions",
            Self::AnthropicMessages => "anthropic-messages",
            Self::OpenAiResponses => "openai-responses",
            Self::GoogleGenerativeAi => "google-generative-ai",
        }
    }
}
