const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { test } = require("node:test");
const { image, Supervisor } = require("midrun");
const { z } = require("zod");
const { call, deferred, gate, nextEvent, results, scripted, serve, textOf, userTexts } = require("./support.js");

async function resultOf(t, tool, args) {
  const { session } = scripted(t, [call("it", args), "ok"], { tools: [{ name: "it", ...tool }] });
  const [result] = results(await session.prompt("go"));
  return { ...result, text: textOf(result) };
}

test("a Standard Schema describes, validates and transforms the arguments", async (t) => {
  const parameters = z.object({
    day: z.string().transform((text) => new Date(text)),
    count: z
      .number()
      .default(2)
      .refine(async (count) => count !== 13, "unlucky"),
  });
  const execute = ({ day, count }) => `${day.getUTCFullYear()} x${count}`;
  assert.equal((await resultOf(t, { parameters, execute }, { day: "2020-05-01" })).text, "2020 x2");
  const refused = await resultOf(t, { parameters, execute }, { day: "2020-05-01", count: 13 });
  assert.deepEqual([refused.isError, refused.text], [true, "Invalid arguments: count: unlucky"]);

  const { session, model } = scripted(t, ["ok"]);
  session.addTool({ name: "it", description: "Dates", parameters, execute });
  await session.prompt("go");
  assert.deepEqual(model.requests[0].tools[0].parameters, {
    type: "object",
    properties: { day: { type: "string" }, count: { type: "number", default: 2 } },
    required: ["day"],
  });
});

test("a schema that cannot describe itself is refused", (t) => {
  const open = (parameters) => () => scripted(t, [], { tools: [{ name: "it", parameters, execute() {} }] });
  assert.throws(open({ "~standard": { validate() {} } }), { code: "invalid_options", message: /"it".*JSON Schema/ });
  assert.throws(open(z.object({ day: z.date() })), { code: "invalid_options", message: /"it".*Date/ });
});

test("a schema's $ref is never fetched", async (t) => {
  const { model } = await serve(t, () => assert.fail("the reference was fetched"));
  const parameters = { type: "object", properties: { a: { $ref: `${model.baseUrl}/a.json` } } };
  assert.throws(() => scripted(t, [], { tools: [{ name: "it", parameters, execute() {} }] }), {
    code: "invalid_options",
  });
});

test("a result may be text, data, nothing or images", async (t) => {
  const picture = image(new Uint8Array([1, 2, 3]), "image/png");
  assert.equal((await resultOf(t, { execute: async () => ({ rows: 3 }) })).text, '{"rows":3}');
  assert.equal((await resultOf(t, { execute() {} })).isError, false);
  assert.deepEqual((await resultOf(t, { execute: () => picture })).content, [{ ...picture, data: "AQID" }]);
  const whole = await resultOf(t, { execute: () => ({ content: [picture], details: { size: 3 } }) });
  assert.deepEqual([whole.content, whole.details], [[picture], { size: 3 }]);
});

test("a result is exact, or an error that says where", async (t) => {
  class Row {
    id = 7;
    save = () => {};
  }
  const cyclic = {};
  cyclic.self = cyclic;
  for (const [value, expected] of [
    [{ id: 9007199254740993n }, '{"id":9007199254740993}'],
    [new Map([["a", new Set([1, 2])]]), '{"a":[1,2]}'],
    [[new Row(), new Date(0), new Float32Array([0.5])], '[{"id":7},"1970-01-01T00:00:00.000Z",[0.5]]'],
    [{ failure: new RangeError("far") }, '{"failure":{"name":"RangeError","message":"far"}}'],
    [{ mean: [Number.NaN] }, /result\.mean\[0\] cannot be NaN/],
    [{ most: Number.POSITIVE_INFINITY }, /cannot be Infinity/],
    [{ day: new Date("never") }, /result\.day is an invalid Date/],
    [{ rows: Promise.resolve([]) }, /result\.rows cannot be a Promise/],
    [new Map([[{}, 1]]), /keys of result/],
    [new Blob(["a"]).stream(), /cannot be a stream/],
    [cyclic, /contains itself/],
  ]) {
    const { text, isError } = await resultOf(t, { execute: () => value });
    assert.equal(isError, expected instanceof RegExp, text);
    (isError ? assert.match : assert.equal)(text, expected);
  }
});

test("an integer that no number can hold fails its call, and shows as its digits", async (t) => {
  const tools = [{ name: "it", execute: ({ id }) => `got ${id}` }];
  const replies = [call("it", '{"id": 9007199254740993}'), call("it", '{"id": 1000000000000000000}'), "ok"];
  const { session } = scripted(t, replies, { tools });
  const [refused, round] = results(await session.prompt("go"));
  assert.deepEqual([refused.isError, textOf(round)], [true, "got 1000000000000000000"]);
  assert.equal(session.messages[1].content[0].arguments.id, "9007199254740993");
});

