//! Models: the contract with the loop, the provider adapters and the scripted model.

mod anthropic;
mod contract;
mod endpoint;
mod failure;
#[doc(hidden)]
pub mod fuzzing;
mod openai;
mod presets;
mod script;
mod scripted;
mod secrets;
mod spec;
mod target;
mod wire;

pub use contract::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Request, Stop, ToolChoice, ToolSpec};
pub use endpoint::{Api, Endpoint, MaxTokensField, Prices, PromptCache, ThinkingMode};
pub(crate) use failure::classify;
pub use script::{Script, ScriptedCall, ScriptedReply, ScriptedStop, ScriptedUsage};
pub use scripted::ScriptedModel;
pub(crate) use secrets::Secrets;
pub use spec::ModelSpec;
pub(crate) use wire::client_for;
