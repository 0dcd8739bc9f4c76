//! What only Pi writes: branches, edits, and more kinds of entry and message.

use super::*;

/// Each entry continues from the one above, unless it names a parent.
fn file(entries: Vec<(&str, Value)>) -> Scratch {
    let (mut text, mut above) = (format!("{HEADER}\n"), Value::Null);
    for (id, mut entry) in entries {
        entry.as_object_mut().unwrap().entry("parentId").or_insert(above);
        entry["id"] = id.into();
        text += &format!("{entry}\n");
        above = id.into();
    }
    Scratch::holding(text)
}

fn outline(scratch: &Scratch) -> Vec<String> {
    let describe = |change| match change {
        Change::Append { entry, message, .. } => format!("{entry}: {}", message.text()),
        Change::Compact { entry, first_kept, .. } => {
            format!("{entry} keeps {}", first_kept.as_deref().unwrap_or("none"))
        }
        Change::Spend { usage } => format!("spend {}", usage.input),
        Change::Accept { message, .. } => format!("accept {}", message.id),
        Change::Remove { ids, .. } => format!("remove {}", ids.join(" ")),
        Change::LeftOut { message } => match (message.id(), message.usage().input) {
            (Some(id), _) => format!("remove {id}"),
            (None, 0) => String::new(),
            (None, input) => format!("spend {input}"),
        },
        other => format!("{other:?}"),
    };
    scratch.open().changes.into_iter().map(describe).filter(|line| !line.is_empty()).collect()
}

fn said(message: Value) -> Value {
    json!({"type": "message", "message": message})
}

fn user(text: &str) -> Value {
    said(json!({"role": "user", "content": text}))
}

fn reply(input: u64) -> Value {
    said(json!({"role": "assistant", "content": [{"type": "text", "text": "Hi"}], "usage": {"input": input}}))
}

fn compaction(kept: &str) -> Value {
    json!({"type": "compaction", "summary": "So far", "firstKeptEntryId": kept, "usage": {"input": 8}})
}

fn ours(name: &str, mut data: Value) -> Value {
    data["version"] = 1.into();
    json!({"type": "custom", "customType": format!("midrun.{name}"), "data": data})
}

fn under(parent: impl Into<Value>, mut entry: Value) -> Value {
    entry["parentId"] = parent.into();
    entry
}

#[test]
fn the_transcript_follows_the_branch_and_the_queues_follow_the_file() {
    let accept = |id| ours("accept", json!({"id": id, "queue": "steering", "text": "Go"}));
    let scratch = file(vec![
        ("a", user("Start")),
        ("b", accept("delivered")),
        ("c", accept("cleared")),
        ("d", said(json!({"role": "user", "id": "delivered", "content": "Go"}))),
        ("e", reply(3)),
        ("f", ours("result", json!({"message": {"role": "toolResult", "toolCallId": "x", "content": "early"}}))),
        ("g", ours("remove", json!({"ids": ["cleared"]}))),
        ("h", accept("waiting")),
        ("i", compaction("d")),
        ("j", under("c", json!({"type": "branch_summary", "summary": "Tried", "fromId": "i", "usage": {"input": 2}}))),
    ]);
    let before = scratch.text();
    scratch.open().store.append(0, &append("k", json!({"role": "user", "content": "On"}))).unwrap();
    assert!(scratch.text().starts_with(&before));
    assert_eq!(
        outline(&scratch).join(", "),
        "a: Start, accept delivered, accept cleared, remove delivered, spend 3, remove cleared, accept waiting, \
         spend 8, j: Tried, spend 2, k: On"
    );
}

#[test]
fn a_later_root_starts_the_transcript_again() {
    assert_eq!(outline(&file(vec![("a", user("One")), ("b", under(Value::Null, user("Two")))])), ["b: Two"]);
}

#[test]
fn a_compaction_keeps_from_the_first_message_at_or_after_the_named_entry() {
    for (named, kept) in
        [("b", "d"), ("c", "d"), ("d", "d"), ("e", "none"), ("z", "none"), ("x", "none"), ("?", "none")]
    {
        let scratch = file(vec![
            ("a", user("One")),
            ("x", user("Abandoned")),
            ("b", under("a", json!({"type": "model_change"}))),
            ("c", said(json!({"role": "system", "content": ""}))),
            ("d", user("Two")),
            ("e", json!({"type": "label"})),
            ("z", compaction(named)),
            ("f", user("Three")),
        ]);
        assert_eq!(outline(&scratch), ["a: One", "d: Two", &format!("z keeps {kept}"), "f: Three"], "{named}");
    }
}

