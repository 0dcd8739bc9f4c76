import asyncio
import dataclasses
import datetime
import enum
import functools
import json
import threading
from typing import Annotated, Literal

import midrun
import pydantic
import pytest
from helpers import PATIENCE, call, fails, next_event, run_program, scripted, text_of, texts
from midrun._signatures import signature_of


class Color(enum.Enum):
    RED = "red"


class Person(pydantic.BaseModel, strict=True):
    name: str
    born: datetime.date


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


def use(function, name=None, /, **arguments):
    """Gives the tool as the model saw it, and the result of one call."""
    model = midrun.ScriptedModel([call(name or function.__name__, **arguments), "done"])
    with midrun.Session(model=model, tools=[function]) as session:
        return session.prompt_sync("go").messages[2], model.requests[0]["tools"][0]


def returning(value):
    return use(midrun.tool(lambda: value, name="give"), "give")[0]


def test_scalars_give_the_same_schema_and_values_with_and_without_pydantic():
    def plain(a: int, /, b: float, c: str = "x", *, d: bool = False):
        return repr((a, b, c, d))

    def rich(a: Annotated[int, "anything"], /, b: float, c: str = "x", *, d: bool = False):
        return repr((a, b, c, d))

    (plain_result, plain_spec), (rich_result, rich_spec) = use(plain, a=2.0, b=3), use(rich, a=2.0, b=3)
    assert text_of(plain_result) == text_of(rich_result) == "(2, 3.0, 'x', False)"
    assert plain_spec["parameters"] == rich_spec["parameters"]
    assert plain_spec["parameters"]["required"] == ["a", "b"]


def test_a_default_need_not_be_json():
    def plain(limit: float = float("inf")):
        return str(limit)

    def rich(limit: float | None = float("inf"), marker=threading.Lock):
        return str(limit)

    assert text_of(use(plain)[0]) == text_of(use(rich)[0]) == "inf"


def test_a_scalar_tool_imports_no_pydantic():
    program = """
        def add(a: int, b: int) -> int:
            return a + b
        model = midrun.ScriptedModel([{"tool_calls": [{"name": "add", "arguments": {"a": 1, "b": 2}}]}, "ok"])
        print(midrun.Session(model=model, tools=[add]).prompt_sync("go").messages[2]["content"][0]["text"])
        print([name for name in sys.modules if name.startswith(("pydantic", "midrun.types"))])
    """
    assert run_program(program) == "3\n[]\n"


def test_rich_arguments_are_converted():
    def rich(
        who: Person,
        points: "list[Point]",
        color: Color,
        schema: Literal["a", "b"] = "a",
        count: Annotated[int, pydantic.Field(ge=1, description="How many")] = 1,
        tags: list[str] = pydantic.Field(default_factory=list),  # noqa: B008
        _note: str | None = None,
    ) -> "OnlyForTheTypeChecker":  # noqa: F821
        got.extend([who, points, color, schema, count, tags, _note])

    got = []
    result, spec = use(rich, who={"name": "A", "born": "2000-01-02"}, points=[{"x": 1}], color="red")
    assert not result["isError"]
    assert got == [Person(name="A", born=datetime.date(2000, 1, 2)), [Point(1)], Color.RED, "a", 1, [], None]
    count = {"type": "integer", "minimum": 1, "default": 1, "description": "How many"}
    assert spec["parameters"]["properties"]["count"] == count
    assert spec["parameters"]["required"] == ["who", "points", "color"]


def test_arguments_that_do_not_fit_go_back_to_the_model():
    def greet(who: Person):
        raise AssertionError

    result, _ = use(greet, who={"name": "A", "born": "yesterday"})
    assert result["isError"] and "born" in text_of(result)


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city: Where to look.",
        "Parameters\n----------\ncity : str\n    Where to look.",
        ":param city: Where to look.",
    ],
)
def test_docstrings_describe_the_arguments(section):
    def weather(city: str):
        pass

    weather.__doc__ = f"Get the weather.\n\nIt is never wrong.\n\n{section}\n"
    _, spec = use(weather, city="Oslo")
    assert spec["description"] == "Get the weather.\n\nIt is never wrong."
    assert spec["parameters"]["properties"]["city"]["description"] == "Where to look."


