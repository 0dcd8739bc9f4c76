use std::time::{Duration, SystemTime};

use midrun::ErrorCode::{self, *};
use midrun::model::Failure;
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::support::*;

async fn failure(api: &str, answer: Answer) -> Failure {
    let server = Server::start([answer]);
    let options = json!({"headers": {"X-Gateway": "gate-secret-1", "Proxy-Authorization": "Basic c2VjcmV0LTI="}});
    let failure = ask(&*model(api, &format!("{}/?key=query-secret-3", server.url), options)).await.1.unwrap();
    assert_eq!(server.received().len(), 1);
    failure
}

fn error(kind: &str, code: Value, message: &str) -> Value {
    json!({"error": {"type": kind, "code": code, "message": message}})
}

fn plain(message: &str) -> Value {
    error("invalid_request_error", Value::Null, message)
}

async fn check(table: impl IntoIterator<Item = (u16, Value)>, code: ErrorCode, transient: bool) {
    for (status, body) in table {
        let failure = failure(OPENAI, Answer::status(status, &[], &body.to_string())).await;
        assert_eq!((failure.error.code, failure.transient), (code, transient), "{status} {body}");
    }
}

#[tokio::test]
async fn statuses() {
    check([408, 409, 500, 502, 503, 529].map(|status| (status, plain("no"))), Provider, true).await;
    check([400, 404, 422].map(|status| (status, plain("no"))), Provider, false).await;
    check([401, 403].map(|status| (status, plain("no"))), Authentication, false).await;
    check([(400, json!([plain("API key not valid. Pass another.")]))], Authentication, false).await;
    check([(400, error("", json!("content_filter"), "filtered"))], Refused, false).await;
    check([(500, plain("image input is not supported"))], Provider, false).await;
    check([(400, error("", json!("tool_use_failed"), "Tool call validation failed"))], Provider, true).await;
}

#[tokio::test]
async fn an_empty_account_is_not_retried() {
    let table = [
        (429, error("insufficient_quota", Value::Null, "You exceeded your current quota")),
        (429, error("", json!("billing_not_active"), "Inactive")),
        (
            429,
            json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}}),
        ),
        (400, plain("Your credit balance is too low")),
        (402, plain("Pay")),
        (429, error("", json!("project_spend_limit_exceeded"), "Spent")),
        (429, json!([{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}]}}])),
        (429, json!({"error": {"details": [{"violations": [{"quotaId": "DailyRequestsPerUser"}]}]}})),
        (400, json!({"error": {"status": "FAILED_PRECONDITION", "message": "Please enable billing"}})),
    ];
    check(table, Quota, false).await;
}

#[tokio::test]
async fn overflow_in_each_server_s_words() {
    let phrases = [
        "This model's Maximum context length is 8192 tokens",
        "Your input exceeds the context window of this model",
        "Input tokens exceed the configured limit of 272000",
        "prompt is too long: 210000 tokens > 200000",
        "input length and `max_tokens` exceed context limit",
        "the request exceeds the available context size",
        "prompt too long; exceeded max context length by 4",
        "The count exceeds the maximum number of tokens allowed",
        "This model's maximum prompt length is 131072",
        "Please reduce the length of the messages",
        "Input is too long for requested model.",
        "Prompt too long",
        "The input is longer than the model's context length",
        "The input token count (9) is above 8",
        "tokens to keep is greater than the context length",
        "the prompt is longer than the context length currently available to the model",
        "Prompt has 9 tokens, but the configured context size is 8 tokens",
        "decoded body exceeds 50331648 bytes",
    ];
    check(phrases.map(|phrase| (400, plain(phrase))), ContextOverflow, false).await;
    let shapes = [
        (413, plain("no")),
        (400, error("", json!("context_length_exceeded"), "no")),
        (400, error("exceed_context_size_error", json!(400), "no")),
        (400, json!({"object": "error", "message": "maximum context length"})),
        (400, json!({"error": {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}}})),
    ];
    check(shapes, ContextOverflow, false).await;
}

#[tokio::test]
async fn throttling_is_never_overflow_or_an_empty_account() {
    let table = [
        (429, plain("Request too large on tokens per min (TPM); reduce the length of the messages")),
        (413, error("tokens", json!("rate_limit_exceeded"), "Please reduce the length of the messages")),
        (413, plain("Limit on tokens per minute (TPM), please reduce your message size")),
        (400, json!({"message": "Too many tokens, please wait before trying again"})),
        (429, json!([error("", json!(429), "You exceeded your current quota. Quota exceeded for input_token_count")])),
    ];
    check(table, RateLimited, true).await;
}

