import asyncio
import contextvars
import json
import logging

import midrun
import pytest
from helpers import HANG, PATIENCE, call, fails, next_event, run_program, scripted
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import SpanKind, StatusCode

SECRET = "hunter2"
QUICKLY = {"base_delay_ms": 1}


class Telemetry:
    def __init__(self):
        self.exporter, self.reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.providers = {"tracer_provider": provider, "meter_provider": MeterProvider([self.reader])}
        self.span = provider.get_tracer("app").start_as_current_span

    def spans(self, prefix=""):
        found = [span for span in self.exporter.get_finished_spans() if span.name.startswith(prefix)]
        return sorted(found, key=lambda span: span.start_time)

    def paths(self):
        """Each span with its ancestors, in the order in which they began."""
        by_id = {span.context.span_id: span for span in self.spans()}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return [path(span) for span in self.spans()]

    def points(self):
        (scope,) = self.reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {metric.name: metric.data.data_points for metric in scope.metrics}

    def everything(self):
        return "".join(span.to_json() for span in self.spans()) + self.reader.get_metrics_data().to_json()


@pytest.fixture
def otel(monkeypatch):
    monkeypatch.delenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", raising=False)
    telemetry = Telemetry()
    midrun.otel.instrument(**telemetry.providers)
    yield telemetry
    midrun.otel.uninstrument()


def echo(text: str) -> str:
    return text


@pytest.mark.parametrize("is_async", [False, True])
async def test_spans_nest_under_the_caller_and_a_tools_own_under_its_call(otel, is_async):
    def query():
        with otel.span("select"):
            return "rows"

    async def query_async():
        return query()

    session = scripted(call("query"), "done", tools=[midrun.tool(query_async if is_async else query, name="query")])
    with otel.span("request"):
        await session.prompt("go")
    assert otel.paths() == [
        "request",
        "request > invoke_agent",
        "request > invoke_agent > chat scripted",
        "request > invoke_agent > execute_tool query",
        "request > invoke_agent > execute_tool query > select",
        "request > invoke_agent > chat scripted",
    ]


def test_attributes_and_metrics_follow_the_conventions(otel):
    usage = {"input": 10, "output": 5, "cache_read": 100, "cache_write": 20}
    session = scripted({**call("echo", text="a"), "usage": usage}, {"text": "done", "usage": usage}, tools=[echo])
    session.prompt_sync("go")
    agent, chat, tool, last = otel.spans()
    assert [span.kind for span in (agent, chat, tool)] == [SpanKind.INTERNAL, SpanKind.CLIENT, SpanKind.INTERNAL]
    assert dict(chat.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "scripted",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.stream": True,
        "gen_ai.conversation.id": session.state["sessionId"],
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.usage.input_tokens": 130,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_write.input_tokens": 20,
    }
    assert (tool.attributes["gen_ai.tool.name"], tool.attributes["gen_ai.tool.call.id"]) == ("echo", "call_1")
    assert agent.attributes["gen_ai.usage.input_tokens"] == 260
    assert agent.start_time <= chat.start_time <= chat.end_time <= tool.start_time <= last.end_time <= agent.end_time
    points = otel.points()
    tokens = {point.attributes["gen_ai.token.type"]: point.sum for point in points.pop("gen_ai.client.token.usage")}
    assert tokens == {"input": 260, "output": 10}
    assert {name: point.count for name, (point,) in points.items()} == {
        "gen_ai.client.operation.duration": 2,
        "gen_ai.client.operation.time_to_first_chunk": 2,
        "gen_ai.execute_tool.duration": 1,
        "gen_ai.invoke_agent.duration": 1,
    }


async def test_each_failure_has_its_type(otel):
    def explode():
        raise ValueError(SECRET)

    replies = [{"status": 429}, call("explode"), call("made_up"), {"status": 401, "error": SECRET}]
    with fails("authentication"):
        await scripted(*replies, tools=[explode], retry=QUICKLY).prompt("go")
    failed = [span for span in otel.spans() if span.status.status_code == StatusCode.ERROR]
    assert [(span.name, span.attributes["error.type"]) for span in failed] == [
        ("invoke_agent", "authentication"),
        ("chat scripted", "rate_limited"),
        ("execute_tool explode", "tool_error"),
        ("execute_tool made_up", "not_run"),
        ("chat scripted", "authentication"),
    ]
    assert [event.name for event in failed[0].events] == ["midrun.retry"]
    assert SECRET not in otel.everything() and "made_up" not in otel.reader.get_metrics_data().to_json()


async def steered():
    def echo(text: str) -> str:
        session.steer(f"steer {SECRET}")
        return f"result {SECRET}"

    session = scripted(call("echo", text=SECRET), f"reply {SECRET}", tools=[echo], system_prompt=f"system {SECRET}")
    await session.prompt(f"prompt {SECRET}")


async def test_a_steer_is_an_event_and_no_content_is_recorded(otel):
    await steered()
    (event,) = otel.spans("invoke_agent")[0].events
    assert (event.name, list(event.attributes)) == ("midrun.steer", ["midrun.message.id"])
    assert SECRET not in otel.everything()


