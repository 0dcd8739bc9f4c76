"""Python's values as JSON for the core."""

from __future__ import annotations

import binascii
import json
import os
from collections.abc import Mapping
from typing import Any


class Image:
    """An image for a message, or in a tool's result. `data` is the bytes of a PNG, JPEG, GIF or WebP file."""

    __slots__ = ("data", "mime_type")

    def __init__(self, data: bytes, mime_type: str) -> None:
        self.data = data
        self.mime_type = mime_type

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Image:
        """The file's extension gives the type."""
        extension = os.path.splitext(path)[1].lower().removeprefix(".")
        with open(path, "rb") as file:
            return cls(file.read(), "image/jpeg" if extension == "jpg" else f"image/{extension}")

    def __repr__(self) -> str:
        return f"<Image {self.mime_type}, {len(self.data)} bytes>"


def simplify(value: object) -> Any:
    """A step towards JSON, for what the `json` module does not know."""
    if isinstance(value, Image):
        data = binascii.b2a_base64(value.data, newline=False).decode()
        return {"type": "image", "data": data, "mimeType": value.mime_type}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)


# Its output is ASCII, so a lone surrogate reaches the core as an escape, which the core replaces.
encode = json.JSONEncoder(default=simplify, allow_nan=False, separators=(",", ":")).encode
decode = json.JSONDecoder().decode


def encode_result(result: object) -> str:
    """What a tool returned: text, an image, a list of both, or any data."""
    if isinstance(result, list | tuple) and any(isinstance(item, Image) for item in result):
        result = [item if isinstance(item, Image) else {"type": "text", "text": _as_text(item)} for item in result]
    try:
        return encode(result)
    except (TypeError, ValueError):
        # The model can read NaN, or a date as a key, though JSON has neither.
        return encode(_as_text(result))


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    from pydantic_core import to_json

    return to_json(value).decode()


def encode_failure(error: BaseException) -> str:
    """The bare message of what a function raised."""
    return encode(str(error) or type(error).__name__)
