//! Keeps credentials out of error messages, which often quote what a provider or a driver echoed.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use reqwest::Url;

const PUBLIC_HEADERS: [&str; 7] =
    ["accept", "anthropic-beta", "anthropic-version", "content-type", "http-referer", "user-agent", "x-title"];
const PASSWORD_PARAMETERS: [&str; 4] = ["password", "passwd", "pwd", "sslpassword"];
/// Anything shorter is a placeholder or a flag.
const SHORTEST: usize = 4;
/// A shorter secret could be part of an ordinary word, so it is hidden only where it stands alone.
const DISTINCTIVE: usize = 8;
/// A function may give a new token for every request.
const RENEWED_KEPT: usize = 64;
const HIDDEN: &str = "[redacted]";

/// Values that no message may show.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    lasting: Vec<String>,
    /// What functions gave, oldest first.
    renewed: VecDeque<String>,
}

impl Secrets {
    /// Returns whether the header is a secret one.
    pub fn add_header(&mut self, name: &str, value: &str) -> bool {
        secret_of(name, value).map(|secret| self.add(secret)).is_some()
    }

    /// As `add_header`, for a value that later ones replace.
    pub(super) fn renew_header(&mut self, name: &str, value: &str) {
        let Some(secret) = secret_of(name, value).filter(|secret| secret.len() >= SHORTEST) else { return };
        self.renewed.retain(|known| known != secret);
        if self.renewed.len() == RENEWED_KEPT {
            self.renewed.pop_front();
        }
        self.renewed.push_back(secret.into());
    }

    pub fn add_query(&mut self, url: &Url) {
        for (_, value) in url.query_pairs().filter(|(name, _)| name != "api-version") {
            self.add(&value);
        }
        self.add(url.query().filter(|query| query.contains('%')).unwrap_or_default());
    }

    /// Adds a value, unless it is shorter than four bytes.
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST {
            self.lasting.push(secret.into());
        }
    }

    /// Those that are too long to be settings such as `true` or `debug`, which any text may have.
    pub fn distinctive(&self) -> Self {
        Self { lasting: self.lasting.iter().filter(|it| it.len() >= DISTINCTIVE).cloned().collect(), ..Self::default() }
    }

    /// Puts `[redacted]` in place of each of these values, and of the password of any URL.
    pub fn redact(&self, text: String) -> String {
        let mut secrets: Vec<_> = self.lasting.iter().chain(&self.renewed).collect();
        // A secret that contains another is hidden whole.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let text = secrets.into_iter().fold(text, |text, secret| hide(occurrences(&text, secret), text));
        hide(url_passwords(&text), text)
    }
}

fn secret_of<'a>(header: &str, value: &'a str) -> Option<&'a str> {
    let scheme = value.split_once(' ').filter(|_| header.ends_with("authorization"));
    (!PUBLIC_HEADERS.contains(&header)).then(|| scheme.map_or(value, |(_, credential)| credential.trim()))
}

/// `ranges` are in order and apart.
fn hide(ranges: Vec<Range<usize>>, text: String) -> String {
    if ranges.is_empty() {
        return text;
    }
    let (mut shown, mut copied) = (String::new(), 0);
    for range in ranges {
        shown.extend([&text[copied..range.start], HIDDEN]);
        copied = range.end;
    }
    shown + &text[copied..]
}

fn occurrences(text: &str, secret: &str) -> Vec<Range<usize>> {
    let in_word = |range: &Range<usize>| {
        text[..range.start].ends_with(char::is_alphanumeric) || text[range.end..].starts_with(char::is_alphanumeric)
    };
    let found = text.match_indices(secret).map(|(start, _)| start..start + secret.len());
    found.filter(|range| secret.len() >= DISTINCTIVE || !in_word(range)).collect()
}

/// No URL parser helps here: the URLs that drivers complain about are often those with an unescaped password.
fn url_passwords(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    for (index, piece) in text.split("://").enumerate() {
        if index > 0 {
            let url = &piece[..piece.find(char::is_whitespace).unwrap_or(piece.len())];
            let before_host = password_before_host(url);
            let rest = before_host.as_ref().map_or(0, |range| range.end);
            ranges.extend(before_host.map(|range| start + range.start..start + range.end));
            let parameters = password_parameters(&url[rest..]);
            ranges.extend(parameters.map(|range| start + rest + range.start..start + rest + range.end));
        }
        start += piece.len() + "://".len();
    }
    ranges
}

/// `url` starts after the scheme.
fn password_before_host(url: &str) -> Option<Range<usize>> {
    let (user, rest) = url.split_once(':')?;
    let is_port = rest.starts_with(|first: char| first.is_ascii_digit())
        && rest.trim_start_matches(|digit: char| digit.is_ascii_digit()).starts_with(['/', '?', '"', '\'', ',']);
    if is_port || user.starts_with('[') || user.contains(['/', '?', '#', '"']) {
        return None;
    }
    // A query may hold an address of its own.
    let first_at = rest.find('@')?;
    let query = rest[first_at..].find(['?', '"']).map_or(rest.len(), |length| first_at + length);
    let length = rest[..query].rfind('@').filter(|length| *length > 0)?;
    Some(user.len() + 1..user.len() + 1 + length)
}

fn password_parameters(url: &str) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    url.split(['?', '&', ';']).filter_map(move |parameter| {
        let start = next;
        next += parameter.len() + 1;
        let (name, value) = parameter.split_once('=')?;
        let value = value.trim_end_matches(['"', '\'', ')', ',']);
        let is_password = PASSWORD_PARAMETERS.iter().any(|known| name.eq_ignore_ascii_case(known));
        (is_password && !value.is_empty()).then(|| start + name.len() + 1..start + name.len() + 1 + value.len())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_any_url_and_the_rest_stays() {
        for (before, password, after) in [
            ("cannot reach postgres://app:", "hunter2", "@db.invalid:5432/shop, sorry"),
            ("'redis://:", "p@ss/w#rd", "@cache/0'"),
            ("amqp://me@corp:", "p@ss", "@broker?to=a@b"),
            ("mysql://root:", "1234", "@db"),
            ("jdbc:sqlserver://db:1433;user=a;Password=", "é2", ";encrypt=true"),
            ("(\"postgres://db/shop?user=a&password=", "hunter2", "\")"),
        ] {
            let shown = Secrets::default().redact(format!("{before}{password}{after}"));
            let exact = format!("{before}{HIDDEN}{after}");
            assert_eq!(shown, exact);
            assert_eq!(
                Secrets::default().redact(format!("{exact} {before}{password}{after}")),
                format!("{exact} {exact}")
            );
        }
    }

    #[test]
    fn a_url_without_a_password_stays_whole() {
        for text in
            ["http://host:8080/@me", "http://[::1]:80/a@b", "ssh://git@host:22/x", "https://a/b:c@d", "://", "a:b@c"]
        {
            assert_eq!(Secrets::default().redact(text.into()), text);
        }
    }

    #[test]
    fn only_the_latest_renewed_values_are_kept() {
        let mut secrets = Secrets::default();
        secrets.add("lasting-key");
        for number in 0..1000 {
            secrets.renew_header("authorization", &format!("Bearer token-{number:03}"));
        }
        assert_eq!(secrets.redact("lasting-key token-999 token-000".into()), "[redacted] [redacted] token-000");
    }
}
