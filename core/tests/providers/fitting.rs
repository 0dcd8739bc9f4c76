//! What the catalogue gives a name, and how a request is fitted to its model.

use midrun::ThinkingLevel::{self, *};
use midrun::model::{Delta, InputKind, Request, ToolChoice, models};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

/// Options that put a named model on the test's own server.
fn named(name: &str) -> Value {
    let (provider, id) = name.split_once('/').unwrap();
    json!({"provider": provider, "id": id, "api": null, "temperature": 0.5})
}

async fn body(api: &str, name: &str, thinking_level: ThinkingLevel) -> Value {
    sent(api, named(name), &Request { thinking_level, ..request([user("hi")]) }).await.body
}

#[test]
fn a_name_brings_its_facts_and_an_endpoint_s_own_outrank_them() {
    let known = models().into_iter().find(|known| known.name == "anthropic/claude-sonnet-5-6").unwrap();
    assert_eq!((known.cost.unwrap().output, &known.thinking_levels[..2]), (10.0, &[Low, Medium][..]));
    assert!(known.input.contains(&InputKind::Document));
    let facts = |options: Value| {
        let model = model(ANTHROPIC, "http://127.0.0.1:1", options);
        (model.info().context_window, model.info().max_tokens, model.has_prices())
    };
    assert_eq!(facts(named(&known.name)), (Some(1_000_000), Some(128_000), true));
    assert_eq!(
        facts(json!({"provider": "anthropic", "id": known.id, "contextWindow": 9, "maxTokens": 8})),
        (Some(9), Some(8), true)
    );
    assert_eq!(facts(named("anthropic/claude-next")), (None, None, false));
}

