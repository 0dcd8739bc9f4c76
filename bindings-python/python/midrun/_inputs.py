"""What a person sends, on its way to the core and back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

from ._records import Record
from ._values import decode, encode_result

if TYPE_CHECKING:
    from collections.abc import Mapping

    from . import types
    from ._typing import Documents, Images, WhenBusy


def user_input(
    text: str,
    streaming_behavior: WhenBusy | None = None,
    *,
    images: Images | None = None,
    documents: Documents | None = None,
    message_id: str | None = None,
) -> types.UserInput:
    # The encoder turns an `Image` or a `Document` into its block, and the core reads either spelling of a queue.
    return {
        "message": text,
        "streamingBehavior": cast("types.StreamingBehavior | None", streaming_behavior),
        "images": cast("list[types.Image] | None", images),
        "documents": cast("list[types.Document] | None", documents),
        "messageId": message_id,
    }


def resolve_operation(
    tool_call_id: str, answer: types.CallAnswer | None, fields: types.CallAnswer
) -> types.ResolveCallOperation:
    whole: types.CallAnswer = {**(answer or {}), **fields}
    if "result" in whole:
        whole["result"] = decode(encode_result(whole["result"]))
    return {"type": "resolve_call", "toolCallId": tool_call_id, "answer": whole}


def budget_operation(budget: types.Budget | None, limits: types.Budget) -> types.SetBudgetOperation:
    """The budget is still in Python's spelling."""
    whole: types.Budget = {**(budget or {}), **limits}
    return {"type": "set_budget", "budget": whole or None}


def as_is(value: Any) -> Any:
    return value


def disposition_of(value: Mapping[str, types.Disposition]) -> types.Disposition:
    return value["disposition"]


def returned_message(message: Mapping[str, Any]) -> ReturnedMessage:
    return ReturnedMessage({"images": [], "documents": [], **message})


class ReturnedMessage(Record):
    """A user's message that has left the conversation."""

    text: str
    images: list[types.Image]
    documents: list[types.Document]


class WithdrawnText(str):
    """The text of a message that was taken back, with what was attached to it."""

    images: list[types.Image]
    documents: list[types.Document]

    @classmethod
    def from_wire(cls, message: Mapping[str, Any]) -> WithdrawnText:
        text = cls(message["text"])
        text.images, text.documents = message.get("images", []), message.get("documents", [])
        return text

    def __repr__(self) -> str:
        attached = {name: blocks for name, blocks in vars(self).items() if blocks}
        return f"<{super().__repr__()} with {attached}>" if attached else super().__repr__()
