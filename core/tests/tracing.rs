//! What a Rust program's own `tracing` subscriber gets. It is the process's, so this test has a program to itself.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use midrun::{ScriptedModel, ScriptedReply, Session, SessionOptions, Tool};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::field::Field;
use tracing::span::{Id, Record};
use tracing::{Instrument, Subscriber, info_span};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;

/// The path of each span as it closes, and every field that was recorded.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<(Vec<String>, String)>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Seen {
    fn on_record(&self, _: &Id, values: &Record, _: Context<S>) {
        values.record(&mut |field: &Field, value: &dyn Debug| writeln!(self.0.lock().1, "{field}={value:?}").unwrap());
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let names: Vec<_> = context.span(&id).unwrap().scope().from_root().map(|span| span.name()).collect();
        self.0.lock().0.push(names.join(" > "));
    }
}

#[tokio::test]
async fn spans_nest_under_the_callers_and_close_with_the_work() {
    let seen = Seen::default();
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(seen.clone())).unwrap();
    let query = |_: Value, _| async { info_span!("select").in_scope(|| Ok::<_, String>("rows")) };
    let model = ScriptedModel::new([ScriptedReply::call("query", json!({})), "done".into()]);
    let options = SessionOptions::new(model).with_tool(Tool::with_schema("query", "", json!({}), query).unwrap());
    let session = Session::new(options).unwrap();
    async { session.prompt("go").await }.instrument(info_span!("request")).await.unwrap();

    let (mut paths, fields) = seen.0.lock().clone();
    paths.sort();
    let expected = [
        "request",
        "request > invoke_agent",
        "request > invoke_agent > chat",
        "request > invoke_agent > chat",
        "request > invoke_agent > execute_tool",
        "request > invoke_agent > execute_tool > select",
    ];
    assert_eq!(paths, expected);
    assert!(
        fields.contains("gen_ai.tool.name=\"query\"") && fields.contains("gen_ai.usage.output_tokens="),
        "{fields}"
    );
}
