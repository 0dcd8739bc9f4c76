//! Per-request control, results that end a run, budgets and fallback models.

use std::sync::Arc;

use midrun::model::ToolChoice;
use midrun::{
    BeforeRequestAnswer, Budget, ContextAnswer, ErrorCode, Event, ScriptedModel, ScriptedReply, Session,
    SessionOptions, ThinkingLevel, Tool, ToolOutput,
};
use serde_json::{Value, json};

use crate::support::*;

fn finish() -> Tool {
    Tool::with_schema("finish", "", json!({}), |_: Value, _| {
        ok(ToolOutput { terminate: true, ..ToolOutput::text("finished") })
    })
    .unwrap()
}

#[tokio::test]
async fn before_request_shapes_one_request_and_a_tool_that_was_not_offered_cannot_be_called() {
    let rig = Rig::with([work("now"), say("done")], |options| options.tools.push(finish()));
    let first_only = BeforeRequestAnswer {
        system_prompt: Some("Be brief.".into()),
        tools: Some(vec!["finish".into()]),
        tool_choice: Some(ToolChoice::Name("finish".into())),
        thinking_level: Some(ThinkingLevel::High),
        model: None,
    };
    rig.session
        .on_before_request(move |event, _| ok(if event.turn == 1 { first_only.clone() } else { Default::default() }))
        .unwrap();
    rig.session.prompt("go").await.unwrap();
    let shapes: Vec<_> = rig
        .model
        .requests()
        .iter()
        .map(|it| (it.system_prompt.to_string(), it.tools.len(), it.tool_choice.clone(), it.thinking_level))
        .collect();
    assert_eq!(shapes[0], ("Be brief.".into(), 1, ToolChoice::Name("finish".into()), ThinkingLevel::High));
    assert_eq!(shapes[1], (String::new(), 2, ToolChoice::Auto, ThinkingLevel::Off));
    assert!(results(&rig.session)[0].contains("no tool named work") && !rig.gates.is_open("started now"));
}

#[tokio::test]
async fn an_answer_that_changes_nothing_keeps_the_allocations_that_a_model_has_written() {
    let rig = Rig::with([work("now"), say("done")], |options| options.system_prompt = Some("Work.".into()));
    let echo = |event: midrun::BeforeRequestEvent, _| {
        let model = Some(serde_json::to_value(event.model).unwrap());
        ok(BeforeRequestAnswer {
            system_prompt: Some(event.system_prompt),
            tools: Some(event.tools),
            model,
            ..Default::default()
        })
    };
    rig.session.on_before_request(echo).unwrap();
    rig.session.on_context(|event, _| ok(ContextAnswer { messages: Some(event.messages) })).unwrap();
    rig.session.prompt("go").await.unwrap();
    let [first, second] = &rig.model.requests()[..] else { panic!("two requests") };
    assert!(Arc::ptr_eq(&first.system_prompt, &second.system_prompt) && Arc::ptr_eq(&first.tools, &second.tools));
    assert!(Arc::ptr_eq(&first.messages[0], &second.messages[0]));
}

#[tokio::test]
async fn a_trimmed_context_stays_valid_and_the_transcript_whole() {
    for (range, seen) in [
        (1..3, "(Earlier messages were left out.) | [] | now done"),
        (2..3, "(Earlier messages were left out.)"),
        (0..2, "go | [] | No result was recorded."),
    ] {
        let rig = Rig::new([work("now"), say("done")]);
        rig.session
            .on_context(move |event, _| {
                ok(ContextAnswer { messages: event.messages.get(range.clone()).map(<[_]>::to_vec) })
            })
            .unwrap();
        rig.session.prompt("go").await.unwrap();
        assert_eq!((&*rig.requests()[1], rig.session.messages().len()), (seen, 4));
    }
}

#[tokio::test]
async fn a_handler_that_fails_or_names_an_unknown_tool_sends_nothing() {
    let rig = Rig::new([say("done")]);
    let unknown = rig
        .session
        .on_before_request(|_, _| ok(BeforeRequestAnswer { tools: Some(vec!["wrok".into()]), ..Default::default() }));
    let error = rig.session.prompt("go").await.unwrap_err();
    assert!(error.code == ErrorCode::HandlerFailed && error.message.contains("wrok"));
    unknown.unwrap().unsubscribe();
    let throwing = rig.session.on_context(|_, _| async { Err("no") });
    assert_eq!((rig.session.resume().await.unwrap_err().code, rig.requests().len()), (ErrorCode::HandlerFailed, 0));
    throwing.unwrap().unsubscribe();
    assert_eq!(rig.session.resume().await.unwrap().text, "done");
}

#[tokio::test]
async fn the_system_prompt_and_the_tools_change_from_the_next_request() {
    let rig = Rig::new([work("slow"), say("done")]);
    let run = rig.session.prompt("go");
    rig.gates.started("slow").await;
    rig.session.set_system_prompt("New.").unwrap();
    rig.session.remove_tool("work").unwrap();
    assert_eq!(rig.session.remove_tool("work").unwrap_err().code, ErrorCode::InvalidInput);
    rig.gates.open("slow");
    run.await.unwrap();
    let last = &rig.model.requests()[1];
    assert_eq!((&*last.system_prompt, last.tools.len(), &*results(&rig.session)[0]), ("New.", 0, "slow done"));
}

