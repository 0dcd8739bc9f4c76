"""Writes core/src/model/catalogue/models.tsv from the facts in a release of pi-ai. It needs npm."""

import argparse
import json
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

PACKAGE = "@earendil-works/pi-ai"
OUTPUT = Path(__file__).resolve().parents[1] / "core/src/model/catalogue/models.tsv"
PROVIDERS = ("anthropic", "deepseek", "google", "groq", "mistral", "openai", "openrouter", "xai")
LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
HEAD = """\
# Made by scripts/catalogue.py from {package} {version} (MIT licence, by Mario Zechner),
# which draws on models.dev (MIT licence). Do not edit it.
# name, context window, output limit, input kinds, thinking levels, traits, prices
# Prices are dollars for a million tokens of input, output, cache read and cache write. N: is for prompts above N.
"""


def chat_models(version: str) -> Iterator[Json]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "pack", "--silent", f"{PACKAGE}@{version}"], cwd=folder, check=True)
        with tarfile.open(next(Path(folder).iterdir())) as archive:
            for provider in PROVIDERS:
                data = archive.extractfile(f"package/dist/providers/data/{provider}.json")
                assert data, provider
                for by_key in json.load(data).values():
                    yield from (model for key, model in by_key.items() if key.startswith("chat:"))


def input_kinds(model: Json) -> list[str]:
    """The source does not say which models read PDFs, so these are the providers' own rules."""
    sees_pages = model["provider"] in ("anthropic", "google", "openai") and "image" in model["input"]
    # OpenRouter turns a PDF into text for a model that cannot read it.
    reads_pdfs = model["provider"] == "openrouter" or (sees_pages and "gemma" not in model["id"])
    return [*model["input"], *(["document"] if reads_pdfs else [])]


def levels(model: Json) -> list[str]:
    if not model["reasoning"]:
        return ["off"]
    named = {"xhigh": None, "max": None} | model.get("thinkingLevelMap", {})
    if model["provider"] == "google" and re.search(r"2\.5-pro|deep-research", model["id"]):
        named["off"] = None  # their smallest budget is not 0
    return [level for level in LEVELS if named.get(level, level)]


def traits(model: Json) -> Iterator[str]:
    compat = model.get("compat", {})
    says_none = model.get("thinkingLevelMap", {}).get("off") == "none"
    if says_none:
        yield "says-none"
    if compat.get("supportsTemperature") is False:
        yield "no-temperature"
    if compat.get("thinkingConfig") == "budget":
        yield "budget"
    if model["provider"] == "anthropic":
        yield "adaptive" if compat.get("forceAdaptiveThinking") else "budget"
    if model["provider"] == "openai" and model["reasoning"]:
        yield "thinks-without-temperature"
        # From GPT-5.4 on, Chat Completions takes tools only with the effort "none".
        version = re.match(r"gpt-(\d+)(?:\.(\d+))?", model["id"])
        is_recent = (int(version[1]), int(version[2] or 0)) >= (5, 4) if version else "daybreak" in model["id"]
        if re.search("-(pro|codex)", model["id"]) or (is_recent and not says_none):
            yield "responses-only"
        elif is_recent:
            yield "chat-tools-without-thinking"


def prices(model: Json) -> Iterator[str]:
    """In the source, 0 stands for a price that is unknown, unless the model's name says that it is free."""

    def four(cost: Json) -> str:
        amounts = [
            cost["input"],
            cost["output"],
            cost["cacheRead"] or cost["input"],
            cost["cacheWrite"] or cost["input"],
        ]
        return ",".join(f"{amount:.6g}" for amount in amounts)

    cost = model["cost"]
    if cost["input"] > 0 or model["id"].endswith(":free"):
        yield four(cost)
        for tier in sorted(cost.get("tiers", []), key=lambda tier: tier["inputTokensAbove"]):
            yield f"{tier['inputTokensAbove']}:{four(tier)}"


def line(model: Json) -> str:
    lists = (" ".join(column(model)) or "-" for column in (input_kinds, levels, traits, prices))
    return "\t".join(
        [f"{model['provider']}/{model['id']}", str(model["contextWindow"]), str(model["maxTokens"]), *lists]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("version", help=f"of {PACKAGE}, such as 1.11.0")
    version = parser.parse_args().version
    lines = sorted(map(line, chat_models(version)))
    OUTPUT.write_text(HEAD.format(package=PACKAGE, version=version) + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
