//! Prints the JSON Schema of everything that crosses a language boundary. The hosts' types are generated from it.

use midrun::bridge::ModelDelta;
use midrun::model::{KnownModel, Request, Script};
use midrun::protocol::{Operation, Response};
use midrun::*;
use schemars::generate::SchemaSettings;

macro_rules! definitions {
    ($settings:expr, [$($kind:ty),* $(,)?]) => {{
        let mut generator = $settings.into_generator();
        $(generator.subschema_for::<$kind>();)*
        generator.take_definitions(true)
    }};
}

/// Pi's protocol calls an operation a command.
#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Command(Operation);

fn main() {
    // A field with a default is optional in what a program writes, and always there in what it reads.
    let mut all = definitions!(
        SchemaSettings::default().for_deserialize(),
        [
            SessionOptions,
            SupervisorOptions,
            SpawnOptions,
            StoreOptions,
            Script,
            Command,
            Notice,
            Hook,
            ModelDelta,
            InputAction,
            ToolCallVerdict,
            BeforeRequestAnswer,
            ContextAnswer,
            CallAnswer,
            ToolResultPatch,
            BoundaryAnswer,
        ]
    );
    all.extend(definitions!(
        SchemaSettings::default().for_serialize(),
        [
            Event,
            Outcome,
            Error,
            Response,
            Cleared,
            Closed,
            QueueState,
            SessionState,
            SessionStats,
            StoredSession,
            CommandInfo,
            KnownModel,
            Request,
            InputEvent,
            BeforeRequestEvent,
            ContextEvent,
            ToolCallEvent,
            ToolResultEvent,
            BoundaryEvent,
            SupervisorEvent,
            SupervisorClosed,
        ]
    ));
    all.sort_keys();
    let schema =
        serde_json::json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "midrun", "$defs": all});
    println!("{schema:#}");
}
