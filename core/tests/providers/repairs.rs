//! A request that is refused for something in it is repaired, a bounded number of times, and the repair is remembered.

use std::sync::Arc;

use futures_util::StreamExt;
use midrun::model::{Delta, Deltas, Failure, Memo, Model, ModelInfo, ModelSpec, Request, Stop, ToolSpec};
use midrun::{Error, ErrorCode, ThinkingLevel};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

/// A model, as one session sees it, whose server refuses the requests that `is_bad`.
struct Picky {
    server: Server,
    model: Arc<dyn Model>,
    memo: Memo,
}

impl Picky {
    fn new(api: &'static str, refusal: Answer, is_bad: impl Fn(&Value) -> bool + Send + Sync + 'static) -> Self {
        let server = Server::judging(move |body| if is_bad(body) { refusal.clone() } else { hello(api) });
        Self { model: model(api, &server.url, json!({"temperature": 1, "maxTokens": 2000})), server, memo: None }
    }

    fn refusing(api: &'static str, words: &str, needle: &'static str) -> Self {
        Self::new(api, refusal(400, words), move |body| body.to_string().contains(needle))
    }

    /// The names of the repairs that were tried, and the failure if none helped.
    async fn ask(&mut self, request: &Request) -> (Vec<String>, Option<Failure>) {
        let (deltas, failure) = ask_with(&*self.model, request, &mut self.memo).await;
        let repair = |delta| if let Delta::Repaired { repair, .. } = delta { Some(repair) } else { None };
        (deltas.into_iter().filter_map(repair).collect(), failure)
    }

    /// The body that was accepted after that repair, which the next request does not need again.
    async fn repaired(&mut self, request: &Request, name: &str) -> String {
        let (tried, failure) = self.ask(request).await;
        assert_eq!((tried.last().map(String::as_str), failure), (Some(name), None));
        let accepted = self.server.last().body;
        assert_eq!(self.ask(request).await, (Vec::new(), None));
        assert_eq!(self.server.last().body, accepted);
        accepted.to_string()
    }
}

fn refusal(status: u16, words: &str) -> Answer {
    Answer::status(status, &[], &json!({"error": {"type": "invalid_request_error", "message": words}}).to_string())
}

fn showing(images: &[&str]) -> Value {
    let blocks = images.iter().map(|data| json!({"type": "image", "data": data, "mimeType": "image/png"}));
    json!({"role": "user", "content": blocks.collect::<Vec<_>>()})
}

fn roles(body: &Value) -> String {
    body["messages"].as_array().unwrap().iter().map(|message| &message["role"].as_str().unwrap()[..1]).collect()
}

#[tokio::test]
async fn only_the_image_that_is_refused_is_left_out_wherever_it_is() {
    for api in ALL_APIS {
        for bad in ["OLD1", "NEW1", "NEW2"] {
            let request =
                request([showing(&["OLD1", "OLD2"]), assistant(api, json!("Nice.")), showing(&["NEW1", "NEW2"])]);
            let body = Picky::refusing(api, "Could not process image", bad).repaired(&request, "attachments").await;
            let kept = ["OLD1", "OLD2", "NEW1", "NEW2"].into_iter().filter(|data| body.contains(data));
            assert!(kept.count() == 3 && body.contains("An image was left out"), "{body}");
        }
    }
}

#[tokio::test]
async fn a_refused_document_leaves_the_images_alone_also_when_the_refusal_comes_in_the_stream() {
    let failed =
        json!({"type": "response.failed", "response": {"error": {"code": "invalid_file", "message": "Unreadable."}}});
    let created = json!({"type": "response.created", "response": {"id": "r"}});
    let mut picky =
        Picky::new(RESPONSES, Answer::events(&events([created, failed])), |body| body.to_string().contains("JVBE"));
    let document = json!({"type": "document", "data": "JVBE", "mimeType": "application/pdf"});
    let body = picky.repaired(&request([json!({"role": "user", "content": [document, image()]})]), "attachments").await;
    assert!(body.contains("AAAA") && picky.server.received().len() == 3);
}

