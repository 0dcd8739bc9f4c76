"""What becomes of the values that pass between the model and a tool."""

import json
from typing import Annotated, Any, Literal

import midrun
import pydantic
import pytest
from helpers import call, scripted, text_of

HUGE = [2**64 + 1, -(2**63) - 1, 10**20 + 1]


class Leaf(pydantic.BaseModel):
    op: Literal["leaf"]
    value: int


class Double(pydantic.BaseModel):
    arg: "Tree"
    op: Literal["double"]


class Halve(pydantic.BaseModel):
    arg: "Tree"
    op: Literal["halve"]


Tree = Annotated[Leaf | Double | Halve, pydantic.Field(discriminator="op")]


def tree_around(value):
    tree = {"op": "leaf", "value": value}
    for _ in range(40):
        tree = {"arg": tree, "op": "halve"}
    return tree


def result_of(tool, arguments, gate=None):
    with scripted({"tool_calls": [{"name": "tool", "arguments": arguments}]}, "done") as session:
        session.add_tool(midrun.tool(tool, name="tool"))
        if gate:
            session.on("tool_call", gate)
        return session.prompt_sync("go").messages[2]


def test_the_gate_and_the_tool_get_what_was_meant():
    def plain(word: str, exact: bool, limit: int = 10, page: int = 1):
        return locals()

    def rich(word: str, exact: bool, tags: list[int], limit: int = 10, page: int = 1):
        return locals()

    given, meant = {"word": "42", "exact": "true", "limit": None}, {"word": "42", "exact": True, "limit": 10, "page": 1}
    for tool, written, read in [(plain, {}, {}), (rich, {"tags": '["1", 2]'}, {"tags": [1, 2]})]:
        seen = []
        result = result_of(tool, given | written, lambda event, seen=seen: seen.append(event["input"]))
        assert [json.loads(text_of(result))] == seen == [meant | read]


def test_a_deep_recursive_union_is_judged_as_an_argument_and_as_an_output():
    def tool(tree: Tree) -> str:
        return "fine"

    assert text_of(result_of(tool, {"tree": tree_around("1")})) == "fine"
    assert '/arg/value: value is not of type "integer"' in text_of(result_of(tool, {"tree": tree_around("many")}))
    with scripted(*(call("final_result", result=tree_around(value)) for value in ("many", "1"))) as session:
        assert session.prompt_sync("go", output=Tree).output.model_dump() == tree_around(1)


@pytest.mark.parametrize("number", HUGE)
def test_an_integer_past_64_bits_is_exact_or_an_error(number):
    def typed(order: int):
        return order

    def untyped(order: Any):
        return order

    for tool, arguments in [
        (typed, {"order": number}),
        *((tool, f'{{"order": {number}}}') for tool in (typed, untyped)),
    ]:
        assert result_of(tool, arguments)["isError"]
    assert json.loads(text_of(result_of(lambda: {"orders": [number]}, {}))) == {"orders": [number]}
    with_details = result_of(lambda: {"content": [], "details": {"order": number}}, {})
    assert with_details["isError"] and str(number) in text_of(with_details)


def test_the_largest_integers_pass_both_ways():
    def tool(low: int, high: int):
        return {"content": [], "details": [low, high]}

    assert result_of(tool, {"low": -(2**63), "high": str(2**64 - 1)})["details"] == [-(2**63), 2**64 - 1]


def test_an_mcp_servers_secret_leaves_another_tools_exception():
    def tool():
        raise RuntimeError("debug is true, and the token is planted-0123456789")

    servers = {"s": {"command": "./absent", "env": {"TOKEN": "planted-0123456789", "VERBOSE": "true"}}}
    with scripted(call("tool"), "done", tools=[tool], mcp_servers=servers) as session:
        assert text_of(session.prompt_sync("go").messages[2]) == "debug is true, and the token is [redacted]"
