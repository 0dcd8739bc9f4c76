//! Which of a server's tools an entry lets the model have.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::McpServer;

impl McpServer {
    pub(super) fn offers(&self, tool: &str) -> bool {
        let listed = |patterns: &Vec<String>| patterns.iter().any(|pattern| matches(pattern, tool));
        self.tools.iter().chain(&self.include_tools).all(listed) && !listed(&self.exclude_tools)
    }

    /// The names in the entry that the server does not have: typing mistakes, most likely.
    pub(super) fn unknown_names<'a>(&'a self, tools: &'a [Value]) -> impl Iterator<Item = &'a String> {
        let named = self.tools.iter().chain(&self.include_tools).flatten().chain(&self.exclude_tools);
        named.filter(|name| !name.contains('*') && tools.iter().all(|tool| tool["name"] != **name))
    }
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    between.and_then(|text| middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
}

/// Reads `tools` as programs and catalogues write it: names, objects with a `name`, or names with commas between them.
pub(super) fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    let misfit = || D::Error::custom("expected a list of tools' names");
    let name = |tool: &Value| tool.get("name").unwrap_or(tool).as_str().map(String::from).ok_or_else(misfit);
    let is_enabled = |tool: &&Value| tool["enabled"] != false && tool["disabled"] != true;
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(None),
        Value::String(names) => Ok(Some(names.split(',').map(|name| name.trim().into()).collect())),
        Value::Array(tools) => tools.iter().filter(is_enabled).map(name).collect::<Result<_, _>>().map(Some),
        _ => Err(misfit()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_list_restricts() {
        let all = ["get", "get_user", "drop_user", "drop_user_list"];
        let cases: [(Value, &[&str]); 8] = [
            (json!({"tools": ["*"]}), &all),
            (json!({"tools": []}), &[]),
            (json!({"tools": "get, drop_user"}), &["get", "drop_user"]),
            (json!({"tools": [{"name": "get"}, {"name": "get_user", "enabled": false}]}), &["get"]),
            (json!({"tools": ["get*"], "allowedTools": ["*_user"]}), &["get_user"]),
            (json!({"enabled_tools": ["d*_*_*t"]}), &["drop_user_list"]),
            (json!({"tools": "*", "excludeTools": ["drop_*"]}), &["get", "get_user"]),
            (json!({"includeTools": ["get*t"]}), &[]),
        ];
        for (entry, expected) in cases {
            let server = McpServer::deserialize(&entry).unwrap();
            assert_eq!(all.into_iter().filter(|tool| server.offers(tool)).collect::<Vec<_>>(), expected, "{entry}");
        }
    }
}
