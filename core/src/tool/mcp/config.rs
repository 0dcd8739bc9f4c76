//! One entry of `mcpServers`, in the shape that other programs use too.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::model::Secrets;

/// Other programs' settings that change neither how a server is reached nor which tools it gives.
const HARMLESS_KEYS: [&str; 12] = [
    "alwaysAllow",
    "autoApprove",
    "comment",
    "description",
    "gallery",
    "icon",
    "name",
    "source",
    "timeout",
    "title",
    "trust",
    "version",
];

/// An MCP server: a `command` to start, or a `url` to reach.
// No `Debug`, as it holds credentials.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, expecting = "an object with a command or a url")]
pub struct McpServer {
    /// `stdio` or `http`. Without it, `command` or `url` decides.
    #[serde(alias = "transport", alias = "transportType")]
    pub r#type: Option<String>,
    /// The program, which is started without a shell.
    pub command: Option<String>,
    pub args: Vec<String>,
    /// Added to a minimal environment. `${NAME}` in a value stands for a variable of this process.
    #[serde(deserialize_with = "private_values")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    /// A streamable HTTP endpoint.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    /// `${NAME}` in a value stands for a variable of this process.
    #[serde(deserialize_with = "private_values")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: BTreeMap<String, String>,
    pub disabled: bool,
    /// `false` is the same as `disabled: true`.
    pub enabled: Option<bool>,
    /// Offers only these tools, by the server's own names for them.
    pub include_tools: Option<Vec<String>>,
    #[serde(alias = "disabledTools")]
    pub exclude_tools: Vec<String>,
    /// The time to start, connect and list the tools. The default is 60 000.
    pub connect_timeout_ms: Option<u64>,
    #[doc(hidden)]
    #[serde(flatten)]
    #[schemars(skip)]
    pub other_keys: Map<String, Value>,
}

pub(super) enum Address {
    Program(Program),
    Http { url: Url, headers: HashMap<HeaderName, HeaderValue> },
}

pub(super) struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
}

impl McpServer {
    pub fn stdio(command: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(command.into()), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn http(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self.disabled && self.enabled != Some(false)
    }

    pub(super) fn offers(&self, tool: &str) -> bool {
        let listed = |names: &Vec<String>| names.iter().any(|name| name == tool);
        self.include_tools.as_ref().is_none_or(listed) && !listed(&self.exclude_tools)
    }

    /// Checks the entry, and notes what errors must not show.
    pub(super) fn address(&self, secrets: &mut Secrets) -> Result<Address, String> {
        if let Some(key) = self.other_keys.keys().find(|key| !HARMLESS_KEYS.contains(&key.as_str())) {
            return Err(format!("unknown field `{key}`"));
        }
        if self.connect_timeout_ms == Some(0) {
            return Err("connectTimeoutMs must be above 0".into());
        }
        let kind = self.r#type.as_ref().map(|kind| kind.to_ascii_lowercase().replace(['-', '_'], ""));
        let [command, url] = [&self.command, &self.url].map(|text| text.as_deref().filter(|text| !text.is_empty()));
        match (kind.as_deref(), command, url) {
            (Some("sse"), ..) => Err("the sse transport is not supported; use the server's streamable HTTP url".into()),
            (None | Some("stdio"), Some(command), None) => self.program(command, secrets),
            (None | Some("http" | "streamablehttp"), None, Some(url)) => self.endpoint(url, secrets),
            (Some(kind), Some(_), None) => Err(format!("the type of a command is stdio, not {kind:?}")),
            (Some(kind), None, Some(_)) => Err(format!("the type of a url is http, not {kind:?}")),
            _ => Err("give either a command or a url".into()),
        }
    }

    fn program(&self, command: &str, secrets: &mut Secrets) -> Result<Address, String> {
        let env = self.env.iter().map(|(name, value)| {
            let value = expand(value, secrets).map_err(|why| format!("env.{name}: {why}"))?;
            secrets.add(&value);
            Ok((name.clone(), value))
        });
        let env = env.collect::<Result<_, String>>()?;
        Ok(Address::Program(Program { command: command.into(), args: self.args.clone(), env, cwd: self.cwd.clone() }))
    }

    fn endpoint(&self, url: &str, secrets: &mut Secrets) -> Result<Address, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("url must be a whole http or https URL")?;
        secrets.add_query(&url);
        secrets.add(url.password().unwrap_or_default());
        let headers = self.headers.iter().map(|(name, value)| {
            let invalid = |why: &str| format!("headers.{name:.100}: {why}");
            let name = HeaderName::try_from(name).map_err(|_| "headers: a name has a character that HTTP forbids")?;
            let value = expand(value, secrets).map_err(|why| invalid(&why))?;
            let mut header = HeaderValue::from_str(value.trim())
                .map_err(|_| invalid("the value has a character that HTTP forbids"))?;
            header.set_sensitive(secrets.add_header(name.as_str(), value.trim()));
            Ok((name, header))
        });
        Ok(Address::Http { headers: headers.collect::<Result<_, String>>()?, url })
    }
}

/// Replaces each `${NAME}` or `${env:NAME}`, once.
fn expand(mut text: &str, secrets: &mut Secrets) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let reference = rest.strip_prefix("env:").unwrap_or(rest).split_once('}');
        let is_name = |name: &str| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if let Some((name, after)) = reference.filter(|(name, _)| is_name(name)) {
            let value = std::env::var(name).map_err(|_| format!("the variable {name} is not set"))?;
            secrets.add(&value);
            expanded.extend([before, &value]);
            text = after;
        } else {
            expanded.extend([before, "${"]);
            text = rest;
        }
    }
    Ok(expanded + text)
}

/// serde's own errors would quote the value that does not fit.
fn private_values<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let misfit = || D::Error::custom("expected an object whose values are strings");
    let text = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(misfit()),
    };
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(BTreeMap::new()),
        Value::Object(fields) => fields.into_iter().map(text).collect(),
        _ => Err(misfit()),
    }
}