test("a Standard Schema alone judges arguments and output", async (t) => {
  for (const [value, sent] of [
    [z.preprocess((one) => [one].flat(), z.array(z.string())), "orders"],
    [z.enum(["fast", "safe"]).catch("safe"), "turbo"],
  ]) {
    const schema = z.object({ value });
    const expected = schema.parse({ value: sent });
    const { text } = await resultOf(t, { parameters: schema, execute: (args) => args }, { value: sent });
    assert.deepEqual(JSON.parse(text), expected);
    const { session } = scripted(t, [call("final_result", { value: sent })]);
    assert.deepEqual((await session.prompt("go", { output: schema })).output, expected);
  }
});

test("a tool's unknown keys are refused, but an instance may hold its own state", (t) => {
  class Stateful {
    name = "it";
    approvals = [];
    execute() {}
  }
  class Mistaken extends Stateful {
    get requiresApproval() {
      return true;
    }
  }
  const open = (tool) => () => scripted(t, [], { tools: [tool] });
  open(new Stateful())();
  for (const [tool, message] of [
    [{ name: "it", execute() {}, inputSchema: {} }, /"it": unknown key `inputSchema`/],
    [{ name: "it", execute() {}, timeout: 5 }, /timeout/],
    [{ name: "it", execute() {}, onSteer: "ignore" }, /"it".*onSteer/],
    [{ name: "it", execute() {}, needsApproval: "yes" }, /needsApproval/],
    [Object.assign(new Stateful(), { input_schema: {} }), /input_schema/],
    [new Mistaken(), /requiresApproval/],
  ]) {
    assert.throws(open(tool), { code: "invalid_options", message });
  }
});

test("a JSON Schema that is changed between sessions is read again", async (t) => {
  const tool = { parameters: { type: "object", required: ["a"] }, execute: () => "ran" };
  assert.equal((await resultOf(t, tool)).isError, true);
  tool.parameters.required.pop();
  assert.equal((await resultOf(t, tool)).text, "ran");
});

test("a generator's yields are progress, and what it returns or last yields is the result", async (t) => {
  function* plain() {
    yield* ["one", "two"];
  }
  async function* returning() {
    yield* plain();
    return "all";
  }
  for (const [execute, expected] of [
    [plain, "two"],
    [returning, "all"],
  ]) {
    const { session } = scripted(t, [call("it"), "ok"], { tools: [{ name: "it", execute }] });
    const progress = [];
    session.subscribe((event) => event.partialResult && progress.push(textOf(event.partialResult)));
    assert.equal(textOf(results(await session.prompt("go"))[0]), expected);
    assert.deepEqual(progress, ["one", "two"]);
  }
});

test("an abort ends a generator, whose progress does not pass for a result", async (t) => {
  const ended = deferred();
  function* execute() {
    try {
      for (;;) yield "copying";
    } finally {
      ended.resolve();
    }
  }
  const { session } = scripted(t, [call("it")], { tools: [{ name: "it", execute }] });
  session.submit("go");
  await nextEvent(session, "tool_execution_update");
  await Promise.all([session.abort(), ended.promise]);
  assert.equal(results(session)[0].isError, true);
});

test("whatever a tool throws becomes its bare message", async (t) => {
  for (const [execute, expected] of [
    [() => assert.fail("broken"), /^broken$/],
    [() => Promise.reject(new TypeError("rejected")), /^rejected$/],
    [() => Promise.reject("a string"), /^a string$/],
    [() => Promise.reject(Object.create(null)), /null prototype/],
    [() => Promise.reject(undefined), /^undefined$/],
    [async () => () => {}, /result cannot be a function/],
  ]) {
    const result = await resultOf(t, { execute });
    assert.equal(result.isError, true);
    assert.match(result.text, expected);
  }
});

test("a tool keeps its `this`, knows its call and reports progress", async (t) => {
  class Counter {
    name = "count";
    #total = 5;
    execute(_, { update, toolCallId }) {
      update("halfway");
      return `${toolCallId}: ${this.#total}`;
    }
  }
  const { session } = scripted(t, [call("count"), "ok"], { tools: [new Counter()] });
  const progress = nextEvent(session, "tool_execution_update");
  assert.equal(textOf(results(await session.prompt("go"))[0]), "call_1: 5");
  assert.equal(textOf((await progress).partialResult), "halfway");
});

