//! One entry of `mcpServers`, in the shape that other programs use too.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::{selection, variables};
use crate::model::{Environment, Secrets};

/// Other programs' settings and labels, which change neither how a server is reached nor what it may do.
/// They are compared in lower case, without `_` and `-`.
const HARMLESS_KEYS: &str = "alwaysallow alwaysload author autoapprove autoapprovetools autostart categories category color \
    comment comments debug description descriptions directtools displayname docs documentation gallery group homepage \
    icon iconpath icons id inittimeout keywords label labels license lifecycle loglevel logo logourl longrunning \
    maintainer meta metadata name networktimeout note notes owner priority provider providerurl publisher repo \
    repository requesttimeout retries retryattempts source startuptimeout startuptimeoutms startuptimeoutsec summary \
    tag tags timeout timeoutms timeoutseconds title tooltimeoutsec trust vendor version website websiteurl";
/// The ways in which people mark a key as a comment, or as one program's own.
const COMMENT_PREFIXES: [&str; 5] = ["_", "//", "#", "$", "x-"];

/// An MCP server: a `command` to start, or a `url` to reach.
///
/// `${NAME}` and `${NAME:-default}` stand for variables in `command`, `args`, `cwd`, `env`, `url` and `headers`.
// No `Debug`, as it holds credentials.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, expecting = "an object with a command or a url")]
pub struct McpServer {
    /// `stdio` or `http`. Without it, `command` or `url` decides.
    #[serde(alias = "transport", alias = "transportType")]
    pub r#type: Option<String>,
    /// The program, which is started without a shell.
    pub command: Option<String>,
    /// The command's arguments, each passed as it is once its variables are filled in.
    pub args: Vec<String>,
    /// Added to a minimal environment.
    #[serde(alias = "environment", deserialize_with = "private_values")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub env: BTreeMap<String, String>,
    /// The folder that the command starts in. By default, this process's.
    pub cwd: Option<PathBuf>,
    /// A streamable HTTP endpoint.
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    /// Sent with each request.
    #[serde(alias = "httpHeaders", alias = "http_headers", deserialize_with = "private_values")]
    #[schemars(with = "BTreeMap<String, String>")]
    pub headers: BTreeMap<String, String>,
    /// Leaves the server out: it is neither started nor reached.
    pub disabled: bool,
    /// `false` is the same as `disabled: true`.
    #[serde(alias = "isActive")]
    pub enabled: Option<bool>,
    /// Offers only these tools, by the server's own names for them, in which `*` stands for any text.
    #[serde(deserialize_with = "selection::names")]
    #[schemars(with = "Option<Vec<String>>")]
    pub tools: Option<Vec<String>>,
    /// As `tools`. With both, a tool must be in both.
    #[serde(alias = "allowedTools", alias = "enabledTools", alias = "enabled_tools")]
    pub include_tools: Option<Vec<String>>,
    /// Tools that are not offered.
    #[serde(alias = "disabledTools", alias = "disabled_tools", alias = "disallowedTools", alias = "blockedTools")]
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
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
}

impl McpServer {
    /// A server that midrun starts, and speaks to on its standard input and output.
    pub fn stdio(command: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: Some(command.into()), args: args.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// A server at that URL.
    pub fn http(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    pub(super) fn is_enabled(&self) -> bool {
        !self.disabled && self.enabled != Some(false)
    }

    /// Checks the entry, and notes what errors must not show.
    pub(super) fn address(&self, environment: &Environment, secrets: &mut Secrets) -> Result<Address, String> {
        if let Some(key) = self.other_keys.keys().find(|key| !is_harmless(key)) {
            return Err(format!("unknown field `{key}`"));
        }
        if self.connect_timeout_ms == Some(0) {
            return Err("connectTimeoutMs must be above 0".into());
        }
        let kind = self.r#type.as_ref().map(|kind| kind.to_ascii_lowercase().replace(['-', '_'], ""));
        let [command, url] = [&self.command, &self.url].map(|text| text.as_deref().filter(|text| !text.is_empty()));
        match (kind.as_deref(), command, url) {
            (Some("sse"), ..) => Err("the sse transport is not supported; use the server's streamable HTTP url".into()),
            (None | Some("stdio" | "local"), Some(command), None) => self.program(command, environment, secrets),
            (None | Some("http" | "streamablehttp" | "remote"), None, Some(url)) => {
                self.endpoint(url, environment, secrets)
            }
            (Some(kind), Some(_), None) => Err(format!("the type of a command is stdio, not {kind:?}")),
            (Some(kind), None, Some(_)) => Err(format!("the type of a url is http, not {kind:?}")),
            _ => Err("give either a command or a url".into()),
        }
    }

    fn program(&self, command: &str, environment: &Environment, secrets: &mut Secrets) -> Result<Address, String> {
        let fill = |field: &str, text: &str, secrets: &mut Secrets| {
            variables::fill(text, environment, secrets).map_err(|why| format!("{field}: {why}"))
        };
        // An error has to show these two, and they are paths.
        let command = fill("command", command, &mut Secrets::default())?;
        let cwd = match self.cwd.as_ref().and_then(|cwd| cwd.to_str()) {
            Some(cwd) => Some(fill("cwd", cwd, &mut Secrets::default())?.into()),
            None => self.cwd.clone(),
        };
        let args = self.args.iter().map(|arg| fill("args", arg, secrets)).collect::<Result<_, _>>()?;
        let mut env: Vec<_> = variables::inherited(environment).collect();
        for (name, value) in &self.env {
            let value = fill(&format!("env.{name}"), value, secrets)?;
            secrets.add(&value);
            env.push((name.into(), value.into()));
        }
        Ok(Address::Program(Program { command, args, env, cwd }))
    }

    fn endpoint(&self, url: &str, environment: &Environment, secrets: &mut Secrets) -> Result<Address, String> {
        let url = variables::fill(url, environment, secrets).map_err(|why| format!("url: {why}"))?;
        let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("url must be a whole http or https URL")?;
        secrets.add_query(&url);
        secrets.add(url.password().unwrap_or_default());
        let headers = self.headers.iter().map(|(name, value)| {
            let invalid = |why: &str| format!("headers.{name:.100}: {why}");
            let name = HeaderName::try_from(name).map_err(|_| "headers: a name has a character that HTTP forbids")?;
            let value = variables::fill(value, environment, secrets).map_err(|why| invalid(&why))?;
            let mut header = HeaderValue::from_str(value.trim())
                .map_err(|_| invalid("the value has a character that HTTP forbids"))?;
            header.set_sensitive(secrets.add_header(name.as_str(), value.trim()));
            Ok((name, header))
        });
        Ok(Address::Http { headers: headers.collect::<Result<_, String>>()?, url })
    }
}

/// An unknown key may be a typing mistake, or a restriction that the user counts on.
fn is_harmless(key: &str) -> bool {
    let plain = key.to_ascii_lowercase().replace(['-', '_'], "");
    COMMENT_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
        || HARMLESS_KEYS.split(' ').any(|known| known == plain)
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
