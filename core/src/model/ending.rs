//! What the reason for a reply's end means. Gateways pass on one API's words in another's, so all share this table.

use super::{Failure, Stop};
use crate::vocabulary::{Error, ErrorCode};

const DONE: &[&str] =
    &["stop", "end", "end_turn", "stop_sequence", "eos", "eos_token", "complete", "completed", "finished"];
const FOR_TOOLS: &[&str] = &["tool_calls", "tool_call", "tool_use", "function_call"];
const LENGTH: &[&str] =
    &["length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "continuation"];
const FILTERED: &[&str] = &[
    "content_filter",
    "content_filtered",
    "guardrail_intervened",
    "refusal",
    "sensitive",
    "safety",
    "recitation",
    "language",
    "blocklist",
    "prohibited_content",
    "spii",
    "escalation",
    "model_armor",
    "image_safety",
    "image_prohibited_content",
    "image_recitation",
];
/// Parts of the reasons that are known to mean a failure.
const BROKEN: &[&str] = &["malformed", "unexpected_tool_call", "error", "abort", "failed"];

/// A reason that is not known is a failure, which another try may not meet. `detail` is the provider's explanation.
pub(super) fn judge(reason: &str, has_calls: bool, detail: Option<&str>) -> Result<Stop, Failure> {
    let said = |what: &str| {
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        format!("{what} ({reason}){detail}")
    };
    match reason {
        _ if is_among(reason, DONE) => Ok(Stop::Done),
        _ if is_among(reason, FOR_TOOLS) && has_calls => Ok(Stop::Done),
        _ if is_among(reason, FOR_TOOLS) => Err(Failure::lost_call()),
        _ if is_among(reason, LENGTH) => Ok(Stop::Length),
        "pause_turn" => Ok(Stop::Pause),
        _ if is_among(reason, FILTERED) => {
            Err(Error::new(ErrorCode::Refused, said("the model or a content filter refused the reply")).into())
        }
        _ => Err(Failure::transient(ErrorCode::Provider, said("the reply stopped before it was whole"))),
    }
}

/// Whether the upstream's own reason, which a gateway reports beside a plain stop, is known to mean something worse.
pub(super) fn is_known_as_bad(reason: &str) -> bool {
    let lower = reason.to_ascii_lowercase();
    is_among(reason, LENGTH) || is_among(reason, FILTERED) || BROKEN.iter().any(|part| lower.contains(part))
}

fn is_among(reason: &str, reasons: &[&str]) -> bool {
    reasons.iter().any(|known| reason.eq_ignore_ascii_case(known))
}
