//! An endpoint after checking: its URL, key and settings, prepared once for all requests.

use reqwest::Url;
use serde_json::{Map, Value};

use super::catalogue::{Facts, Trait};
use super::credentials::Credentials;
use super::location::{Location, without_query};
use super::prices::{Tariff, charged};
use super::quirks::Quirks;
use super::secrets::Secrets;
use super::{Api, Endpoint, Environment, InputKind, ModelInfo, Prices, PromptCache, ThinkingMode};
use crate::vocabulary::{Cost, Error, ErrorCode, Result, ThinkingLevel, Usage};

pub(super) struct Target {
    pub api: Api,
    pub info: ModelInfo,
    pub url: Url,
    pub credentials: Credentials,
    pub quirks: Quirks,
    /// The endpoint's own limit. The catalogue's is the one that a provider applies anyway.
    pub max_tokens: Option<u64>,
    pub extra_body: Map<String, Value>,
    pub prompt_cache: PromptCache,
    pub thinking_mode: Option<ThinkingMode>,
    pub images: bool,
    pub documents: bool,
    pub facts: Option<Facts>,
    temperature: Option<f64>,
    tariff: Option<Tariff>,
    /// Whether the charge that the provider reports is the cost.
    is_billed: bool,
}

impl Target {
    pub fn new(endpoint: &Endpoint, environment: &Environment) -> Result<Self> {
        check_settings(endpoint)?;
        let location = Location::of(endpoint, environment)?;
        let url = location.url(&endpoint.id);
        let Location { api, base, preset, at_home, facts } = location;
        check_extra_body(endpoint, api)?;
        let known = facts.as_ref().map(|facts| &facts.model);
        let info = ModelInfo {
            id: endpoint.id.clone(),
            api: api.name().into(),
            provider: endpoint.label().into(),
            base_url: Some(without_query(&base).trim_end_matches('/').into()),
            context_window: endpoint.context_window.or(known.map(|known| known.context_window)),
            max_tokens: endpoint.max_tokens.or(known.map(|known| known.max_tokens)),
        };
        let mut secrets = Secrets::default();
        secrets.add_query(&base);
        let credentials = Credentials::new(endpoint, api, preset.filter(|_| at_home), environment, secrets)?;

        let reads = |kind| known.is_none_or(|known| known.input.contains(&kind));
        let images = endpoint.images.unwrap_or(reads(InputKind::Image));
        let documents = endpoint.documents.unwrap_or(endpoint.images != Some(false) && reads(InputKind::Document));
        let prompt_cache = endpoint.prompt_cache.unwrap_or_default();
        let caches_long = api == Api::AnthropicMessages && prompt_cache == PromptCache::Long;
        let listed = facts.as_ref().and_then(|facts| facts.tariff.clone());
        let listed = listed.map(|tariff| if caches_long { tariff.with_long_cache() } else { tariff });
        let quirks = Quirks::of(endpoint, api, preset.map(|preset| preset.quirks));
        Ok(Self {
            api,
            info,
            url,
            credentials,
            quirks,
            max_tokens: endpoint.max_tokens,
            extra_body: endpoint.extra_body.clone(),
            prompt_cache,
            thinking_mode: endpoint.thinking_mode,
            images,
            documents,
            facts,
            temperature: endpoint.temperature,
            tariff: endpoint.cost.map(|prices| Tariff(vec![(0, prices)])).or(listed),
            is_billed: quirks.reports_cost && endpoint.cost.is_none(),
        })
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.facts.as_ref().is_some_and(|facts| facts.traits.contains(&wanted))
    }

    /// The level that the model gets when a session asks for that one.
    pub fn level(&self, asked: ThinkingLevel) -> ThinkingLevel {
        self.facts.as_ref().map_or(asked, |facts| facts.nearest_level(asked))
    }

