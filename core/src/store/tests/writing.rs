use super::*;
use crate::vocabulary::json::MAX_NESTING;

#[test]
fn each_change_is_one_line_and_reads_back_the_same() {
    let scratch = Scratch::written(&every_change());
    let lines: Vec<Value> = scratch.text().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> = lines.iter().map(|line| line["type"].as_str().unwrap()).collect();
    let rest = ["message", "compaction", "message", "custom", "message", "custom_message", "compaction", "usage"];
    assert_eq!(kinds, [&["session"][..], &["custom"; 8], &rest].concat());
    assert_eq!(lines[1]["parentId"], Value::Null);
    assert!(lines[1..].windows(2).all(|pair| pair[1]["parentId"] == pair[0]["id"]));
    assert_eq!(lines[10]["firstKeptEntryId"], "e2");
    assert_eq!(lines[14]["timestamp"], "2026-01-01T00:00:00.123Z");
    let reopened = open(&scratch.path, SyncMode::Always, "other").unwrap();
    assert_eq!((reopened.session_id.as_str(), reopened.changes), ("new", every_change()));
}

#[test]
fn a_file_of_the_first_version_still_opens() {
    assert_eq!(Scratch::holding(include_str!("version-1.jsonl")).open().changes, every_change());
}

#[test]
fn a_new_file_gets_its_folders_and_is_private() {
    let scratch = Scratch::new();
    let path = scratch.folder.path().join("a/b/session.jsonl");
    let opened = open(&path, SyncMode::Always, "new").unwrap();
    assert_eq!((opened.store.path().unwrap(), opened.changes), (path.as_path(), vec![]));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_blank_file_counts_as_new() {
    for blank in ["", "\n", "\u{feff}\r\n"] {
        let scratch = Scratch::holding(blank);
        assert_eq!(scratch.open().session_id, "new");
        assert!(scratch.text().starts_with(r#"{"type":"session","version":3,"id":"new","#));
    }
}

#[tokio::test]
async fn a_second_opener_is_refused_until_the_first_is_dropped() {
    let scratch = Scratch::new();
    let store = scratch.open().store;
    let error = scratch.refusal();
    assert!(error.code == ErrorCode::FileInUse && error.message.contains("is in use"), "{error}");
    store.append(0, &handled("a")).unwrap();
    let pending = store.flush(1, Reliance::Settlement).unwrap();
    drop(store);
    assert_eq!(scratch.open().changes, [handled("a")]);
    pending.await.unwrap();
}

#[tokio::test]
async fn a_sync_is_offered_until_one_has_covered_every_write() {
    let scratch = Scratch::new();
    let store = scratch.open().store;
    let flush = |reliance| store.flush(0, reliance);
    assert!(flush(Reliance::ToolStart).is_none() && flush(Reliance::Request).is_none());
    drop(flush(Reliance::AnsweredToolStart).unwrap());
    let job = flush(Reliance::Settlement).unwrap();
    store.append(0, &handled("a")).unwrap();
    job.await.unwrap();
    flush(Reliance::Settlement).unwrap().await.unwrap();
    assert!(flush(Reliance::Settlement).is_none());
}

#[test]
fn with_sync_always_a_caller_waits_for_the_disk_and_an_append_does_not() {
    let scratch = Scratch::new();
    let store = open(&scratch.path, SyncMode::Always, "new").unwrap().store;
    store.append(0, &handled("b")).unwrap();
    assert!(store.flush(0, Reliance::ToolStart).is_some() && store.flush(0, Reliance::Request).is_some());
    store.flush_here().unwrap();
    assert!(store.flush(0, Reliance::Settlement).is_none());
}

#[test]
fn a_record_whose_loss_changes_the_meaning_has_a_name_that_the_first_release_refuses() {
    let result = message(json!({"role": "toolResult", "toolCallId": "c", "content": "later"}));
    let document = crate::Document { data: "AAAA".into(), mime_type: "text/plain".into(), name: None };
    let with_document = Queued { id: "d".into(), documents: vec![document], ..Queued::default() };
    let id = || "c".to_owned();
    let changes = [
        (
            "midrun.acceptDocuments",
            Change::Accept { message: with_document, queue: QueueName::Steering, before: None, receipt: None },
        ),
        ("midrun.wait", Change::Wait { id: id(), kind: crate::PendingKind::Result, input: Default::default() }),
        ("midrun.answer", Change::Answer { id: id(), answer: crate::CallAnswer::Result(Value::Null) }),
        ("midrun.refuse", Change::Refuse { ids: vec![id()], reason: "no".into() }),
        ("midrun.suspend", Change::Suspend { id: id() }),
        ("midrun.detach", Change::Detach { message: result.clone() }),
        ("midrun.lateResult", Change::LateResult { id: id(), message: result }),
        ("midrun:start", Change::Start { id: id(), idempotent: true }),
        (
            "midrun:end",
            Change::End(Ending { stop: crate::OutcomeStop::Stop, error: None, output: Some([Value::Null]) }),
        ),
        ("midrun:work", Change::Work { state: Work::Running }),
        ("midrun:note", Change::Note { key: "k".into(), value: json!([1]) }),
    ];
    let (names, changes): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
    let scratch = Scratch::written(&changes);
    let lines: Vec<Value> = scratch.text().lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.iter().map(|line| line["customType"].as_str().unwrap()).collect::<Vec<_>>(), names);
    assert_eq!(scratch.open().changes, changes);
}

#[test]
fn a_successor_is_a_new_file_in_the_same_folder() {
    let scratch = Scratch::written(&[handled("a")]);
    let path = scratch.open().store.successor("next").unwrap().path().unwrap().to_owned();
    assert_eq!(path.parent(), scratch.path.parent());
    let name = path.file_name().unwrap().to_str().unwrap();
    assert_eq!(name.replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00T00-00-00-000Z_next.jsonl");
    let opened = open(&path, SyncMode::Settlement, "other").unwrap();
    assert_eq!((opened.session_id.as_str(), opened.changes), ("next", vec![]));
}

#[test]
fn values_at_the_nesting_limit_read_back_and_deeper_ones_are_not_written() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let call = |value| json!({"type": "toolCall", "id": "c", "name": "t", "arguments": {"a": value}});
    let changes = |depth| {
        let result = message(json!({"role": "toolResult", "toolCallId": "c", "content": "", "details": nested(depth)}));
        [
            append("a", json!({"role": "assistant", "content": [call(nested(depth))]})),
            Change::EarlyResult { message: result.clone() },
            Change::Append { entry: "b".into(), message: result, proposed: None },
        ]
    };
    let scratch = Scratch::written(&changes(MAX_NESTING));
    let store = scratch.open().store;
    for change in changes(MAX_NESTING + 1) {
        assert!(store.append(0, &change).unwrap_err().message.contains("limit of 128"));
    }
    drop(store);
    assert_eq!(scratch.open().changes, changes(MAX_NESTING));
}

/// The limit holds for a whole process, so the test runs again in one of its own, where SIGXFSZ is fatal.
#[cfg(unix)]
#[test]
fn a_file_size_limit_fails_the_write_and_nothing_else() {
    use nix::sys::resource::{Resource::RLIMIT_FSIZE, getrlimit, setrlimit};
    if std::env::var_os("MIDRUN_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let name = std::thread::current().name().unwrap().to_owned();
        let output = alone.args(["--exact", &name]).env("MIDRUN_TEST_ALONE", "1").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        return;
    }
    let scratch = Scratch::written(&[handled("a")]);
    let store = scratch.open().store;
    let before = scratch.text();
    let (soft, hard) = getrlimit(RLIMIT_FSIZE).unwrap();
    for room in [0, 10] {
        setrlimit(RLIMIT_FSIZE, (before.len() + room).try_into().unwrap(), hard).unwrap();
        let error = store.append(0, &handled("b")).unwrap_err();
        assert!(error.code == ErrorCode::Store && error.message.contains("file size limit"), "{error}");
        assert_eq!(scratch.text(), before);
    }
    setrlimit(RLIMIT_FSIZE, soft, hard).unwrap();
    store.append(0, &handled("c")).unwrap();
    drop(store);
    assert_eq!(scratch.open().changes, [handled("a"), handled("c")]);
}
