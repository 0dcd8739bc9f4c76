//! The repairs to try for each cause, the mildest first.

use super::{Cause, Repairs, attachments, fingerprint, signatures};
use crate::model::quirks::Quirks;
use crate::model::{MaxTokensField, Request};

pub(super) struct Step {
    /// What `request_repaired` calls it.
    pub name: &'static str,
    pub repairs: Repairs,
}

/// Each step is `base` with one guess added. Some may change nothing in this request.
pub(super) fn steps(cause: Cause, request: &Request, base: &Repairs) -> Vec<Step> {
    let with = |name, change: &dyn Fn(&mut Repairs)| {
        let mut repairs = base.clone();
        change(&mut repairs);
        Step { name, repairs }
    };
    let quirk = |name, change: fn(&mut Quirks)| with(name, &|repairs| change(&mut repairs.quirks));
    let leaving_out = |name, sets: Vec<Vec<u64>>| {
        sets.iter().map(|keys| with(name, &|repairs| repairs.left_out.extend(keys))).collect::<Vec<_>>()
    };
    let replies = || request.messages.iter().filter_map(|message| message.as_assistant());
    let unsign =
        |repairs: &mut Repairs| repairs.stale_signatures.extend(replies().flat_map(signatures).map(fingerprint));
    let strict_roles = |quirks: &mut Quirks| (quirks.alternates, quirks.answers_results) = (true, true);
    let plain_schemas = |quirks: &mut Quirks| (quirks.complete_schemas, quirks.flat_schemas) = (true, true);
    match cause {
        Cause::Bulk => leaving_out("size", attachments::evictions(&attachments::in_request(request, base))),
        Cause::Attachment { images, documents, by_size } => {
            let mut suspects = attachments::in_request(request, base);
            suspects.retain(|suspect| if suspect.is_image { images } else { documents });
            leaving_out("attachments", attachments::guesses(suspects, by_size))
        }
        Cause::Roles { after_result: true } => {
            vec![quirk("roles", |quirks| quirks.answers_results = true), quirk("roles", strict_roles)]
        }
        Cause::Roles { .. } => vec![quirk("roles", |quirks| quirks.alternates = true), quirk("roles", strict_roles)],
        Cause::SystemRole => vec![quirk("roles", |quirks| quirks.system_role = false)],
        Cause::Thinking => vec![with("thinking", &unsign)],
        Cause::MissingSignature => vec![quirk("thinking", |quirks| quirks.needs_call_signature = true)],
        Cause::MissingThinking => {
            vec![quirk("thinking", |quirks| (quirks.needs_reasoning, quirks.needs_turn_signed) = (true, true))]
        }
        Cause::Schema { union: true } => {
            vec![quirk("schemas", |quirks| quirks.flat_schemas = true), quirk("schemas", plain_schemas)]
        }
        Cause::Schema { .. } => {
            vec![quirk("schemas", |quirks| quirks.complete_schemas = true), quirk("schemas", plain_schemas)]
        }
        Cause::CallIds => vec![quirk("call_ids", |quirks| (quirks.short_call_ids, quirks.plain_calls) = (true, true))],
        Cause::Field(name) => vec![with("fields", &|repairs| repairs.dropped_fields.push(name))],
        Cause::LimitField => vec![quirk("fields", |quirks| {
            quirks.max_tokens_field = match quirks.max_tokens_field {
                MaxTokensField::MaxTokens => MaxTokensField::MaxCompletionTokens,
                MaxTokensField::MaxCompletionTokens => MaxTokensField::MaxTokens,
            }
        })],
        Cause::Any => {
            let all = attachments::keys(&attachments::in_request(request, base));
            let everything = |repairs: &mut Repairs| {
                strict_roles(&mut repairs.quirks);
                plain_schemas(&mut repairs.quirks);
                unsign(repairs);
                repairs.left_out.extend(&all);
            };
            vec![
                quirk("roles", strict_roles),
                quirk("schemas", plain_schemas),
                with("thinking", &unsign),
                with("attachments", &|repairs| repairs.left_out.extend(&all)),
                with("all", &everything),
            ]
        }
    }
}
