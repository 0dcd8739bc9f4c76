//! Reads options in which a host has put numbers in place of its functions.
//!
//! - A tool is a [`HostTool`].
//! - An agent type's `output` is a [`HostOutput`].
//! - A model is as `models.rs` says.
//! - `env` holds the variables that models read, if they are not the process's.
//! - `setup` is a callback. Its input is `{target, record}`; the host releases that target when it is done with it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::functions::HostFunction;
use super::objects::{self, Object};
use super::tools::{HostOutput, HostTool};
use super::{Bridge, models};
use crate::callback::{Callback, Context};
use crate::model::{Environment, ModelSpec};
use crate::session::SessionOptions;
use crate::supervisor::{Setup, SupervisorOptions};
use crate::tool::{OutputSpec, Tool};
use crate::vocabulary::{Error, ErrorCode, Result, json};

/// The parts of a session's, a supervisor's or an agent type's options that only the bridge can read.
struct Hosted {
    model: Option<ModelSpec>,
    fallback_models: Vec<ModelSpec>,
    tools: Vec<Tool>,
    setup: Option<Setup>,
    output: Option<OutputSpec>,
    environment: Option<Environment>,
}

impl Hosted {
    /// `model` as it reads the host's variables. With those, none stands for the host's `MIDRUN_MODEL`.
    fn within_environment(&self, model: Option<ModelSpec>) -> Option<ModelSpec> {
        match &self.environment {
            Some(environment) => Some(ModelSpec::within(model, environment.clone())),
            None => model,
        }
    }
}

impl Bridge {
    pub(super) fn session_options(&self, mut options: Value) -> Result<SessionOptions> {
        let own = self.extract(&mut options, &["tools", "fallbackModels", "env"])?;
        check_history(&options["messages"])?;
        let model = own.within_environment(own.model.clone());
        Ok(SessionOptions { model, tools: own.tools, fallback_models: own.fallback_models, ..read(options)? })
    }

    /// Gives what puts the options that were given in place of those that a fork inherits.
    pub(super) fn fork_options(&self, options: Value) -> Result<impl FnOnce(&mut SessionOptions) + use<>> {
        let fields = options.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let given: Vec<_> = fields.map(|(name, _)| name.to_lowercase()).collect();
        let options = self.session_options(options)?;
        Ok(move |inherited: &mut SessionOptions| {
            // The pattern names every field, so that a new option cannot be forgotten here.
            macro_rules! replace {
                ($($field:ident),*) => {
                    let SessionOptions { $($field),* } = options;
                    $(if given.contains(&stringify!($field).replace('_', "")) { inherited.$field = $field; })*
                };
            }
            replace! {
                model, fallback_models, system_prompt, tools, tool_sources, mcp_servers, messages, thinking_level,
                steering_mode, follow_up_mode, retry, compaction, limits, max_turns, budget, when_waiting,
                stream_idle_timeout_ms, abort_grace_ms, keep_interrupted_text, notices_wait_for_prompt, session_file,
                sync, prompts_dir, skills_dir
            }
        })
    }

    pub(super) fn supervisor_options(&self, mut options: Value) -> Result<SupervisorOptions> {
        let own = self.extract(&mut options, &["setup", "env"])?;
        let kinds = options.get_mut("agents").and_then(Value::as_object_mut).into_iter().flatten();
        let hosted = kinds.map(|(name, kind)| {
            let named = |error: Error| Error::new(error.code, format!("agents.{name}: {error}"));
            Ok((name.clone(), self.extract(kind, &["tools", "setup", "output"]).map_err(named)?))
        });
        let hosted = hosted.collect::<Result<Vec<_>>>()?;
        let model = own.within_environment(own.model.clone());
        let mut options = SupervisorOptions { model, setup: own.setup.clone(), ..read(options)? };
        for (name, Hosted { model, tools, setup, output, .. }) in hosted {
            let model = model.and_then(|model| own.within_environment(Some(model)));
            options
                .agents
                .entry(name)
                .and_modify(|kind| (kind.model, kind.tools, kind.setup, kind.output) = (model, tools, setup, output));
        }
        Ok(options)
    }

