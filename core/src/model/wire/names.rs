//! Makes the ids and names of past calls fit a provider's rules, whichever model made them.

use std::borrow::Cow;

use super::Context;
use crate::model::Api;

/// FNV-1a. Session files keep its results, so it must never change.
pub(in crate::model) struct StableHash(u64);

impl StableHash {
    pub fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    pub fn add(&mut self, text: &str) -> &mut Self {
        // UTF-8 never has 0xff, so it parts one text from the next.
        for byte in text.bytes().chain([0xff]) {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
        self
    }

    pub fn finish(&self) -> u64 {
        self.0
    }
}

/// The id itself if the provider takes it. Otherwise nine letters and digits made from it, which all of them take.
pub(in crate::model) fn call_id<'a>(id: &'a str, context: &Context) -> Cow<'a, str> {
    const DIGITS: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    // Pi keeps the id of a Responses item behind a bar.
    let id = if context.target.api == Api::OpenAiResponses { id.split("|fc_").next().unwrap_or(id) } else { id };
    let fits = match context.target.api {
        _ if context.repairs.quirks.short_call_ids => {
            id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        }
        Api::OpenAiCompletions => (1..=40).contains(&id.len()),
        Api::AnthropicMessages | Api::OpenAiResponses | Api::GoogleGenerativeAi => is_plain(id),
    };
    if fits {
        return id.into();
    }
    let hash = StableHash::new().add(id).finish();
    (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect()
}

/// A name that a model made up can break the provider's pattern, and would then fail every later request.
pub(in crate::model) fn call_name<'a>(name: &'a str, context: &Context) -> Cow<'a, str> {
    if is_plain(name) || context.request.tools.iter().any(|tool| tool.name == name) {
        name.into()
    } else if name.is_empty() {
        "unnamed".into()
    } else {
        name.chars().take(64).map(|letter| if is_plain_letter(letter) { letter } else { '_' }).collect()
    }
}

fn is_plain(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(is_plain_letter)
}

fn is_plain_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}
