"""Python's values as JSON for the core."""

from __future__ import annotations

import binascii
import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

from ._native import Plain, plain

# What the core takes: data as it is, or JSON text.
Encoded = Plain | str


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


class Document:
    """A file for the model to read, such as a PDF, for a message or in a tool's result. The model is told `name`."""

    __slots__ = ("data", "mime_type", "name")

    def __init__(self, data: bytes, mime_type: str, name: str | None = None) -> None:
        self.data = data
        self.mime_type = mime_type
        self.name = name

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], mime_type: str | None = None) -> Document:
        """Without `mime_type`, the file's extension gives it."""
        import mimetypes

        name = os.path.basename(path)
        if not (mime_type := mime_type or mimetypes.guess_type(name)[0]):
            raise ValueError(f"the type of {name} is not known; pass mime_type")
        with open(path, "rb") as file:
            return cls(file.read(), mime_type, name)

    def __repr__(self) -> str:
        return f"<Document {self.name or self.mime_type}, {len(self.data)} bytes>"


def simplify(value: object) -> Any:
    """A step towards JSON, for what the `json` module does not know."""
    if isinstance(value, Image | Document):
        block = {"data": binascii.b2a_base64(value.data, newline=False).decode(), "mimeType": value.mime_type}
        if isinstance(value, Image):
            return {"type": "image", **block}
        return {"type": "document", **block} | ({"name": value.name} if value.name else {})
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    return to_plain(value)


def to_plain(value: object) -> Any:
    """Anything that pydantic can write, as dicts, lists and scalars. NaN and the infinities stay what they are."""
    from pydantic_core import SchemaSerializer, core_schema, to_json, to_jsonable_python

    data = to_jsonable_python(value)
    if b"null" not in to_json(data):
        return data
    return _restore_floats(data, SchemaSerializer(core_schema.any_schema()).to_python(value, by_alias=True))


def _restore_floats(data: Any, exact: Any) -> Any:
    """A pydantic model writes null for a float that JSON lacks."""
    if isinstance(data, dict) and isinstance(exact, dict) and len(data) == len(exact):
        return dict(zip(data, map(_restore_floats, data.values(), exact.values()), strict=True))
    if isinstance(data, list) and isinstance(exact, list | tuple) and len(data) == len(exact):
        return list(map(_restore_floats, data, exact))
    return exact if data is None and isinstance(exact, float) and not math.isfinite(exact) else data


# Its output is ASCII, so a lone surrogate reaches the core as an escape, which the core replaces.
encode = json.JSONEncoder(default=simplify, allow_nan=False, separators=(",", ":")).encode
decode = json.JSONDecoder().decode


def pass_data(value: object) -> Encoded:
    """As `encode`, for the core alone."""
    return plain(value) or encode(value)


def encode_result(result: object) -> str:
    """What a tool returned: text, an image, a document, a list of those, or any data."""
    if isinstance(result, list | tuple) and any(isinstance(item, Image | Document) for item in result):
        result = [_as_block(item) for item in result]
    elif isinstance(result, Iterator):  # it can be read only once
        result = list(result)
    try:
        return encode(result)
    except (TypeError, ValueError):
        # The model can read NaN, or a date as a key, though JSON has neither.
        return encode(_as_text(result))


def pass_result(result: object) -> Encoded:
    """As `encode_result`, for the core alone."""
    return plain(result) or encode_result(result)


def _as_block(value: object) -> object:
    return value if isinstance(value, Image | Document) else {"type": "text", "text": _as_text(value)}


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    from pydantic_core import to_json

    return to_json(to_plain(value)).decode()


def failure_message(error: BaseException) -> str:
    """The bare message of what a function raised."""
    try:
        return str(error) or type(error).__name__
    except Exception:  # its own `__str__` raises
        return type(error).__name__
