//! Fills in the `${NAME}` of an entry.

use crate::model::{Environment, Secrets};

/// What a program needs to run at all. The rest of the environment, with the providers' keys, stays here.
#[cfg(unix)]
const INHERITED: &[&str] = &["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"];
#[cfg(windows)]
const INHERITED: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "USERNAME",
    "USERPROFILE",
];
const MAX_NESTED_DEFAULTS: usize = 8;

/// The variables that a program gets without asking.
pub(super) fn inherited(environment: &Environment) -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    let value = |name| environment.untrimmed(name).map(Into::into).or_else(|| std::env::var_os(name));
    INHERITED.iter().filter_map(move |&name| Some((name.into(), value(name)?)))
}

/// Replaces each `${NAME}`, `${env:NAME}` and `${NAME:-default}` once, and notes the values as secrets.
///
/// `$${` stands for `${`. An error quotes nothing but a name, since the text may hold a credential.
pub(super) fn fill(text: &str, environment: &Environment, secrets: &mut Secrets) -> Result<String, String> {
    fill_nested(text, environment, secrets, 0)
}

fn fill_nested(
    mut text: &str,
    environment: &Environment,
    secrets: &mut Secrets,
    depth: usize,
) -> Result<String, String> {
    let mut filled = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        if before.ends_with('$') || rest.chars().next().is_none_or(char::is_whitespace) {
            filled.extend([before.strip_suffix('$').unwrap_or(before), "${"]);
            text = rest;
            continue;
        }
        let malformed = || "`${` must start `${NAME}` or `${NAME:-default}`; write `$${` to keep it as text".to_owned();
        let (inside, after) =
            split_at_closing_brace(rest).filter(|_| depth < MAX_NESTED_DEFAULTS).ok_or_else(malformed)?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(malformed());
        }
        let value = environment.untrimmed(name).filter(|value| !value.is_empty() || default.is_none());
        if let Some(secret) = value.as_ref().filter(|_| !INHERITED.contains(&name)) {
            secrets.add(secret);
        }
        let value = match (value, default) {
            (Some(value), _) => value,
            (None, Some(default)) => fill_nested(default, environment, secrets, depth + 1)?,
            (None, None) => return Err(format!("the variable {name:.100} is not set")),
        };
        filled.extend([before, &value]);
        text = after;
    }
    Ok(filled + text)
}

/// A default may have braces of its own, as JSON or another variable does.
fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    let mut open = 1;
    let (end, _) = text.match_indices(['{', '}']).find(|&(_, brace)| {
        open += if brace == "{" { 1 } else { -1 };
        open == 0
    })?;
    Some((&text[..end], &text[end + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(text: &str) -> Result<String, String> {
        let environment = [("SITE", "north gate"), ("EMPTY", ""), ("TRICK", "${SITE}")].into_iter().collect();
        fill(text, &environment, &mut Secrets::default())
    }

    #[test]
    fn each_form_is_filled_once() {
        let cases = [
            ("${SITE}|${env:SITE}|${EMPTY}|${TRICK}", "north gate|north gate||${SITE}"),
            ("${SITE:-${UNSET}}|${UNSET:-a:-b}|${EMPTY:-c}|${env:UNSET:-}", "north gate|a:-b|c|"),
            (r#"${UNSET:-${SITE}}|${UNSET:-{"a":{}}}"#, r#"north gate|{"a":{}}"#),
            ("$SITE $5 $ {x} $${SITE} ${ ${", "$SITE $5 $ {x} ${SITE} ${ ${"),
        ];
        for (text, expected) in cases {
            assert_eq!(filled(text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_cannot_be_filled_is_an_error() {
        for text in ["${UNSET}", "${EMPTY:-${UNSET}}"] {
            assert_eq!(filled(text).unwrap_err(), "the variable UNSET is not set");
        }
        let deep = "${UNSET:-".repeat(100_000) + &"}".repeat(100_000);
        for text in ["${input:token}", "${user.key}", "${}", "${SITE", "${UNSET-x}", "${SITE:?x}", &deep] {
            assert!(filled(text).unwrap_err().contains("write `$${`"), "{text:.20}");
        }
    }
}
