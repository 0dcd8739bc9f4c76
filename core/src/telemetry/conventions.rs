//! The names of OpenTelemetry's conventions for generative AI.

use serde::Serialize;
use serde_json::{Map, Value};
use tracing::field::Empty;

use crate::model::ModelInfo;
use crate::vocabulary::Usage;

pub(super) type Attributes = Map<String, Value>;

pub(super) const ERROR_TYPE: &str = "error.type";
/// The attributes of a span that its measurements have too. None of them is an id.
pub(super) const DIMENSIONS: [&str; 6] = [
    "gen_ai.operation.name",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.agent.name",
    "gen_ai.tool.name",
    ERROR_TYPE,
];

#[derive(Serialize)]
pub(crate) struct Histogram {
    pub(super) name: &'static str,
    unit: &'static str,
    description: &'static str,
    boundaries: &'static [f64],
}

const fn seconds(name: &'static str, description: &'static str) -> Histogram {
    let boundaries = &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
    Histogram { name, unit: "s", description, boundaries }
}

pub(super) const TOKENS: Histogram = Histogram {
    name: "gen_ai.client.token.usage",
    unit: "{token}",
    description: "The tokens of a request to a model, or of its reply",
    boundaries: &[
        1., 4., 16., 64., 256., 1024., 4096., 16384., 65536., 262144., 1048576., 4194304., 16777216., 67108864.,
    ],
};
pub(super) const FIRST_CHUNK: Histogram =
    seconds("gen_ai.client.operation.time_to_first_chunk", "The wait for the first piece of a reply");
const CHAT: Histogram = seconds("gen_ai.client.operation.duration", "The time of a request to a model");
const TOOL: Histogram = seconds("gen_ai.execute_tool.duration", "The time of a tool call");
const AGENT: Histogram = seconds("gen_ai.invoke_agent.duration", "The time of an agent's work");
pub(crate) const HISTOGRAMS: [Histogram; 5] = [TOKENS, FIRST_CHUNK, CHAT, TOOL, AGENT];

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Agent,
    Chat,
    Tool,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "invoke_agent",
            Self::Chat => "chat",
            Self::Tool => "execute_tool",
        }
    }

    pub fn kind(self) -> &'static str {
        if matches!(self, Self::Chat) { "client" } else { "internal" }
    }

    pub fn duration(self) -> Histogram {
        match self {
            Self::Agent => AGENT,
            Self::Chat => CHAT,
            Self::Tool => TOOL,
        }
    }

    /// `tracing` must be told a span's name and fields ahead of time. It reads `otel.*` as `tracing-opentelemetry` does.
    pub fn tracing_span(self, full_name: &str, parent: Option<tracing::Id>) -> tracing::Span {
        macro_rules! span {
            ($name:literal: $($field:literal)*) => {
                tracing::info_span!(
                    target: "midrun", parent: parent, $name, otel.name = full_name, otel.kind = self.kind(),
                    otel.status_code = Empty, "error.type" = Empty, "gen_ai.operation.name" = Empty,
                    "gen_ai.conversation.id" = Empty, $($field = Empty),*
                )
            };
        }
        macro_rules! model_span {
            ($name:literal: $($field:literal)*) => {
                span!($name: "gen_ai.provider.name" "gen_ai.request.model" "gen_ai.usage.input_tokens"
                    "gen_ai.usage.output_tokens" "gen_ai.usage.cache_read.input_tokens"
                    "gen_ai.usage.cache_write.input_tokens" $($field)*)
            };
        }
        match self {
            Self::Agent => model_span!("invoke_agent": "gen_ai.agent.name" "gen_ai.agent.id" "midrun.stop_reason"),
            Self::Chat => model_span!("chat": "gen_ai.request.stream" "gen_ai.response.id"
                "gen_ai.response.finish_reasons" "gen_ai.system_instructions" "gen_ai.tool.definitions"
                "gen_ai.input.messages" "gen_ai.output.messages"),
            Self::Tool => span!("execute_tool": "gen_ai.tool.name" "gen_ai.tool.type" "gen_ai.tool.call.id"
                "gen_ai.tool.call.arguments" "gen_ai.tool.call.result"),
        }
    }
}

/// The entries of a JSON object, without the nulls.
pub(super) fn attributes(object: Value) -> Attributes {
    let Value::Object(mut attributes) = object else { unreachable!("attributes are written as an object") };
    attributes.retain(|_, value| !value.is_null());
    attributes
}

pub(super) fn of_model(model: &ModelInfo) -> Attributes {
    let provider = match model.provider.as_str() {
        "google" => "gcp.gemini",
        "azure" => "azure.ai.openai",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        other => other,
    };
    attributes(serde_json::json!({"gen_ai.provider.name": provider, "gen_ai.request.model": model.id}))
}

/// Here the input includes what was cached.
pub(super) fn input_tokens(usage: &Usage) -> u64 {
    usage.input.saturating_add(usage.cache_read).saturating_add(usage.cache_write)
}

pub(super) fn of_usage(usage: &Usage) -> Attributes {
    attributes(serde_json::json!({
        "gen_ai.usage.input_tokens": input_tokens(usage),
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write,
    }))
}
