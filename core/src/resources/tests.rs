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
        ("$1|$2|$3|$5|$99999999999999999999999", "a b", "a|b|||$99999999999999999999999"),
        ("$1|$10|${12:-}", "a b c d e f g h i j", "a|j|"),
        ("$@|$ARGUMENTS|${ARGUMENTS}", " 'a' \n\t b ", "a b|'a' \n\t b|'a' \n\t b"),
        ("$ARGUMENTS", " \r\n\n  if a:\n    b\n", "  if a:\n    b"),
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
fn a_price_stays_text() {
    let prices = "$0, $0.99, $1.50, $2,000, $3M, $1k, $5, $9 or $250, not $007";
    assert_eq!(substitute(&format!("$1.md, $1Key: {prices}"), "a b", 1000).unwrap(), format!("a.md, aKey: {prices}"));
    let many = "one two three four five six seven eight nine";
    assert_eq!(substitute(&format!("$@ {prices}"), many, 1000).unwrap(), format!("{many} {prices}"));
}

#[test]
fn the_arguments_follow_a_template_that_has_no_placeholder() {
    let cases = [
        ("Count.", " the \"cold\"\n aisle ", "Count.\n\nthe \"cold\"\n aisle"),
        ("Count.", " ", "Count."),
        ("", " all", "all"),
        ("Spend $20 in $HOME, ${DIR}.", " a", "Spend $20 in $HOME, ${DIR}.\n\na"),
        ("Count ${2:-all}.", " a", "Count all."),
    ];
    for (body, arguments, expected) in cases {
        assert_eq!(substitute(body, arguments, 1000).unwrap(), expected);
    }
}

#[test]
fn front_matter_that_is_not_yaml_is_read_as_it_was_meant() {
    let deep = format!("more:\n  {}x\ndescription: Deep", "- ".repeat(100_000));
    let cases = [
        ("argument-hint: [a] [b]\ndescription: 'It''s fine' # really", "It's fine"),
        ("description: Use it for: vans", "Use it for: vans"),
        ("description: \"Quick\" and \"dirty\"", "\"Quick\" and \"dirty\""),
        ("description: \"Opens C:\\Users\"", "Opens C:\\Users"),
        ("description: [beta]", "[beta]"),
        ("description: *Bold* {{name}} @you", "*Bold* {{name}} @you"),
        (
            "description: Plans rounds.\n  Example: vans\nand bikes\n# a comment",
            "Plans rounds. Example: vans and bikes",
        ),
        ("hint: <a> | [b]: c: d\ndescription: |\n  One: 1\n  # Two", "One: 1\n# Two"),
        ("description:Tight\nmetadata:\n\tdescription: Inner", "Tight"),
        ("description: First\ndescription: Second", "Second"),
        (&deep, "Deep"),
    ];
    for (fields, description) in cases {
        let text = format!("---\n{fields}\ndisable-model-invocation: yes\n---\nBody");
        let loaded = skills(&folder(&[("a/SKILL.md", &text)])).unwrap();
        assert_eq!(loaded.commands()[0].description.as_deref(), Some(description));
        assert_eq!((loaded.skill_listing(), loaded.problems().count()), (None, 0));
        assert!(expand(&loaded, "/skill:a").unwrap().ends_with(">\nBody\n</skill>"));
    }
}

#[test]
fn a_rule_at_the_top_is_no_front_matter() {
    for text in ["---\nRead this first.\n---\nThen this.", "---\n\n- Only one rule"] {
        assert_eq!(expand(&prompts(&folder(&[("a.md", text)])).unwrap(), "/a").unwrap(), text);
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
fn a_broken_file_is_reported_and_costs_only_itself() {
    let cases: [(&[u8], &str); 6] = [
        (b"\n---\nname: a\nBody", "the front matter has no closing"),
        (b"---\nname: a\ndescription:\n---", "a skill's front matter needs a `description`"),
        (b"Only a body", "a skill's front matter needs a `description`"),
        (b"---\ndescription: a\ndisable-model-invocation: maybe\n---", "`disable-model-invocation` must be"),
        (b"fine\ncaf\xe9", "line 2 is not UTF-8"),
        (b"U\0T\0F\0", "this is not UTF-8"),
    ];
    for (bytes, expected) in cases {
        let folder = folder(&[("a/SKILL.md", ""), ("tidy/SKILL.md", TIDY)]);
        fs::write(folder.path().join("a/SKILL.md"), bytes).unwrap();
        let loaded = skills(&folder).unwrap();
        let Error { code, message, .. } = loaded.expand("/skill:a now", 1000).unwrap_err();
        assert!(code == ErrorCode::InvalidFile && message.contains(&format!("SKILL.md: {expected}")), "{message}");
        let reported = json::to_value(loaded.problems().collect::<Vec<_>>());
        assert_eq!(reported, json!([{"type": "extension_error", "event": "skills", "error": message}]));
        assert_eq!(names(Ok(loaded)), ["skill:tidy"]);
    }
    let folder = folder(&[("z.md", "Last")]);
    fs::File::create(folder.path().join("a.md")).unwrap().set_len(1 << 30).unwrap();
    let loaded = prompts(&folder).unwrap();
    assert!(loaded.expand("/a", 1000).unwrap_err().message.contains("a.md: the file is past the limit of 32 MiB"));
    assert_eq!((loaded.problems().count(), expand(&loaded, "/z").unwrap().as_str()), (1, "Last"));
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
