//! An endpoint after checking: its URL, headers and settings, prepared once for all requests.

use reqwest::Url;
use serde_json::{Map, Value};

use super::credentials::Credentials;
use super::presets::{COMPATIBLE, PRESETS, Preset, Quirks};
use super::secrets::Secrets;
use super::{Api, Endpoint, Environment, ModelInfo, Prices, PromptCache, ThinkingMode};
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) struct Target {
    pub api: Api,
    pub info: ModelInfo,
    pub url: Url,
    pub credentials: Credentials,
    pub quirks: Quirks,
    pub temperature: Option<f64>,
    pub extra_body: Map<String, Value>,
    pub prices: Option<Prices>,
    pub prompt_cache: PromptCache,
    pub thinking_mode: Option<ThinkingMode>,
    pub images: bool,
}

impl Target {
    pub fn new(endpoint: &Endpoint, environment: &Environment) -> Result<Self> {
        check_settings(endpoint)?;
        let Location { api, base_url, preset, at_home } = locate(endpoint, environment)?;
        let mut url = parse_base(&base_url)?;
        let info = ModelInfo {
            id: endpoint.id.clone(),
            api: api.name().into(),
            provider: endpoint.label().into(),
            base_url: Some(without_query(&url).trim_end_matches('/').into()),
            context_window: endpoint.context_window,
            max_tokens: endpoint.max_tokens,
        };
        let base_path = url.path().trim_end_matches('/');
        url.set_path(&match api {
            Api::OpenAiCompletions => format!("{base_path}/chat/completions"),
            Api::AnthropicMessages => format!("{}/v1/messages", base_path.strip_suffix("/v1").unwrap_or(base_path)),
        });

        let mut secrets = Secrets::default();
        secrets.add_query(&url);
        let credentials = Credentials::new(endpoint, api, preset.filter(|_| at_home), environment, secrets)?;
        let mut quirks = preset.map_or(COMPATIBLE, |preset| preset.quirks);
        quirks.max_tokens_field = endpoint.max_tokens_field.unwrap_or(quirks.max_tokens_field);
        // Mistral's chat templates check ids wherever its models are served.
        let id = endpoint.id.to_ascii_lowercase();
        quirks.short_call_ids |= ["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral"]
            .iter()
            .any(|family| id.contains(family));
        Ok(Self {
            api,
            info,
            url,
            credentials,
            quirks,
            temperature: endpoint.temperature,
            extra_body: endpoint.extra_body.clone(),
            prices: endpoint.cost,
            prompt_cache: endpoint.prompt_cache.unwrap_or_default(),
            thinking_mode: endpoint.thinking_mode,
            images: endpoint.images.unwrap_or(true),
        })
    }
}

/// A URL as errors show it.
pub(super) fn without_query(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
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
    if let Some((_, message)) = faults.into_iter().find(|(found, _)| *found) {
        return Err(invalid(message));
    }
    match ["messages", "system", "tools"].into_iter().find(|field| endpoint.extra_body.contains_key(*field)) {
        Some(field) => Err(invalid(format!("model.extraBody cannot set {field}, which comes from the session"))),
        None => Ok(()),
    }
}

struct Location {
    api: Api,
    base_url: String,
    preset: Option<&'static Preset>,
    /// Whether the URL is the preset's own, so that its variables may be sent there.
    at_home: bool,
}

fn locate(endpoint: &Endpoint, environment: &Environment) -> Result<Location> {
    let given_url = endpoint.base_url.as_deref().map(str::trim);
    if let (Some(api), Some(base_url)) = (endpoint.api, given_url) {
        let preset = PRESETS.iter().find(|preset| preset.api == api && preset.is_at(base_url));
        return Ok(Location { api, base_url: base_url.into(), preset, at_home: true });
    }
    let name = endpoint.provider.as_deref().ok_or_else(|| invalid("model needs provider, or both api and baseUrl"))?;
    let preset = Preset::named(name)?;
    if endpoint.api.is_some_and(|api| api != preset.api) {
        return Err(invalid(format!("{name} speaks {}: another model.api needs a baseUrl", preset.api.name())));
    }
    let base_url = given_url.map(String::from).or_else(|| environment.get(preset.base_url_variable?));
    Ok(Location {
        api: preset.api,
        base_url: base_url.unwrap_or_else(|| preset.base_url.into()),
        preset: Some(preset),
        at_home: given_url.is_none_or(|url| preset.is_at(url)),
    })
}

/// Its errors do not quote the URL, which may hold a credential.
fn parse_base(base_url: &str) -> Result<Url> {
    let fault = |why: &str| invalid(format!("the model's baseUrl {why}"));
    if !["http://", "https://"].iter().any(|scheme| base_url.to_ascii_lowercase().starts_with(scheme)) {
        return Err(fault("must start with http:// or https://"));
    }
    let url = Url::parse(base_url).map_err(|cause| fault(&format!("is not a URL: {cause}")))?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(fault("cannot hold a user name or password: use apiKey or headers"));
    }
    Ok(url)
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
            ("openai", "https://api.openai.com/v1/chat/completions", "OPENAI_API_KEY"),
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