    /// Takes `model` and the `others` out of the options. An option that is null counts as not given.
    fn extract(&self, options: &mut Value, others: &[&str]) -> Result<Hosted> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Numbered {
            #[serde(default)]
            fallback_models: Vec<Value>,
            #[serde(default)]
            tools: Vec<HostTool>,
            setup: Option<u64>,
            output: Option<HostOutput>,
            env: Option<BTreeMap<String, String>>,
        }
        let Some(fields) = options.as_object_mut() else {
            return Err(Error::new(ErrorCode::InvalidOptions, "the options must be an object"));
        };
        fields.retain(|_, value| !value.is_null());
        let taken = others.iter().filter_map(|&name| fields.shift_remove_entry(name)).collect();
        let Numbered { fallback_models, tools, setup, output, env } = read(Value::Object(taken))?;
        Ok(Hosted {
            model: fields.shift_remove("model").map(|model| self.model(model)).transpose()?,
            fallback_models: fallback_models
                .into_iter()
                .map(|model| models::read(&self.link, model, "fallbackModels"))
                .collect::<Result<_>>()?,
            tools: tools.into_iter().map(|tool| self.tool(tool)).collect::<Result<_>>()?,
            output: output.map(|output| self.output(output)).transpose()?,
            setup: setup.map(|callback| self.setup(callback)),
            environment: env.map(Environment::from_iter),
        })
    }

    pub(super) fn function(&self, callback: u64) -> Arc<dyn Callback> {
        HostFunction::new(&self.link, callback)
    }

    fn setup(&self, callback: u64) -> Setup {
        let (function, objects) = (self.function(callback), Arc::downgrade(&self.objects));
        Setup::in_origin(move |session, record, origin| {
            let (function, objects) = (function.clone(), objects.clone());
            async move {
                let target = objects.upgrade().ok_or("the program has gone")?.add(Object::Child(session));
                let context = Context::new(0, CancellationToken::new()).with_origin(origin);
                // A setup that is stopped on its way never hands the host the target to release.
                let unclaimed = Unclaimed { objects, target: Some(target) };
                let answer = function.call(json!({"target": target, "record": record}), context).await;
                unclaimed.claim();
                answer.map(drop)
            }
        })
    }
}

struct Unclaimed {
    objects: std::sync::Weak<objects::Objects>,
    target: Option<u64>,
}

impl Unclaimed {
    fn claim(mut self) {
        self.target = None;
    }
}

impl Drop for Unclaimed {
    fn drop(&mut self) {
        if let (Some(objects), Some(target)) = (self.objects.upgrade(), self.target) {
            objects.release(target);
        }
    }
}

/// A message may have a program's own fields. These, though, are meant for the model, which would never hear of them.
fn check_history(messages: &Value) -> Result<()> {
    const MISTAKEN: [(&str, &str); 4] = [
        ("tool_calls", r#""toolCall" blocks in "content""#),
        ("toolCalls", r#""toolCall" blocks in "content""#),
        ("is_error", r#""isError""#),
        ("stop_reason", r#""stopReason""#),
    ];
    let says_something = |value: &Value| !value.is_null() && value != false && value != &json!([]);
    for (at, message) in messages.as_array().into_iter().flatten().enumerate() {
        for (key, value) in message.as_object().into_iter().flatten() {
            if let Some((_, right)) = MISTAKEN.iter().find(|(wrong, _)| wrong == key && says_something(value)) {
                return Err(Error::new(
                    ErrorCode::InvalidOptions,
                    format!("messages[{at}].{key}: write it as {right}"),
                ));
            }
        }
    }
    Ok(())
}

pub(super) fn read<T: DeserializeOwned>(options: Value) -> Result<T> {
    json::convert(options, ErrorCode::InvalidOptions)
}
