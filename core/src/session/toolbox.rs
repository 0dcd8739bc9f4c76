//! The tools of a session: its own, those that sources load, and those that a turn offers.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{SessionOptions, WeakSession};
use crate::callback::Context;
use crate::tool::{OnSteer, OutputSpec, Tool, ToolSet, ToolSource, mcp};
use crate::vocabulary::{Error, ErrorCode, Result};

const STOP_CALL: &str = "stop_call";

#[derive(Default)]
pub(super) struct Toolbox {
    pub tools: Arc<ToolSet>,
    /// Those of the turn under way.
    pub offered: Arc<ToolSet>,
    pub sources: Vec<Arc<dyn ToolSource>>,
    /// Those that may still have tools to give.
    pub loading: Vec<Arc<dyn ToolSource>>,
    /// What the sources want the system prompt to say.
    pub instructions: Vec<String>,
    /// Whether the listeners have been told of the templates and skills that were left out.
    pub has_reported_files: bool,
    /// The names of the tools that came from sources.
    loaded: Vec<String>,
    /// The names that `removeTool` was given.
    pub removed: Vec<String>,
    stop_call: Option<Tool>,
}

impl Toolbox {
    /// Takes the tools out of the options.
    pub fn new(options: &mut SessionOptions) -> Result<Self> {
        let tools = ToolSet::default().with(&std::mem::take(&mut options.tools))?;
        let servers = mcp::source(&options.mcp_servers, &options.limits, options.model.as_ref())?;
        let sources: Vec<_> = options.tool_sources.iter().cloned().chain(servers).collect();
        Ok(Self { offered: tools.clone(), tools, loading: sources.clone(), sources, ..Self::default() })
    }

    /// Those that the program gave.
    pub fn own(&self) -> Vec<Tool> {
        self.tools.iter().filter(|tool| !self.loaded.contains(&tool.spec.name)).cloned().collect()
    }

    /// Adds what a source has loaded.
    pub fn add_loaded(&mut self, tools: Vec<Tool>) {
        if tools.is_empty() {
            return;
        }
        let known = self.tools.iter().count();
        self.tools = self.tools.with_renamed(tools);
        self.loaded.extend(self.tools.iter().skip(known).map(|tool| tool.spec.name.clone()));
        self.drop_removed();
    }

    /// Forgets what the sources gave, so that the next run asks them again. The caller drops the sets outside the lock.
    pub fn unload(&mut self) -> [Arc<ToolSet>; 2] {
        let own = ToolSet::of(self.own().iter());
        (self.loaded, self.loading) = (Vec::new(), self.sources.clone());
        [std::mem::replace(&mut self.offered, own.clone()), std::mem::replace(&mut self.tools, own)]
    }

    /// Gives the set as it was, for the caller to drop outside the lock.
    pub fn drop_removed(&mut self) -> Arc<ToolSet> {
        let is_kept = |tool: &&Tool| !self.removed.contains(&tool.spec.name);
        if self.tools.iter().all(|tool| is_kept(&tool)) {
            return self.tools.clone();
        }
        let kept = ToolSet::of(self.tools.iter().filter(is_kept));
        std::mem::replace(&mut self.tools, kept)
    }

    /// Chooses the tools of a turn, and gives the earlier choice for the caller to drop outside the lock.
    ///
    /// `only` narrows the program's tools. midrun's own are there when `output` or `stops_calls_of` asks for them. The
    /// same choice is the same allocation, so that a model need not write its request anew.
    pub fn offer(
        &mut self,
        only: Option<&[String]>,
        output: Option<&OutputSpec>,
        stops_calls_of: Option<WeakSession>,
    ) -> Result<Arc<ToolSet>> {
        if output.is_some() && self.tools.get(OutputSpec::TOOL).is_some() {
            return Err(Error::new(ErrorCode::InvalidOptions, format!("two tools are named {:?}", OutputSpec::TOOL)));
        }
        let stops_calls_of = stops_calls_of.filter(|_| self.tools.get(STOP_CALL).is_none());
        let stop_call = match stops_calls_of {
            Some(session) if self.stop_call.is_none() => Some(&*self.stop_call.insert(stop_call(session)?)),
            wanted => wanted.and(self.stop_call.as_ref()),
        };
        let wanted = || {
            let own = self.tools.iter().filter(|tool| only.is_none_or(|names| names.contains(&tool.spec.name)));
            own.chain(output.map(|output| &output.tool)).chain(stop_call)
        };
        let is_wanted = |set: &&Arc<ToolSet>| set.iter().map(Tool::identity).eq(wanted().map(Tool::identity));
        let chosen =
            [&self.offered, &self.tools].into_iter().find(is_wanted).cloned().unwrap_or_else(|| ToolSet::of(wanted()));
        Ok(std::mem::replace(&mut self.offered, chosen))
    }

    pub fn spec_bytes(&self) -> usize {
        self.tools.iter().map(|tool| tool.spec.description.len() + tool.schema.bytes()).sum()
    }
}

/// Lets the model obey "no, stop that". It waits for the call's end, so that one turn tells the model of both.
fn stop_call(session: WeakSession) -> Result<Tool> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Arguments {
        #[serde(alias = "tool_call_id", alias = "id")]
        tool_call_id: String,
    }
    let run = move |Arguments { tool_call_id }, context: Context| {
        let closed = || Error::new(ErrorCode::Closed, "the session is closed");
        let ended = session.upgrade().ok_or_else(closed).and_then(|session| session.stop_call(&tool_call_id));
        async move {
            tokio::select! {
                () = ended? => Ok::<_, Error>("The call has been stopped. Its last result follows in a notice."),
                () = context.cancelled() => Ok("The call has been told to stop."),
            }
        }
    };
    let parameters = json!({
        "properties": {"toolCallId": {"type": "string", "description": "The id that the call's interim result names."}},
        "required": ["toolCallId"],
    });
    let tool = Tool::with_schema(STOP_CALL, "Stop a tool call that is running in the background.", parameters, run)?;
    Ok(Tool { judges_arguments: true, ..tool }.on_steer(OnSteer::Wait))
}
