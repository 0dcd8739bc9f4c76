//! Reduces a file's tree of entries to one list of changes.
//!
//! The transcript is the branch that ends at the last entry. Queues and usage belong to the whole file, so that going
//! back to an earlier entry neither revives a message nor refunds a token.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::Change;
use super::decode::{Effect, Entry};
use crate::vocabulary::{Message, Usage, json};

/// An entry's position in the file.
type Node = usize;

#[derive(Default)]
pub struct Tree {
    /// Keyed by a randomly seeded hash of the id: the ids themselves would outweigh a file of small messages.
    nodes: HashMap<u64, Node>,
    links: Vec<Placement>,
    changes: Vec<Change>,
    /// Each compaction, and the entry from which it keeps.
    compactions: Vec<(Node, Option<Node>)>,
    edits: Vec<ContextEdit>,
    leaf: Option<String>,
}

struct Placement {
    /// A root is its own parent.
    parent: Node,
    /// Where the entry's changes start.
    start: usize,
}

struct ContextEdit {
    node: Node,
    target: Node,
    content: Option<Value>,
}

pub enum Break {
    DuplicateId(String),
    /// A parent must come before its child, which also rules out cycles.
    MissingParent(String),
}

impl Tree {
    pub fn add(&mut self, Entry { id, parent, effect, spent }: Entry) -> Result<(), Break> {
        let node = self.links.len();
        let parent = match parent {
            None => node,
            Some(_) if parent == self.leaf => node - 1,
            Some(parent) => self.find(&parent).ok_or(Break::MissingParent(parent))?,
        };
        if self.nodes.insert(self.nodes.hasher().hash_one(id.as_str()), node).is_some() {
            return Err(Break::DuplicateId(id));
        }
        self.links.push(Placement { parent, start: self.changes.len() });
        self.leaf = Some(id);
        match effect {
            Effect::None => {}
            Effect::Change(change) => {
                if let Change::Compact { first_kept, .. } = &change {
                    self.compactions.push((node, first_kept.as_deref().and_then(|id| self.find(id))));
                }
                self.changes.push(change);
            }
            Effect::ContextEdit { target, content } => {
                self.edits.extend(self.find(&target).map(|target| ContextEdit { node, target, content }));
            }
        }
        self.changes.extend(spent.map(|usage| Change::Spend { usage: *usage }));
        Ok(())
    }

    /// The changes, and the id of the last entry.
    pub fn finish(mut self) -> (Vec<Change>, Option<String>) {
        let active = self.active_branch();
        for node in (0..active.len()).filter(|&node| !active[node]) {
            self.changes_of(node).iter_mut().for_each(leave_out);
        }
        let edits = std::mem::take(&mut self.edits).into_iter().filter(|edit| active[edit.node]);
        let latest: HashMap<_, _> = edits.map(|edit| (edit.target, edit.content)).collect();
        for (target, content) in latest {
            match (self.changes_of(target).first_mut(), content) {
                (Some(Change::Append { message, .. }), Some(content)) => replace_content(message, content),
                (Some(change @ Change::Append { .. }), None) => leave_out(change),
                _ => {}
            }
        }
        self.place_cuts(&active);
        self.changes.retain(|change| !matches!(change, Change::Remove { ids, .. } if ids.is_empty()));
        (self.changes, self.leaf)
    }

    fn find(&self, id: &str) -> Option<Node> {
        self.nodes.get(&self.nodes.hasher().hash_one(id)).copied()
    }

    fn changes_of(&mut self, node: Node) -> &mut [Change] {
        let end = self.links.get(node + 1).map_or(self.changes.len(), |next| next.start);
        &mut self.changes[self.links[node].start..end]
    }

    fn active_branch(&self) -> Vec<bool> {
        let mut active = vec![false; self.links.len()];
        let mut next = self.links.len().checked_sub(1);
        while let Some(node) = next {
            active[node] = true;
            next = Some(self.links[node].parent).filter(|&parent| parent != node);
        }
        active
    }

    /// Points each compaction at the first message that it keeps. Going backwards, the cuts only move backwards too.
    fn place_cuts(&mut self, active: &[bool]) {
        let (mut later_cut, mut first_message) = (self.changes.len(), None);
        for &(node, kept) in self.compactions.iter().rev().filter(|(node, _)| active[*node]) {
            let at = self.links[node].start;
            let cut = kept.filter(|&kept| active[kept]).map_or(at, |kept| self.links[kept].start);
            if cut > later_cut {
                // A later compaction keeps messages that this one would remove.
                leave_out(&mut self.changes[at]);
                continue;
            }
            first_message = (cut..later_cut).find(|&at| entry_id(&self.changes[at]).is_some()).or(first_message);
            later_cut = cut;
            let entry = first_message.filter(|&first| first < at).and_then(|first| entry_id(&self.changes[first]));
            let entry = entry.cloned();
            if let Change::Compact { first_kept, .. } = &mut self.changes[at] {
                *first_kept = entry;
            }
        }
    }
}

fn entry_id(change: &Change) -> Option<&String> {
    match change {
        Change::Append { entry, .. } => Some(entry),
        _ => None,
    }
}

/// Keeps only what a change does outside the transcript. An empty removal stands for nothing.
fn leave_out(change: &mut Change) {
    *change = match &*change {
        Change::Append { message, .. } => Change::LeftOut { message: message.clone() },
        Change::Compact { usage, .. } if *usage != Usage::default() => Change::Spend { usage: *usage },
        Change::Compact { .. }
        | Change::EarlyResult { .. }
        | Change::Start { .. }
        | Change::Wait { .. }
        | Change::Suspend { .. }
        | Change::Answer { .. }
        | Change::Refuse { .. }
        | Change::Detach { .. }
        | Change::LateResult { .. } => Change::Remove { ids: Vec::new(), forget: false },
        _ => return,
    };
}

/// Content that the message's role cannot hold leaves it empty: an edit may be there to hide the original.
fn replace_content(message: &mut Arc<Message>, content: Value) {
    let mut fields = json::to_value(&**message);
    // They belong to the old text.
    fields["textSignatures"] = Value::Array(Vec::new());
    let edited = [content, Value::Array(Vec::new())].into_iter().find_map(|content| {
        fields["content"] = content;
        Message::deserialize(&fields).ok()
    });
    if let Some(edited) = edited {
        *message = Arc::new(edited);
    }
}
