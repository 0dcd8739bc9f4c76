//! What a dialect consults while it writes a request.

use crate::model::repair::Repairs;
use crate::model::target::Target;
use crate::model::{PromptCache, Request, ToolChoice};
use crate::vocabulary::{AssistantMessage, ThinkingLevel};

pub(in crate::model) struct Context<'a> {
    pub target: &'a Target,
    pub request: &'a Request,
    pub repairs: &'a Repairs,
    pub signature_scope: &'a str,
}

impl Context<'_> {
    /// Whether this model wrote the reply, and so can read its thinking.
    pub fn wrote(&self, reply: &AssistantMessage) -> bool {
        reply.api == self.target.info.api && reply.model == self.target.info.id
    }

    /// A signature of that reply, if it may go back.
    pub fn signature<'s>(&self, reply: &AssistantMessage, signature: Option<&'s String>) -> Option<&'s str> {
        let holds = |signature: &&str| !signature.is_empty() && self.wrote(reply) && !self.repairs.is_stale(signature);
        signature.map(String::as_str).filter(holds)
    }

    /// What belongs in the API's own place for a system prompt.
    pub fn system_prompt(&self) -> Option<&str> {
        Some(&*self.request.system_prompt).filter(|text| self.repairs.quirks.system_role && !text.trim().is_empty())
    }

    /// Providers refuse a choice among no tools.
    pub fn tool_choice(&self) -> &ToolChoice {
        if self.request.tools.is_empty() { &ToolChoice::Auto } else { &self.request.tool_choice }
    }

    /// The session's level, fitted to the model.
    pub fn level(&self) -> ThinkingLevel {
        self.target.level(self.request.thinking_level)
    }

    /// A model that cannot stop thinking is not asked to show thinking that nobody asked for.
    pub fn shows_thinking(&self) -> bool {
        self.request.thinking_level != ThinkingLevel::Off
    }

    pub fn cache_key(&self) -> Option<&str> {
        let session = &self.request.session_id;
        let is_wanted = self.repairs.quirks.cache_key && self.target.prompt_cache != PromptCache::Off;
        is_wanted.then(|| &session[..session.floor_char_boundary(64)])
    }

    /// The field that has Claude cache the prompt up to its block, with the comma before it.
    pub fn cache_control(&self) -> Option<&'static str> {
        match self.target.prompt_cache {
            PromptCache::Off => None,
            PromptCache::Short => Some(r#","cache_control":{"type":"ephemeral"}"#),
            PromptCache::Long => Some(r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#),
        }
    }
}
