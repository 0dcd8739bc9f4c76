"""Editing an earlier message. Nothing leaves the conversation until the new text is sent."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from .. import MidrunError

if TYPE_CHECKING:
    from .. import Session


@dataclass(frozen=True)
class Revision:
    message_id: str
    text: str
    later: int
    """How many messages follow it, and would leave with it."""

    @classmethod
    def of(cls, session: Session, steps_back: str) -> Revision:
        """The user's last message for 1, the one before it for 2, and so on."""
        messages = session.messages
        own = [(index, message) for index, message in enumerate(messages) if message["role"] == "user"]
        if not own:
            raise MidrunError("there is no message to edit", "invalid_input")
        if steps_back not in map(str, range(1, len(own) + 1)):
            raise MidrunError(f"/edit takes 1 for your last message, up to {len(own)} for your first", "invalid_input")
        index, message = own[-int(steps_back)]
        text = "\n".join(part["text"] for part in message["content"] if part["type"] == "text")
        return cls(message.get("id") or "", text, len(messages) - index - 1)