#[tokio::test]
async fn a_run_ends_when_every_result_terminates_and_queued_messages_still_run() {
    let call = || ScriptedReply::call("finish", json!({}));
    let rig = Rig::with([call().and_call("work", json!({"name": "now"})), call(), call()], |options| {
        options.tools.push(finish())
    });
    rig.session.follow_up("then").unwrap();
    rig.session.prompt("go").await.unwrap();
    assert!(rig.requests().len() == 3 && rig.requests()[2].ends_with("finished | then"));
    assert_eq!(rig.session.resume().await.unwrap_err().code, ErrorCode::NothingToDo);
}

#[tokio::test]
async fn a_spent_budget_starts_no_request_and_loses_no_message() {
    let rig = Rig::with([say("one").usage(6, 4), say("two"), say("three")], |options| options.budget.tokens = Some(10));
    rig.session.follow_up("later").unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap_err().code, ErrorCode::BudgetExceeded);
    assert_eq!(rig.session.prompt("again").await.unwrap_err().code, ErrorCode::BudgetExceeded);
    assert_eq!((rig.requests().len(), rig.session.queue().follow_up.len()), (1, 1));
    rig.session.set_budget(Budget { tokens: Some(10_000), cost_usd: None }).unwrap();
    rig.session.resume().await.unwrap();
    assert_eq!(rig.requests()[2], "go | one | again | two | later");
    assert_eq!(
        rig.session.set_budget(Budget { tokens: None, cost_usd: Some(1.0) }).unwrap_err().code,
        ErrorCode::InvalidOptions
    );
}

#[tokio::test]
async fn fallback_models_take_over_in_order_and_the_next_prompt_starts_with_the_first() {
    let busy = || ScriptedReply::failure(503, "busy");
    let (second, third) =
        (ScriptedModel::new([ScriptedReply::failure(402, "no credit")]), ScriptedModel::new(["third"]));
    let mut rig = Rig::with([busy(), busy(), ScriptedReply::failure(401, "bad key")], |options| {
        (options.retry.max_retries, options.fallback_models) = (1, vec![second.into(), third.into()]);
    });
    assert_eq!(rig.session.prompt("go").await.unwrap().text, "third");
    for cause in ["busy", "no credit"] {
        assert!(
            matches!(&*rig.event("model_fallback").await, Event::ModelFallback { error_message, .. } if error_message.contains(cause))
        );
    }
    assert_eq!(rig.session.prompt("next").await.unwrap_err().code, ErrorCode::Authentication);
}

#[tokio::test]
async fn ten_turns_of_invalid_calls_fail_the_prompt_and_a_valid_call_starts_the_count_again() {
    let invalid = |count| std::iter::repeat_n(ScriptedReply::call("work", json!({})), count);
    let rig = Rig::new(invalid(9).chain([work("now")]).chain(invalid(11)));
    assert_eq!((rig.session.prompt("go").await.unwrap_err().code, rig.requests().len()), (ErrorCode::InvalidCalls, 20));
}

#[tokio::test]
async fn retries_are_spread_out() {
    let mut delays = std::collections::HashSet::new();
    for _ in 0..20 {
        let mut rig = Rig::with([ScriptedReply::failure(503, "busy")], |options| options.retry.base_delay_ms = 40_000);
        rig.session.submit("go", None).unwrap();
        let Event::AutoRetryStart { delay_ms: delay @ 30_000..=40_000, .. } = *rig.event("auto_retry_start").await
        else {
            panic!("out of range")
        };
        delays.insert(delay);
        rig.session.close().await;
    }
    assert!(delays.len() > 10);
}

#[tokio::test]
async fn only_so_many_calls_run_at_once() {
    let batch = work("a").and_call("work", json!({"name": "b"})).and_call("work", json!({"name": "c"}));
    let rig = Rig::with([batch, say("done")], |options| options.limits.concurrent_calls = 2);
    let run = rig.session.prompt("go");
    rig.gates.started("b").await;
    assert!(matches!(rig.session.snapshot(), Event::Snapshot { running_tools, .. } if running_tools.len() == 2));
    ["b", "c"].iter().for_each(|name| rig.gates.open(name));
    rig.gates.started("c").await;
    rig.gates.open("a");
    run.await.unwrap();
    assert_eq!(results(&rig.session), ["a done", "b done", "c done"]);
}

#[tokio::test]
async fn a_summary_that_frees_too_little_is_asked_for_ever_more_rarely() {
    let model = ScriptedModel::from_fn(
        |request| if request.tools.is_empty() { say(&"fact ".repeat(2000)) } else { work("now") },
    )
    .with_context_window(2000);
    let history = json!([{"role": "user", "content": "word ".repeat(2000)}, {"role": "assistant", "content": "Yes."}]);
    let mut options = SessionOptions {
        max_turns: Some(40),
        messages: serde_json::from_value(history).unwrap(),
        ..options(&model, &Gates::default())
    };
    options.compaction.keep_recent_tokens = Some(10);
    let session = Session::new(options).unwrap();
    let events = session.events().unwrap();
    session.prompt("go").await.unwrap_err();
    session.close().await;
    let kinds: Vec<_> =
        futures_util::StreamExt::collect(futures_util::StreamExt::map(events, |event| kind(&event.unwrap()))).await;
    assert!((1..8).contains(&kinds.iter().filter(|kind| *kind == "compaction_start").count()));
}
