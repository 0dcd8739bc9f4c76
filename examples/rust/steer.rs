//! Steers an agent while its tool runs, and shows where each message landed:  cargo run --bin example-steer

use std::time::Duration;

use midrun::{Context, Event, Message, ScriptedModel, ScriptedReply, Session, SessionOptions, Tool};
use serde_json::json;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Migrate {
    /// The table's name.
    table: String,
}

async fn migrate(Migrate { table }: Migrate, call: Context) -> Result<String, &'static str> {
    tokio::select! {
        () = tokio::time::sleep(Duration::from_millis(200)) => Ok(format!("Migrated {table}.")),
        () = call.cancelled() => Err("Stopped."),
    }
}

#[tokio::main]
async fn main() -> midrun::Result<()> {
    let mut options = SessionOptions::default().with_tool(Tool::new("migrate", "Migrate one table.", migrate)?);
    if std::env::var_os("MIDRUN_MODEL").is_none() {
        println!("This run uses a scripted model. Set MIDRUN_MODEL for a real one.");
        let call = ScriptedReply::call("migrate", json!({"table": "orders"}));
        options.model =
            Some(ScriptedModel::new([call, "Users is untouched.".into(), "One table was migrated.".into()]).into());
    }
    let session = Session::new(options)?;
    let (own, once) = (session.downgrade(), std::sync::Once::new());
    session.subscribe(move |event| {
        if let (Event::ToolExecutionStart { .. }, Some(session)) = (event, own.upgrade()) {
            once.call_once(|| {
                session.follow_up("Then write a summary").expect("the session is open");
                session.steer("Leave the users table alone").expect("the session is open");
            });
        }
    })?;

    for message in session.prompt("Migrate the tables orders and users").await?.messages {
        match &*message {
            Message::Assistant(reply) => {
                println!("model: {}{}", reply.text(), "(a call)".repeat(reply.calls().count()))
            }
            Message::ToolResult(_) => println!(" tool: {}", message.text()),
            _ => println!(" user: {}", message.text()),
        }
    }
    session.close().await;
    Ok(())
}
