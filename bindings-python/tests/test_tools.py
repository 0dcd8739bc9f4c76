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
        return "too late"

    seen, session = [], scripted(call("slow"), tools=[slow], abort_grace_ms=60_000)
    progress = next_event(session, "tool_execution_update")
    run = session.prompt("go")
    assert text_of((await progress)["partialResult"]) == "working on call_1"
    assert session.steer("kept") == "queued"
    await session.abort("keep")
    assert seen == [(True, True)]
    assert "too late" not in texts((await run).messages, "toolResult")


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
