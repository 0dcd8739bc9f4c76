//! What only Rust can show of MCP servers. tests/process has the rest.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::io::Read;

use midrun::{
    AgentType, Context, ErrorCode, McpServer, ScriptedModel, Session, SessionOptions, Supervisor, SupervisorOptions,
    Tool,
};
use serde_json::{Value, json};

/// Answers the handshake and lists the one tool `t`, after running `prelude`.
fn servers(name: &str, prelude: &str) -> BTreeMap<String, McpServer> {
    let about = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "", "version": ""}});
    let answer = |id, result| format!("echo '{}'", json!({"jsonrpc": "2.0", "id": id, "result": result}));
    let (greet, list) = (answer(0, about), answer(1, json!({"tools": [{"name": "t", "inputSchema": {}}]})));
    let script = format!("{prelude}\nread -r _; {greet}; read -r _; read -r _; {list}; read -r _; wait");
    [(name.into(), McpServer::stdio("sh", ["-c", &script]))].into()
}

fn offered(model: &ScriptedModel) -> Vec<Vec<String>> {
    model.requests().iter().map(|request| request.tools.iter().map(|tool| tool.name.clone()).collect()).collect()
}

#[tokio::test]
async fn a_dropped_session_leaves_no_process() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    // The server and its child hold the pipe open for as long as either lives.
    let mcp_servers = servers("s", &format!("exec 3>'{}'; (sleep 60; echo survived >&3) &", fifo.display()));
    let heard = std::thread::spawn(move || {
        let mut heard = String::new();
        std::fs::File::open(fifo).unwrap().read_to_string(&mut heard).map(|_| heard).unwrap()
    });
    let session = Session::new(SessionOptions { mcp_servers, ..SessionOptions::new(ScriptedModel::new(["ok"])) });
    session.as_ref().unwrap().prompt("go").await.unwrap();
    assert!(!heard.is_finished());
    drop(session);
    assert_eq!(heard.join().unwrap(), "");
}

#[tokio::test]
async fn the_programs_own_tool_keeps_its_name() {
    let model = ScriptedModel::new(["ok"]);
    let own = Tool::with_schema("mcp__s__t", "", json!({}), async |_: Value, _: Context| Ok::<_, String>(())).unwrap();
    let options = SessionOptions { mcp_servers: servers("s", ""), ..SessionOptions::new(model.clone()) };
    let session = Session::new(options.with_tool(own)).unwrap();
    session.prompt("go").await.unwrap();
    assert_eq!(offered(&model), [["mcp__s__t", "mcp__s__t_2"]]);
    session.close().await;
}

#[tokio::test]
async fn a_child_that_has_ended_leaves_no_process_and_a_resume_connects_again() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("alive");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    let model = ScriptedModel::new(["ok"; 2]);
    let kind = AgentType { mcp_servers: servers("s", &format!("exec 3>'{}'", fifo.display())), ..AgentType::default() };
    let (agents, model_spec) = ([("a".into(), kind)].into(), Some(model.clone().into()));
    let supervisor = Supervisor::new(SupervisorOptions { model: model_spec, agents, ..Default::default() }).unwrap();
    let agent = supervisor.spawn("a", "go").unwrap();
    // Reading ends when the server, which holds the pipe open, has.
    assert_eq!(std::fs::read(&fifo).unwrap(), b"");
    agent.resume("more").unwrap();
    assert_eq!(std::fs::read(&fifo).unwrap(), b"");
    assert_eq!(offered(&model), [["mcp__s__t"]; 2]);
}

#[tokio::test]
async fn a_child_has_only_the_servers_of_its_type() {
    let model = ScriptedModel::new(["ok"; 3]);
    let with = |name: &str| (name.into(), AgentType { mcp_servers: servers(name, ""), ..AgentType::default() });
    let mut options = SupervisorOptions {
        model: Some(model.clone().into()),
        agents: [with("a"), with("b"), ("plain".into(), AgentType::default())].into(),
        ..SupervisorOptions::default()
    };
    let supervisor = Supervisor::new(options.clone()).unwrap();
    for kind in ["a", "b", "plain"] {
        supervisor.spawn(kind, "go").unwrap().result().await.unwrap();
    }
    assert_eq!(offered(&model), [vec!["mcp__a__t"], vec!["mcp__b__t"], vec![]]);
    supervisor.close().await;

    options.session.mcp_servers = servers("shared", "");
    assert_eq!(Supervisor::new(options).err().unwrap().code, ErrorCode::InvalidOptions);
}
