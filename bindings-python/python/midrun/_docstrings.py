"""Moves the descriptions of parameters out of a docstring in Google's, NumPy's or Sphinx's style. All else stays."""

import re
from collections.abc import Container

_TITLE = "(?:Args|Arguments|Params|(?:Other )?Parameters|Keyword (?:Args|Arguments))"
_HEADING = re.compile(rf"^( *){_TITLE}(?::[ ]*|(\n *-{{3,}}[ ]*))\n", re.MULTILINE)
# An entry is its first line and all that is indented under it.
_UNDER = r"(?P<more>(?:\n+(?P=indent) +\S.*)*)\n?"
_GOOGLE = re.compile(rf"\n*(?P<indent> +)(?P<name>\w+) *(?:\(.*?\))? *:(?P<text>.*){_UNDER}")
_NUMPY = re.compile(rf"\n*(?P<indent> *)(?P<name>\w+)(?: *:.*)?$(?!\n *---)(?P<text>){_UNDER}", re.MULTILINE)
_SPHINX = re.compile(
    rf"^(?P<indent> *):(?:param|parameter|arg|argument|keyword) (?:[^:\n]* )?(?P<name>\w+):(?P<text>.*){_UNDER}",
    re.MULTILINE,
)


def split_docstring(text: str, names: Container[str]) -> tuple[str, dict[str, str]]:
    """The docstring without the entries for those parameters, and what the entries said."""
    described: dict[str, str] = {}

    def take(entry: re.Match[str]) -> str:
        if entry["name"] not in names or entry["name"] in described:
            return entry[0]
        described[entry["name"]] = "\n".join(map(str.strip, (entry["text"] + entry["more"]).strip().splitlines()))
        return ""

    kept, at = "", 0
    while heading := _HEADING.search(text, at):
        kept += text[at : heading.start()]
        at, left = heading.end(), ""
        while entry := (_NUMPY if heading[2] else _GOOGLE).match(text, at):
            at, left = entry.end(), left + take(entry)
        if left or at == heading.end():
            kept += heading[0] + left
    kept = _SPHINX.sub(take, kept + text[at:])
    return re.sub(r"\n{3,}", "\n\n", kept).strip(), described
