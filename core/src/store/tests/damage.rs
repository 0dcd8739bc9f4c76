use std::io::{BufReader, Read, repeat};

use super::*;

#[test]
fn a_file_cut_at_any_byte_keeps_its_whole_records_and_takes_new_ones() {
    let changes = [1, 8, 13].map(|at| every_change().remove(at));
    let scratch = Scratch::written(&changes);
    let whole = fs::read(&scratch.path).unwrap();
    let ends: Vec<_> = memchr::memchr_iter(b'\n', &whole).collect();
    for cut in ends[0]..=whole.len() {
        fs::write(&scratch.path, &whole[..cut]).unwrap();
        let kept = ends[1..].iter().filter(|&&end| end <= cut).count();
        scratch.open().store.append(0, &handled("new")).unwrap();
        assert_eq!(scratch.open().changes, [&changes[..kept], &[handled("new")]].concat(), "cut at {cut}");
        assert_eq!(scratch.text().lines().count(), kept + 2);
    }
}

#[test]
fn a_bom_crlf_and_blank_lines_change_nothing() {
    let clean = Scratch::written(&every_change()).text();
    for start in ["\u{feff}", "\u{feff}\r\n", "\n"] {
        let scratch = Scratch::holding(format!("{start}{} ", clean.replace('\n', "\r\n \r\n")));
        scratch.open().store.append(0, &handled("new")).unwrap();
        assert_eq!(scratch.open().changes, [every_change(), vec![handled("new")]].concat());
    }
}

#[test]
fn junk_that_breaks_no_chain_is_skipped_and_kept() {
    let clean = Scratch::written(&every_change()).text();
    let text = clean.replace("\n{", "\n{\"type\":\"message\",\"id\":\"to\n{\"note\":\"whole\"}\n{");
    let scratch = Scratch::holding(&text);
    scratch.open().store.append(0, &handled("new")).unwrap();
    assert_eq!(scratch.open().changes, [every_change(), vec![handled("new")]].concat());
    assert!(scratch.text().starts_with(&text));
}

#[test]
fn a_damaged_last_line_is_refused_unless_its_write_was_cut_short() {
    let clean = Scratch::written(&[handled("a"), handled("b")]).text();
    let (above, last) = clean.trim_end().rsplit_once('\n').unwrap();
    let (garbled, renamed) = (last.replacen("\":", "\"?", 1), last.replacen("\"id\"", "\"ix\"", 1));
    let damaged = [&garbled, &renamed].map(|line| ["", "\n", "\r\n\n", "\n{\"torn"].map(|end| format!("{line}{end}")));
    for end in [damaged.as_flattened(), &[format!("{}\n", &last[..40])]].concat() {
        let error = Scratch::holding(format!("{above}\n{end}")).refusal();
        assert!(
            error.code == ErrorCode::InvalidFile && error.message.contains("line 3: this line is damaged"),
            "{end}"
        );
    }
    let after_power_cut = Scratch::holding(format!("{above}\n\0\0\0\0{}", &last[40..]));
    assert_eq!(after_power_cut.open().changes, [handled("a")]);
}

#[test]
fn damage_is_refused_with_its_line() {
    let link = |id: &str, parent: Option<&str>| json!({"type": "label", "id": id, "parentId": parent}).to_string();
    let ours = |name: &str, data| json!({"type": "custom", "id": "b", "customType": name, "data": data}).to_string();
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let deep = format!(r#"{{"type":"custom_message","id":"b","customType":"x","details":{deep}}}"#);
    let cases = [
        (vec!["{\"type\":\"lab".into(), link("c", Some("b"))], "line 4: this entry is damaged"),
        (vec![link("c", Some("b"))], "line 4: the parent entry \"b\""),
        (vec![link("b", Some("b"))], "line 4: the parent entry \"b\""),
        (vec![link("b", Some("c")), link("c", Some("b"))], "line 4: the parent entry \"c\""),
        (vec![link("b", Some("a")), link("a", Some("b"))], "line 5: the entry id \"a\" is used twice"),
        (vec![ours("midrun.remove", json!({"version": 2}))], "line 4: cannot read this entry: a newer midrun"),
        (vec![ours("midrun.later", json!({"version": 1}))], "line 4: cannot read this entry: a newer midrun"),
        (vec![ours("midrun.remove", json!({"version": 1}))], "line 4: cannot read this entry: missing field `ids`"),
        (vec![r#"{"type":"message","id":"b","message":{"role":"user","content":7}}"#.into()], "line 4: cannot read"),
        (vec![deep], "line 4: cannot read this entry: JSON nesting"),
    ];
    for (lines, expected) in cases {
        let error =
            Scratch::holding(format!("{HEADER}\n\n{}\n{}\n{{\"torn", link("a", None), lines.join("\n"))).refusal();
        assert!(error.code == ErrorCode::InvalidFile && error.message.contains(expected), "{error}");
        assert!(!error.message.contains("column"), "{error}");
    }
}

#[test]
fn other_files_and_versions_are_refused() {
    let cases = [
        ("Dear diary".into(), "line 1: this is not a session file"),
        ("\n{\"type\":\"message\",\"id\":\"a\"}\n".into(), "line 2: this is not a session file"),
        (HEADER[..30].into(), "line 1: this is not a session file"),
        (HEADER.replace(":3,", ":4,"), "line 1: session version 4 is newer"),
        (HEADER.replace(":3,", ":2,"), "pi --session FILE"),
        (HEADER.replace("\"version\":3,", ""), "line 1: this is a version 1 session"),
    ];
    for (text, expected) in cases {
        let error = Scratch::holding(text).refusal();
        assert!(error.code == ErrorCode::InvalidFile && error.message.contains(expected), "{error}");
    }
    let folder = open(Scratch::new().folder.path(), SyncMode::Settlement, "new");
    assert_eq!(folder.err().unwrap().code, ErrorCode::InvalidFile);
}

#[test]
fn little_is_read_of_a_huge_file_that_is_no_session() {
    for byte in [0, b'x', b' ', b'\n'] {
        let mut huge = repeat(byte).take(1 << 40);
        assert!(matches!(read::read(BufReader::new(&mut huge)), Err(read::Fault::Invalid { .. })));
        assert!((1 << 40) - huge.limit() < 2 << 20);
    }
}

#[test]
fn random_damage_is_either_read_or_refused() {
    let whole = include_bytes!("version-1.jsonl");
    let mut random = fastrand::Rng::with_seed(4);
    let outcomes: Vec<_> = (0..500)
        .map(|_| {
            let mut bytes = whole.to_vec();
            bytes[random.usize(..whole.len())] = whole[random.usize(..whole.len())];
            parse_session_file(&bytes)
        })
        .collect();
    assert!(outcomes.contains(&None) && outcomes.contains(&Some(every_change().len())));
}

#[test]
fn a_file_of_many_chunks_keeps_its_order_and_its_line_numbers() {
    let edit = |n: usize| Change::Edit {
        id: n.to_string().into(),
        text: "x".repeat(if n == 90 { 600_000 } else { 9_000 }).into(),
    };
    let changes: Vec<_> = (0..200).map(edit).collect();
    let scratch = Scratch::written(&changes);
    let whole = scratch.text();
    fs::write(&scratch.path, whole.clone() + "{\"torn").unwrap();
    assert!(scratch.open().changes == changes && scratch.text() == whole);
    fs::write(&scratch.path, whole.replace(r#""id":"150""#, "")).unwrap();
    assert!(scratch.refusal().message.contains("line 152: this entry is damaged"));
}
