use futures_util::StreamExt;
use midrun::ErrorCode;
use midrun::model::{Delta, Stop};
use serde_json::json;

use crate::server::{Answer, Server};
use crate::support::*;

#[tokio::test]
async fn models_share_connections() {
    for api in APIS {
        let server = Server::start([hello(api)]);
        for _ in 0..20 {
            assert_eq!(text_of(&ask(&*model(api, &server.url, json!({}))).await.0), "hello");
        }
        // A request may start before the last one's connection is back in the pool.
        assert!(server.received().iter().all(|got| got.connection < 4));
    }
}

#[tokio::test]
async fn the_end_marker_ends_the_stream_although_the_body_goes_on() {
    for api in APIS {
        let server =
            Server::start([Answer::unfinished(&(events(saying(api, "hello")) + &events(saying(api, "more"))))]);
        let (deltas, failure) = ask(&*model(api, &server.url, json!({}))).await;
        assert_eq!((&*text_of(&deltas), deltas.last(), failure), ("hello", Some(&Delta::Stop(Stop::Done)), None));
    }
}

#[tokio::test]
async fn a_stop_reason_is_enough_whether_the_socket_then_closes_or_stays_silent() {
    let answer = Answer::unfinished(&events([finish("stop")]));
    for answer in [answer.clone().then_hang_up(), answer] {
        let server = Server::start([answer]);
        assert_eq!(ask(&*model(OPENAI, &server.url, json!({}))).await, (vec![Delta::Stop(Stop::Done)], None));
    }
}

#[tokio::test]
async fn a_connection_that_breaks_in_mid_reply_is_a_transient_failure() {
    let server = Server::start([Answer::unfinished(&events([chunk(json!({"content": "half"}))])).then_hang_up()]);
    let (deltas, failure) = ask(&*model(OPENAI, &server.url, json!({}))).await;
    let failure = failure.unwrap();
    assert_eq!((&*text_of(&deltas), failure.error.code, failure.transient), ("half", ErrorCode::Connection, true));
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn a_request_that_gets_no_response_is_sent_once_more() {
    let silence = Answer::raw("").then_hang_up();
    let server = Server::start([silence.clone(), hello(OPENAI), silence]);
    let model = model(OPENAI, &server.url, json!({}));
    assert_eq!(text_of(&ask(&*model).await.0), "hello");
    let failure = ask(&*model).await.1.unwrap();
    assert_eq!((failure.error.code, failure.transient, server.received().len()), (ErrorCode::Connection, true, 4));
}

#[tokio::test]
async fn a_refused_connection_names_the_url_and_the_cause() {
    // Bound and not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let failure = ask(&*model(OPENAI, &url, json!({}))).await.1.unwrap();
    assert_eq!((failure.error.code, failure.transient), (ErrorCode::Connection, true));
    assert!(failure.error.message.starts_with(&url) && failure.error.message.contains("refused"), "{}", failure.error);
}

#[tokio::test]
async fn a_redirect_is_reported_and_not_followed() {
    let elsewhere = Server::start([hello(ANTHROPIC)]);
    let server = Server::start([Answer::status(307, &[("Location", &elsewhere.url)], "")]);
    let failure = ask(&*model(ANTHROPIC, &server.url, json!({}))).await.1.unwrap();
    assert!(!failure.transient && failure.error.message.contains(&elsewhere.url));
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn dropping_the_stream_hangs_up() {
    let server = Server::start([Answer::unfinished(&events([chunk(json!({"content": "half"}))]))]);
    let mut stream = model(OPENAI, &server.url, json!({})).stream(&request([user("hi")]), &mut None);
    assert_eq!(stream.next().await, Some(Ok(Delta::Text("half".into()))));
    drop(stream);
    server.connection_closed().await;
}

#[tokio::test]
async fn the_base_url_keeps_its_path_and_query() {
    for (api, base, path) in [
        (OPENAI, "/v1/", "/v1/chat/completions"),
        (OPENAI, "/d/x?api-version=1", "/d/x/chat/completions?api-version=1"),
        (ANTHROPIC, "/proxy", "/proxy/v1/messages"),
        (ANTHROPIC, "/v1", "/v1/messages"),
    ] {
        let server = Server::start([hello(api)]);
        ask(&*model(api, &format!("{}{base}", server.url), json!({"headers": {"User-Agent": "mine"}}))).await;
        assert_eq!((&*server.last().path, &*server.last().headers["user-agent"]), (path, "mine"));
    }
}

#[tokio::test]
async fn prices_give_usage_a_cost() {
    let counts =
        json!({"prompt_tokens": 3_000_000, "completion_tokens": 500_000, "prompt_cache_hit_tokens": 2_000_000});
    let server = Server::start([Answer::events(&events([finish("stop"), json!({"choices": [], "usage": counts})]))]);
    let options = json!({"cost": {"input": 2, "output": 8, "cacheRead": 0.25}});
    let Some(Delta::Usage(usage)) = ask(&*model(OPENAI, &server.url, options)).await.0.pop() else {
        panic!("no usage")
    };
    assert_eq!((usage.cost.input, usage.cost.output, usage.cost.cache_read, usage.cost.total), (2.0, 4.0, 0.5, 6.5));
}
