//! Where the variables that describe a model are read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::presets::PRESETS;

pub(super) const MODEL_VARIABLE: &str = "MIDRUN_MODEL";

/// The variables that give models their keys and addresses: by default the process's, or else those collected into it.
#[derive(Clone, Default)]
pub struct Environment(Option<Arc<BTreeMap<String, String>>>);

impl Environment {
    /// Every variable that a model may read, so that a host need copy no others.
    pub fn names() -> Vec<&'static str> {
        let of_presets = PRESETS.iter().flat_map(|preset| {
            let headers = preset.header_variables.iter().map(|(_, variable)| *variable);
            preset.key_variables.iter().copied().chain(preset.base_url_variable).chain(headers)
        });
        let mut names: Vec<_> = of_presets.chain([MODEL_VARIABLE]).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The trimmed value, unless that is empty.
    pub(super) fn get(&self, name: &str) -> Option<String> {
        Some(self.untrimmed(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn untrimmed(&self, name: &str) -> Option<String> {
        match &self.0 {
            Some(variables) => variables.get(name).cloned(),
            None => std::env::var(name).ok(),
        }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Environment {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(variables: I) -> Self {
        Self(Some(Arc::new(variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect())))
    }
}
