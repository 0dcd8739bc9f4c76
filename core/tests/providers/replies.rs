use midrun::model::fuzzing::{parse_anthropic, parse_openai};
use midrun::model::{Delta, Failure, Stop};
use midrun::{ErrorCode, Usage};
use serde_json::{Value, json};

use crate::support::*;

fn parse_chunks<'a>(api: &str, chunks: impl Iterator<Item = &'a [u8]>) -> (Vec<Delta>, Option<Failure>) {
    if api == OPENAI { parse_openai(chunks, 2000) } else { parse_anthropic(chunks, 2000) }
}

/// Also checks that it makes no difference how the bytes are cut.
fn parse(api: &str, body: impl AsRef<[u8]>) -> (Vec<Delta>, Option<Failure>) {
    let whole = parse_chunks(api, [body.as_ref()].into_iter());
    for size in [1, 2, 7] {
        assert_eq!(parse_chunks(api, body.as_ref().chunks(size)), whole);
    }
    whole
}

fn deltas(api: &str, body: impl AsRef<[u8]>) -> Vec<Delta> {
    let (deltas, failure) = parse(api, body);
    assert_eq!(failure, None);
    deltas
}

fn calls_of(deltas: Vec<Delta>) -> Vec<String> {
    let mut calls = Vec::new();
    for delta in deltas {
        match delta {
            Delta::Call { id, name } => calls.push(format!("{id}:{name}")),
            Delta::Arguments { call, text } => calls[call] += &text,
            Delta::CallSignature { call, signature } => calls[call] += &format!("#{signature}"),
            _ => {}
        }
    }
    calls
}

#[test]
fn framing_as_real_servers_send_it() {
    for api in APIS {
        let reply = saying(api, "hé 🙂");
        let (clean, unmarked) = (events(reply.clone()), events(reply[..reply.len() - 1].to_vec()));
        for body in [
            format!("\u{feff}{clean}"),
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace("data: ", "data:"),
            clean.replace("data: {", "id: 1\nretry: 5\ndata: {\ndata: "),
            format!("\n: waiting\n\ndata:\n\nevent: ping\ndata: pong\n\n{clean}"),
            events([json!({"type": "new_kind", "delta": "x", "usage": 1})]) + &clean,
            format!("{clean}data: rubbish\n\n"),
            unmarked.trim_end().to_owned(),
            unmarked,
        ] {
            assert_eq!(deltas(api, &body), deltas(api, &clean), "{body}");
        }
        assert_eq!(text_of(&deltas(api, &clean)), "hé 🙂");
    }
}

#[test]
fn broken_characters_are_replaced() {
    for api in APIS {
        let body = events(saying(api, "a~b"));
        assert_eq!(text_of(&deltas(api, body.replace('~', r"\ud83d"))), "a\u{fffd}b");
        let bytes: Vec<u8> = body.bytes().map(|byte| if byte == b'~' { 0xff } else { byte }).collect();
        assert_eq!(text_of(&deltas(api, bytes)), "a\u{fffd}b");
    }
}

#[test]
fn a_stream_cut_anywhere_before_its_stop_reason_is_a_transient_failure() {
    for api in APIS {
        let mut reply = saying(api, "half");
        let marker = reply.pop().unwrap();
        let body = events(reply.clone());
        for end in 0..body.trim_end().len() {
            let (deltas, failure) = parse(api, &body[..end]);
            assert!(failure.unwrap().transient && !deltas.contains(&Delta::Stop(Stop::Done)));
        }
        *reply.last_mut().unwrap() = marker;
        assert_eq!(parse(api, events(reply)).1.unwrap().error.code, ErrorCode::Connection);
    }
}

#[test]
fn an_unreadable_event_fails_the_reply_and_is_not_skipped() {
    for api in APIS {
        let failure = parse(api, format!("data: {{oops\n\n{}", events(saying(api, "hi")))).1.unwrap();
        assert_eq!((failure.error.code, failure.transient), (ErrorCode::Provider, true));
    }
}