#[tokio::test]
async fn repairs_are_bounded_and_those_that_did_not_help_are_forgotten() {
    let images: Vec<_> = (0..100).map(|number| format!("I{number:03}")).collect();
    let images: Vec<_> = images.iter().map(String::as_str).collect();
    let mut picky = Picky::refusing(OPENAI, "Invalid image, role or schema", "hopeless");
    let history = [showing(&images[..50]), assistant(OPENAI, json!("Nice.")), showing(&images[50..])];
    let (tried, failure) = picky.ask(&request(history.iter().cloned().chain([user("hopeless")]))).await;
    assert_eq!((tried.len(), failure.unwrap().error.code), (12, ErrorCode::Provider));
    assert_eq!(picky.ask(&request(history)).await, (Vec::new(), None));
    assert!(!picky.server.last().body.to_string().contains("left out"));
}

#[tokio::test]
async fn too_many_bytes_cost_the_oldest_attachments_or_the_giant_and_then_count_as_an_overflow() {
    let [a, b, c] = ["A", "B", "C"].map(|letter| letter.repeat(4000));
    let giant = "G".repeat(40_000);
    let page = Answer::status(413, &[], "<html><title>Request Entity Too Large</title></html>");
    let picky = || Picky::new(ANTHROPIC, page.clone(), |body| body.to_string().len() > 10_000);
    for (images, expected) in [([&*a, &b, &c], [false, true, true]), ([&a, &b, &giant], [true, true, false])] {
        let body = picky().repaired(&request([showing(&images)]), "size").await;
        assert_eq!(images.map(|data| body.contains(data)), expected);
    }
    let failure = picky().ask(&request([showing(&[&a]), user(&giant)])).await.1.unwrap();
    assert_eq!((failure.error.code, failure.transient), (ErrorCode::ContextOverflow, false));
}

#[tokio::test]
async fn roles_come_in_the_order_that_the_server_wants() {
    let history = [
        assistant(OPENAI, json!("Welcome.")),
        user("one"),
        user("two"),
        assistant(OPENAI, json!("Let me")),
        assistant(OPENAI, json!([call("c1")])),
        result("c1", json!([image()])),
        user("three"),
    ];
    for (status, words, forbidden, expected) in [
        (400, "Unexpected role 'user' after role 'tool'", &["tu"][..], "sauuaatauu"),
        (500, "Conversation roles must alternate", &["sa", "uu", "aa"], "suauauatu"),
        (400, "Conversation roles must alternate", &["uu", "tu"], "suauauatau"),
        (400, "System role not supported", &["s"], "uaauuaatuu"),
    ] {
        let mut picky = Picky::new(OPENAI, refusal(status, words), |body| {
            forbidden.iter().any(|order| roles(body).contains(order))
        });
        let body = picky.repaired(&request(history.clone()), "roles").await;
        assert_eq!(roles(&picky.server.last().body), expected);
        assert!(["Be brief.", "one", "two", "three", "AAAA"].iter().all(|text| body.contains(text)), "{body}");
    }
}

#[tokio::test]
async fn stale_signatures_are_left_out_and_later_ones_are_not() {
    for (api, words) in [
        (OPENAI, "Corrupted thought signature."),
        (GEMINI, "Corrupted thought signature."),
        (RESPONSES, "The encrypted content could not be verified."),
    ] {
        let turn = |signature: &str| {
            let mut made = call(signature);
            made["thoughtSignature"] = format!("{signature}-signature").into();
            let item = json!({"encrypted_content": made["thoughtSignature"]}).to_string();
            let thought = json!({"type": "thinking", "thinking": "", "thinkingSignature": item});
            [assistant(api, json!([thought, made])), result(signature, json!("1"))]
        };
        let (mut picky, start) =
            (Picky::refusing(api, words, "old-signature"), [user("hi")].into_iter().chain(turn("old")));
        let body = picky.repaired(&request(start.clone()), "thinking").await;
        assert_eq!(body.contains("skip_thought_signature_validator"), api != RESPONSES);
        assert_eq!(picky.ask(&request(start.chain(turn("new")))).await, (Vec::new(), None));
        assert!(picky.server.last().body.to_string().contains("new-signature"));
    }
}

