//! The tools of one session.

use std::collections::HashSet;
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::{MAX_NAME, Tool};
use crate::model::ToolSpec;
use crate::vocabulary::{Error, ErrorCode, Result};

/// Immutable, so that a turn keeps the tools that its request offered.
#[derive(Default)]
pub(crate) struct ToolSet {
    tools: Vec<Tool>,
    specs: OnceCell<Arc<[Arc<ToolSpec>]>>,
}

impl ToolSet {
    pub fn with(&self, added: &[Tool]) -> Result<Arc<Self>> {
        let tools = [&self.tools, added].concat();
        let mut names = HashSet::with_capacity(tools.len());
        if let Some(twice) = tools.iter().find(|tool| !names.insert(&tool.spec.name)) {
            return Err(Error::new(ErrorCode::InvalidOptions, format!("two tools are named {:?}", twice.spec.name)));
        }
        Ok(Arc::new(Self { tools, specs: OnceCell::new() }))
    }

    /// For tools whose names the program did not choose: one whose name is taken gets `_2`, `_3` and so on.
    pub fn with_renamed(&self, added: Vec<Tool>) -> Arc<Self> {
        let mut tools = self.tools.clone();
        let mut taken: HashSet<_> = tools.iter().map(|tool| tool.spec.name.clone()).collect();
        for mut tool in added {
            let (wanted, mut number) = (tool.spec.name.clone(), 1);
            while !taken.insert(tool.spec.name.clone()) {
                number += 1;
                let suffix = format!("_{number}");
                Arc::make_mut(&mut tool.spec).name = format!("{wanted:.0$}{suffix}", MAX_NAME - suffix.len());
            }
            tools.push(tool);
        }
        Arc::new(Self { tools, specs: OnceCell::new() })
    }

    pub fn of<'a>(tools: impl Iterator<Item = &'a Tool>) -> Arc<Self> {
        Arc::new(Self { tools: tools.cloned().collect(), specs: OnceCell::new() })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tool> {
        self.tools.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.tools.iter().find(|tool| tool.spec.name == name)
    }

    pub fn specs(&self) -> &Arc<[Arc<ToolSpec>]> {
        self.specs.get_or_init(|| self.tools.iter().map(|tool| tool.spec.clone()).collect())
    }
}
