//! Where an endpoint's requests go, and in which API.

use reqwest::Url;

use super::catalogue::{Facts, Trait};
use super::presets::{PRESETS, Preset};
use super::{Api, Endpoint, Environment};
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) struct Location {
    pub api: Api,
    pub base: Url,
    pub preset: Option<&'static Preset>,
    /// Whether the URL is the preset's own, so that its variables may be sent there.
    pub at_home: bool,
    pub facts: Option<Facts>,
}

impl Location {
    pub fn of(endpoint: &Endpoint, environment: &Environment) -> Result<Self> {
        let given_url = endpoint.base_url.as_deref().map(str::trim);
        if let (Some(api), Some(base_url)) = (endpoint.api, given_url) {
            let preset = PRESETS.iter().find(|preset| preset.speaks(api) && preset.is_at(base_url));
            let provider = preset.map(|preset| preset.name).or(endpoint.provider.as_deref());
            let facts = provider.and_then(|provider| Facts::of(provider, &endpoint.id));
            return Ok(Self { api, base: parse_base(base_url)?, preset, at_home: true, facts });
        }
        let name =
            endpoint.provider.as_deref().ok_or_else(|| invalid("model needs provider, or both api and baseUrl"))?;
        let preset = Preset::named(name)?;
        if endpoint.api.is_some_and(|api| !preset.speaks(api)) {
            return Err(invalid(format!("{name} speaks {}: another model.api needs a baseUrl", preset.api.name())));
        }
        let base_url = given_url.map(String::from).or_else(|| environment.get(preset.base_url_variable?));
        let base_url = base_url.as_deref().unwrap_or(preset.base_url);
        let facts = Facts::of(name, &endpoint.id);
        // Other servers may lack Responses, and these fields were written for Chat Completions.
        let is_for_chat =
            !preset.is_at(base_url) || !endpoint.extra_body.is_empty() || endpoint.max_tokens_field.is_some();
        let can_chat = !facts.as_ref().is_some_and(|facts| facts.traits.contains(&Trait::ResponsesOnly));
        let api = endpoint.api.unwrap_or(match preset.api {
            Api::OpenAiResponses if is_for_chat && can_chat => Api::OpenAiCompletions,
            api => api,
        });
        let at_home = given_url.is_none_or(|url| preset.is_at(url));
        Ok(Self { api, base: parse_base(base_url)?, preset: Some(preset), at_home, facts })
    }

    /// The URL that requests for that model are sent to.
    pub fn url(&self, id: &str) -> Url {
        let (mut url, base) = (self.base.clone(), self.base.path().trim_end_matches('/'));
        match self.api {
            Api::OpenAiCompletions => url.set_path(&format!("{base}/chat/completions")),
            Api::OpenAiResponses => url.set_path(&format!("{base}/responses")),
            Api::AnthropicMessages => {
                url.set_path(&format!("{}/v1/messages", base.strip_suffix("/v1").unwrap_or(base)))
            }
            Api::GoogleGenerativeAi => {
                // Google's SDK adds the version to the URL in its variable.
                let has_version = base.split('/').any(|segment| segment.starts_with("v1"));
                url.set_path(&format!("{base}{}/models", if has_version { "" } else { "/v1beta" }));
                let method = format!("{}:streamGenerateContent", id.strip_prefix("models/").unwrap_or(id));
                url.path_segments_mut().expect("an HTTP URL has a path").push(&method);
                url.query_pairs_mut().append_pair("alt", "sse");
            }
        }
        url
    }
}

/// A URL as errors show it.
pub(super) fn without_query(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path()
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

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidOptions, message)
}
