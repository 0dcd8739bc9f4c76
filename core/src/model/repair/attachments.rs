//! Chooses the images and documents to leave out. A refusal seldom says which one it means.

use std::cmp::Reverse;

use super::{Repairs, fingerprint};
use crate::model::Request;
use crate::vocabulary::{Content, Message};

/// How many parts of the suspects are tried alone before all are left out.
const GUESSES: usize = 6;

pub(super) struct Attachment {
    key: u64,
    bytes: usize,
    pub is_image: bool,
    /// No reply follows it, so the provider has never accepted it.
    is_new: bool,
}

/// The same file in a later message gets a chance of its own.
pub(super) fn key(message: &Message, data: &str) -> u64 {
    match message {
        Message::ToolResult(result) => fingerprint((&result.tool_call_id, data)),
        _ => fingerprint((message.id(), data)),
    }
}

/// Those that are still sent, oldest first.
pub(super) fn in_request(request: &Request, repairs: &Repairs) -> Vec<Attachment> {
    let last_reply = request.messages.iter().rposition(|message| message.as_assistant().is_some());
    let mut found = Vec::new();
    for (at, message) in request.messages.iter().enumerate() {
        for block in message.content() {
            let Some(data) = block.data() else { continue };
            let (is_image, is_new) = (matches!(block, Content::Image(_)), Some(at) > last_reply);
            found.push(Attachment { key: key(message, data), bytes: data.len(), is_image, is_new });
        }
    }
    found.retain(|attachment| !repairs.left_out.contains(&attachment.key));
    found
}

/// Sets to try when one of them is bad: a few at a time, new ones before old ones, and at last all.
pub(super) fn guesses(mut suspects: Vec<Attachment>, by_size: bool) -> Vec<Vec<u64>> {
    suspects.reverse();
    if by_size {
        suspects.sort_by_key(|suspect| Reverse(suspect.bytes));
    }
    let (new, old): (Vec<_>, Vec<_>) = suspects.into_iter().partition(|suspect| suspect.is_new);
    let (new, old) = (keys(&new), keys(&old));
    let count = if new.is_empty() || old.is_empty() { GUESSES } else { GUESSES / 2 + 1 };
    let parts = |keys: &[u64]| keys.chunks(keys.len().div_ceil(count).max(1)).map(Vec::from).collect::<Vec<_>>();
    let all = [&new[..], &old].concat();
    [parts(&new), vec![new], parts(&old), vec![all]].concat()
}

/// Sets to try when they are too much together: ever more of the oldest, unless one outweighs the rest.
pub(super) fn evictions(all: &[Attachment]) -> Vec<Vec<u64>> {
    let total: usize = all.iter().map(|attachment| attachment.bytes).sum();
    let giant = all.iter().find(|attachment| attachment.bytes > total / 4 * 3).map(|giant| vec![giant.key]);
    let oldest = [total / 3 * 2, total / 3, total / 8, 0].map(|room| {
        let mut kept = 0;
        let fitting = all.iter().rev().take_while(|attachment| {
            kept += attachment.bytes;
            kept <= room
        });
        keys(&all[..all.len().saturating_sub(fitting.count().max(1))])
    });
    giant.into_iter().chain(oldest).chain([keys(all)]).collect()
}

pub(super) fn keys(attachments: &[Attachment]) -> Vec<u64> {
    attachments.iter().map(|attachment| attachment.key).collect()
}
