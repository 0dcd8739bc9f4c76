//! The headers of a request, from an endpoint's fields, its functions and its provider's variables.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use parking_lot::Mutex;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use serde::Serialize;
use serde_json::Value;

use super::presets::{ANTHROPIC_TOKEN, Preset};
use super::{Api, Endpoint, Environment, Secrets};
use crate::callback::{self, Callback, Context};
use crate::vocabulary::{Error, ErrorCode, Result};

/// A program that sends one of these has chosen whose key pays, so none is taken from a variable.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
const OWN_KEY: &str = "model.apiKey";
const OWN_HEADERS: &str = "model.headers";

/// A function that an [`Endpoint`] asks for its key, or for its headers, before each request.
#[derive(Clone)]
pub struct Supplier(Arc<dyn Callback>);

impl Supplier {
    /// The function gives a key as a string, or headers as a map of strings.
    pub fn new<O, E, F>(function: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        O: Serialize,
        E: Display,
        F: Future<Output = Result<O, E>> + Send + 'static,
    {
        Self(callback::from_async(move |_: Value, _| function()))
    }

    /// A host's function. Its input is null.
    pub(crate) fn from_callback(function: Arc<dyn Callback>) -> Self {
        Self(function)
    }

    async fn ask(&self, field: &str, context: Context) -> Result<Value> {
        let failed = |thrown| Error::new(ErrorCode::Authentication, format!("the function {field} failed: {thrown}"));
        self.0.call(Value::Null, context).await.map_err(failed)
    }
}

impl PartialEq for Supplier {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) struct Credentials {
    api: Api,
    /// All but the key and what functions give.
    fixed: HeaderMap,
    key: Key,
    headers_from: Option<Supplier>,
    secrets: Mutex<Arc<Secrets>>,
}

enum Key {
    None,
    Given(Header),
    Supplied(Supplier),
    /// From the provider's variables, or why they give none. It counts only if the program's headers hold no key.
    Found(Result<Header>),
}

type Header = (HeaderName, HeaderValue);

impl Credentials {
    /// `home` is the preset whose variables may be sent to this endpoint.
    pub fn new(
        endpoint: &Endpoint,
        api: Api,
        home: Option<&Preset>,
        environment: &Environment,
        mut secrets: Secrets,
    ) -> Result<Self> {
        let mut fixed = HeaderMap::new();
        fixed.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        fixed.insert(USER_AGENT, HeaderValue::from_static(concat!("midrun/", env!("CARGO_PKG_VERSION"))));
        if api == Api::AnthropicMessages {
            // Later versions refuse `temperature`, and compatible servers know this one.
            fixed.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let variables = home.into_iter().flat_map(|preset| preset.header_variables);
        let found = variables.filter_map(|(name, variable)| Some(header(name, &environment.get(variable)?, variable)));
        let given = endpoint.headers.iter().map(|(name, value)| header(name, value, OWN_HEADERS));
        for pair in found.chain(given) {
            let (name, value) = pair?;
            secrets.add_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            fixed.insert(name, value);
        }
        let key = Key::choose(endpoint, api, home.filter(|_| !has_key(&fixed)), environment)?;
        match &key {
            Key::Given((name, value)) | Key::Found(Ok((name, value))) => {
                secrets.add_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
            }
            Key::Found(Err(missing)) if endpoint.headers_from.is_none() => return Err(missing.clone()),
            _ => {}
        }
        Ok(Self { api, fixed, key, headers_from: endpoint.headers_from.clone(), secrets: Arc::new(secrets).into() })
    }

    pub fn secrets(&self) -> Arc<Secrets> {
        self.secrets.lock().clone()
    }

    /// Asks the functions, if there are any, each in a context of its own.
    pub async fn headers(&self, context: impl Fn() -> Context) -> Result<HeaderMap> {
        let mut headers = self.fixed.clone();
        if let Some(function) = &self.headers_from {
            // The usual message would quote the value.
            let supplied: BTreeMap<String, String> =
                serde_json::from_value(function.ask(OWN_HEADERS, context()).await?).map_err(|_| {
                    invalid(format!("the function {OWN_HEADERS} must give names and values, all strings"))
                })?;
            for (name, value) in &supplied {
                let (name, value) = self.remember(header(name, value, OWN_HEADERS)?);
                headers.insert(name, value);
            }
        }
        let key = match &self.key {
            Key::Given(key) => Some(key.clone()),
            Key::Found(key) if !has_key(&headers) => Some(key.clone()?),
            Key::Found(_) | Key::None => None,
            Key::Supplied(function) => match function.ask(OWN_KEY, context()).await? {
                Value::String(key) if !key.trim().is_empty() => {
                    Some(self.remember(key_header(self.api, &key, OWN_KEY)?))
                }
                _ => {
                    let why = format!("the function {OWN_KEY} must give a string that is not empty");
                    return Err(Error::new(ErrorCode::MissingKey, why));
                }
            },
        };
        if let Some((name, value)) = key {
            headers.entry(name).or_insert(value);
        }
        Ok(headers)
    }

    fn remember(&self, (name, value): Header) -> Header {
        Arc::make_mut(&mut self.secrets.lock()).renew_header(name.as_str(), &String::from_utf8_lossy(value.as_bytes()));
        (name, value)
    }
}

impl Key {
    fn choose(endpoint: &Endpoint, api: Api, home: Option<&Preset>, environment: &Environment) -> Result<Self> {
        let missing = |why: String| Error::new(ErrorCode::MissingKey, why);
        let needs_key = home.is_some_and(|preset| preset.needs_key);
        match (endpoint.api_key.as_deref().map(str::trim), &endpoint.api_key_from, home) {
            (Some(_), Some(_), _) => Err(invalid(format!("{OWN_KEY} is given both as text and as a function"))),
            (None, Some(function), _) => Ok(Self::Supplied(function.clone())),
            // A tenant whose key is missing must not run on the operator's.
            (Some(""), ..) if needs_key => Err(missing(format!("{OWN_KEY} is empty"))),
            (Some(""), ..) | (None, None, None) => Ok(Self::None),
            (Some(key), ..) => key_header(api, key, OWN_KEY).map(Self::Given),
            (None, None, Some(Preset { name, key_variables, .. })) => {
                match key_variables.iter().find_map(|variable| Some((variable, environment.get(variable)?))) {
                    Some((variable, key)) => Ok(Self::Found(Ok(key_header(api, &key, variable)?))),
                    None if needs_key => {
                        let why = format!("no key for {name}: set {}, or pass apiKey", key_variables.join(" or "));
                        Ok(Self::Found(Err(missing(why))))
                    }
                    None => Ok(Self::None),
                }
            }
        }
    }
}

fn has_key(headers: &HeaderMap) -> bool {
    KEY_HEADERS.iter().any(|name| headers.contains_key(*name))
}

fn key_header(api: Api, key: &str, source: &str) -> Result<Header> {
    match api {
        Api::AnthropicMessages if source != ANTHROPIC_TOKEN => header("x-api-key", key, source),
        Api::GoogleGenerativeAi => header("x-goog-api-key", key, source),
        _ => header("authorization", &format!("Bearer {}", key.trim()), source),
    }
}

/// Its errors name the `source` and never the value.
fn header(name: &str, value: &str, source: &str) -> Result<Header> {
    let name = HeaderName::try_from(name).map_err(|_| invalid(format!("{source} has a name that HTTP forbids")))?;
    let mut value = HeaderValue::from_str(value.trim())
        .map_err(|_| invalid(format!("{source} has a character that the header {name} cannot carry")))?;
    value.set_sensitive(true);
    Ok((name, value))
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidOptions, message)
}
