//! Keys and headers from functions, and from variables that the program supplies.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use midrun::ErrorCode;
use midrun::model::{Endpoint, Environment, Model, ModelSpec, Supplier};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

fn operator(server: &Server) -> Environment {
    [("ANTHROPIC_BASE_URL", &*server.url), ("ANTHROPIC_API_KEY", "operator-key"), ("MIDRUN_MODEL", "anthropic/m")]
        .into_iter()
        .collect()
}

fn tenant(server: &Server, api_key_from: Option<Supplier>, headers_from: Option<Supplier>) -> Arc<dyn Model> {
    let named = Endpoint { provider: Some("anthropic".into()), id: "m".into(), ..Endpoint::default() };
    let spec = ModelSpec::within(Some(Endpoint { api_key_from, headers_from, ..named }.into()), operator(server));
    ModelSpec::resolve(Some(&spec)).unwrap()
}

fn giving(answer: Result<Value, &'static str>) -> Option<Supplier> {
    Some(Supplier::new(move || std::future::ready(answer.clone())))
}

#[tokio::test]
async fn a_key_function_is_asked_for_each_request_and_its_keys_are_secret() {
    let server = Server::start([hello(ANTHROPIC), Answer::status(401, &[], "neither token-0 nor token-1 is known")]);
    let count = AtomicU32::new(0);
    let next =
        move || std::future::ready(Ok::<_, Infallible>(format!("token-{}", count.fetch_add(1, Ordering::Relaxed))));
    let model = tenant(&server, Some(Supplier::new(next)), None);
    assert_eq!(ask(&*model).await.1, None);
    let refused = ask(&*model).await.1.unwrap().error.message;
    assert!(refused.ends_with("neither [redacted] nor [redacted] is known"), "{refused}");
    let keys: Vec<_> = server.received().iter().map(|got| got.headers["x-api-key"].clone()).collect();
    assert_eq!(keys, ["token-0", "token-1"]);
}

#[tokio::test]
async fn a_function_that_gives_nothing_usable_sends_no_request() {
    let server = Server::start([hello(ANTHROPIC)]);
    for (key, headers, code, words) in [
        (giving(Ok(Value::Null)), None, ErrorCode::MissingKey, "model.apiKey"),
        (giving(Ok(" ".into())), None, ErrorCode::MissingKey, "model.apiKey"),
        (giving(Ok("hunter2\nx: y".into())), None, ErrorCode::InvalidOptions, "model.apiKey"),
        (giving(Err("https://me:hunter2@vault is sealed")), None, ErrorCode::Authentication, "is sealed"),
        (None, giving(Ok("hunter2".into())), ErrorCode::InvalidOptions, "model.headers"),
        (None, giving(Ok(Value::Null)), ErrorCode::InvalidOptions, "model.headers"),
    ] {
        let error = ask(&*tenant(&server, key, headers)).await.1.unwrap().error;
        assert!(error.code == code && error.message.contains(words) && !error.message.contains("hunter2"), "{error}");
    }
    assert!(server.received().is_empty());
}

#[tokio::test]
async fn headers_that_hold_a_key_keep_the_operators_out() {
    let server = Server::start([hello(ANTHROPIC)]);
    ask(&*tenant(&server, None, giving(Ok(json!({"Authorization": "Bearer tenant"}))))).await;
    assert_eq!(
        (&*server.last().headers["authorization"], server.last().headers.get("x-api-key")),
        ("Bearer tenant", None)
    );
    ask(&*tenant(&server, None, giving(Ok(json!({"x-trace": "t"}))))).await;
    assert_eq!((&*server.last().headers["x-trace"], &*server.last().headers["x-api-key"]), ("t", "operator-key"));
}

#[tokio::test]
async fn supplied_variables_name_the_model_and_serve_the_next_one_too() {
    let server = Server::start([hello(ANTHROPIC)]);
    let first = ModelSpec::within(None, operator(&server));
    for (id, spec) in [("b", first.switched("anthropic", "b")), ("c", first.beside("anthropic/c".into())), ("m", first)]
    {
        ask(&*ModelSpec::resolve(Some(&spec)).unwrap()).await;
        assert_eq!((&server.last().body["model"], &*server.last().headers["x-api-key"]), (&json!(id), "operator-key"));
    }
    assert!(
        ["MIDRUN_MODEL", "OPENAI_ORG_ID", "ANTHROPIC_BASE_URL"].iter().all(|name| Environment::names().contains(name))
    );
}
