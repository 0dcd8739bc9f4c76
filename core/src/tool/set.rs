//! The tools of one session.

use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::Tool;
use crate::model::ToolSpec;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Immutable, so that a turn keeps the tools that its request offered.
#[derive(Default)]
pub(crate) struct ToolSet {
    tools: Vec<Tool>,
    specs: OnceCell<Arc<[ToolSpec]>>,
}

impl ToolSet {
    pub fn with(&self, added: &[Tool]) -> Result<Arc<Self>> {
        let mut set = Self { tools: self.tools.clone(), specs: OnceCell::new() };
        for tool in added {
            if set.get(&tool.spec.name).is_some() {
                return Err(Error::new(ErrorCode::InvalidOptions, format!("two tools are named {:?}", tool.spec.name)));
            }
            set.tools.push(tool.clone());
        }
        Ok(Arc::new(set))
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    pub fn specs(&self) -> &Arc<[ToolSpec]> {
        self.specs.get_or_init(|| self.tools.iter().map(|tool| ToolSpec::clone(&tool.spec)).collect())
    }
}
