//! Asks the editor before a tool runs.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome, RequestPermissionRequest, ToolCallStatus,
};
use tokio::sync::Mutex;

use super::updates::{Editor, tool_call};
use crate::session::{Session, ToolCallEvent, ToolCallVerdict};
use crate::vocabulary::Result;

const CHOICES: [(Kind, &str, &str); 4] = [
    (Kind::AllowOnce, "allow_once", "Allow"),
    (Kind::AllowAlways, "allow_always", "Always allow this tool"),
    (Kind::RejectOnce, "reject_once", "Reject"),
    (Kind::RejectAlways, "reject_always", "Always reject this tool"),
];

/// Whether each tool that the user has decided on for good may run. Its lock makes the questions take turns.
type Decided = Mutex<HashMap<String, bool>>;

pub(super) fn ask_before_each_call(session: &Session, editor: Editor) -> Result<()> {
    // Stopping a call is the user's own wish.
    let decided = Arc::new(Decided::new(HashMap::from([("stop_call".into(), true)])));
    let gate = move |call: ToolCallEvent, context: crate::Context| {
        let (editor, decided) = (editor.clone(), decided.clone());
        async move {
            let allowed = tokio::select! {
                allowed = may_run(&call, &editor, &decided) => allowed?,
                () = context.cancelled() => false,
            };
            if allowed {
                editor.update_call(&call.tool_call_id, ToolCallStatus::InProgress, None);
            }
            let reason = (!allowed).then(|| "The user did not allow this call.".into());
            agent_client_protocol::Result::<_>::Ok(ToolCallVerdict { block: !allowed, reason, ..Default::default() })
        }
    };
    session.on_tool_call(gate).map(drop)
}

async fn may_run(call: &ToolCallEvent, editor: &Editor, decided: &Decided) -> agent_client_protocol::Result<bool> {
    let mut decided = decided.lock().await;
    if let Some(&allowed) = decided.get(&call.tool_name) {
        return Ok(allowed);
    }
    let options = CHOICES.map(|(kind, id, name)| PermissionOption::new(id, name, kind)).into();
    let subject = tool_call(&call.tool_call_id, &call.tool_name, &call.input).into();
    let request = RequestPermissionRequest::new(editor.session.clone(), subject, options);
    let RequestPermissionOutcome::Selected(selected) = editor.client.send_request(request).block_task().await?.outcome
    else {
        return Ok(false);
    };
    let kind = CHOICES.iter().find(|(_, id, _)| **id == *selected.option_id.0).map(|&(kind, ..)| kind);
    let allowed = matches!(kind, Some(Kind::AllowOnce | Kind::AllowAlways));
    if matches!(kind, Some(Kind::AllowAlways | Kind::RejectAlways)) {
        decided.insert(call.tool_name.clone(), allowed);
    }
    Ok(allowed)
}
