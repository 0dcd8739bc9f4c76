const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { inspect } = require("node:util");
const { z } = require("zod");
const { call, deferred, nextEvent, results, scripted, textOf } = require("./support.js");

const tools = [{ name: "it", execute: () => "secret" }];

test("commands and input handlers run inside the call, until they are removed", (t) => {
  const { session } = scripted(t, []);
  const removeCommand = session.registerCommand("say", (args) => session.steer(args), "Steers");
  const removeHandler = session.on("input", ({ text }) => ({ action: "transform", text: text.toUpperCase() }));
  assert.equal(session.commands[0].description, "Steers");
  assert.equal(session.submit("/say hello"), "handled");
  removeCommand();
  removeHandler();
  session.steer("/say again");
  assert.deepEqual(session.queue.steering, ["HELLO", "/say again"]);
});

test("an input handler that throws or is async fails the call, and nothing is queued", (t) => {
  const { session } = scripted(t, []);
  for (const [handler, message] of [
    [() => assert.fail("no"), /failed: no$/],
    [async () => ({ action: "handled" }), /synchronous/],
  ]) {
    const remove = session.on("input", handler);
    assert.throws(() => session.steer("text"), { code: "handler_failed", message });
    remove();
  }
  assert.deepEqual(session.queue.steering, []);
});

test("handlers block a call and replace a result", async (t) => {
  const { session } = scripted(t, [call("it", { deny: true }), call("it"), "ok"], { tools });
  session.on("tool_call", async ({ input }) => (input.deny ? { block: true, reason: "denied" } : undefined));
  session.on("tool_result", ({ isError }) => (isError ? undefined : "redacted"));
  assert.deepEqual(results(await session.prompt("go")).map(textOf), ["denied", "redacted"]);
});

test("only no answer, or a plain verdict that allows it, lets a call run", async (t) => {
  class Verdict {
    #block = true;
    get block() {
      return this.#block;
    }
  }
  const runsAfter = async (answer) => {
    const { session } = scripted(t, [call("it"), "ok"], { tools });
    session.on("tool_call", () => answer);
    return !results(await session.prompt("go"))[0].isError;
  };
  for (const answer of [undefined, null, {}, { block: false }]) assert.equal(await runsAfter(answer), true);
  const odd = [new Map(), new Set(), new Verdict(), new Error("no"), () => {}, Symbol("no"), Number.NaN];
  for (const answer of [
    false,
    true,
    "deny",
    [],
    ...odd,
    { block: () => true },
    { block: Promise.resolve(true) },
    { block: Number.NaN },
  ]) {
    assert.equal(await runsAfter(answer), false, inspect(answer));
  }
});

test("a gate sees what the schema makes of the arguments, and the tool gets just that", async (t) => {
  let made = 0;
  const parameters = z.object({
    table: z.string().trim(),
    day: z.string().transform((text) => new Date(text)),
    serial: z.number().default(() => ++made),
  });
  const [seen, got] = [[], []];
  const replies = [call("it", { table: " a ", day: "1970-01-01" }), "ok"];
  const { session } = scripted(t, replies, { tools: [{ name: "it", parameters, execute: (args) => got.push(args) }] });
  session.on("tool_call", ({ input }) => void seen.push(input));
  await session.prompt("go");
  assert.deepEqual(seen, [{ table: "a", day: "1970-01-01T00:00:00.000Z", serial: made }]);
  assert.deepEqual(got, [{ ...seen[0], day: new Date(0) }]);
});

test("an abort ends the wait for an approval", async (t) => {
  const { session } = scripted(t, [call("it")], { tools });
  const asked = deferred();
  session.on("tool_call", (_, { signal }) => {
    asked.resolve({ cancelled: once(signal, "abort") });
    return new Promise(() => {});
  });
  const run = session.prompt("go");
  const { cancelled } = await asked.promise;
  await Promise.all([session.abort(), cancelled]);
  assert.equal(results(await run)[0].isError, true);
});

test("boundary handlers add entries, and a throw is an extension_error", async (t) => {
  const { session, model } = scripted(t, ["draft", "final"]);
  session.on("turn_end", () => assert.fail("oops"));
  session.on(
    "agent_before_settle",
    ({ message }) => textOf(message) === "draft" && { entries: ["revise"], continue: true },
  );
  const reported = nextEvent(session, "extension_error");
  assert.equal((await session.prompt("go")).text, "final");
  assert.equal(textOf(model.requests[1].messages.at(-1)), "revise");
  assert.equal((await reported).error, "oops");
});

test("start and shutdown handlers are awaited", async (t) => {
  const { session } = scripted(t, ["ok"]);
  const seen = [];
  for (const name of ["session_start", "session_shutdown"]) {
    session.on(name, ({ type }) => nextTurn().then(() => seen.push(type)));
  }
  await session.prompt("go");
  await session.close();
  assert.deepEqual(seen, ["session_start", "session_shutdown"]);
});

test("waiting for one's own session is refused, also after an await, while abort resolves", async (t) => {
  const codes = [];
  const waitForSelf = async () => {
    await nextTurn();
    const waits = [session.prompt("x", { streamingBehavior: "steer" }), session.settled(), session.compact()];
    for (const wait of await Promise.allSettled(waits)) codes.push(wait.reason?.code);
  };
  const execute = () => waitForSelf().then(() => session.abort());
  const { session } = scripted(t, [call("it")], { tools: [{ name: "it", execute }] });
  session.on("tool_call", waitForSelf);
  session.subscribe((event) => event.type === "agent_start" && waitForSelf(), { wait: true });
  assert.equal((await session.prompt("go")).stopReason, "aborted");
  assert.deepEqual(codes, Array(9).fill("would_deadlock"));
});

test("a deadlock through a second session is refused too", async (t) => {
  const inner = scripted(t, [call("it"), "ok"], { tools: [{ name: "it", execute: () => outer.settled() }] }).session;
  const execute = async () => (await inner.prompt("go")).text;
  const outer = scripted(t, [call("it"), "ok"], { tools: [{ name: "it", execute }] }).session;
  await outer.prompt("go");
  assert.deepEqual([results(inner)[0].isError, textOf(results(outer)[0])], [true, "ok"]);
});

test("work that a tool left running may wait for the session once the tool has ended", async (t) => {
  const ended = deferred();
  let later;
  const execute = () => {
    later = ended.promise.then(() => session.prompt("again"));
  };
  const { session } = scripted(t, [call("it"), "first", "second"], { tools: [{ name: "it", execute }] });
  ended.resolve(await session.prompt("go"));
  assert.equal((await later).text, "second");
});