@pytest.mark.parametrize(
    ("section", "rest"),
    [
        ("Args:\n    city (str): Where\n        to look.\n", "Returns:\n    Degrees.\n\nWarning:\n    It is slow."),
        ("Args:\n    city: Where\n        to look.\n", "Note: ask first."),
        ("Parameters\n----------\ncity : str\n    Where\n    to look.\n", "Warnings\n--------\nIt is slow."),
        (":param str city: Where\n    to look.", ":returns: Degrees."),
    ],
)
def test_a_docstring_loses_only_what_moves_to_the_parameters(section, rest):
    def weather(city: str):
        pass

    weather.__doc__ = f"Get the weather.\n\n{section}\n{rest}"
    _, spec = use(weather, city="Oslo")
    assert spec["description"] == f"Get the weather.\n\n{rest}"
    assert spec["parameters"]["properties"]["city"]["description"] == "Where\nto look."


def test_an_entry_with_nowhere_to_go_stays_in_the_description():
    def weather(city: Annotated[str, pydantic.Field(description="A name.")], context: midrun.ToolContext):
        """Get the weather.

        Args:
            city: In English.
            context: Not for the model.
        """

    assert use(weather, city="Oslo")[1]["description"] == "Get the weather.\n\nArgs:\n    city: In English."
    assert "In English." in use(midrun.tool(weather, parameters={}), "weather")[1]["description"]


def test_a_wrapper_keeps_a_tools_settings_and_an_unknown_setting_is_refused():
    @midrun.tool(name="read", description="Read a table.")
    def query(user: str, table: str):
        return f"{user} reads {table}"

    result, spec = use(functools.partial(query, "guest"), "read", table="t")
    assert (text_of(result), spec["description"]) == ("guest reads t", "Read a table.")
    assert use(midrun.tool(query, name="other"), "other", user="a", table="t")[1]["description"] == "Read a table."
    with pytest.raises(TypeError, match=r"'requires_approval'.*needs_approval"):
        midrun.tool(query, requires_approval=True)
    for setting in [{"on_steer": "ignore"}, {"needs_approval": 1}, {"needs_approval": lambda tabel, user: True}]:
        with fails("invalid_options", f"'read'.*{next(iter(setting))}"):
            scripted(tools=[midrun.tool(query, **setting)])


def test_the_model_cannot_replace_what_a_partial_has_fixed():
    def query(user: str, **filters: str):
        return user

    as_guest = functools.partial(query, user="guest")
    for tool in [as_guest, midrun.tool(as_guest, parameters={})]:
        assert text_of(use(tool, "query", table="t")[0]) == "guest"
        assert text_of(use(tool, "query", user="root")[0]) == "user: there is no such parameter"


def test_closures_share_a_schema_only_if_they_declare_the_same():
    def make(tenant, kind, default):
        def look(key: kind = default):
            return f"{tenant} {key!r}"

        return look

    cases = [("a", int, 1), ("b", int, 1), ("c", int, 2), ("d", bool, True), ("e", str | None, None)]
    assert [text_of(use(make(*case))[0]) for case in cases] == ["a 1", "b 1", "c 2", "d True", "e None"]
    assert signature_of(make("a", int, 1), has_schema=False) is signature_of(make("b", int, 1), has_schema=False)


@pytest.mark.parametrize("wraps", [False, True])
def test_a_factory_of_many_tools_has_each_read_once(wraps):
    def make(tenant, table):
        def look(color: Color):
            return f"{tenant} {table} {color.value}"

        look.__name__, look.__doc__ = f"look_{table}", f"Reads {table}."
        return functools.wraps(look)(lambda **arguments: look(**arguments)) if wraps else look

    first, second = ([signature_of(make(tenant, table), has_schema=False) for table in "xy"] for tenant in "ab")
    assert first == second
    result, spec = use(make("c", "x"), color="red")
    assert (text_of(result), spec["name"], spec["description"]) == ("c x red", "look_x", "Reads x.")


def copy_plain():
    yield from ["one", "two", "copied"]


