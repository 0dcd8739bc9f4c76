const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { test } = require("node:test");
const { context, SpanKind, SpanStatusCode } = require("@opentelemetry/api");
const { AsyncLocalStorageContextManager } = require("@opentelemetry/context-async-hooks");
const sdkMetrics = require("@opentelemetry/sdk-metrics");
const { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-base");
const { ScriptedModel, SessionStore, Supervisor } = require("midrun");
const { instrument, uninstrument } = require("midrun/otel");
const { call, gate, scripted, startNode, tempDir } = require("./support.js");

context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const SECRET = "hunter2";

function instrumented(t, options) {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const metrics = new sdkMetrics.InMemoryMetricExporter(sdkMetrics.AggregationTemporality.CUMULATIVE);
  const reader = new sdkMetrics.PeriodicExportingMetricReader({ exporter: metrics });
  const meterProvider = new sdkMetrics.MeterProvider({ readers: [reader] });
  instrument({ tracerProvider, meterProvider, captureContent: false, ...options });
  t.after(() => uninstrument() ?? meterProvider.shutdown());
  const spans = () => exporter.getFinishedSpans();
  const byId = (id) => spans().find((span) => span.spanContext().spanId === id);
  const path = ({ name, parentSpanContext: parent }) => (parent ? `${path(byId(parent.spanId))} > ${name}` : name);
  return {
    spans,
    named: (name) => spans().findLast((span) => span.name === name),
    /** Each span with its ancestors, in the order in which they ended. */
    paths: () => spans().map(path),
    within: (name, body) =>
      tracerProvider.getTracer("app").startActiveSpan(name, async (span) => {
        const value = await body();
        span.end();
        return value;
      }),
    async points() {
      await reader.forceFlush();
      const all = metrics.getMetrics().at(-1).scopeMetrics[0].metrics;
      return Object.fromEntries(all.map(({ descriptor, dataPoints }) => [descriptor.name, dataPoints]));
    },
  };
}

test("spans nest under the caller's, and a tool's own under its call", async (t) => {
  const { paths, within } = instrumented(t);
  const query = { name: "query", execute: () => within("select", () => "rows") };
  const { session } = scripted(t, [call("query"), "done"], { tools: [query] });
  await within("request", () => session.prompt("go"));
  assert.deepEqual(paths(), [
    "request > invoke_agent > chat scripted",
    "request > invoke_agent > execute_tool query > select",
    "request > invoke_agent > execute_tool query",
    "request > invoke_agent > chat scripted",
    "request > invoke_agent",
    "request",
  ]);
});

test("a request's span and metrics count cached tokens as input", async (t) => {
  const { named, points } = instrumented(t);
  await scripted(t, [{ text: "done", usage: { input: 10, output: 5, cacheRead: 100 } }]).session.prompt("go");
  const { kind, attributes, startTime } = named("chat scripted");
  assert.deepEqual([kind, attributes["gen_ai.usage.input_tokens"]], [SpanKind.CLIENT, 110]);
  assert.deepEqual(attributes["gen_ai.response.finish_reasons"], ["stop"]);
  assert.ok(Math.abs(startTime[0] - Date.now() / 1000) < 3600);
  const { "gen_ai.client.token.usage": tokens, "gen_ai.invoke_agent.duration": durations } = await points();
  const sums = tokens.map(({ attributes, value }) => [attributes["gen_ai.token.type"], value.sum]);
  assert.deepEqual(Object.fromEntries(sums), { input: 110, output: 5 });
  assert.equal(durations[0].value.count, 1);
});

test("a failure marks its spans", async (t) => {
  const { spans } = instrumented(t);
  await assert.rejects(scripted(t, [{ status: 401 }]).session.prompt("go"));
  const marks = spans().map(({ status, attributes }) => [status.code, attributes["error.type"]]);
  assert.deepEqual(marks, Array(2).fill([SpanStatusCode.ERROR, "authentication"]));
});

for (const captureContent of [false, true]) {
  test(`a steer is an event, with content ${captureContent ? "when asked" : "left out"}`, async (t) => {
    const { named, spans } = instrumented(t, { captureContent });
    const echo = { name: "echo", execute: ({ text }) => session.steer(text) && text };
    const { session } = scripted(t, [call("echo", { text: SECRET }), SECRET], { tools: [echo] });
    await session.prompt(SECRET);
    assert.deepEqual(
      named("invoke_agent").events.map(({ name }) => name),
      ["midrun.steer"],
    );
    const quoted = spans().map(({ attributes, events }) => JSON.stringify([attributes, events]).includes(SECRET));
    assert.deepEqual(quoted, Array(4).fill(captureContent));
  });
}

test("a queued prompt is traced under its own caller", async (t) => {
  const [{ paths, within }, { tool, started, release }] = [instrumented(t), gate()];
  const { session } = scripted(t, [call("wait"), "one", "two"], { tools: [tool] });
  const first = within("first", () => session.prompt("a"));
  await started;
  const second = within("second", () => session.prompt("b", { streamingBehavior: "followUp" }));
  release();
  await Promise.all([first, second]);
  const callers = paths().flatMap((path) => (path.endsWith("chat scripted") ? path.split(" > ")[0] : []));
  assert.deepEqual(callers, ["first", "first", "second"]);
});

test("a child nests under the call that spawned it", async (t) => {
  const { paths } = instrumented(t);
  const supervisor = new Supervisor({ agents: { worker: { model: new ScriptedModel(["found"]) } } });
  t.after(() => supervisor.close());
  const replies = [call("Agent", { subagent_type: "worker", prompt: "look", run_in_background: false }), "ok"];
  await scripted(t, replies, { supervisor }).session.prompt("go");
  assert.ok(paths().includes("invoke_agent > execute_tool Agent > invoke_agent worker > chat scripted"));
});

test("in a store only the trace reaches a tool", async (t) => {
  const [{ paths, within }, tenant, seen] = [instrumented(t), new AsyncLocalStorage(), []];
  const query = { name: "query", execute: () => within("select", () => seen.push(tenant.getStore())) };
  const session = { model: new ScriptedModel([call("query"), "done"]), tools: [query] };
  const store = new SessionStore(tempDir(t), { session });
  await tenant.run("acme", () => within("request", () => store.get("chat").prompt("go")));
  await store.close();
  assert.ok(paths().includes("request > invoke_agent > execute_tool query > select"), paths().join("\n"));
  assert.deepEqual(seen, [undefined]);
});

test("a mistaken option is refused, and uninstrument ends it", async (t) => {
  const { spans } = instrumented(t);
  assert.throws(() => instrument({ content: true }), /no option content/);
  assert.throws(() => instrument({ captureContent: "false" }), /true or false/);
  assert.equal((await import("midrun/otel")).instrument, instrument);
  uninstrument();
  await scripted(t, ["ok"]).session.prompt("go");
  assert.deepEqual(spans(), []);
});

const RETRIED = `
  const { ScriptedModel, Session } = require("midrun");
  const model = new ScriptedModel([{ status: 429, error: "${SECRET}" }, "${SECRET}"]);
  new Session({ model, retry: { baseDelayMs: 1 } }).prompt("${SECRET}").then(() => {
    console.log(Object.keys(require.cache).filter((file) => file.includes("opentelemetry")));
  });`;

test("nothing is loaded or logged unless asked for", async () => {
  assert.deepEqual(await startNode(["-e", RETRIED], { NODE_DEBUG: "" }).ended, {
    status: 0,
    stdout: "[]\n",
    stderr: "",
  });
});

test("NODE_DEBUG=midrun explains a retry, and quotes nothing", async () => {
  const { stderr } = await startNode(["-e", RETRIED], { NODE_DEBUG: "midrun" }).ended;
  assert.match(stderr, /^MIDRUN \d+: \S+ WARN a request to the model failed session=.* error=rate_limited/m);
  assert.match(stderr, /will retry the request .*attempt=1/);
  assert.doesNotMatch(stderr, RegExp(SECRET));
});