@pytest.mark.parametrize("by_variable", [False, True])
async def test_content_is_recorded_when_asked_for(otel, monkeypatch, by_variable):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY" if by_variable else "")
    midrun.otel.instrument(**otel.providers, capture_content=None if by_variable else True)
    await steered()
    agent, _, tool, chat = otel.spans()
    assert agent.events[0].attributes["midrun.message.text"] == f"steer {SECRET}"
    assert json.loads(tool.attributes["gen_ai.tool.call.arguments"]) == {"text": SECRET}
    assert tool.attributes["gen_ai.tool.call.result"] == f"result {SECRET}"
    sent = json.loads(chat.attributes["gen_ai.input.messages"])
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "user"]
    assert json.loads(chat.attributes["gen_ai.output.messages"]) == [
        {"role": "assistant", "parts": [{"type": "text", "content": f"reply {SECRET}"}], "finish_reason": "stop"}
    ]


async def test_a_queued_prompt_is_traced_under_its_own_caller(otel):
    released = asyncio.Event()

    async def wait():
        await released.wait()

    session = scripted(call("wait"), "one", "two", tools=[wait])
    with otel.span("first"):
        first = session.prompt("a")
    with otel.span("second"):
        second = session.prompt("b", streaming_behavior="follow_up")
    released.set()
    assert [(await run).text for run in (first, second)] == ["one", "two"]
    chats = [path for path in otel.paths() if "chat" in path]
    assert chats == ["first > invoke_agent > chat scripted"] * 2 + ["second > invoke_agent > chat scripted"]


@pytest.mark.parametrize("background", [False, True])
async def test_a_child_nests_under_the_call_that_spawned_it(otel, background):
    supervisor = midrun.Supervisor(agents={"worker": {"model": midrun.ScriptedModel(["found"])}})
    delegation = call("Agent", subagent_type="worker", prompt="look", run_in_background=background)
    async with supervisor, scripted(delegation, "ok", "ok", supervisor=supervisor) as session:
        await session.prompt("go")
        await supervisor.agent(supervisor.records[0].id).result()
    assert "invoke_agent > execute_tool Agent > invoke_agent worker > chat scripted" in otel.paths()
    assert otel.spans("invoke_agent worker")[0].attributes["gen_ai.agent.name"] == "worker"


async def test_a_model_function_runs_within_its_request(otel):
    async def model(request):
        with otel.span("http"):
            yield "hello"

    await midrun.Session(model=model).prompt("go")
    assert otel.spans("http")[0].parent.span_id == otel.spans("chat")[0].context.span_id


async def test_a_close_in_mid_reply_ends_every_span(otel):
    session = scripted(HANG)
    began, run = next_event(session, "message_update"), session.prompt("go")
    await began
    await session.close()
    await run
    agent, chat = otel.spans()
    assert agent.attributes["midrun.stop_reason"] == "aborted"
    assert chat.attributes["gen_ai.response.finish_reasons"] == ("aborted",)
    assert StatusCode.ERROR not in (agent.status.status_code, chat.status.status_code)


async def test_in_a_store_only_the_trace_reaches_a_tool(otel, tmp_path):
    tenant, seen = contextvars.ContextVar("tenant", default=None), []

    def query():
        with otel.span("select"):
            seen.append(tenant.get())

    options = {"model": midrun.ScriptedModel([call("query"), "done"]), "tools": [query]}
    async with midrun.SessionStore(tmp_path, session=options) as store:
        tenant.set("acme")
        with otel.span("request"):
            await store.get("chat").prompt("go")
    assert "request > invoke_agent > execute_tool query > select" in otel.paths()
    assert seen == [None]


async def test_a_second_instrument_doubles_nothing_and_uninstrument_ends_it(otel):
    session = scripted("one", "two")
    midrun.otel.instrument(**otel.providers)
    await session.prompt("a")
    midrun.otel.uninstrument()
    await session.prompt("b")
    assert otel.paths() == ["invoke_agent", "invoke_agent > chat scripted"]


def test_nothing_is_loaded_or_logged_unless_asked_for():
    program = """
        model = midrun.ScriptedModel([{"status": 503}, "ok"])
        midrun.Session(model=model, retry={"base_delay_ms": 1}).prompt_sync("go")
        print([name for name in sys.modules if "opentelemetry" in name])
    """
    assert run_program(program) == "[]\n"


async def test_the_log_explains_a_retry_and_quotes_nothing(caplog):
    replies = [{"status": 429, "error": SECRET}, call("echo", text=SECRET), SECRET]
    session = scripted(*replies, tools=[echo], retry=QUICKLY, system_prompt=SECRET)
    with caplog.at_level(logging.DEBUG, "midrun"):
        await session.prompt(SECRET)
    failure, retry = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert "error=rate_limited" in failure and "attempt=1" in retry
    assert all(session.state["sessionId"] in line for line in caplog.messages)
    assert caplog.messages[-1].startswith("the work settled") and SECRET not in caplog.text


async def test_the_log_follows_the_loggers_level(caplog):
    session = scripted("one", "two")
    with caplog.at_level(logging.INFO, "midrun"):
        await session.prompt("a")
    await session.prompt("b")
    assert [line.split(" session=")[0] for line in caplog.messages] == ["a run began", "the work settled"]


async def test_a_stuck_run_is_explained_on_the_programs_own_thread(caplog):
    seen = asyncio.Event()

    class Watcher(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("the reply began"):
                loop.call_soon_threadsafe(seen.set)

    loop, watcher, logger = asyncio.get_running_loop(), Watcher(), logging.getLogger("midrun")
    logger.addHandler(watcher)
    try:
        with caplog.at_level(logging.DEBUG, "midrun"):
            async with scripted(HANG) as session:
                session.submit("go")
                await asyncio.wait_for(seen.wait(), PATIENCE)
    finally:
        logger.removeHandler(watcher)
    assert {record.threadName for record in caplog.records} <= {"MainThread", "midrun-callbacks"}
