"""The client's slash commands. Any other text goes to the session."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from .. import MidrunError, OptionsError
from .keymap import ACTIONS

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from .. import Pending, Session
    from ..types import Cleared, ThinkingLevel
    from .approvals import Approvals
    from .keymap import Keymap
    from .transcript import Transcript


class Client(Protocol):
    """What the commands need of the client."""

    session: Session
    keymap: Keymap
    transcript: Transcript
    approvals: Approvals

    def start(self, work: Pending[Any]) -> None: ...
    def watch(self, work: Awaitable[object]) -> None: ...
    def revise(self, steps_back: str) -> None: ...
    def hand_back(self, cleared: Cleared) -> None: ...
    def stop_detached(self) -> None: ...
    def exit(self) -> None: ...


class Command(NamedTuple):
    run: Callable[[Client, str], None]
    meaning: str
    argument: str = ""


def find(text: str) -> tuple[Command, str] | None:
    """The command that the text calls, and its argument. Text that only starts like a command is a message."""
    word, *rest = text.split(maxsplit=1)
    command = COMMANDS.get(word[1:]) if text.startswith("/") else None
    return (command, "".join(rest).strip()) if command and (command.argument or not rest) else None


def matching(text: str) -> list[str]:
    """The commands that the text could become."""
    return [name for name in COMMANDS if text and f"/{name}".startswith(text)]


def read_model(written: str) -> Any:
    """A model as `MIDRUN_MODEL` holds it: a name, or JSON."""
    try:
        return json.loads(written) if written.lstrip().startswith("{") else written
    except (ValueError, RecursionError) as error:
        raise OptionsError(f"the model is not valid JSON: {error}", "invalid_options") from error


def _help(client: Client, _: str) -> None:
    client.transcript.table((f"/{name} {entry.argument}", entry.meaning) for name, entry in COMMANDS.items())
    client.transcript.say(
        "You can type while the agent works. A steer enters the conversation before the model's next reply; "
        'one sent "now" does not wait for the tools; a follow-up waits until the work is done. '
        "/hotkeys lists their keys."
    )


def _hotkeys(client: Client, _: str) -> None:
    bound = [(action, keys) for action, keys in client.keymap.keys.items() if keys]
    client.transcript.table((", ".join(map(str, keys)), f"{ACTIONS[action][1]} ({action})") for action, keys in bound)


def _model(client: Client, name: str) -> None:
    model = client.session.set_model(read_model(name)) if name else client.session.state["model"]
    client.transcript.say(f"The model is {model['provider']}/{model['id']}")


def _thinking(client: Client, level: str) -> None:
    if level:
        client.session.set_thinking_level(cast("ThinkingLevel", level))
    client.transcript.say(f"The thinking level is {client.session.state['thinkingLevel']}")


def _new(client: Client, _: str) -> None:
    async def begin() -> None:
        client.hand_back(await started)
        file = client.session.state.get("sessionFile")
        client.transcript.say(f"A new conversation, in {file}" if file else "A new conversation", mark="≡ ")

    started = client.session.new_session()
    client.watch(begin())


def _approve(client: Client, _: str) -> None:
    client.watch(client.approvals.answer("approval", approve=True))


def _deny(client: Client, reason: str) -> None:
    client.watch(client.approvals.answer("approval", approve=False, reason=reason or None))


def _answer(client: Client, text: str) -> None:
    if not text:
        raise MidrunError("write the answer after /answer", "invalid_input")
    client.watch(client.approvals.answer("result", result=text))


COMMANDS = {
    "help": Command(_help, "List the commands"),
    "hotkeys": Command(_hotkeys, "List the keys in force"),
    "continue": Command(
        lambda client, _: client.start(client.session.resume()), "Go on after a stop or a failure, or send the queue"
    ),
    "approve": Command(_approve, "Let the first call that waits for approval run"),
    "deny": Command(_deny, "Refuse it, and tell the model why", "[reason]"),
    "answer": Command(_answer, "Give the first external call that waits its result", "text"),
    "stop": Command(lambda client, _: client.stop_detached(), "Stop the newest call in the background"),
    "edit": Command(
        lambda client, steps: client.revise(steps or "1"), "Edit your last message, or an earlier one", "[steps back]"
    ),
    "compact": Command(
        lambda client, focus: client.start(client.session.compact(focus or None)),
        "Replace the older messages with a summary",
        "[instructions]",
    ),
    "model": Command(_model, "Show the model, or change it from the next request on", "[provider/id]"),
    "thinking": Command(_thinking, "Show the thinking level, or set it: off, low, medium, high…", "[level]"),
    "new": Command(_new, "Begin an empty conversation"),
    "quit": Command(lambda client, _: client.exit(), "Exit"),
}
