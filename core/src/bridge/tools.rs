//! A host's tools, and the definitions that the sessions of a process share.

use std::collections::HashMap;
use std::sync::Arc;

use once_cell::sync::Lazy;
use parking_lot::RwLock;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::functions::{HostFunction, Preparation};
use super::link::next_number;
use super::{Bridge, parse_options};
use crate::tool::{Approval, OnSteer, OutputSpec, Tool};
use crate::vocabulary::{Error, ErrorCode, Result, json};

static DEFINED: Lazy<RwLock<HashMap<u64, Defined>>> = Lazy::new(RwLock::default);

/// A tool, with numbers in place of its functions.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HostTool {
    name: Option<String>,
    description: Option<String>,
    parameters: Option<Value>,
    sequential: Option<bool>,
    external: Option<bool>,
    idempotent: Option<bool>,
    on_steer: Option<OnSteer>,
    /// The host's own validator alone judges the arguments, and `parameters` only describes them.
    judges_arguments: Option<bool>,
    /// Before a gate looks at a call, `callback` is asked what it makes of the arguments, by a request with `prepare`.
    prepare: Option<bool>,
    /// The number of a `ToolDefinition`, in place of the fields above.
    definition: Option<u64>,
    /// An external tool needs none.
    callback: Option<u64>,
    needs_approval: Option<HostApproval>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a function")]
enum HostApproval {
    Fixed(bool),
    /// Is given the prepared arguments, and answers true or false.
    Callback(u64),
}

/// The shape of a prompt's output.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HostOutput {
    schema: Value,
    retries: Option<u32>,
    /// Gets each value that fits the schema, and throws to send it back to the model.
    callback: Option<u64>,
    /// `callback` alone judges the value, and `schema` only describes it.
    judges_arguments: Option<bool>,
}

/// All of a tool but its functions, read and compiled once for any number of sessions on any bridge.
///
/// Its number is good until it is dropped. A session keeps what it was given.
pub struct ToolDefinition(u64);

#[derive(Clone)]
struct Defined {
    tool: Tool,
    prepares: bool,
}

impl ToolDefinition {
    /// `json` is a [`HostTool`] without its functions.
    pub fn new(json: &[u8]) -> Result<Self> {
        let fields = parse_options(json).map_err(|why| Error::new(ErrorCode::InvalidOptions, why))?;
        let defined = json::convert::<HostTool>(fields, ErrorCode::InvalidOptions)?.define()?;
        let number = next_number();
        DEFINED.write().insert(number, defined);
        Ok(Self(number))
    }

    /// What a [`HostTool`] gives as its `definition`.
    pub fn number(&self) -> u64 {
        self.0
    }
}

impl Drop for ToolDefinition {
    fn drop(&mut self) {
        // A lock that another thread held at a fork would never open.
        if crate::runtime::check_process().is_ok() {
            DEFINED.write().remove(&self.0);
        }
    }
}

impl HostTool {
    fn define(self) -> Result<Defined> {
        let invalid = |why| Error::new(ErrorCode::InvalidOptions, why);
        if let Some(number) = self.definition {
            return DEFINED.read().get(&number).cloned().ok_or_else(|| invalid("this tool's definition has gone"));
        }
        let name = self.name.ok_or_else(|| invalid("a tool needs a name"))?;
        let parameters = self.parameters.unwrap_or_else(|| json!({"type": "object", "properties": {}}));
        let tool = Tool {
            sequential: self.sequential == Some(true),
            external: self.external == Some(true),
            idempotent: self.idempotent == Some(true),
            on_steer: self.on_steer,
            judges_arguments: self.judges_arguments == Some(true),
            ..Tool::external(&name, &self.description.unwrap_or_default(), parameters)?
        };
        Ok(Defined { tool, prepares: self.prepare == Some(true) })
    }
}

impl Bridge {
    pub(super) fn tool(&self, mut described: HostTool) -> Result<Tool> {
        let function = described.callback.map(|callback| HostFunction::new(&self.link, callback));
        let approval = match described.needs_approval.take() {
            None | Some(HostApproval::Fixed(false)) => Approval::Never,
            Some(HostApproval::Fixed(true)) => Approval::Always,
            Some(HostApproval::Callback(callback)) => Approval::When(self.function(callback)),
        };
        let Defined { tool, prepares } = described.define()?;
        match function {
            Some(run) => {
                let prepare = prepares.then(|| Arc::new(Preparation(run.clone())) as _);
                Ok(Tool { run, prepare, approval, ..tool })
            }
            None if tool.external => Ok(Tool { approval, ..tool }),
            None => {
                let why = format!("tool {:?} needs a function, unless it is external", tool.spec.name);
                Err(Error::new(ErrorCode::InvalidOptions, why))
            }
        }
    }

    pub(super) fn output(&self, described: HostOutput) -> Result<OutputSpec> {
        let check = described.callback.map(|callback| self.function(callback));
        let judges = check.is_some() && described.judges_arguments == Some(true);
        let mut spec = OutputSpec::checked(described.schema, check)?;
        spec.tool.judges_arguments = judges;
        Ok(described.retries.into_iter().fold(spec, OutputSpec::retries))
    }
}
