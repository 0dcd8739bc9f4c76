//! Rewind and fork, and history that moves from one session to another.

use midrun::{ErrorCode, Image, Input, ScriptedModel, ToolCallVerdict};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_rewind_gives_the_message_back_and_the_file_reopens_on_the_new_branch() {
    let file = Scratch::new();
    let rig = Rig::with([say("one"), work("slow"), say("two").usage(5, 0), say("three")], |options| {
        options.session_file = file.path()
    });
    rig.session.prompt("first").await.unwrap();
    let image = Image { data: "AAAA".into(), mime_type: "image/png".into() };
    let run = rig.session.prompt(Input::from("second").with_image(image.clone()).with_id("m2"));
    rig.gates.started("slow").await;
    assert_eq!(rig.session.rewind("m2").unwrap_err().code, ErrorCode::Busy);
    rig.gates.open("slow");
    let reply = run.await.unwrap().messages[1].id().unwrap().to_owned();
    for wrong in ["nowhere", &reply] {
        assert_eq!(rig.session.rewind(wrong).unwrap_err().code, ErrorCode::InvalidInput);
    }
    assert_eq!(rig.session.rewind("m2").unwrap(), Input::from("second").with_image(image));
    let just_rewound = file.after_a_crash();
    rig.session.prompt("edited").await.unwrap();
    assert_eq!(rig.requests()[3], "first | one | edited");
    for (crashed, length) in [(just_rewound, 2), (file.after_a_crash(), 4)] {
        let reopened = Rig::with([], |options| options.session_file = crashed.path()).session;
        assert_eq!(reopened.messages(), rig.session.messages()[..length]);
        assert!(reopened.prompt(Input::from("second").with_id("m2")).await.unwrap().duplicate);
        assert!(reopened.usage().input >= 5 && reopened.messages().len() == length);
    }
}

#[tokio::test]
async fn a_rewind_to_before_a_compaction_keeps_the_summary_and_a_copy_of_the_messages_keeps_the_usage() {
    for keep in [5, 10] {
        let file = Scratch::new();
        let replies =
            [say(&"long ".repeat(20)), say("two"), say("three"), say("notes")].map(|reply| reply.usage(10, 1));
        let rig = Rig::with(replies, |options| {
            (options.session_file, options.compaction.keep_recent_tokens) = (file.path(), Some(keep))
        });
        for id in ["first", "second", "third"] {
            rig.session.prompt(Input::from(id).with_id(id)).await.unwrap();
        }
        rig.session.compact(None).unwrap().await.unwrap();
        assert_eq!(rig.session.rewind("first").unwrap_err().code, ErrorCode::InvalidInput);
        rig.session.rewind("third").unwrap();
        let crashed = file.after_a_crash();
        let reopened = Rig::with([], |options| options.session_file = crashed.path()).session;
        assert_eq!(
            (texts(&reopened.messages()), &*reopened.messages()[0].text()),
            (texts(&rig.session.messages()), "notes")
        );
        let copy = Rig::with([], |options| {
            options.messages = rig.session.messages().iter().map(|message| (**message).clone()).collect()
        });
        assert_eq!([&reopened, &copy.session, &rig.session].map(|session| session.usage().total_tokens), [44; 3]);
    }
}

#[tokio::test]
async fn a_fork_inherits_tools_handlers_and_spending_and_leaves_an_unfinished_call_with_the_original() {
    let rig = Rig::new([say("one").usage(3, 0), work("slow").usage(4, 0), say("original")]);
    rig.session
        .on_tool_call(|event, _| ok(ToolCallVerdict { block: event.input["name"] == "now", ..Default::default() }))
        .unwrap();
    let first = rig.session.prompt(Input::from("first").with_id("m1")).await.unwrap();
    let run = rig.session.prompt("second");
    rig.gates.started("slow").await;
    rig.session.follow_up("queued").unwrap();

    let model = ScriptedModel::new([work("now"), say("forked")]);
    let fork = rig.session.fork_with(None, |options| options.model = Some(model.into())).unwrap();
    assert_eq!((fork.usage().input, fork.queue().follow_up.len()), (7, 0));
    assert_eq!(fork.prompt("on").await.unwrap().text, "forked");
    assert!(results(&fork)[0].contains("stays with the original") && results(&fork)[1].contains("blocked"));

    let early = rig.session.fork(first.messages[1].id()).unwrap();
    assert_eq!((early.messages(), early.usage().input), (first.messages, 7));
    assert!(early.prompt(Input::from("first").with_id("m1")).await.unwrap().duplicate);
    assert_eq!(rig.session.fork(Some("nowhere")).err().unwrap().code, ErrorCode::InvalidInput);
    rig.session.clear_queue().unwrap();
    rig.gates.open("slow");
    assert_eq!(run.await.unwrap().text, "original");
}

#[tokio::test]
async fn a_call_id_is_never_used_twice_even_on_another_branch_after_a_restart() {
    let call = || {
        serde_json::from_value(json!({"toolCalls": [{"id": "c1", "name": "work", "arguments": {"name": "now"}}]}))
            .unwrap()
    };
    let file = Scratch::new();
    let mut ids = Vec::new();
    for id in ["a", "b"] {
        let rig = Rig::with([call(), say("done")], |options| options.session_file = file.path());
        rig.session.prompt(Input::from("go").with_id(id)).await.unwrap();
        ids.push(call_id(&rig.session, "now"));
        rig.session.rewind(id).unwrap();
        rig.session.close().await;
    }
    assert!(ids[0] == "c1" && ids[1] != "c1");
}