#[test]
fn the_limit_is_on_one_event() {
    for api in APIS {
        let long = "x".repeat(2001);
        for body in [format!("data: {long}"), format!(": {long}"), "data: x\n".repeat(999), format!("{{\"{long}")] {
            let failure = parse(api, body).1.unwrap();
            assert!(
                failure.error.code == ErrorCode::LimitExceeded && failure.error.message.contains("streamEventBytes")
            );
        }
        assert_eq!(text_of(&deltas(api, ": wait\n\n".repeat(999) + &events(saying(api, "hi")))), "hi");
    }
}

#[test]
fn stop_reasons() {
    let (refused, broken) = (Err((ErrorCode::Refused, false)), Err((ErrorCode::Provider, true)));
    for (api, reason, expected) in [
        (OPENAI, "eos", Ok(Stop::Done)),
        (OPENAI, "STOP", Ok(Stop::Done)),
        (OPENAI, "tool_calls", broken),
        (OPENAI, "network_error", broken),
        (OPENAI, "never_heard_of", broken),
        (OPENAI, "sensitive", refused),
        (OPENAI, "length", Ok(Stop::Length)),
        (OPENAI, "content_filter", refused),
        (OPENAI, "error", broken),
        (ANTHROPIC, "stop_sequence", Ok(Stop::Done)),
        (ANTHROPIC, "tool_use", broken),
        (ANTHROPIC, "never_heard_of", broken),
        (ANTHROPIC, "pause_turn", Ok(Stop::Pause)),
        (ANTHROPIC, "max_tokens", Ok(Stop::Length)),
        (ANTHROPIC, "model_context_window_exceeded", Ok(Stop::Length)),
        (ANTHROPIC, "refusal", refused),
        (ANTHROPIC, "schema_enforcement_failed", broken),
    ] {
        let (deltas, failure) =
            parse(api, events([if api == OPENAI { finish(reason) } else { message_delta(reason) }]));
        let got = failure.map_or(Ok(deltas), |failure| Err((failure.error.code, failure.transient)));
        assert_eq!(got, expected.map(|stop| vec![Delta::Stop(stop)]), "{reason}");
    }
    let refusal = parse(OPENAI, events([chunk(json!({"refusal": "I cannot"})), finish("stop")])).1.unwrap().error;
    assert!(refusal.code == ErrorCode::Refused && refusal.message.contains("I cannot"));
}

#[test]
fn a_gateway_s_stop_does_not_hide_what_happened_behind_it() {
    for (native, stop) in [("MALFORMED_RESPONSE", None), ("MAX_TOKENS", Some(Stop::Length)), ("odd", Some(Stop::Done))]
    {
        let body = events([json!({"choices": [{"finish_reason": "stop", "native_finish_reason": native}]})]);
        assert_eq!(parse(OPENAI, body).0.pop(), stop.map(Delta::Stop));
    }
}

#[test]
fn without_a_stop_reason_only_usage_after_the_content_shows_that_a_reply_is_whole() {
    let (text, usage) = (chunk(json!({"content": "hi"})), json!({"usage": {"completion_tokens": 1}}));
    let half = chunk(json!({"tool_calls": [{"function": {"name": "f", "arguments": "{"}}]}));
    for (reply, is_whole) in [([&text, &usage], true), ([&usage, &text], false), ([&half, &usage], false)] {
        assert_eq!(parse(OPENAI, events(reply.into_iter().cloned().chain(["[DONE]".into()]))).1.is_none(), is_whole);
    }
}

#[test]
fn a_ping_is_a_sign_of_life_only_while_the_model_thinks() {
    for (kind, expected) in [("thinking", 1), ("text", 0)] {
        let reply = block(0, json!({"type": kind}), &[]).into_iter().flat_map(|event| [event, json!({"type": "ping"})]);
        assert_eq!(parse(ANTHROPIC, events(reply)).0.iter().filter(|delta| **delta == Delta::Alive).count(), expected);
    }
}

