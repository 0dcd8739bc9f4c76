//! The conformance subject for the Rust interface.

use std::error::Error;
use std::fs;
use std::future::ready;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use midrun::protocol::{Operation, Reply};
use midrun::{
    BoundaryAnswer, BoundaryEvent, Content, Context, InputAction, OnSteer, Session, Tool, ToolCallVerdict,
    ToolResultPatch,
};
use serde_json::{Map, Value, json};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    name: String,
}

/// The name and the settings of one more tool that does what `work` does.
#[derive(Default, serde::Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Settings {
    name: String,
    on_steer: Option<OnSteer>,
    sequential: bool,
    needs_approval: bool,
    external: bool,
    idempotent: bool,
}

fn main() -> Fallible<()> {
    let path = std::env::args().nth(1).ok_or("usage: subject-rust CONFIG")?;
    let mut config: Map<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
    let dir: PathBuf = serde_json::from_value(config.remove("dir").unwrap_or_default())?;
    let more_tools = serde_json::from_value(config.remove("moreTools").unwrap_or(json!([])))?;
    let session = Session::new(serde_json::from_value(config.into())?)?;
    add_fixtures(&session, dir.clone())?;
    add_more_tools(&session, &dir, more_tools)?;
    Ok(midrun::rpc::serve(session, execute)?)
}

fn add_fixtures(session: &Session, dir: PathBuf) -> Fallible<()> {
    let marks = dir.join("marks");
    session.add_tool(work_tool("work", dir)?)?;
    session.register_command("mark", None, move |text| {
        writeln!(fs::File::options().create(true).append(true).open(&marks)?, "{text}")
    })?;
    let own = session.downgrade();
    session
        .register_command("nudge", None, move |text| own.upgrade().map_or(Ok(()), |own| own.steer(text).map(drop)))?;
    session.on_input(|event| {
        Fallible::Ok(match event.text.strip_prefix("shout ") {
            Some(text) => InputAction::Transform { text: text.to_uppercase() },
            None if event.text.starts_with("swallow") => InputAction::Handled,
            None => InputAction::Continue,
        })
    })?;
    session.on_tool_call(|event, _| {
        let is_named = |wanted: &str| event.input.get("name").is_some_and(|name| name == wanted);
        let (block, defer) = (is_named("forbidden"), is_named("deferred"));
        ready(Fallible::Ok(ToolCallVerdict { block, reason: Some("not allowed".into()), defer }))
    })?;
    session.on_turn_end(|event, _| ready(add_after(event, "unsure", "decide")))?;
    session.on_before_settle(|event, _| ready(add_after(event, "draft", "revise")))?;
    Ok(())
}

fn add_more_tools(session: &Session, dir: &Path, tools: Vec<Settings>) -> Fallible<()> {
    if !tools.is_empty() {
        session.on_tool_result(|event, _| {
            let content = (event.content == [Content::text("secret")]).then(|| vec![Content::text("hidden")]);
            ready(Fallible::Ok(ToolResultPatch { content, ..ToolResultPatch::default() }))
        })?;
    }
    for settings in tools {
        let tool = work_tool(&settings.name, dir.into())?;
        session.add_tool(match settings {
            Settings { on_steer: Some(on_steer), .. } => tool.on_steer(on_steer),
            Settings { sequential: true, .. } => tool.sequential(),
            Settings { needs_approval: true, .. } => tool.needs_approval(),
            Settings { idempotent: true, .. } => tool.idempotent(),
            Settings { external: true, name, .. } => Tool::external(&name, "", tool.spec().parameters.clone())?,
            _ => tool,
        })?;
    }
    Ok(())
}

fn work_tool(name: &str, dir: PathBuf) -> midrun::Result<Tool> {
    Tool::new(name, "Does a piece of work.", move |Work { name }, call| work(dir.clone(), name, call))
}

async fn work(dir: PathBuf, name: String, call: Context) -> Fallible<String> {
    if name == "noop" {
        return Ok("ok".into());
    }
    fs::File::options().create(true).append(true).open(dir.join("started").join(&name))?.write_all(b".")?;
    let gate = dir.join("release").join(&name);
    while !gate.exists() {
        tokio::select! {
            () = tokio::time::sleep(Duration::from_millis(2)) => {}
            () = call.cancelled(), if !name.starts_with("stubborn") => return Err("cancelled".into()),
        }
    }
    let text = fs::read_to_string(gate)?;
    if text.starts_with("error:") { Err(text.into()) } else { Ok(text) }
}

fn add_after(event: BoundaryEvent, reply: &str, entry: &str) -> Fallible<BoundaryAnswer> {
    Ok(if event.message.text() == reply {
        BoundaryAnswer::continue_with(event, entry)
    } else {
        BoundaryAnswer::default()
    })
}

/// The kit's commands go through the methods that a Rust program would call.
fn execute(command: Operation, session: &Session) -> midrun::Result<Reply> {
    let disposition = |disposition| Reply::now(json!({"disposition": disposition}));
    match command {
        Operation::Prompt(input) => {
            session.submit(input.clone().into_input(), input.streaming_behavior).map(disposition)
        }
        Operation::Steer(input) if input.now == Some(true) => session.steer_now(input.into_input()).map(disposition),
        Operation::Steer(input) => session.steer(input.into_input()).map(disposition),
        Operation::FollowUp(input) => session.follow_up(input.into_input()).map(disposition),
        Operation::Abort { queued } => Reply::after(session.abort_with(queued.unwrap_or_default()).map(Ok)),
        Operation::Interrupt {} => session.interrupt().map(Reply::now),
        Operation::ClearQueue {} => session.clear_queue().map(Reply::now),
        Operation::Continue {} => session.resume().disposition().map(|_| Reply::now(())),
        Operation::EditQueued { message_id, message } => session.edit_queued(&message_id, &message).map(Reply::now),
        Operation::MoveQueued { message_id, queue, index } => {
            session.move_queued(&message_id, queue, index).map(Reply::now)
        }
        Operation::WithdrawQueued { message_id } => {
            session.withdraw_queued(&message_id).map(|input| Reply::now(json!({"text": input.text})))
        }
        Operation::ResolveCall { tool_call_id, answer } => {
            let run = session.resolve_call(&tool_call_id, answer);
            run.disposition().and_then(|_| Reply::after(run.into_future()))
        }
        Operation::StopCall { tool_call_id } => Reply::after(session.stop_call(&tool_call_id)?.map(Ok)),
        Operation::GetPendingCalls {} => Ok(Reply::now(json!({"pendingCalls": session.pending_calls()}))),
        Operation::SetSteeringMode { mode } => session.set_steering_mode(mode).map(Reply::now),
        Operation::SetFollowUpMode { mode } => session.set_follow_up_mode(mode).map(Reply::now),
        Operation::Compact { custom_instructions } => Reply::after(session.compact(custom_instructions)?),
        Operation::GetState {} => Ok(Reply::now(session.state())),
        Operation::GetLastAssistantText {} => Ok(Reply::now(json!({"text": session.last_assistant_text()}))),
        other => other.execute(session),
    }
}
