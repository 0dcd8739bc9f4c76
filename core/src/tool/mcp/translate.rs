//! From MCP's tools, results and progress to midrun's.

use std::sync::Arc;

use rmcp::model::ProgressNotificationParam;
use serde_json::{Map, Value, json};

use crate::callback::Callback;
use crate::model::ToolSpec;
use crate::tool::{Tool, provider_name};
use crate::vocabulary::{Content, Image, Result, ToolOutput, json};

/// A provider fails the whole request if one tool has these at the top of its schema.
const REFUSED_AT_TOP: [&str; 5] = ["allOf", "anyOf", "enum", "not", "oneOf"];

pub(super) fn tool(server: &str, name: &str, listed: &Value, run: Arc<dyn Callback>) -> Result<Tool> {
    let spec = ToolSpec {
        name: tool_name(server, name),
        description: listed["description"].as_str().or(listed["title"].as_str()).unwrap_or_default().into(),
        parameters: Some(&listed["inputSchema"]).filter(|schema| !schema.is_null()).cloned().unwrap_or(json!({})),
    };
    let mut tool = Tool::from_callback(spec, run)?;
    // Arguments are still checked against the whole schema.
    let ToolSpec { description, parameters, .. } = Arc::make_mut(&mut tool.spec);
    if let Value::Object(schema) = parameters {
        schema.entry("properties").or_insert(json!({}));
        let rules: Map<_, _> = REFUSED_AT_TOP.iter().filter_map(|&rule| schema.shift_remove_entry(rule)).collect();
        if !rules.is_empty() {
            *description += &format!("\n\nThe arguments must also fit this schema: {}", Value::from(rules));
        }
    }
    Ok(tool)
}

/// The server's part is cut first, as the tool's tells the model more.
fn tool_name(server: &str, name: &str) -> String {
    provider_name(&format!("mcp__{server:.24}__{name}"))
}

/// Fenced, so that the model can tell the server's words from the program's.
pub(super) fn instructions(server: &str, text: &str) -> String {
    let (prefix, text) = (tool_name(server, ""), text.trim().replace("</mcp_instructions", "<\\/mcp_instructions"));
    format!(
        "The server of the tools named {prefix}* says this about using them:\n<mcp_instructions>\n{text}\n</mcp_instructions>"
    )
}

pub(super) fn output(result: Value) -> ToolOutput {
    if let Some(kind) = result["resultType"].as_str().filter(|&kind| kind != "complete") {
        return ToolOutput::error(format!("The server gave no result but {kind:.100}, which midrun does not support."));
    }
    if !result.is_object() || !matches!(result["content"], Value::Array(_) | Value::Null) {
        return ToolOutput::error("The server's result is malformed.");
    }
    let mut content: Vec<_> = result["content"].as_array().into_iter().flatten().map(block).collect();
    let data = result.get("structuredContent").filter(|data| !data.is_null());
    let details = match data.map(|data| exact(data, &content)) {
        Some(None) => return ToolOutput::error("The server's result has an integer past 64 bits, which lost digits."),
        details => details.flatten(),
    };
    if let Some(data) = details.as_ref().filter(|_| content.iter().all(|block| block.as_text().is_none())) {
        content.insert(0, Content::text(data.to_string()));
    }
    ToolOutput { content, details, is_error: result["isError"] == true, terminate: false }
}

/// The data with each integer past 64 bits as a string of its digits, or `None` if those are lost.
///
/// Over HTTP, rmcp has rounded such an integer. A server should repeat its data as text, which has the digits.
fn exact(data: &Value, content: &[Content]) -> Option<Value> {
    let repeats_data = |text: &str| json::parse::<Value>(text.as_bytes()).is_ok_and(|parsed| parsed == *data);
    let with_digits = |text: &str| json::parse(&json::quote_oversized(text.as_bytes())?).ok();
    let texts = || content.iter().filter_map(Content::as_text);
    let restored = texts().find_map(|text| with_digits(text).filter(|_| repeats_data(text)));
    restored.or_else(|| (!json::looks_rounded(data) || texts().any(repeats_data)).then(|| data.clone()))
}

/// What a model cannot take is named, so that it does not cost the rest of the result.
fn block(block: &Value) -> Content {
    let item = block.get("resource").unwrap_or(block);
    let field = |name: &str| item[name].as_str();
    match (field("text"), field("data").or(field("blob"))) {
        (Some(text), _) => Content::text(field("uri").map_or_else(|| text.into(), |uri| format!("{uri}:\n{text}"))),
        (None, Some(data)) => {
            let image = Image { data: data.into(), mime_type: field("mimeType").unwrap_or("binary").into() };
            match (image.check(), field("uri")) {
                (Ok(()), _) => Content::Image(image),
                (Err(_), Some(uri)) => Content::text(format!("[{uri}: {} data, not shown]", image.mime_type)),
                (Err(_), None) => Content::text(format!("[{} data, not shown]", image.mime_type)),
            }
        }
        (None, None) => Content::text(block.to_string()),
    }
}

pub(super) fn progress(
    ProgressNotificationParam { progress, total, message, .. }: &ProgressNotificationParam,
) -> ToolOutput {
    let count = || total.map_or_else(|| progress.to_string(), |total| format!("{progress}/{total}"));
    let details = Some(json!({"progress": progress, "total": total}));
    ToolOutput { details, ..ToolOutput::text(message.clone().unwrap_or_else(count)) }
}
