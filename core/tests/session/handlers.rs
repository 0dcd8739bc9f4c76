use std::future::{pending, ready};
use std::sync::Arc;

use midrun::{
    BoundaryAnswer, Content, Disposition, ErrorCode, Event, Input, InputAction, ToolCallVerdict, ToolResultPatch,
};
use parking_lot::Mutex;

use crate::support::*;

#[tokio::test]
async fn boundary_handlers_chain_past_one_that_throws() {
    let mut rig = Rig::new([say("unsure"), say("sure")]);
    for entry in ["first", "throws", "second"] {
        rig.session
            .on_turn_end(move |event, _| {
                ready(match event.message.text().as_str() {
                    "sure" => Ok(BoundaryAnswer::default()),
                    _ if entry == "throws" => Err("broken"),
                    _ => Ok(BoundaryAnswer::continue_with(event, entry)),
                })
            })
            .unwrap();
    }
    rig.session.prompt("go").await.unwrap();
    assert_eq!(rig.requests()[1], "go | unsure | first | second");
    assert_eq!(
        *rig.event("extension_error").await,
        Event::ExtensionError { event: "turn_end".into(), error: "broken".into() }
    );
}

#[tokio::test]
async fn continue_with_nothing_to_answer_is_ignored() {
    let rig = Rig::new([say("done")]);
    let always = |_, _| ok(BoundaryAnswer { r#continue: Some(true), ..BoundaryAnswer::default() });
    rig.session.on_turn_end(always).unwrap();
    rig.session.on_before_settle(always).unwrap();
    assert_eq!(rig.session.prompt("go").await.unwrap().text, "done");
}

#[tokio::test]
async fn what_any_handler_queues_is_delivered_before_the_settlement_and_after_the_result() {
    let rig = Rig::new([work("now"), say("1"), say("2"), say("3")]);
    let [on_call, on_result, on_settle] = [(); 3].map(|()| rig.session.clone());
    rig.session.on_tool_call(move |_, _| ready(on_call.steer("call").map(|_| ToolCallVerdict::default()))).unwrap();
    rig.session
        .on_tool_result(move |_, _| ready(on_result.steer("result").map(|_| ToolResultPatch::default())))
        .unwrap();
    rig.session
        .on_before_settle(move |_, _| {
            ready(on_settle.follow_up(Input::from("settle").with_id("once")).map(|_| BoundaryAnswer::default()))
        })
        .unwrap();
    let outcome = rig.session.prompt("go").await.unwrap();
    assert_eq!(texts(&outcome.messages), ["go", "[]", "now done", "call", "1", "result", "2", "settle", "3"]);
    rig.session.close().await;
}

#[tokio::test]
async fn a_tool_handler_that_throws_fails_closed() {
    let rig = Rig::new([work("never"), say("1"), work("now"), say("2"), work("now"), say("3")]);
    let check = rig.session.on_tool_call(|_, _| ready(Err("no approver"))).unwrap();
    assert!(rig.session.prompt("a").await.unwrap().messages[2].text().contains("no approver"));
    assert!(!rig.gates.is_open("started never"));
    check.unsubscribe();
    rig.session
        .on_tool_result(|_, _| {
            ok(ToolResultPatch { content: Some(vec![Content::text("redacted")]), ..Default::default() })
        })
        .unwrap();
    assert_eq!(rig.session.prompt("b").await.unwrap().messages[2].text(), "redacted");
    rig.session.on_tool_result(|_, _| ready(Err("filter broke"))).unwrap();
    assert_eq!(rig.session.prompt("c").await.unwrap().messages[2].text(), "filter broke");
}

#[tokio::test]
async fn commands_and_input_handlers_guard_every_way_in() {
    let rig = Rig::new([]);
    let ran = Arc::new(Mutex::new(Vec::new()));
    let log = ran.clone();
    rig.session
        .register_command("mark", None, move |text| {
            log.lock().push(text);
            Ok::<_, String>(())
        })
        .unwrap();
    rig.session
        .on_input(|event| {
            if event.text == "bad" {
                Err("refused")
            } else {
                Ok(InputAction::Transform { text: event.text.to_uppercase() })
            }
        })
        .unwrap();
    for _ in 0..2 {
        assert_eq!(
            rig.session.prompt(Input::from("/mark  one two").with_id("c")).await.unwrap().disposition,
            Disposition::Handled
        );
    }
    assert_eq!(rig.session.steer("bad").unwrap_err().code, ErrorCode::HandlerFailed);
    rig.session.steer(Input::from("text").with_id("s")).unwrap();
    assert_eq!(rig.session.edit_queued("s", "/mark no").unwrap_err().code, ErrorCode::InvalidInput);
    rig.session.edit_queued("s", "edited").unwrap();
    assert_eq!(rig.session.queue().steering, ["EDITED".into()]);
    assert_eq!(rig.session.screen("/mark by a model").await.unwrap().unwrap().text, "/MARK BY A MODEL");
    assert_eq!(*ran.lock(), ["one two"]);
}

#[tokio::test]
async fn start_runs_once_and_a_hung_shutdown_handler_costs_the_others_nothing() {
    let rig = Rig::new([say("1"), say("2")]);
    let log = Arc::new(Mutex::new(Vec::new()));
    let note = |word| {
        let log = log.clone();
        move |_, _| {
            log.lock().push(word);
            ok(())
        }
    };
    rig.session.on_session_start(note("start")).unwrap();
    rig.session.on_session_shutdown(|_, _| pending::<Result<(), String>>()).unwrap();
    rig.session.on_session_shutdown(note("shutdown")).unwrap();
    rig.session.prompt("a").await.unwrap();
    rig.session.prompt("b").await.unwrap();
    assert_eq!(rig.session.close().await.unfinished_handlers, 1);
    assert_eq!(*log.lock(), ["start", "shutdown"]);
}