#[tokio::test]
async fn a_level_becomes_the_nearest_that_the_model_has() {
    for (api, name, level, path, expected) in [
        (ANTHROPIC, "anthropic/claude-sonnet-4-6", Xhigh, "/output_config/effort", json!("max")),
        (ANTHROPIC, "anthropic/claude-sonnet-4-6", Off, "/thinking", Value::Null),
        (ANTHROPIC, "anthropic/claude-sonnet-5-6", Off, "/thinking", json!({"type": "adaptive"})),
        (ANTHROPIC, "anthropic/claude-sonnet-5-6", Off, "/output_config/effort", json!("low")),
        (ANTHROPIC, "anthropic/claude-haiku-5-5", Off, "/thinking", json!({"type": "disabled"})),
        (RESPONSES, "openai/gpt-6.2-sol", Minimal, "/reasoning", json!({"effort": "low", "summary": "auto"})),
        (RESPONSES, "openai/gpt-6.2-sol", Off, "/reasoning", json!({"effort": "low"})),
        (OPENAI, "openai/gpt-6-luna", High, "/reasoning_effort", json!("none")),
        (OPENAI, "openai/gpt-4.1", High, "/reasoning_effort", Value::Null),
        (OPENAI, "openai/unknown", Max, "/reasoning_effort", json!("xhigh")),
        (OPENAI, "groq/openai/gpt-oss-120b", Minimal, "/reasoning_effort", json!("low")),
        (OPENAI, "mistral/mistral-medium-latest", Minimal, "/reasoning_effort", json!("high")),
        (OPENAI, "deepseek/deepseek-flash", Off, "/thinking/type", json!("disabled")),
        (GEMINI, "google/gemini-3.8-flash", Max, "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        (GEMINI, "google/gemini-3.8-flash", Off, "/generationConfig/thinkingConfig", json!({"thinkingLevel": "LOW"})),
        (GEMINI, "google/gemini-2.5-flash", Off, "/generationConfig/thinkingConfig", json!({"thinkingBudget": 0})),
        (GEMINI, "google/gemini-2.5-pro", Off, "/generationConfig/thinkingConfig", json!({"thinkingBudget": 512})),
    ] {
        assert_eq!(body(api, name, level).await.pointer(path).unwrap_or(&Value::Null), &expected, "{name} {level:?}");
    }
}

#[tokio::test]
async fn a_temperature_goes_only_where_it_is_taken() {
    for (api, name, is_sent) in [
        (ANTHROPIC, "anthropic/claude-haiku-5-5", false),
        (ANTHROPIC, "anthropic/claude-sonnet-4-6", true),
        (RESPONSES, "openai/gpt-6.2-sol", false),
        (OPENAI, "openai/gpt-6-luna", true),
    ] {
        assert_eq!(body(api, name, Off).await["temperature"].is_number(), is_sent, "{name}");
    }
}

#[tokio::test]
async fn the_catalogue_s_output_limit_is_sent_only_where_one_is_required() {
    assert_eq!(body(ANTHROPIC, "anthropic/claude-sonnet-5-6", Off).await["max_tokens"], 128_000);
    assert_eq!(body(OPENAI, "xai/grok-4.7", Off).await["max_tokens"], Value::Null);
}

#[tokio::test]
async fn each_api_spells_the_choice_of_tool() {
    for (api, path, expected) in [
        (OPENAI, "/tool_choice", json!(["none", "required", {"type": "function", "function": {"name": "add"}}])),
        (RESPONSES, "/tool_choice", json!(["none", "required", {"type": "function", "name": "add"}])),
        (ANTHROPIC, "/tool_choice", json!([{"type": "none"}, {"type": "any"}, {"type": "tool", "name": "add"}])),
        (
            GEMINI,
            "/toolConfig/functionCallingConfig",
            json!([{"mode": "NONE"}, {"mode": "ANY"}, {"mode": "ANY", "allowedFunctionNames": ["add"]}]),
        ),
    ] {
        for (at, tool_choice) in
            [ToolChoice::None, ToolChoice::Required, ToolChoice::Name("add".into())].into_iter().enumerate()
        {
            let request = Request { tool_choice, thinking_level: Low, ..request([user("hi")]) };
            let body = sent(api, json!({}), &request).await.body;
            assert_eq!(body.pointer(path), Some(&expected[at]));
            assert_eq!(body["thinking"].is_object(), api == ANTHROPIC && at == 0);
            assert_eq!(sent(api, json!({}), &Request { tools: [].into(), ..request }).await.body.pointer(path), None);
        }
    }
}

#[tokio::test]
async fn cost_follows_the_length_of_the_prompt_or_the_provider_s_own_bill() {
    let own_key = json!({"cost": 0.25, "is_byok": true, "cost_details": {"upstream_inference_cost": 1}});
    for (name, mut counts, tokens, dollars) in [
        ("xai/grok-4.7", json!({"cost": 9}), 125_000, 0.25),
        ("xai/grok-4.7", json!({}), 250_000, 1.0),
        ("openrouter/anthropic/claude-sonnet-5.6", json!({"cost": 0.5}), 125_000, 0.5),
        ("openrouter/unknown", own_key, 1, 1.25),
    ] {
        counts["prompt_tokens"] = tokens.into();
        let server = Server::start([Answer::events(&events([finish("stop"), json!({"usage": counts})]))]);
        let Some(Delta::Usage(usage)) = ask(&*model(OPENAI, &server.url, named(name))).await.0.pop() else {
            panic!("no usage")
        };
        assert_eq!(usage.cost.total, dollars, "{name}");
    }
}

#[tokio::test]
async fn only_claude_gets_cache_marks_on_openrouter() {
    let request = request([user("hi"), assistant(OPENAI, json!([call("c1")])), result("c1", json!("1"))]);
    let marked = |text| json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
    let messages =
        sent(OPENAI, named("openrouter/anthropic/claude-sonnet-5.6"), &request).await.body["messages"].take();
    assert_eq!([0, 1, 3].map(|at| messages[at]["content"].clone()), ["Be brief.", "hi", "1"].map(marked));
    assert!(
        !sent(OPENAI, named("openrouter/qwen/qwen3-coder"), &request).await.body.to_string().contains("cache_control")
    );
}

fn with_document(api: &str, mime_type: &str) -> Request {
    let document = json!({"type": "document", "data": "YSxi", "mimeType": mime_type, "name": "report"});
    request([
        json!({"role": "user", "content": [document]}),
        assistant(api, json!([call("c1")])),
        result("c1", json!([document])),
    ])
}

#[tokio::test]
async fn a_pdf_reaches_each_api_from_a_user_and_from_a_tool() {
    let url = "data:application/pdf;base64,YSxi";
    let source = json!({"media_type": "application/pdf", "type": "base64", "data": "YSxi"});
    for (api, part, paths) in [
        (
            OPENAI,
            json!({"type": "file", "file": {"filename": "report", "file_data": url}}),
            ["/messages/1/content/0", "/messages/4/content/1"],
        ),
        (
            RESPONSES,
            json!({"type": "input_file", "filename": "report", "file_data": url}),
            ["/input/0/content/0", "/input/2/output/0"],
        ),
        (
            ANTHROPIC,
            json!({"type": "document", "source": source, "title": "report"}),
            ["/messages/0/content/0", "/messages/2/content/0/content/1"],
        ),
        (
            GEMINI,
            json!({"inlineData": {"mimeType": "application/pdf", "data": "YSxi"}}),
            ["/contents/0/parts/1", "/contents/2/parts/0/functionResponse/parts/0"],
        ),
    ] {
        let body = sent(api, json!({"promptCache": "off"}), &with_document(api, "application/pdf")).await.body;
        assert_eq!(paths.map(|path| body.pointer(path)), [Some(&part); 2], "{body}");
    }
}

#[tokio::test]
async fn each_api_is_told_a_document_s_name() {
    for api in ALL_APIS {
        for mime_type in ["application/pdf", "text/csv"] {
            let body = sent(api, json!({}), &with_document(api, mime_type)).await.body.to_string();
            assert_eq!(body.matches("report").count(), 2, "{body}");
        }
    }
}

#[tokio::test]
async fn on_openrouter_a_model_that_reads_only_text_gets_a_pdf() {
    let name = "openrouter/qwen/qwen3-coder";
    assert_eq!(models().iter().find(|known| known.name == name).unwrap().input, [InputKind::Text, InputKind::Document]);
    let body = sent(OPENAI, named(name), &with_document(OPENAI, "application/pdf")).await.body;
    assert_eq!(body["messages"][1]["content"][0]["file"]["file_data"], "data:application/pdf;base64,YSxi");
}

#[tokio::test]
async fn any_model_reads_a_text_document_and_gets_a_note_for_what_it_cannot_read() {
    for api in ALL_APIS {
        let count = async |options: Value, mime_type, words| {
            sent(api, options, &with_document(api, mime_type)).await.body.to_string().matches(words).count()
        };
        assert_eq!(count(json!({}), "text/csv", if api == GEMINI { "YSxi" } else { "a,b" }).await, 2);
        assert_eq!(count(json!({"documents": false}), "application/json", "a,b").await, 2);
        assert_eq!(count(json!({"images": false}), "application/pdf", r#"\"report\" was left out"#).await, 2);
        assert_eq!(count(json!({}), "application/zip", "cannot read application/zip").await, 2);
    }
    let body = sent(OPENAI, named("groq/openai/gpt-oss-120b"), &with_document(OPENAI, "application/pdf")).await.body;
    assert!(!body.to_string().contains("YSxi"));
}
