"""The command line, and the files that it names."""

import json
import unicodedata

import pytest
from rig import RPC

GET_STATE = b'{"type":"get_state"}\n'
TEMPLATE = "---\ndescription: Prüfen\n---\nCheck $1\nwith care"
SKILL = "---\nname: café\ndescription: Brews\n---\nBoil water.\nPour."
SAVED_AS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n\n{text}\n\n \n",
    "all": lambda text: f"\ufeff\n{text}\n\n".replace("\n", "\r\n"),
}


def test_help_and_version(rig):
    flags = "mode provider model system-prompt session session-dir no-session prompt-template skill config"
    assert {f"--{flag}" for flag in flags.split()} <= set(rig.once("--help").stdout.decode().split())
    assert rig.once("--version").stdout.startswith(b"midrun-rpc ")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--mode", "text"], 2, "rpc"),
        (["--thinking"], 2, "--thinking"),
        (["--provider", "openai"], 2, "--model"),
        (["--session", "a", "--no-session"], 2, "--no-session"),
        (["--session-dir", "a"], 1, "--mode acp"),
        ([], 1, "MIDRUN_MODEL"),
        (["--model", "nobody/x"], 1, "unknown_provider"),
        (["--model", "openai/x"], 1, "OPENAI_API_KEY"),
        (["--config", "missing.json"], 1, "missing.json"),
    ],
)
def test_a_bad_start_says_why_on_stderr_alone(rig, flags, status, cause):
    assert cause in rig.failure(*flags, status=status)


@pytest.mark.parametrize(
    ("flags", "model"),
    [([], "ambient"), (["--model", "openai/a/b"], "a/b"), (["--provider", "openai", "--model", "a/b"], "a/b")],
)
def test_the_model_comes_from_flags_or_the_environment(rig, flags, model):
    env = {"OPENAI_API_KEY": "unused", "MIDRUN_MODEL": "openai/ambient"}
    chosen = json.loads(rig.once("--mode", "rpc", *flags, stdin=GET_STATE, env=env).stdout)["data"]["model"]
    assert (chosen["provider"], chosen["id"]) == ("openai", model)


def test_flags_outrank_the_config(rig):
    unused = rig.folder / "unused.jsonl"
    options = {"model": rig.model(provider="own"), "systemPrompt": "old", "sessionFile": str(unused)}
    client = rig.start("--model", "own/big", "--system-prompt", "- new", "--session", rig.session_file, **options)
    client.run()
    assert (rig.provider.bodies[0]["model"], rig.provider.bodies[0]["messages"][0]["content"]) == ("big", "- new")
    assert client.ask("get_state")["sessionFile"] == str(rig.session_file)
    assert "sessionFile" not in rig.start("--no-session", **options).ask("get_state")
    assert not unused.exists()


def test_templates_and_skills_add_to_those_of_the_config(rig):
    first, second = rig.write("one.md", "flag"), rig.write("more/two.md", "2").parent
    rig.write("prompts/one.md", "config")
    rig.write("prompts/three.md", "3")
    skill = rig.write("skills/brew/SKILL.md", SKILL)
    flags = ["--prompt-template", first, "--prompt-template", second, "--skill", skill.parent]
    client = rig.start(*flags, promptsDir=str(rig.folder / "prompts"))
    commands = {command["name"]: command for command in client.ask("get_commands")["commands"]}
    sources = {name: command["source"] for name, command in commands.items()}
    assert sources == {"one": "prompt", "two": "prompt", "three": "prompt", "skill:café": "skill"}
    assert commands["skill:café"]["sourceInfo"]["path"] == str(skill)
    client.run("/one")
    assert rig.provider.texts() == ["flag"]


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_files_read_the_same_however_they_were_saved(rig, saved):
    rig.write(unicodedata.normalize("NFD", "prompts/prüfe.md"), saved(TEMPLATE))
    skill = rig.write("skills/café/SKILL.md", saved(SKILL))
    folders = {"promptsDir": str(rig.folder / "prompts"), "skillsDir": str(rig.folder / "skills")}
    options = {"model": rig.model(), "systemPrompt": "Süß", **folders}
    config = rig.write("réglages.json", saved(json.dumps(options, indent=2, ensure_ascii=False)))
    client = rig.launch([RPC, "--config"], config)
    client.run("/prüfe é")
    client.run("/skill:café now")
    expanded = f'<skill name="café" location="{skill}">\nBoil water.\nPour.\n</skill>\n\nnow'
    assert rig.provider.texts() == ["Check é\nwith care", "ok", expanded]
    assert rig.provider.bodies[0]["messages"][0]["content"].startswith("Süß")


@pytest.mark.parametrize("saved", ["clean", "bom", "crlf"])
@pytest.mark.parametrize(
    "text",
    [
        '{\n"sync": "always",\n}',
        '{\n"sync": "always",\n"stearingMode": "all"}',
        '{\n"retry": {\n"maxRetries": "three"}}',
    ],
)
def test_a_malformed_file_is_reported_with_its_line(rig, text, saved):
    path = rig.write("broken.json", SAVED_AS[saved](text))
    said = rig.failure("--config", path)
    assert str(path) in said and ("line 3" in said or f"{path}:3" in said)


def test_a_broken_template_or_skill_is_reported_once_and_the_others_work(rig):
    template, skill = rig.write("prompts/broken.md", b"\x80"), rig.write("skills/bare/SKILL.md", "No description")
    rig.write("prompts/count.md", "---\nargument-hint: [shelf] [--all]\n---\nCount it.")
    client = rig.start("--prompt-template", template.parent, "--skill", rig.folder / "skills")
    client.run("/count B4")
    client.run()
    assert client.texts("user")[0] == "Count it.\n\nB4"
    reported = [(event["event"], event["error"].partition(": ")[0]) for event in client.of("extension_error")]
    assert reported == [("prompts", str(template)), ("skills", str(skill))]
    assert client.refusal("prompt", message="/broken B4").startswith("invalid_file")
