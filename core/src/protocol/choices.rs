//! What a client may offer its user to switch to.

use serde_json::Value;

use crate::model::{self, KnownModel, ModelInfo};
use crate::session::SessionState;
use crate::vocabulary::ThinkingLevel::{self, High, Low, Max, Medium, Minimal, Off, Xhigh};
use crate::vocabulary::json;

/// A server whose model is not in the catalogue is unlikely to have the others, so it gets only its own.
pub(super) fn models(current: ModelInfo) -> Vec<Value> {
    let of_provider = model::models().into_iter().filter(|known| known.provider == current.provider);
    let (own, others): (Vec<_>, Vec<_>) = of_provider.partition(|known| known.id == current.id);
    let others = others.into_iter().filter(|_| !own.is_empty());
    [json::to_value(current)].into_iter().chain(others.map(json::to_value)).collect()
}

pub(super) fn levels(state: &SessionState) -> Vec<ThinkingLevel> {
    let is_current = |known: &KnownModel| known.provider == state.model.provider && known.id == state.model.id;
    let known = model::models().into_iter().find(is_current);
    let is_offered = |level: &ThinkingLevel| {
        *level == state.thinking_level || known.as_ref().is_none_or(|known| known.thinking_levels.contains(level))
    };
    [Off, Minimal, Low, Medium, High, Xhigh, Max].into_iter().filter(is_offered).collect()
}