test("a tool that ignores an abort is left behind, and its late result dropped", async (t) => {
  const [started, late] = [deferred(), deferred()];
  const execute = (_, context) => {
    started.resolve(context);
    return late.promise;
  };
  const { session } = scripted(t, [call("it"), "next"], { tools: [{ name: "it", execute }], abortGraceMs: 10 });
  session.submit("go");
  const context = await started.promise;
  await session.abort();
  assert.equal(context.signal.aborted, true);
  context.update("late");
  late.resolve("late");
  await session.prompt("again");
  assert.doesNotMatch(JSON.stringify(results(session)), /late/);
});

test("closing cancels a running tool", async (t) => {
  const { tool, started } = gate();
  const { session } = scripted(t, [call("wait")], { tools: [tool] });
  const run = session.prompt("go");
  const { signal } = await started;
  await session.close();
  assert.deepEqual([signal.aborted, (await run).stopReason], [true, "aborted"]);
});

test("half an emoji becomes U+FFFD, and NUL passes", async (t) => {
  const { session } = scripted(t, ["ok"]);
  assert.deepEqual(userTexts(await session.prompt("a\ud83d\0b")), ["a\ufffd\0b"]);
  assert.equal((await resultOf(t, { execute: () => "a\ud83d\0b" })).text, "a\ufffd\0b");
  assert.equal((await resultOf(t, { execute: () => Promise.reject("a\ud83d\0b") })).text, "a\ufffd\0b");
});

test("tools, handlers and listeners see the async context of the call that started the run", async (t) => {
  const storage = new AsyncLocalStorage();
  const seen = [];
  const note = () => void seen.push(storage.getStore());
  const tool = { name: "it", execute: () => Promise.resolve().then(note) };
  const { session } = scripted(
    t,
    Array(4)
      .fill([call("it"), "ok"])
      .flat(),
    { tools: [tool] },
  );
  session.on("tool_call", note);
  session.subscribe((event) => event.type === "agent_start" && note());
  const starts = {
    prompt: () => session.prompt("go"),
    submit: () => session.submit("go"),
    notice: () => session.sendMessage("go", { triggerTurn: true }),
    request: () => session.request({ type: "prompt", message: "go" }),
  };
  for (const [name, start] of Object.entries(starts)) {
    storage.run(name, start);
    await session.settled();
    assert.deepEqual(seen.splice(0), [name, name, name]);
  }
});

test("a queued prompt, and a child, run in the context of their own caller", async (t) => {
  const tenant = new AsyncLocalStorage();
  const seen = [];
  const tools = [{ name: "it", execute: () => void seen.push(tenant.getStore()) }];
  const agents = {
    a: { tools, model: (request) => (results(request).length ? ["ok"] : [{ type: "toolCall", name: "it" }]) },
  };
  const supervisor = tenant.run("start-up", () => new Supervisor({ agents }));
  t.after(() => supervisor.close());
  const replies = [call("it"), "ok", call("Agent", { subagent_type: "a", prompt: "go" }), call("it"), "ok"];
  const { session } = scripted(t, replies, { tools, supervisor });
  await Promise.all(
    ["a", "b"].map((name) => tenant.run(name, () => session.prompt("go", { streamingBehavior: "followUp" }))),
  );
  await tenant.run("c", () => supervisor.spawn("a", "go")).result();
  assert.deepEqual(seen, ["a", "b", "b", "c"]);
});

test("ten turns of calls that a Standard Schema refuses fail the prompt", async (t) => {
  const tools = [{ name: "it", parameters: z.object({ a: z.string() }), execute() {} }];
  const { session } = scripted(t, Array(11).fill(call("it")), { tools });
  await assert.rejects(session.prompt("go"), { code: "invalid_calls" });
});

test("structured output is retried until it fits, and transformed once", async (t) => {
  let transforms = 0;
  const output = z.object({ age: z.number().refine((age) => age > 0, "too young") }).transform(({ age }) => {
    transforms++;
    return new Set([age]);
  });
  const { session } = scripted(
    t,
    [{ age: "x" }, { age: -1 }, { age: 3 }].map((args) => call("final_result", args)),
  );
  const outcome = await session.prompt("go", { output });
  assert.deepEqual([outcome.output, transforms], [new Set([3]), 1]);
  assert.match(textOf(results(outcome)[1]), /age: too young/);
});

test("structured output takes a JSON Schema, and gives up after its retries", async (t) => {
  const { session } = scripted(t, [call("final_result", { result: 4 }), call("final_result", { result: "x" })]);
  assert.equal((await session.prompt("go", { output: { type: "integer" } })).output, 4);
  await assert.rejects(session.prompt("go", { output: z.number(), outputRetries: 0 }), { code: "invalid_output" });
});
