use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::vocabulary::{ErrorCode, json};

const TIDY: &str = "---\nname: tidy\ndescription: Tidies <things>\n---\nPut it away.\n\n  Then $1.\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn prompts(folder: &TempDir) -> Result<Resources> {
    Resources::load(&[folder.path().into()], &[])
}

fn skills(folder: &TempDir) -> Result<Resources> {
    Resources::load(&[], &[folder.path().into()])
}

fn expand(resources: &Resources, text: &str) -> Option<String> {
    resources.expand(text, 1000).unwrap()
}

fn names(resources: Result<Resources>) -> Vec<String> {
    resources.unwrap().commands().into_iter().map(|command| command.name).collect()
}

#[test]
fn placeholders_are_filled_once() {
    let cases = [
        ("$1|$2|$3|$0|$10|$99999999999999999999999", "a b", "a|b||||"),
        ("$@|$ARGUMENTS", " a \n\t b ", "a b|a b"),
        ("${1:-x}|${2:-y}|${3:-$1}", "a ''", "a|y|$1"),
        ("${@:-none}|${ARGUMENTS:-}", "", "none|"),
        ("${@:2}|${@:2:1}|${@:0:2}|${@:2:0}|${@:4}|${@:3:9}", "a b c", "b c|b|a b|||c"),
        ("$ $$1 $x ${1} ${@:1:} ${1:-open $1 ${ $", "a", "$ $a $x ${1} ${@:1:} ${1:-open a ${ $"),
        ("$1 $2", "$2 '$@ ${1:-x}'", "$2 $@ ${1:-x}"),
        ("$1|$2|$3", r#""a b"c doesn't 'é "f"'"#, r#"a bc|doesn't|é "f""#),
        ("$1|$2", r#""the \"x\" \n" "open"#, r#"the "x" \n|"open"#),
        ("$1|$2", r#""a b\""#, r#""a|b\""#),
    ];
    for (body, arguments, expected) in cases {
        assert_eq!(substitute(body, arguments, 1000).unwrap(), expected, "{body} with {arguments}");
    }
}

#[test]
fn long_unclosed_braces_and_quotes_stay_text() {
    let body = "${1:-".repeat(200_000);
    assert!(substitute(&body, "", usize::MAX).unwrap() == body);
    let arguments = format!("\"a{}", " \\\"".repeat(200_000));
    assert!(substitute("$@", &arguments, usize::MAX).unwrap() == arguments);
}

#[test]
fn an_expansion_stops_at_the_limit() {
    let limit = |bytes| Error::limit("the message", "messageBytes", bytes);
    assert_eq!(substitute("$1$1", "ab", 4).unwrap(), "abab");
    assert_eq!(substitute("$1$1", "ab", 3).unwrap_err(), limit(3));
    assert_eq!(substitute(&"$@".repeat(1 << 20), &"a".repeat(1 << 20), 1 << 22).unwrap_err(), limit(1 << 22));
    let loaded = skills(&folder(&[("tidy/SKILL.md", TIDY)])).unwrap();
    assert_eq!(loaded.expand("/skill:tidy", 20).unwrap_err(), limit(20));
}

#[test]
fn only_a_known_slash_word_expands() {
    let loaded = prompts(&folder(&[("review.md", "Review $1\n")])).unwrap();
    assert_eq!(expand(&loaded, "/review\nthis").unwrap(), "Review this");
    for text in ["review", " /review", "/reviews", "/review/x", "/", "/ review", "/skill:review", ""] {
        assert_eq!(expand(&loaded, text), None, "{text}");
    }
    assert_eq!(Resources::load(&[], &[]).unwrap().skill_listing(), None);
}

#[test]
fn a_skill_is_wrapped_and_its_arguments_follow() {
    let folder = folder(&[("a&b/SKILL.md", &TIDY.replace("tidy", "'ti\"dy'"))]);
    let loaded = skills(&folder).unwrap();
    let location = folder.path().join("a&amp;b").join("SKILL.md");
    let block = format!(
        "<skill name=\"ti&quot;dy\" location=\"{}\">\nPut it away.\n\n  Then $1.\n</skill>",
        location.display()
    );
    assert_eq!(expand(&loaded, "/skill:ti\"dy ").unwrap(), block);
    assert_eq!(expand(&loaded, "/skill:ti\"dy\n'the'  desk\n").unwrap(), format!("{block}\n\n'the'  desk"));
}

#[test]
fn the_listing_leaves_out_skills_that_ask_for_it() {
    let hidden = ("quiet/SKILL.md", "---\ndescription: Hush\ndisable-model-invocation: true\n---\nShh");
    let loaded = skills(&folder(&[("tidy/SKILL.md", TIDY), hidden])).unwrap();
    let listing = loaded.skill_listing().unwrap();
    assert!(listing.contains("<name>tidy</name><description>Tidies &lt;things&gt;</description><location>"));
    assert!(!listing.contains("quiet") && !listing.contains("Put it away"));
    assert!(expand(&loaded, "/skill:quiet").unwrap().contains("Shh"));
    assert_eq!(skills(&folder(&[hidden])).unwrap().skill_listing(), None);
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let clean = "---\ndescription: >\n  Très\n  bien\nargument-hint: [file] \n---\nOne\n\nTwo $1";
    let spaced = format!("\n\n{}\n\n", clean.replace("---\n", "--- \n\n"));
    for text in [clean.into(), format!("\u{feff}{}", clean.replace('\n', "\r\n")), spaced] {
        for name in ["r\u{e9}sum\u{e9} 2.md", "re\u{301}sume\u{301}-2.md"] {
            let loaded = prompts(&folder(&[(name, &text)])).unwrap();
            assert_eq!(loaded.commands()[0].description.as_deref(), Some("Très bien"));
            assert_eq!(expand(&loaded, "/r\u{e9}sume\u{301}-2 é").unwrap(), "One\n\nTwo é");
        }
    }
}

#[test]
fn templates_come_from_the_named_folder_alone_and_the_first_wins() {
    let folder = folder(&[("a.md", "A"), ("b.txt", ""), ("._a.md", "---"), ("in/a.md", "Inner"), ("in/c.md", "C")]);
    assert_eq!(names(prompts(&folder)), ["a"]);
    let loaded = Resources::load(&[folder.path().join("in/a.md"), folder.path().into()], &[]).unwrap();
    assert_eq!(expand(&loaded, "/a").unwrap(), "Inner");
    assert_eq!(names(Ok(loaded)), ["a"]);
}

#[test]
fn skills_are_found_at_any_depth_but_not_inside_each_other() {
    let skill = "---\ndescription: Works\n---\nDo it";
    let files =
        ["a/SKILL.md", "a/in/SKILL.md", "x/y/b/SKILL.md", "c.md", "x/d.md", ".git/SKILL.md", "node_modules/SKILL.md"];
    let folder = folder(&[&files.map(|name| (name, skill))[..], &[("README.md", "# Skills")]].concat());
    assert_eq!(names(skills(&folder)), ["skill:a", "skill:b", "skill:c"]);
    for named in ["a", "a/SKILL.md", "a/in/.."] {
        assert_eq!(names(Resources::load(&[], &[folder.path().join(named)])), ["skill:a"]);
    }
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_never_round_or_up() {
    let skill = "---\ndescription: Works\n---\n";
    let folder = folder(&[("skills/a/SKILL.md", skill), ("linked/SKILL.md", skill), ("beside/SKILL.md", skill)]);
    for (link, target) in [("round", "."), ("up", ".."), ("self", "self"), ("broken", "gone"), ("b", "../linked")] {
        std::os::unix::fs::symlink(target, folder.path().join("skills").join(link)).unwrap();
    }
    assert_eq!(names(Resources::load(&[], &[folder.path().join("skills")])), ["skill:a", "skill:b"]);
}

#[test]
fn a_missing_path_names_its_option() {
    let missing = [folder(&[]).path().join("gone")];
    for (loaded, option) in
        [(Resources::load(&missing, &[]), "promptsDir"), (Resources::load(&[], &missing), "skillsDir")]
    {
        let Error { code, message, .. } = loaded.unwrap_err();
        assert!(code == ErrorCode::InvalidOptions && message.contains(option) && message.contains("gone"), "{message}");
    }
}

#[test]
fn a_malformed_file_is_reported_with_its_line() {
    let deep = format!("---\nmore:\n  {}x\n---", "- ".repeat(100_000));
    let cases = [
        ("\n---\nname: a\nBody", "line 2: the front matter that starts here"),
        ("---\nname: a\ndescription: one: two\n---", "line 3: bad front matter"),
        ("---\n- a\n---", "line 2: bad front matter: expected fields"),
        ("---\nname: a\n\nname: b\n---", "line 4: bad front matter: `name` is given twice"),
        ("---\nname: a\ndescription: [b]\n---", "line 3: `description` must be text"),
        ("---\nname: a\ndescription:\n---", "line 3: `description` is required"),
        ("Only a body", "line 1: `description` is required"),
        ("---\ndescription: a\ndisable-model-invocation: maybe\n---", "line 3: `disable-model-invocation` must be"),
        (&deep, "line 3: bad front matter: nesting"),
    ];
    for (text, expected) in cases {
        let Error { code, message, .. } = skills(&folder(&[("a/SKILL.md", text)])).unwrap_err();
        assert!(code == ErrorCode::InvalidFile && message.contains(&format!("SKILL.md, {expected}")), "{message}");
    }
    let folder = folder(&[]);
    fs::write(folder.path().join("a.md"), b"fine\ncaf\xe9").unwrap();
    assert!(prompts(&folder).unwrap_err().message.contains("a.md, line 2: this is not UTF-8"));
    fs::File::create(folder.path().join("a.md")).unwrap().set_len(1 << 30).unwrap();
    assert!(prompts(&folder).unwrap_err().message.contains("a.md: the file is past the limit of 32 MiB"));
}

#[test]
fn aliases_are_never_multiplied() {
    let levels: String = (1..60).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}, {{name: *k{0}}}]\n", n - 1)).collect();
    let text = format!("---\nk0: &k0 Shared\n{levels}description: *k0\n---\nBody");
    let command = skills(&folder(&[("a/SKILL.md", &text)])).unwrap().commands().remove(0);
    assert_eq!((command.name.as_str(), command.description.as_deref()), ("skill:a", Some("Shared")));
}

#[test]
fn commands_have_the_shape_of_the_protocol() {
    let folder = folder(&[("long.md", &format!("---\n---\n\n{}\nMore", "é".repeat(61)))]);
    let from = |path, source| json!({"path": path, "source": source, "scope": "temporary", "origin": "top-level"});
    assert_eq!(
        json::to_value(prompts(&folder).unwrap().commands()),
        json!([{"name": "long", "description": "é".repeat(60) + "...", "source": "prompt",
            "sourceInfo": from(folder.path().join("long.md"), "local")}])
    );
    assert_eq!(
        json::to_value(CommandInfo::extension("go", None)),
        json!({"name": "go", "source": "extension", "sourceInfo": from("<inline>".into(), "inline")})
    );
}