    /// Nothing if the model refuses a temperature at that level.
    pub fn temperature(&self, level: ThinkingLevel) -> Option<f64> {
        let thinks = level != ThinkingLevel::Off;
        self.temperature
            .filter(|_| !(self.has(Trait::NoTemperature) || thinks && self.has(Trait::ThinksWithoutTemperature)))
    }

    pub fn has_prices(&self) -> bool {
        self.tariff.is_some() || self.is_billed
    }

    /// `usage` comes with the total that the provider reported, if any.
    pub fn cost(&self, usage: &Usage) -> Cost {
        let estimate = self.tariff.as_ref().map(|tariff| tariff.of(usage)).unwrap_or_default();
        if self.is_billed && usage.cost.total > 0.0 { charged(usage.cost.total, estimate) } else { estimate }
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidOptions, message)
}

fn check_settings(endpoint: &Endpoint) -> Result<()> {
    let Prices { input, output, cache_read, cache_write } = endpoint.cost.unwrap_or_default();
    let bad_amount = |amount: Option<f64>| amount.is_some_and(|amount| !amount.is_finite() || amount < 0.0);
    let faults = [
        (endpoint.id.trim().is_empty(), "model.id is empty"),
        (endpoint.context_window == Some(0), "model.contextWindow must be above 0"),
        (endpoint.max_tokens == Some(0), "model.maxTokens must be above 0"),
        (bad_amount(endpoint.temperature), "model.temperature must be 0 or more"),
        (
            [Some(input), Some(output), cache_read, cache_write].into_iter().any(bad_amount),
            "model.cost must be 0 or more",
        ),
    ];
    faults.into_iter().find(|(found, _)| *found).map_or(Ok(()), |(_, message)| Err(invalid(message)))
}

