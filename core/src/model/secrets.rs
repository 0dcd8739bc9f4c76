//! Keeps credentials out of error messages, which often quote what a provider echoed.

use std::cmp::Reverse;

use reqwest::Url;

const PUBLIC_HEADERS: [&str; 7] =
    ["accept", "anthropic-beta", "anthropic-version", "content-type", "http-referer", "user-agent", "x-title"];
/// Anything shorter is a placeholder or a flag.
const SHORTEST: usize = 4;
/// A shorter secret could be part of an ordinary word, so it is hidden only where it stands alone.
const DISTINCTIVE: usize = 8;

/// Longest first, so that a secret which contains another is hidden whole.
#[derive(Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    /// Returns whether the header is a secret one.
    pub fn add_header(&mut self, name: &str, value: &str) -> bool {
        let secret = !PUBLIC_HEADERS.contains(&name);
        if secret {
            let scheme = value.split_once(' ').filter(|_| name.ends_with("authorization"));
            self.add(scheme.map_or(value, |(_, credential)| credential.trim()));
        }
        secret
    }

    pub fn add_query(&mut self, url: &Url) {
        for (_, value) in url.query_pairs().filter(|(name, _)| name != "api-version") {
            self.add(&value);
        }
        self.add(url.query().filter(|query| query.contains('%')).unwrap_or_default());
    }

    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            self.0.push(secret.into());
            self.0.sort_by_key(|secret| Reverse(secret.len()));
        }
    }

    pub fn redact(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| {
            let (mut shown, mut copied) = (String::new(), 0);
            for (start, _) in text.match_indices(secret) {
                let end = start + secret.len();
                let in_word =
                    text[..start].ends_with(char::is_alphanumeric) || text[end..].starts_with(char::is_alphanumeric);
                if secret.len() >= DISTINCTIVE || !in_word {
                    shown.extend([&text[copied..start], "[redacted]"]);
                    copied = end;
                }
            }
            shown + &text[copied..]
        })
    }
}
