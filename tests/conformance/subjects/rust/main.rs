//! The conformance subject for the Rust interface.

use std::error::Error;
use std::fs;
use std::future::ready;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use midrun::protocol::{Operation, Reply};
use midrun::{BoundaryAnswer, BoundaryEvent, Context, InputAction, Session, Tool, ToolCallVerdict};
use serde_json::{Map, Value, json};

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Work {
    name: String,
}

fn main() -> Fallible<()> {
    let path = std::env::args().nth(1).ok_or("usage: subject-rust CONFIG")?;
    let mut config: Map<String, Value> = serde_json::from_slice(&fs::read(path)?)?;
    let dir: PathBuf = serde_json::from_value(config.remove("dir").unwrap_or_default())?;
    let session = Session::new(serde_json::from_value(config.into())?)?;
    add_fixtures(&session, dir)?;
    Ok(midrun::rpc::serve(session, execute)?)
}

fn add_fixtures(session: &Session, dir: PathBuf) -> Fallible<()> {
    let marks = dir.join("marks");
    session.add_tool(Tool::new("work", "Does a piece of work.", move |Work { name }, call| {
        work(dir.clone(), name, call)
    })?)?;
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
        let block = event.input.get("name").is_some_and(|name| name == "forbidden");
        ready(Fallible::Ok(ToolCallVerdict { block, reason: Some("not allowed".into()), defer: false }))
    })?;
    session.on_turn_end(|event, _| ready(add_after(event, "unsure", "decide")))?;
    session.on_before_settle(|event, _| ready(add_after(event, "draft", "revise")))?;
    Ok(())
}

async fn work(dir: PathBuf, name: String, call: Context) -> Fallible<String> {
    if name == "noop" {
        return Ok("ok".into());
    }
    fs::write(dir.join("started").join(&name), "")?;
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
        Operation::SetSteeringMode { mode } => session.set_steering_mode(mode).map(Reply::now),
        Operation::SetFollowUpMode { mode } => session.set_follow_up_mode(mode).map(Reply::now),
        Operation::Compact { custom_instructions } => Reply::after(session.compact(custom_instructions)?),
        Operation::GetState {} => Ok(Reply::now(session.state())),
        Operation::GetLastAssistantText {} => Ok(Reply::now(json!({"text": session.last_assistant_text()}))),
        other => other.execute(session),
    }
}