#[test]
fn call_pieces_find_their_calls() {
    // Each piece is index|id|name|arguments, with an empty field left out.
    for (pieces, expected) in [
        ("0|a|f| 1|b|g| 0|||{ 1|||[ 0|||} 1|||]", "a:f{} b:g[]"),
        ("0|a|f|{} 0|b|f|{}", "a:f{} b:f{}"),
        ("0|a|f|{ 0|b|f|[ 0|a||} 0|b||]", "a:f{} b:f[]"),
        ("|a|f|{ |||} |b|f|{}", "a:f{} b:f{}"),
        ("0|a|f|{} 1|a|f|[]", "a:f{} a:f[]"),
        ("0||f|{} 0||f|[] 0||g|", ":f{} :f[] :g"),
        ("||f| |||{} ||f| |||[]", ":f{} :f[]"),
        (r#"0|a|f|{"x":"} 0|a|f|\"}" 0|a|f|} 0|a|f|"#, r#"a:f{"x":"}\"}"}"#),
        ("0|a|f|{ 0|b||}", "a:f{}"),
        ("0|a||{ 1|b|g|[] 0||f|}", "b:g[] a:f{}"),
        ("0|a||{} 5|||", "a:{}"),
        ("0|a|f|{} 0|||[ 0|||1]", "a:f[1]"),
        ("0|a|f|{} 0|a|f|[1]", "a:f[1]"),
        ("0|a|f|[1] 0|||[ 0|||1]", "a:f[1]"),
        ("0|a|f|[ 0|||1] 0|a|f|[1]", "a:f[1]"),
        ("0|a|f|[1] 0|||[2]", "a:f[1][2]"),
    ] {
        let piece = |piece: &str| {
            let fields: Vec<_> = piece.split('|').map(|field| Some(field).filter(|field| !field.is_empty())).collect();
            let index = fields[0].map(|index| index.parse::<u8>().unwrap());
            let function = json!({"name": fields[2], "arguments": fields[3]});
            chunk(json!({"tool_calls": [{"index": index, "id": fields[1], "function": function}]}))
        };
        let body = events(pieces.split(' ').map(piece).chain([finish("stop")]));
        assert_eq!(calls_of(deltas(OPENAI, body)).join(" "), expected, "{pieces}");
    }
    let extra = json!({"google": {"thought_signature": "sig"}});
    let signed = json!({"id": "a", "function": {"name": "f", "arguments": {"x": 1}}, "extra_content": extra});
    assert_eq!(
        calls_of(deltas(OPENAI, events([chunk(json!({"tool_calls": [signed]})), finish("stop")]))),
        [r#"a:f{"x":1}#sig"#]
    );
}

#[test]
fn reasoning_in_each_server_s_form() {
    let detail = |fields: Value| chunk(json!({"reasoning_details": [fields]}));
    let body = events([
        json!({"id": "", "choices": []}),
        json!({"id": "r1", "choices": [{"delta": {"reasoning_content": "a", "reasoning": "a", "content": ""}}]}),
        chunk(json!({"reasoning_content": "b", "tool_calls": null})),
        chunk(json!({"content": [{"type": "thinking", "thinking": [{"text": "c"}]}, {"type": "text", "text": "d"}]})),
        chunk(json!({"reasoning_content": "", "reasoning": "e"})),
        detail(json!({"type": "reasoning.text", "text": "x", "signature": ""})),
        detail(json!({"type": "reasoning.text", "text": "y", "signature": "s"})),
        detail(json!({"type": "reasoning.encrypted", "data": "z"})),
        finish("stop"),
    ]);
    let details =
        r#"[{"type":"reasoning.text","text":"xy","signature":"s"},{"type":"reasoning.encrypted","data":"z"}]"#;
    let expected = [
        Delta::ResponseId("r1".into()),
        Delta::Thinking("a".into()),
        Delta::Signature("reasoning_content".into()),
        Delta::Thinking("b".into()),
        Delta::Thinking("c".into()),
        Delta::Text("d".into()),
        Delta::Thinking("e".into()),
        Delta::Signature("reasoning".into()),
        Delta::RedactedThinking(details.into()),
        Delta::Stop(Stop::Done),
    ];
    assert_eq!(deltas(OPENAI, body), expected);
}

#[test]
fn usage_in_each_server_s_form() {
    let details = json!({"cached_tokens": 6, "cache_write_tokens": 3});
    for (chunk, expected) in [
        (
            json!({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": details}}),
            [1, 5, 6, 3],
        ),
        (json!({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "prompt_cache_hit_tokens": 4}}), [6, 5, 4, 0]),
        (json!({"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40}}), [10, 30, 0, 0]),
        (json!({"x_groq": {"usage": {"prompt_tokens": 2, "prompt_tokens_details": null}}}), [2, 0, 0, 0]),
    ] {
        let usage = Usage::new(expected[0], expected[1], expected[2], expected[3]);
        assert_eq!(deltas(OPENAI, events([finish("stop"), chunk])).pop(), Some(Delta::Usage(usage)));
    }
}

#[test]
fn anthropic_blocks_and_cumulative_usage() {
    let counts =
        json!({"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 4});
    let thoughts =
        [json!({"type": "thinking_delta", "thinking": "hm"}), json!({"type": "signature_delta", "signature": "s"})];
    let arguments = [json!({"type": "input_json_delta", "partial_json": "{}"})];
    let reply = [
        vec![json!({"type": "message_start", "message": {"id": "r1", "usage": counts}}), json!({"type": "ping"})],
        block(0, json!({"type": "thinking", "thinking": "", "signature": ""}), &thoughts),
        block(1, json!({"type": "redacted_thinking", "data": "z"}), &[]),
        block(2, json!({"type": "server_tool_use", "id": "w", "name": "search"}), &arguments),
        block(3, json!({"type": "tool_use", "id": "a", "name": "f"}), &arguments),
        block(3, json!({"type": "tool_use", "id": "b", "name": "f", "input": {"x": 1}}), &[]),
        vec![json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 9}})],
    ];
    let expected = [
        Delta::ResponseId("r1".into()),
        Delta::Usage(Usage::new(1, 1, 3, 4)),
        Delta::Thinking("hm".into()),
        Delta::SignatureScope("scope".into()),
        Delta::Signature("s".into()),
        Delta::EndBlock,
        Delta::RedactedThinking("z".into()),
        Delta::EndBlock,
        Delta::EndBlock,
        Delta::Call { id: "a".into(), name: "f".into() },
        Delta::Arguments { call: 0, text: "{}".into() },
        Delta::Call { id: "b".into(), name: "f".into() },
        Delta::Arguments { call: 1, text: r#"{"x":1}"#.into() },
        Delta::Usage(Usage::new(1, 9, 3, 4)),
        Delta::Stop(Stop::Done),
    ];
    assert_eq!(deltas(ANTHROPIC, events(reply.concat())), expected);
}

#[test]
fn a_server_that_answers_plain_json() {
    let call = json!({"id": "a", "function": {"name": "f", "arguments": r#"{"x":1}"#}});
    let openai =
        json!({"choices": [{"message": {"content": "hi", "tool_calls": [call, call]}, "finish_reason": "stop"}]});
    let call = json!({"type": "tool_use", "id": "a", "name": "f", "input": {"x": 1}});
    let anthropic = json!({"content": [{"type": "text", "text": "hi"}, call, call], "stop_reason": "tool_use"});
    for (api, body) in [(OPENAI, openai), (ANTHROPIC, anthropic)] {
        let deltas = deltas(api, format!("\u{feff}\n{body:#}"));
        assert_eq!((&*text_of(&deltas), deltas.last()), ("hi", Some(&Delta::Stop(Stop::Done))));
        assert_eq!(calls_of(deltas), [r#"a:f{"x":1}"#; 2]);
        assert!(parse(api, &body.to_string()[..30]).1.unwrap().transient);
    }
}

#[test]
fn an_event_that_is_like_the_last_loses_nothing() {
    let chunk = |delta: Value, reason: Value| json!({"choices": [{"delta": delta, "finish_reason": reason}]});
    let mut reply: Vec<_> =
        ["a", "", "content", "\"b\""].map(|text| chunk(json!({"content": text}), Value::Null)).into();
    reply.extend(["c", "d"].map(|text| chunk(json!({"content": text, "reasoning": "hm"}), Value::Null)));
    reply.push(chunk(json!({"content": "e"}), json!("stop")));
    let shown = deltas(OPENAI, events(reply)).into_iter().filter_map(|delta| match delta {
        Delta::Text(text) | Delta::Thinking(text) => Some(text),
        Delta::Stop(_) => Some("stop".into()),
        _ => None,
    });
    assert_eq!(shown.collect::<Vec<_>>(), ["a", "content", "\"b\"", "hm", "c", "hm", "d", "e", "stop"]);
}
