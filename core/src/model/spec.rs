//! What users write as `model`.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::anthropic::Anthropic;
use super::endpoint::EXAMPLE;
use super::environment::MODEL_VARIABLE;
use super::gemini::Gemini;
use super::openai::OpenAi;
use super::repair::Repaired;
use super::responses::Responses;
use super::target::Target;
use super::wire::Adapter;
use super::{Api, Endpoint, Environment, Model, Script, ScriptedModel};
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// A way to name a session's model.
#[derive(Clone)]
pub enum ModelSpec {
    /// `provider/id`, where the provider is a preset. The id may contain slashes.
    Name(String),
    /// A model behind an HTTP API, described in full.
    Endpoint(Box<Endpoint>),
    /// Replies that are written beforehand, for tests and demos.
    Scripted(ScriptedModel),
    /// A model of the program's own. Requests that it refuses are repaired too.
    Custom(Arc<dyn Model>),
    /// See [`ModelSpec::within`].
    Within(Option<Box<Self>>, Environment),
}

impl ModelSpec {
    /// Checks the description and finds the key. `None` stands for `MIDRUN_MODEL`. Nothing is opened or started.
    pub fn resolve(spec: Option<&Self>) -> Result<Arc<dyn Model>> {
        Self::resolve_in(spec, &Environment::default())
    }

    fn resolve_in(spec: Option<&Self>, environment: &Environment) -> Result<Arc<dyn Model>> {
        match spec {
            None => Self::resolve_in(Some(&Self::from_variable(environment)?), environment),
            Some(Self::Name(name)) => adapter(&Endpoint::from_name(name)?, environment),
            Some(Self::Endpoint(endpoint)) => adapter(endpoint, environment),
            Some(Self::Scripted(model)) => Ok(Arc::new(model.clone())),
            Some(Self::Custom(model)) => Ok(Arc::new(Repaired::new(model.clone()))),
            Some(Self::Within(spec, own)) => Self::resolve_in(spec.as_deref(), own),
        }
    }

    /// That model, or for `None` the one in `MIDRUN_MODEL`, reading these variables and none of the process's.
    pub fn within(spec: Option<Self>, environment: Environment) -> Self {
        Self::Within(spec.map(Box::new), environment)
    }

    /// `other`, reading the variables that this model reads unless it has its own.
    pub fn beside(&self, other: Self) -> Self {
        match (self, other) {
            (_, other @ Self::Within(..)) => other,
            (Self::Within(_, environment), other) => Self::within(Some(other), environment.clone()),
            (_, other) => other,
        }
    }

    /// The variables that a session with this model reads.
    pub(crate) fn environment(spec: Option<&Self>) -> Environment {
        if let Some(Self::Within(_, environment)) = spec { environment.clone() } else { Environment::default() }
    }

    /// Reads `MIDRUN_MODEL`: a name, or the JSON of an endpoint or a script.
    pub fn from_env() -> Result<Self> {
        Self::from_variable(&Environment::default())
    }

    fn from_variable(environment: &Environment) -> Result<Self> {
        let invalid = |message| Error::new(ErrorCode::InvalidOptions, message);
        match environment.get(MODEL_VARIABLE) {
            None => {
                Err(invalid(format!("no model: pass the option model, such as {EXAMPLE:?}, or set {MODEL_VARIABLE}")))
            }
            Some(text) if text.starts_with('{') => {
                json::parse(text.as_bytes()).map_err(|fault| invalid(format!("{MODEL_VARIABLE}: {fault}")))
            }
            Some(name) => Ok(Self::Name(name)),
        }
    }

    /// Another model: at the same address if `provider` is this one's own, and otherwise on that preset.
    pub fn switched(&self, provider: &str, id: &str) -> Self {
        let named = || Self::Name(format!("{provider}/{id}"));
        match self {
            Self::Endpoint(endpoint) if endpoint.label() == provider => endpoint.with_other_model(id).into(),
            Self::Within(Some(spec), _) => self.beside(spec.switched(provider, id)),
            Self::Within(None, environment) => self
                .beside(Self::from_variable(environment).map_or_else(|_| named(), |spec| spec.switched(provider, id))),
            _ => named(),
        }
    }
}

fn adapter(endpoint: &Endpoint, environment: &Environment) -> Result<Arc<dyn Model>> {
    let target = Target::new(endpoint, environment)?;
    Ok(match target.api {
        Api::OpenAiCompletions => Arc::new(Adapter::<OpenAi>::new(target)),
        Api::AnthropicMessages => Arc::new(Adapter::<Anthropic>::new(target)),
        Api::OpenAiResponses => Arc::new(Adapter::<Responses>::new(target)),
        Api::GoogleGenerativeAi => Arc::new(Adapter::<Gemini>::new(target)),
    })
}

impl<'de> Deserialize<'de> for ModelSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let code = ErrorCode::InvalidOptions;
        let spec = match Value::deserialize(deserializer)? {
            Value::String(name) => Ok(Self::Name(name)),
            script if script.get("replies").is_some() => {
                json::convert(script, code).map(|script| ScriptedModel::from_script(script).into())
            }
            // The usual message would quote the string, which is likely to be a credential.
            endpoint if endpoint["headers"].is_string() => Err(Error::new(code, "headers: expected names and values")),
            endpoint @ Value::Object(_) => json::convert(endpoint, code).map(Self::Endpoint),
            _ => Err(Error::new(code, "expected \"provider/id\", an endpoint, or a script with replies")),
        };
        spec.map_err(D::Error::custom)
    }
}

impl JsonSchema for ModelSpec {
    fn schema_name() -> Cow<'static, str> {
        "ModelSpec".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "\"provider/id\", an endpoint, or a script.",
            "anyOf": [{"type": "string"}, generator.subschema_for::<Endpoint>(), generator.subschema_for::<Script>()],
        })
    }
}

impl fmt::Debug for ModelSpec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(formatter),
            Self::Endpoint(endpoint) => endpoint.fmt(formatter),
            Self::Scripted(model) => model.fmt(formatter),
            Self::Custom(model) => formatter.debug_tuple("Custom").field(&model.info().id).finish(),
            Self::Within(spec, _) => formatter.debug_tuple("Within").field(spec).finish(),
        }
    }
}

impl From<&str> for ModelSpec {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<String> for ModelSpec {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

impl From<Endpoint> for ModelSpec {
    fn from(endpoint: Endpoint) -> Self {
        Self::Endpoint(Box::new(endpoint))
    }
}

impl From<ScriptedModel> for ModelSpec {
    fn from(model: ScriptedModel) -> Self {
        Self::Scripted(model)
    }
}

impl From<Arc<dyn Model>> for ModelSpec {
    fn from(model: Arc<dyn Model>) -> Self {
        Self::Custom(model)
    }
}