async def copy_async():
    for step in copy_plain():
        yield step


def copy_and_return():
    yield from copy_plain()
    return "returned"


@pytest.mark.parametrize(
    ("function", "result"), [(copy_plain, "copied"), (copy_async, "copied"), (copy_and_return, "returned")]
)
async def test_a_generator_yields_progress_and_then_its_result(function, result):
    events, session = [], scripted(call(function.__name__), "done", tools=[function])
    session.subscribe(events.append)
    assert texts((await session.prompt("go")).messages, "toolResult") == [result]
    assert [text_of(each["partialResult"]) for each in events if "partialResult" in each] == ["one", "two", "copied"]


def test_a_generator_that_raises_fails_and_one_that_is_returned_is_data():
    def weigh():
        yield "12 kg"
        raise ValueError("unplugged")

    assert (use(weigh)[0]["isError"], text_of(use(weigh)[0])) == (True, "unplugged")
    assert text_of(returning(number for number in (1, 2))) == "[1,2]"


@pytest.mark.parametrize("answers", [False, True])
async def test_a_cancelled_generators_progress_is_not_its_result(answers):
    async def copy():
        yield "half"
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            if not answers:
                raise
            yield "rolled back"

    session = scripted(call("copy"), tools=[copy], abort_grace_ms=60_000)
    progress, run = next_event(session, "tool_execution_update"), session.prompt("go")
    await progress
    session.abort()
    [result] = texts((await run).messages, "toolResult")
    assert result.startswith("rolled back" if answers else "Aborted")


def test_methods_partials_wrappers_and_callable_objects():
    class Counter:
        def __init__(self, start):
            self.start = start

        async def plus(self, step: int):
            return self.start + step

        @midrun.tool(name="less")
        def minus(self, step: int):
            return self.start - step

        async def __call__(self, step: int):
            """Multiply."""
            return self.start * step

    def query(table: str, user: str):
        return f"{user} reads {table}"

    @functools.wraps(Counter(1).plus)
    def wrapped(**arguments):
        return Counter(100).plus(**arguments)

    assert [text_of(use(Counter(start).plus, step=1)[0]) for start in (1, 5)] == ["2", "6"]
    assert text_of(use(Counter(5).minus, "less", step=1)[0]) == "4" == str(Counter(5).minus(1))
    assert text_of(use(wrapped, step=1)[0]) == "101"
    result, spec = use(Counter(5), "Counter", step=2)
    assert (text_of(result), spec["description"]) == ("10", "Multiply.")
    as_guest = functools.partial(query, user="guest")
    assert text_of(use(as_guest, "query", table="t")[0]) == "guest reads t"
    assert use(as_guest, "query", table="t", user="root")[0]["isError"]


def test_an_explicit_schema_passes_unchanged():
    schema = {"type": "object", "properties": {"snake_name": {"type": "string"}}}
    echo = midrun.Tool(lambda **arguments: arguments, name="echo", description="Echo.", parameters=schema)
    result, spec = use(echo, "echo", snake_name="x")
    assert spec == {"name": "echo", "description": "Echo.", "parameters": schema}
    assert json.loads(text_of(result)) == {"snake_name": "x"}


