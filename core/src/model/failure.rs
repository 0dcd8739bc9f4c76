//! Decides what a provider's error means, and whether to try again.

use std::time::Duration;

use serde_json::Value;

use super::Failure;
use super::repair::Refusal;
use crate::vocabulary::{Error, ErrorCode, json};

/// Field values where they exist: Gemini's per-minute limit also says "You exceeded your current quota".
const NO_MONEY: &[&str] = &[
    "insufficient_quota",
    "billing_not_active",
    "billing_error",
    "enforced_spend_limit_reached",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "credit_balance_exhausted",
    "credit balance is too low",
    "credits are depleted",
    DAILY_QUOTA,
];
/// Stands for a quota of Google's that lasts until midnight, whatever wait its error names.
const DAILY_QUOTA: &str = "daily_quota";
const THROTTLED: &[&str] =
    &["rate_limit", "rate limit", "resource_exhausted", "tokens per min", "too many tokens, please wait"];
const BAD_KEY: &[&str] =
    &["authentication_error", "permission_error", "invalid_api_key", "api_key_invalid", "api key not valid"];
const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum context length",
    "exceeds the context window",
    "input tokens exceed the configured limit",
    "prompt is too long",
    "exceed context limit",
    "exceeds the available context size",
    "exceeded max context length",
    "exceeds the maximum number of tokens allowed",
    "maximum prompt length is",
    "reduce the length of the messages",
    "input is too long",
    "prompt too long",
    "prompt exceeds max length",
    "than the model's context length",
    "than the context length",
    "configured context size is",
    "context window exceed",
    "exceeded model token limit",
    "range of input length should be",
    "prompt token count of",
    "input token count",
    "maximum allowed input length",
];
const TOO_MANY_BYTES: &[&str] = &[
    "request_too_large",
    "payload too large",
    "payload size exceeds",
    "entity too large",
    "body too large",
    "body is too large",
    "body exceeds",
    "request exceeds the maximum size",
];
/// Groq checks a call's arguments itself. The fault is the model's, which may do better.
const SLIP: &[&str] = &["tool_use_failed"];
const FILTERED: &[&str] =
    &["content_filter", "content_policy_violation", "bio_policy", "cyber_policy", "misalignment_policy_violation"];
/// llama.cpp gives this fault of the request the status 500.
const NEVER_PASSES: &[&str] = &["image input is not supported"];
const DISCONNECTED: &[&str] = &["connection error", "connection refused", "connection reset", "timed out"];
const BUSY: &[&str] = &["overloaded", "server_error", "api_error", "timeout_error", "service unavailable"];
const BAD_REQUEST: &[&str] =
    &["invalid_request", "invalid_argument", "invalid_prompt", "data_residency_mismatch", "not_found", "image"];

/// Judges an error by its HTTP status, if it has one, and its wording. The message stays as it is.
pub(crate) fn classify(status: Option<u16>, message: &str) -> Failure {
    Report { status, labels: String::new(), message: message.into(), wait: None }.judge(false).failure
}

/// Judges the body of an error response, or without a status, an error inside a stream.
pub(super) fn classify_body(status: Option<u16>, body: &[u8]) -> Failure {
    refusal_in(status, body).failure
}

/// As [`classify_body`], with what a repair needs to know.
pub(super) fn refusal_in(status: Option<u16>, body: &[u8]) -> Refusal {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim();
    let report = match json::parse(text.as_bytes()) {
        Ok(body) => Report::from_json(status, &body),
        Err(_) => Report { status, labels: String::new(), message: describe(text), wait: None },
    };
    // The request had been accepted, so an unexplained break is the server's own.
    report.judge(status.is_none())
}

struct Report {
    status: Option<u16>,
    /// The error's type and codes.
    labels: String,
    message: String,
    wait: Option<Duration>,
}

/// Such a request counts as an overflow, since a compaction is the cure once no attachment is left to drop.
pub(super) fn is_about_bytes(status: Option<u16>, wording: &str) -> bool {
    status == Some(413) || TOO_MANY_BYTES.iter().any(|phrase| wording.contains(phrase))
}

