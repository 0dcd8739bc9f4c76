"""Every model that the README, the manual and the examples name is in the catalogue."""

import re
from pathlib import Path

import midrun

ROOT = Path(__file__).resolve().parents[2]
TEXTS = (".md", ".py", ".js", ".mjs", ".ts", ".c", ".rs", ".html", ".json")


def test_every_model_that_is_named_is_in_the_catalogue():
    known = midrun.models()
    providers = "|".join({model["provider"] for model in known})
    # A name, unless it is part of a URL or of a package's name; or an id of one of the large families.
    mention = re.compile(rf"(?<![\w/@.-])(?:(?:{providers})/[a-z][\w./-]*|(?:claude-[a-z]+|gpt|gemini)-\d[\w.-]*)")
    files = [ROOT / "README.md", *(path for folder in ("docs", "examples") for path in (ROOT / folder).rglob("*"))]
    texts = (path.read_text() for path in files if path.suffix in TEXTS and "node_modules" not in path.parts)
    named = {found.rstrip(".") for text in texts for found in mention.findall(text)}
    assert "anthropic/claude-sonnet-5-6" in named
    assert named - {model[field] for model in known for field in ("name", "id")} == set()