def test_a_schema_never_reads_a_file(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    schema = {"type": "object", "properties": {"a": {"$ref": (tmp_path / "schema.json").as_uri()}}}
    with fails("invalid_options"):
        scripted(tools=[midrun.Tool(print, parameters=schema)])


def test_bad_tools_are_named():
    def opaque(lock: threading.Thread):
        pass

    for tools, cause in [([opaque], "opaque"), ([lambda: 1], "<lambda>"), (["add"], "not str"), (opaque, "a list")]:
        with fails("invalid_options", cause):
            scripted(tools=tools)


def test_results_may_be_data_or_images():
    person = Person(name="A", born=datetime.date(2000, 1, 2))
    data = [{"name": "A", "born": "2000-01-02"}, {"x": 1, "y": 0}, "red"]
    assert json.loads(text_of(returning([person, Point(1), Color.RED]))) == data
    assert text_of(returning({person.born: float("nan")})) == '{"2000-01-02":NaN}'
    image, block = midrun.Image(b"abc", "image/png"), {"type": "image", "data": "YWJj", "mimeType": "image/png"}
    assert returning(image)["content"] == [block]
    assert returning(["a plot", image])["content"] == [{"type": "text", "text": "a plot"}, block]
    assert returning(object())["isError"]


def test_sets_and_floats_that_json_lacks_stay_what_they_are():
    class Reading(pydantic.BaseModel):
        value: float
        extra: dict
        tags: set[str]

    reading = Reading(value=float("inf"), extra={"drift": float("nan"), "note": None}, tags={"a"})
    assert text_of(returning([reading])) == '[{"value":Infinity,"extra":{"drift":NaN,"note":null},"tags":["a"]}]'


def test_a_result_may_be_a_document(tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"abc")
    block = {"type": "document", "data": "YWJj", "mimeType": "application/pdf", "name": "report.pdf"}
    assert returning(["here", midrun.Document.from_file(tmp_path / "report.pdf")])["content"][1] == block


@pytest.mark.parametrize(
    ("error", "text"), [(ValueError("no row"), "no row"), (KeyError(), "KeyError"), (SystemExit(2), "2")]
)
def test_a_raise_is_an_error_result_with_its_bare_message(error, text):
    def broken():
        raise error

    result, _ = use(broken)
    assert (result["isError"], text_of(result)) == (True, text)


async def test_plain_tools_run_side_by_side_unless_one_is_sequential():
    barrier, order = threading.Barrier(40), []

    def meet():
        barrier.wait(PATIENCE)
        return "met"

    @midrun.tool(sequential=True)
    async def step(name: str):
        order.append(name)
        await asyncio.sleep(0.01)
        order.append(name)

    steps = {"tool_calls": [{"name": "step", "arguments": {"name": name}} for name in "ab"]}
    session = scripted({"tool_calls": [{"name": "meet"}] * 40}, steps, "done", tools=[meet])
    session.add_tool(step)
    assert texts((await session.prompt("go")).messages, "toolResult")[:40] == ["met"] * 40
    assert order == list("aabb")


async def test_a_plain_tool_reports_progress_and_sees_the_abort():
    def slow(context: midrun.ToolContext):
        context.update(f"working on {context.tool_call_id}")
        seen.append((context.wait_cancelled(PATIENCE), context.cancelled))
        return "stopped halfway"

    seen, session = [], scripted(call("slow"), tools=[slow], abort_grace_ms=60_000)
    progress = next_event(session, "tool_execution_update")
    run = session.prompt("go")
    assert text_of((await progress)["partialResult"]) == "working on call_1"
    assert session.steer("kept") == "queued"
    await session.abort("keep")
    assert seen == [(True, True)]
    assert texts((await run).messages, "toolResult") == ["stopped halfway"]


async def test_closing_cancels_an_async_tool():
    async def stuck():
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    started, ended = asyncio.Event(), asyncio.Event()
    async with scripted(call("stuck"), tools=[stuck]) as session:
        run = session.prompt("go")
        await started.wait()
    await ended.wait()
    assert (await run).stop_reason == "aborted"


async def test_structured_output_goes_back_until_it_fits():
    class Even(pydantic.BaseModel):
        number: int

        @pydantic.field_validator("number")
        @classmethod
        def check(cls, number):
            checked.append(number)
            if number % 2:
                raise ValueError("it must be even")
            return number

    checked = []
    outcome = await scripted(call("final_result", number=1), call("final_result", number=2)).prompt("go", output=Even)
    assert (type(outcome.output), outcome.output.number, checked) == (Even, 2, [1, 2])
    assert "it must be even" in texts(outcome.messages, "toolResult")[0]
    with fails("invalid_output"):
        await scripted(call("final_result", number=1)).prompt("go", output=Even, output_retries=0)


@pytest.mark.parametrize(("output", "expected"), [(list[Point], [Point(1)]), ({"type": "array"}, [{"x": 1}])])
def test_an_output_may_be_any_type_or_a_schema(output, expected):
    assert scripted(call("final_result", result=[{"x": 1}])).prompt_sync("go", output=output).output == expected