#[tokio::test]
async fn errors_inside_a_stream_follow_the_text_before_them() {
    for api in APIS {
        for (event, code, transient) in [
            (json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}), Provider, true),
            (json!({"type": "error", "error": {"type": "rate_limit_error", "message": "Slow"}}), RateLimited, true),
            (error("", json!(502), "upstream"), Provider, true),
            (error("", json!(400), "bad"), Provider, false),
            (error("", json!(402), "pay"), Quota, false),
            (json!({"error": "the worker died"}), Provider, true),
            (plain("bad"), Provider, false),
            (error("", json!("data_residency_mismatch"), "Wrong region"), Provider, false),
            (error("", json!("cyber_policy"), "Flagged"), Refused, false),
            (plain("prompt is too long"), ContextOverflow, false),
        ] {
            let mut reply = saying(api, "half");
            reply.insert(reply.len() - 2, event.clone());
            let server = Server::start([Answer::status(200, &[], &events(reply))]);
            let (deltas, failure) = ask(&*model(api, &server.url, json!({}))).await;
            let failure = failure.unwrap();
            assert_eq!(
                (&*text_of(&deltas), failure.error.code, failure.transient),
                ("half", code, transient),
                "{event}"
            );
        }
    }
}

#[tokio::test]
async fn the_server_may_say_whether_and_when_to_retry() {
    let with = async |status, headers: &[(&str, &str)]| failure(OPENAI, Answer::status(status, headers, "")).await;
    assert!(with(400, &[("x-should-retry", "true")]).await.transient);
    assert!(!with(503, &[("x-should-retry", "false")]).await.transient);
    assert!(!with(402, &[("x-should-retry", "true")]).await.transient);
    for (headers, milliseconds) in [
        (&[("Retry-After", "1.5")][..], Some(1500)),
        (&[("retry-after-ms", "250"), ("Retry-After", "9")], Some(250)),
        (&[("retry-after-ms", "soon"), ("Retry-After", "9")], Some(9000)),
        (&[("Retry-After", "0")], None),
        (&[("Retry-After", "-3")], None),
        (&[("Retry-After", "NaN")], None),
        (&[("Retry-After", "Wed, 21 Oct 2015 07:28:00 GMT")], None),
    ] {
        assert_eq!(with(429, headers).await.retry_after, milliseconds.map(Duration::from_millis), "{headers:?}");
    }
    assert_eq!(with(429, &[("Retry-After", "1e300")]).await.retry_after, Some(Duration::MAX));
    let in_body = Answer::status(429, &[], r#"{"error": {"details": [{"retryDelay": "1.5s"}]}}"#);
    assert_eq!(failure(GEMINI, in_body).await.retry_after, Some(Duration::from_millis(1500)));
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!((3000..=3600).contains(&with(429, &[("Retry-After", &date)]).await.retry_after.unwrap().as_secs()));
}

#[tokio::test]
async fn a_body_that_is_not_the_api_s_names_what_it_is() {
    let page = "\u{feff}\n<!DOCTYPE html><HTML><TITLE>Bad\n Gateway</TITLE><style>p {}</style>";
    for api in APIS {
        for (status, body, words, transient) in [
            (502, page, "answered 502: an HTML page (\"Bad Gateway\")", true),
            (200, page, "an HTML page (\"Bad Gateway\")", false),
            (404, "page not found", "answered 404: page not found", false),
            (500, "", "an empty body", true),
            (200, "OK", "neither events nor JSON", true),
            (200, r#"{"detail": "wrong route"}"#, "wrong route", false),
            (200, r#"{"error": {"code": 503, "message": "loading"}}"#, "loading", true),
        ] {
            let failure = failure(api, Answer::status(status, &[], body)).await;
            assert!(failure.error.message.contains(words), "{}", failure.error);
            assert_eq!((failure.error.code, failure.transient), (Provider, transient), "{body}");
        }
    }
}

#[tokio::test]
async fn an_endless_error_body_is_cut() {
    let head = "HTTP/1.1 500 X\r\nContent-Length: 999999999\r\n\r\n";
    let message = failure(OPENAI, Answer::raw(head.to_owned() + &"é".repeat(100_000))).await.error.message;
    assert!(message.len() < 2200 && message.ends_with("é…"));
}

#[tokio::test]
async fn echoed_secrets_are_hidden() {
    let echo = format!("{KEY}, gate-secret-1, c2VjcmV0LTI= and query-secret-3");
    for api in APIS {
        for answer in [
            Answer::status(401, &[], &plain(&echo).to_string().replace('/', "\\/")),
            Answer::status(400, &[], &json!({"odd": echo}).to_string().replace('/', "\\/")),
            Answer::status(500, &[], &format!("{}{echo}", "x".repeat(1988))),
            Answer::status(200, &[], &format!("<title>{echo}</title>")),
            Answer::status(307, &[("Location", &format!("/?{echo}"))], ""),
            Answer::events(&events([plain(&echo)])),
            Answer::events(&format!("data: {}\n\n", json!({"type": "message_delta", "usage": echo}))),
        ] {
            let failure = format!("{:?}", failure(api, answer).await);
            assert!(failure.contains("[redacted]"), "{failure}");
            assert!(["sk-plant", "secret", "c2Vj"].iter().all(|part| !failure.contains(part)), "{failure}");
        }
    }
}

#[tokio::test]
async fn a_short_key_is_hidden_without_garbling_words() {
    let server = Server::start([Answer::status(401, &[], "the latest key is test")]);
    let failure = ask(&*model(OPENAI, &server.url, json!({"apiKey": "test"}))).await.1.unwrap();
    assert!(failure.error.message.ends_with("the latest key is [redacted]"));
}