#[tokio::test]
async fn schemas_change_only_after_a_refusal() {
    let parameters = json!({"type": "object", "anyOf": [{"properties": {"tags": {"type": "array"}}}]});
    let tools = [ToolSpec { name: "tag".into(), description: String::new(), parameters }.into()].into();
    let request = Request { tools, ..request([user("hi")]) };
    for api in ALL_APIS {
        let body =
            Picky::refusing(api, "array schema missing items", r#""array"}"#).repaired(&request, "schemas").await;
        assert!(body.contains(r#""items":{}"#) && body.contains("anyOf"), "{body}");
        let words = "input_schema does not support oneOf, allOf, or anyOf at the top level";
        assert!(
            Picky::refusing(api, words, "anyOf")
                .repaired(&request, "schemas")
                .await
                .contains(r#""tags":{"type":"array"}"#)
        );
    }
}

#[tokio::test]
async fn a_server_s_own_demands_are_met() {
    let history = request([user("hi"), assistant("other", json!([call("call_1")])), result("call_1", json!("1"))]);
    let thinking = Request { thinking_level: ThinkingLevel::Low, ..history.clone() };
    for (api, request, words, needle, name) in [
        (ANTHROPIC, &history, "`temperature` is deprecated for this model.", "temperature", "fields"),
        (OPENAI, &history, "Unrecognized request argument: stream_options", "stream_options", "fields"),
        (OPENAI, &history, "'max_tokens' is not supported. Use 'max_completion_tokens'.", "max_tokens", "fields"),
        (
            RESPONSES,
            &thinking,
            "Your organization must be verified to generate reasoning summaries.",
            "summary",
            "fields",
        ),
        (OPENAI, &history, "Tool call id was call_1 but must have a length of 9.", "call_1", "call_ids"),
        (
            ANTHROPIC,
            &thinking,
            "Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
            "budget_tokens",
            "thinking",
        ),
    ] {
        Picky::refusing(api, words, needle).repaired(request, name).await;
    }
}

#[tokio::test]
async fn a_refusal_that_names_nothing_is_repaired_only_once_it_recurs() {
    let mut picky = Picky::refusing(GEMINI, "Request contains an invalid argument.", "AAAA");
    let request = request([showing(&["AAAA"])]);
    assert!(picky.ask(&request).await.1.is_some() && picky.server.received().len() == 1);
    picky.repaired(&request, "attachments").await;
}

#[tokio::test]
async fn a_model_of_the_program_s_own_gets_repairs_too() {
    struct Vendor(ModelInfo);

    impl Model for Vendor {
        fn info(&self) -> &ModelInfo {
            &self.0
        }

        fn stream(&self, request: &Request, _: &mut Memo) -> Deltas {
            let sent = serde_json::to_string(request).unwrap();
            let faults = [("BAD1", "Could not process image"), ("stale", "Invalid signature")];
            let deltas = match faults.into_iter().find(|(needle, _)| sent.contains(needle)) {
                Some((_, words)) => vec![Err(Error::new(ErrorCode::Provider, words).into())],
                None => vec![Ok(Delta::Text(sent)), Ok(Delta::Stop(Stop::Done))],
            };
            futures_util::stream::iter(deltas).boxed()
        }
    }

    let model = ModelSpec::resolve(Some(&ModelSpec::Custom(Arc::new(Vendor(ModelInfo::default()))))).unwrap();
    let thought = json!({"type": "thinking", "thinking": "hm", "thinkingSignature": "stale"});
    let reply = assistant("function", json!([thought, {"type": "text", "text": "Nice."}]));
    let (request, mut memo) = (request([showing(&["GOOD"]), reply, showing(&["BAD1"])]), None);
    for repairs in [2, 0] {
        let (deltas, failure) = ask_with(&*model, &request, &mut memo).await;
        assert_eq!((deltas.len(), failure), (repairs + 2, None));
        assert!(["GOOD", "Nice.", "left out"].iter().all(|text| text_of(&deltas).contains(text)));
    }
}