fn check_extra_body(endpoint: &Endpoint, api: Api) -> Result<()> {
    let from_session = match api {
        Api::OpenAiCompletions | Api::AnthropicMessages => ["messages", "system", "tools"],
        Api::OpenAiResponses => ["input", "instructions", "tools"],
        Api::GoogleGenerativeAi => ["contents", "systemInstruction", "tools"],
    };
    match from_session.into_iter().find(|field| endpoint.extra_body.contains_key(*field)) {
        Some(field) => Err(invalid(format!("model.extraBody cannot set {field}, which comes from the session"))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use reqwest::header::{AUTHORIZATION, HeaderMap};
    use serde_json::json;

    use super::*;
    use crate::model::presets::ANTHROPIC_TOKEN;

    impl Target {
        fn headers(&self) -> HeaderMap {
            self.credentials.headers(|| unreachable!("there is no function")).now_or_never().unwrap().unwrap()
        }
    }

    /// Builds a target without sending anything. Each variable that is set has its own name as its value.
    fn target(endpoint: Value, set: &[&str]) -> Result<Target> {
        Target::new(&serde_json::from_value(endpoint).unwrap(), &set.iter().map(|name| (*name, *name)).collect())
    }

    #[test]
    fn each_preset_has_its_url_and_its_key() {
        for (name, url, variable) in [
            ("openai", "https://api.openai.com/v1/responses", "OPENAI_API_KEY"),
            ("anthropic", "https://api.anthropic.com/v1/messages", "ANTHROPIC_AUTH_TOKEN"),
            ("openrouter", "https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY"),
            ("groq", "https://api.groq.com/openai/v1/chat/completions", "GROQ_API_KEY"),
            ("deepseek", "https://api.deepseek.com/chat/completions", "DEEPSEEK_API_KEY"),
            ("mistral", "https://api.mistral.ai/v1/chat/completions", "MISTRAL_API_KEY"),
            ("xai", "https://api.x.ai/v1/chat/completions", "XAI_API_KEY"),
            (
                "gemini-compat",
                "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
                "GEMINI_API_KEY",
            ),
        ] {
            let endpoint = json!({"provider": name, "id": "m"});
            let found = target(endpoint.clone(), &[variable]).unwrap();
            assert_eq!(found.url.as_str(), url);
            assert_eq!(found.headers()[AUTHORIZATION], format!("Bearer {variable}"));
            let error = target(endpoint, &[]).err().unwrap();
            assert!(error.code == ErrorCode::MissingKey && error.message.contains(variable));
        }
        for name in ["ollama", "llama.cpp"] {
            assert!(!target(json!({"provider": name, "id": "m"}), &[]).unwrap().headers().contains_key(AUTHORIZATION));
        }
    }

    #[test]
    fn google_takes_its_key_in_a_header_of_its_own() {
        for variable in ["GOOGLE_API_KEY", "GEMINI_API_KEY"] {
            let found = target(json!({"provider": "google", "id": "models/a/b?c"}), &[variable]).unwrap();
            let url = "https://generativelanguage.googleapis.com/v1beta/models/a%2Fb%3Fc:streamGenerateContent?alt=sse";
            assert_eq!((found.url.as_str(), found.headers()["x-goog-api-key"].to_str().unwrap()), (url, variable));
        }
    }

    #[test]
    fn openai_stays_on_chat_completions_for_what_was_written_for_it_unless_the_model_cannot() {
        let (chat, responses) = (Api::OpenAiCompletions, Api::OpenAiResponses);
        for (fields, expected) in [
            (json!({}), [responses; 3]),
            (json!({"baseUrl": "https://api.openai.com/v1/"}), [responses; 3]),
            (json!({"baseUrl": "http://127.0.0.1:1/v1"}), [chat, chat, responses]),
            (json!({"extraBody": {"seed": 1}}), [chat, chat, responses]),
            (json!({"maxTokensField": "max_tokens"}), [chat, chat, responses]),
            (json!({"api": "openai-completions"}), [chat; 3]),
            (json!({"api": "openai-responses", "extraBody": {"top_p": 1}}), [responses; 3]),
        ] {
            let api = |id: &str| {
                let mut endpoint = fields.clone();
                (endpoint["provider"], endpoint["id"]) = ("openai".into(), id.into());
                target(endpoint, &["OPENAI_API_KEY"]).unwrap().api
            };
            assert_eq!(["unknown", "gpt-6-luna", "gpt-6.2-sol"].map(api), expected, "{fields}");
        }
    }

    #[test]
    fn variables_go_only_to_their_own_provider() {
        let (own, other) = ("https://api.openai.com/v1/", "https://api.openai.com.example/v1");
        for (endpoint, sent) in [
            (json!({"id": "m", "provider": "openai"}), true),
            (json!({"id": "m", "api": "openai-completions", "baseUrl": own}), true),
            (json!({"id": "m", "provider": "openai", "baseUrl": other}), false),
            (json!({"id": "m", "provider": "openai", "api": "openai-completions", "baseUrl": other}), false),
            (json!({"id": "m", "provider": "ollama"}), false),
        ] {
            let headers = target(endpoint, &["OPENAI_API_KEY", "OPENAI_ORG_ID"]).unwrap().headers();
            assert_eq!(
                [AUTHORIZATION.as_str(), "openai-organization"].map(|name| headers.contains_key(name)),
                [sent; 2]
            );
        }
    }

    #[test]
    fn a_given_key_or_header_outranks_the_variables() {
        let key = |mut endpoint: Value| {
            endpoint["provider"] = "anthropic".into();
            let headers = target(endpoint, &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN]).unwrap().headers();
            headers.get("x-api-key").map(|key| key.to_str().unwrap().to_owned())
        };
        assert_eq!(key(json!({"id": "m"})).unwrap(), "ANTHROPIC_API_KEY");
        assert_eq!(key(json!({"id": "m", "apiKey": " own\n"})).unwrap(), "own");
        assert_eq!(key(json!({"id": "m", "headers": {"Authorization": "Bearer own"}})), None);
        let blank = target(json!({"provider": "openai", "id": "m", "apiKey": " "}), &["OPENAI_API_KEY"]);
        assert_eq!(blank.err().unwrap().code, ErrorCode::MissingKey);
    }
}