#[test]
fn the_last_compaction_decides_what_is_kept() {
    for (named, first, second) in [("a", "spend 8", "a"), ("b", "y keeps b", "b"), ("y", "y keeps b", "c")] {
        let entries = [user("1"), user("2"), compaction("b"), user("3"), compaction(named)];
        let scratch = file(["a", "b", "y", "c", "z"].into_iter().zip(entries).collect());
        assert_eq!(outline(&scratch), ["a: 1", "b: 2", first, "c: 3", &format!("z keeps {second}")]);
    }
}

#[test]
fn the_last_edit_on_the_active_branch_wins() {
    let edit = |target, replacement| json!({"type": "context_edit", "targetId": target, "replacement": replacement});
    let scratch = file(vec![
        ("a", user("Secret")),
        ("b", reply(3)),
        ("c", reply(4)),
        ("d", edit("a", Value::Null)),
        ("e", edit("a", json!({"content": "Hidden"}))),
        ("f", edit("b", Value::Null)),
        ("g", edit("c", json!({"content": [{"type": "text", "text": "Short"}]}))),
        ("h", edit("c", Value::Null)),
        ("i", under("g", compaction("b"))),
    ]);
    assert_eq!(outline(&scratch), ["a: Hidden", "spend 3", "c: Short", "i keeps c"]);
}

#[test]
fn other_entries_and_roles_are_converted_or_skipped() {
    let scratch = file(vec![
        ("a", said(json!({"role": "system", "content": "", "sections": {"cwd": "/"}}))),
        ("b", said(json!({"content": 7, "role": "hologram"}))),
        ("c", json!({"type": "future", "message": "text", "usage": "heavy"})),
        ("d", json!({"type": "custom", "customType": "theirs", "data": [1]})),
        ("e", said(json!({"role": "bashExecution", "command": "ls", "output": "no\n", "exitCode": 2}))),
        ("f", said(json!({"role": "bashExecution", "command": "env", "output": "", "excludeFromContext": true}))),
        ("g", said(json!({"role": "toolResult", "toolCallId": "x", "content": "ok", "usage": {"input": 6}}))),
        ("h", json!({"type": "usage", "kind": "cache_warm", "usage": {"input": 7}})),
        ("i", json!({"type": "custom_message", "customType": "theirs", "content": "Note", "display": true})),
        ("j", said(json!({"role": "assistant", "content": null}))),
        ("k", said(json!({"role": "user"}))),
        ("l", user("half LONE")),
    ]);
    fs::write(&scratch.path, scratch.text().replace("LONE", "\\ud83d")).unwrap();
    let shell = "e: The user ran a shell command.\n$ ls\nno\n[exit status 2]";
    assert_eq!(outline(&scratch), [shell, "g: ok", "spend 6", "spend 7", "i: Note", "j: ", "k: ", "l: half \u{fffd}"]);
}

fn signed_reply(api: &str, signatures: &[Value]) -> Value {
    let texts = signatures.iter().map(|signature| json!({"type": "text", "text": "Hi", "textSignature": signature}));
    let content: Vec<_> = [json!({"type": "thinking", "thinking": "hm"})].into_iter().chain(texts).collect();
    said(json!({"role": "assistant", "api": api, "content": content}))
}

fn text_signatures(scratch: &Scratch) -> Vec<String> {
    let Change::Append { message, .. } = scratch.open().changes.remove(0) else { panic!("a message comes first") };
    message.as_assistant().unwrap().text_signatures.clone()
}

#[test]
fn text_signatures_are_read_in_the_form_that_goes_back_to_the_model() {
    let read = |api, signatures: &[Value]| text_signatures(&file(vec![("a", signed_reply(api, signatures))]));
    assert_eq!(read("google-generative-ai", &[Value::Null, json!("c2ln"), Value::Null]), ["", "c2ln"]);
    let items = [r#"{"v":1,"id":"msg_1"}"#, "msg_2", r#"{"v":1,"id":"msg_3","phase":"final_answer"}"#].map(Value::from);
    assert_eq!(read("openai-responses", &items), ["", "", "final_answer"]);
    assert!(read("openai-responses", &items[..2]).is_empty());
    assert!(read("google-generative-ai", &[json!(7)]).is_empty());
}

#[test]
fn an_edited_reply_loses_the_signatures_of_its_old_text() {
    let edit = json!({"type": "context_edit", "targetId": "a", "replacement": {"content": "Other"}});
    let scratch = file(vec![("a", signed_reply("google-generative-ai", &[json!("c2ln")])), ("b", edit)]);
    assert!(text_signatures(&scratch).is_empty());
}
