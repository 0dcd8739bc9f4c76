use std::sync::Arc;

use midrun::ThinkingLevel;
use serde_json::json;

use crate::server::Server;
use crate::support::*;

#[tokio::test]
async fn a_request_built_on_the_last_one_equals_one_built_afresh() {
    for api in ALL_APIS {
        let server = Server::start([hello(api)]);
        let models =
            [json!({}), json!({"id": "other", "promptCache": "long"})].map(|options| model(api, &server.url, options));
        let mut random = fastrand::Rng::with_seed(7);
        let (mut request, mut memo, mut chosen) = (request([user("start")]), None, 0);
        for step in 0..100 {
            let (id, length) = (format!("c{step}"), request.messages.len());
            match random.u8(..16) {
                0..5 => Arc::make_mut(&mut request.messages)
                    .extend([assistant(api, json!([call(&id)])), result(&id, json!([image()]))].map(message)),
                5..8 => Arc::make_mut(&mut request.messages).push(message(user(&id))),
                8 | 9 => Arc::make_mut(&mut request.messages).push(message(assistant(api, json!(id)))),
                10 => Arc::make_mut(&mut request.messages).truncate(random.usize(1..=length)),
                11 => Arc::make_mut(&mut request.messages)[random.usize(..length)] = message(user(&id)),
                12 => request.system_prompt = id.into(),
                13 => chosen = 1 - chosen,
                14 => request.thinking_level = random.choice([ThinkingLevel::Off, ThinkingLevel::Low]).unwrap(),
                _ => {}
            }
            assert_eq!(ask_with(&*models[chosen], &request, &mut memo).await.1, None);
            let extended = server.last().body;
            ask_with(&*models[chosen], &request, &mut None).await;
            assert_eq!(extended, server.last().body, "step {step}");
        }
    }
}

#[tokio::test]
async fn a_request_in_flight_is_not_changed_by_the_next_one() {
    let server = Server::start([hello(ANTHROPIC)]);
    let model = model(ANTHROPIC, &server.url, json!({}));
    let (mut request, mut memo) = (request([user("one")]), None);
    let first = model.stream(&request, &mut memo);
    Arc::make_mut(&mut request.messages).push(message(user("two")));
    ask_with(&*model, &request, &mut memo).await;
    futures_util::StreamExt::count(first).await;
    let blocks = server.received().into_iter().map(|got| got.body["messages"][0]["content"].as_array().unwrap().len());
    assert_eq!(blocks.collect::<Vec<_>>(), [2, 1]);
}
