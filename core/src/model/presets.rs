//! The providers that can be named, and where each departs from its API.

use super::quirks::{COMPATIBLE, Quirks};
use super::{Api, MaxTokensField};
use crate::vocabulary::{Error, ErrorCode, Result};

pub(super) struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub base_url: &'static str,
    pub base_url_variable: Option<&'static str>,
    /// The first that is set gives the key.
    pub key_variables: &'static [&'static str],
    pub needs_key: bool,
    /// Optional headers, each with the variable that gives its value.
    pub header_variables: &'static [(&'static str, &'static str)],
    pub quirks: Quirks,
}

/// Holds a bearer token, where Anthropic's other variable holds an API key.
pub(super) const ANTHROPIC_TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";

const fn compatible(name: &'static str, base_url: &'static str, key_variables: &'static [&'static str]) -> Preset {
    Preset {
        name,
        api: Api::OpenAiCompletions,
        base_url,
        base_url_variable: None,
        key_variables,
        needs_key: true,
        header_variables: &[],
        quirks: COMPATIBLE,
    }
}

pub(super) static PRESETS: [Preset; 11] = [
    Preset {
        api: Api::OpenAiResponses,
        base_url_variable: Some("OPENAI_BASE_URL"),
        header_variables: &[("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")],
        quirks: Quirks {
            max_tokens_field: MaxTokensField::MaxCompletionTokens,
            cache_key: true,
            max_effort: false,
            ..COMPATIBLE
        },
        ..compatible("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
    },
    Preset {
        api: Api::AnthropicMessages,
        base_url_variable: Some("ANTHROPIC_BASE_URL"),
        ..compatible("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN])
    },
    Preset {
        api: Api::GoogleGenerativeAi,
        base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        ..compatible(
            "google",
            "https://generativelanguage.googleapis.com/v1beta",
            &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
        )
    },
    Preset {
        quirks: Quirks { cache_marks: true, reports_cost: true, ..COMPATIBLE },
        ..compatible("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"])
    },
    compatible("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    Preset {
        quirks: Quirks { needs_reasoning: true, thinking_switch: true, ..COMPATIBLE },
        ..compatible("deepseek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"])
    },
    Preset {
        quirks: Quirks { stream_options: false, short_call_ids: true, ..COMPATIBLE },
        ..compatible("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"])
    },
    compatible("xai", "https://api.x.ai/v1", &["XAI_API_KEY"]),
    Preset {
        quirks: Quirks { needs_call_signature: true, ..COMPATIBLE },
        ..compatible("gemini-compat", "https://generativelanguage.googleapis.com/v1beta/openai", &["GEMINI_API_KEY"])
    },
    Preset { needs_key: false, ..compatible("ollama", "http://localhost:11434/v1", &[]) },
    Preset { needs_key: false, ..compatible("llama.cpp", "http://127.0.0.1:8080/v1", &["LLAMA_API_KEY"]) },
];

impl Preset {
    pub fn named(name: &str) -> Result<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name).ok_or_else(|| {
            let known = PRESETS.each_ref().map(|preset| preset.name).join(", ");
            let message = format!("unknown provider {name:?}: use one of {known}, or give api and baseUrl");
            Error::new(ErrorCode::UnknownProvider, message)
        })
    }

    /// OpenAI's two APIs share a base URL, wherever both are served.
    pub fn speaks(&self, api: Api) -> bool {
        api == self.api
            || [api, self.api].iter().all(|api| matches!(api, Api::OpenAiCompletions | Api::OpenAiResponses))
    }

    pub fn is_at(&self, base_url: &str) -> bool {
        self.base_url == base_url.trim_end_matches('/')
    }
}