impl Report {
    fn from_json(status: Option<u16>, body: &Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        let body = body.get("response").filter(|response| response["error"].is_object()).unwrap_or(body);
        let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
        let labels =
            [&error["type"], &error["code"], &error["status"], &error["param"], &error["details"]["error_code"]];
        let details = || error["details"].as_array().into_iter().flatten();
        let labels = labels.into_iter().chain(details().map(|detail| &detail["reason"])).filter_map(Value::as_str);
        let quotas = details().filter_map(|detail| detail["violations"].as_array()).flatten();
        let mut quota_ids = quotas.filter_map(|quota| quota["quotaId"].as_str());
        let is_daily = quota_ids.any(|id| id.contains("PerDay") || id.contains("Daily"));
        let seconds = details().find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s')?.parse().ok());
        let texts = [&error["message"], &error["detail"], &error["error"], error];
        let text = texts.into_iter().filter_map(Value::as_str).find(|text| !text.is_empty());
        let mut message = text.map_or_else(|| error.to_string(), String::from);
        // OpenRouter's own message only says that the provider behind it failed.
        if let Some(cause) = error["metadata"]["raw"].as_str() {
            message = format!("{message}: {cause}");
        }
        let code = error["code"].as_u64().filter(|code| (400..600).contains(code)).map(|code| code as u16);
        Self {
            status: status.filter(|status| *status >= 300).or(code).or(status),
            labels: labels.chain(is_daily.then_some(DAILY_QUOTA)).collect::<Vec<_>>().join(" "),
            message,
            wait: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|wait| !wait.is_zero()),
        }
    }

    fn judge(self, unexplained_is_transient: bool) -> Refusal {
        let wording = format!("{} {}", self.labels, self.message).to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| wording.contains(phrase));
        let (code, transient) = match self.status {
            status if status == Some(402) || says(NO_MONEY) => (ErrorCode::Quota, false),
            _ if says(&["failed_precondition"]) && says(&["billing"]) => (ErrorCode::Quota, false),
            Some(401) => (ErrorCode::Authentication, false),
            status if status == Some(429) || says(THROTTLED) => (ErrorCode::RateLimited, true),
            status if says(OVERFLOW) || is_about_bytes(status, &wording) => (ErrorCode::ContextOverflow, false),
            _ if says(SLIP) => {
                return Failure::transient(ErrorCode::Provider, self.message).into();
            }
            _ if says(FILTERED) => (ErrorCode::Refused, false),
            status if status == Some(403) || says(BAD_KEY) => (ErrorCode::Authentication, false),
            _ if says(NEVER_PASSES) => (ErrorCode::Provider, false),
            Some(status @ 300..) => (ErrorCode::Provider, matches!(status, 408 | 409 | 500..)),
            _ if says(DISCONNECTED) => (ErrorCode::Connection, true),
            _ => (ErrorCode::Provider, says(BUSY) || unexplained_is_transient && !says(BAD_REQUEST)),
        };
        let failure = Failure { error: Error::new(code, self.message), transient, retry_after: self.wait };
        Refusal::new(failure, self.status, &wording)
    }
}

/// A body that is not JSON, in words.
fn describe(text: &str) -> String {
    if text.is_empty() {
        return "an empty body".into();
    }
    if !text.starts_with('<') {
        return text.into();
    }
    let lower = text.to_ascii_lowercase();
    let heading = ["<title", "<h1"].into_iter().find_map(|tag| {
        let (_, inside) = text[lower.find(tag)?..].split_once('>')?;
        Some(inside.split_once('<')?.0.split_whitespace().collect::<Vec<_>>().join(" "))
    });
    let heading = heading.map(|heading| format!(" (\"{heading}\")")).unwrap_or_default();
    format!("an HTML page{heading} in place of the API's reply; check baseUrl and any proxy")
}
