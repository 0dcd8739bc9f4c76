use midrun::ErrorCode::*;
use midrun::model::ModelSpec;
use serde_json::{Value, json};

use crate::support::*;

fn endpoint(changes: Value) -> Value {
    let mut spec = json!({"api": OPENAI, "baseUrl": "http://127.0.0.1:1", "id": "m"});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    spec
}

#[test]
fn a_malformed_spec_names_the_field() {
    for (spec, words) in [
        (endpoint(json!({"base_url": "x"})), "unknown field `base_url`"),
        (endpoint(json!({"maxTokens": "9"})), "maxTokens: invalid type"),
        (endpoint(json!({"api": "openai"})), "api: unknown variant `openai`, expected one of `openai-completions`"),
        (endpoint(json!({"headers": KEY})), "headers: expected"),
        (json!({"provider": "openai"}), "missing field `id`"),
        (json!({"replies": ["a", {"toolCalls": [{"nam": "f"}]}]}), "replies[1]: toolCalls[0].nam: unknown field"),
        (json!(7), "expected \"provider/id\""),
    ] {
        let fault = serde_json::from_value::<ModelSpec>(spec).unwrap_err().to_string();
        assert!(fault.contains(words) && !fault.contains(KEY), "{fault}");
    }
}

#[test]
fn an_unusable_spec_says_why() {
    for (spec, code, words) in [
        (json!("gpt-5"), InvalidOptions, "provider/id"),
        (json!("openai/"), InvalidOptions, "id is empty"),
        (json!("opnai/gpt-5"), UnknownProvider, "\"opnai\": use one of openai, anthropic,"),
        (json!({"id": "m", "api": OPENAI}), InvalidOptions, "api and baseUrl"),
        (json!({"id": "m", "provider": "openai", "api": ANTHROPIC}), InvalidOptions, "needs a baseUrl"),
        (endpoint(json!({"baseUrl": "localhost:80"})), InvalidOptions, "http://"),
        (endpoint(json!({"baseUrl": "http://me:hunter2@localhost"})), InvalidOptions, "password"),
        (endpoint(json!({"apiKey": "hunter2\nx: y"})), InvalidOptions, "model.apiKey"),
        (endpoint(json!({"headers": {"a b": "hunter2"}})), InvalidOptions, "model.headers"),
        (endpoint(json!({"contextWindow": 0})), InvalidOptions, "contextWindow"),
        (endpoint(json!({"cost": {"input": -1, "output": 1}})), InvalidOptions, "cost"),
        (endpoint(json!({"extraBody": {"messages": []}})), InvalidOptions, "messages"),
    ] {
        let error = resolve(spec).err().unwrap();
        assert!(error.code == code && error.message.contains(words) && !error.message.contains("hunter2"), "{error}");
    }
}

#[test]
fn neither_debug_output_nor_info_shows_a_secret() {
    let url = format!("http://127.0.0.1:1/v1?key={KEY}");
    let spec: ModelSpec =
        serde_json::from_value(endpoint(json!({"apiKey": KEY, "headers": {"x": KEY}, "baseUrl": url}))).unwrap();
    let shown = format!("{spec:?} {:?}", ModelSpec::resolve(Some(&spec)).unwrap().info());
    assert!(shown.contains("http://127.0.0.1:1/v1") && !shown.contains(KEY), "{shown}");
}

#[test]
fn switching_stays_on_the_endpoint_only_for_its_own_provider() {
    let spec: ModelSpec = serde_json::from_value(endpoint(json!({"provider": "mine"}))).unwrap();
    let info = ModelSpec::resolve(Some(&spec.switched("mine", "next"))).unwrap().info().clone();
    assert_eq!((&*info.provider, &*info.id, info.base_url.as_deref()), ("mine", "next", Some("http://127.0.0.1:1")));
    assert!(matches!(spec.switched("groq", "a/b"), ModelSpec::Name(name) if name == "groq/a/b"));
}

#[test]
fn another_model_inherits_nothing_that_describes_this_one() {
    let large = json!({"provider": "mine", "contextWindow": 9000, "maxTokens": 900, "cost": {"input": 3, "output": 9},
        "temperature": 1, "extraBody": {"top_k": 1}, "images": false, "thinkingMode": "budget", "apiKey": KEY});
    let spec: ModelSpec = serde_json::from_value(endpoint(large.clone())).unwrap();
    let bare = json!({"provider": "mine", "id": "small", "apiKey": KEY});
    for (id, expected) in [("small", bare), ("m", large)] {
        let ModelSpec::Endpoint(switched) = spec.switched("mine", id) else { panic!("no endpoint") };
        assert_eq!(*switched, serde_json::from_value(endpoint(expected)).unwrap());
    }
}

#[test]
fn the_schema_takes_what_the_parser_takes() {
    let schema = jsonschema::validator_for(schemars::schema_for!(ModelSpec).as_value()).unwrap();
    let script = json!({"replies": ["a", {"toolCalls": [{"name": "f"}], "usage": {"input": 1}}]});
    for spec in [json!("a/b"), endpoint(json!({})), script, endpoint(json!({"odd": 1})), json!({"replies": [1]})] {
        assert_eq!(schema.is_valid(&spec), serde_json::from_value::<ModelSpec>(spec.clone()).is_ok(), "{spec}");
    }
}
