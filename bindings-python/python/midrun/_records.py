"""Names in Python's spelling and in the wire's, and dicts that answer to both."""

import functools
import re
from typing import TYPE_CHECKING, Any


@functools.lru_cache(maxsize=1024)
def camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def snake(name: str) -> str:
    return re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name)


class Record(dict[str, Any]):
    """A dict as it crossed the wire, whose fields are also attributes in snake_case."""

    __slots__ = ()

    if not TYPE_CHECKING:  # a checker is to know only the fields that a subclass declares

        def __getattr__(self, name: str) -> Any:
            if name not in type(self).__annotations__:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            return self.get(camel(name))
