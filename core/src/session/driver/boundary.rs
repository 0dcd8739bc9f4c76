//! The jobs around a turn: loading tools, reading structured output, and asking a boundary's handlers.

use std::sync::Arc;

use serde_json::Value;

use super::Driver;
use crate::callback::ABORTED;
use crate::machine::Report;
use crate::session::hooks::{BoundaryAnswer, BoundaryEntry, BoundaryEvent, Hook, read_answer};
use crate::tool::OutputSpec;
use crate::vocabulary::{Event, Message, Result};

impl Driver<'_> {
    pub(super) async fn load_tools(&self) -> Result<()> {
        let sources = self.session.step_quietly(|state| {
            if !std::mem::replace(&mut state.toolbox.has_reported_files, true) {
                state.machine.events.extend(self.session.0.resources.problems());
            }
            state.toolbox.loading.clone()
        });
        for source in sources {
            let Some(tools) = self.signal.abort.run_until_cancelled(source.tools()).await else { break };
            let (mut usable, mut faults) = (Vec::new(), Vec::new());
            for tool in tools? {
                match tool {
                    Ok(tool) => usable.push(tool),
                    Err(error) => faults.push(Event::ExtensionError { event: "tools".into(), error: error.message }),
                }
            }
            let (has_more, all) = (source.has_more(), self.session.read(|state| state.toolbox.sources.clone()));
            let instructions = all.iter().filter_map(|source| source.instructions()).collect();
            self.session.step_quietly(|state| {
                state.toolbox.add_loaded(usable);
                state.toolbox.loading.retain(|other| has_more || !Arc::ptr_eq(other, &source));
                state.toolbox.instructions = instructions;
                state.compose_system_prompt(&self.session.0.resources);
                state.machine.events.extend(faults);
            });
        }
        // Calls that go on from an earlier run do so with the tools as they are now.
        if self.session.read(|state| state.machine.ledger.calls.has_any()) {
            self.offer_tools(None)?;
        }
        Ok(())
    }

    /// Each handler sees what the earlier ones asked for.
    pub(super) async fn consult(&self, message: Arc<Message>, results: Option<Vec<Arc<Message>>>) -> Report {
        let hook = if results.is_some() { Hook::TurnEnd } else { Hook::AgentBeforeSettle };
        let mut event = BoundaryEvent {
            message,
            tool_results: results.unwrap_or_default(),
            entries: Vec::new(),
            r#continue: false,
        };
        let mut entries = Vec::new();
        for handler in self.session.handlers().of(hook) {
            self.catch_up_before(&*handler).await;
            let Some(answer) = self.ask(&handler, hook.event(&event), &self.signal.abort).await else {
                return Report::Done;
            };
            let chained = read_answer(answer).and_then(|answer| {
                let BoundaryAnswer { entries: asked, r#continue } = answer.unwrap_or_default();
                if let Some(asked) = asked {
                    entries = asked.iter().cloned().map(BoundaryEntry::into_message).collect::<Result<_, _>>()?;
                    event.entries = asked;
                }
                event.r#continue = r#continue.unwrap_or(event.r#continue);
                Ok(())
            });
            chained.unwrap_or_else(|error| self.session.report_handler(hook, error));
        }
        Report::Entries { entries, go_on: event.r#continue }
    }

    pub(super) async fn read_output(&self, spec: &OutputSpec, text: &str) -> Result<Value, String> {
        let arguments = spec.tool.admit(spec.arguments_in(text).ok_or("A plain reply is not enough here.")?)?;
        let value = spec.value_of(&arguments);
        self.ask(&spec.tool.run, arguments.into(), &self.signal.abort).await.ok_or(ABORTED)?.map(|_| value)
    }
}
