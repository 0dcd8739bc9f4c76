//! Models: the contract with the loop, the provider adapters and the scripted model.

mod anthropic;
mod catalogue;
mod contract;
mod credentials;
mod ending;
mod endpoint;
mod environment;
mod failure;
#[doc(hidden)]
pub mod fuzzing;
mod gemini;
mod location;
mod openai;
mod presets;
mod prices;
mod quirks;
mod repair;
mod responses;
mod script;
mod scripted;
mod secrets;
mod spec;
mod target;
mod wire;

pub use catalogue::{InputKind, KnownModel, models};
pub use contract::{Delta, Deltas, Failure, Memo, Model, ModelInfo, Request, Stop, ToolChoice, ToolSpec};
pub use credentials::Supplier;
pub use endpoint::{Api, Endpoint, MaxTokensField, PromptCache, ThinkingMode};
pub use environment::Environment;
pub(crate) use failure::classify;
pub use prices::Prices;
pub(crate) use repair::shrink_memo;
pub use script::{Script, ScriptedCall, ScriptedReply, ScriptedStop, ScriptedUsage};
pub use scripted::ScriptedModel;
pub(crate) use secrets::Secrets;
pub use spec::ModelSpec;
pub(crate) use wire::redirecting_client_for;
pub use wire::trust_certificates_in;
