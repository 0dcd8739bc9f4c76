const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { models, Session, textDelta } = require("midrun");
const { deferred, nextEvent, results, textOf } = require("./support.js");

test("a generator calls a tool, streams text and reports usage", async () => {
  async function* stream(request) {
    const [result] = results(request);
    if (result) yield* ["It is ", { type: "text", text: textOf(result) }, { type: "usage", input: 5, output: 2 }];
    else yield { type: "toolCall", name: request.tools[0].name, arguments: { a: 2 } };
  }
  const tools = [{ name: "double", execute: ({ a }) => a * 2 }];
  const session = new Session({ model: { stream, id: "mine", contextWindow: 9000 }, tools });
  const outcome = await session.prompt("go");
  assert.deepEqual([outcome.text, outcome.usage.totalTokens], ["It is 4", 7]);
  assert.deepEqual([session.state.model.id, session.state.model.contextWindow], ["mine", 9000]);
});

test("an abort reaches a generator that waits", async () => {
  const ended = deferred();
  const session = new Session({
    async *model(_, { signal }) {
      yield "so far";
      ended.resolve(await once(signal, "abort"));
    },
  });
  const run = session.prompt("go");
  await nextEvent(session, textDelta);
  session.abort();
  assert.equal((await run).stopReason, "aborted");
  await ended.promise;
});

test("an abort ends a generator that never waits", async () => {
  const ended = deferred();
  const session = new Session({
    *model() {
      try {
        for (;;) yield "more ";
      } finally {
        ended.resolve();
      }
    },
  });
  const run = session.prompt("go");
  await nextEvent(session, textDelta);
  session.abort();
  assert.equal((await run).stopReason, "aborted");
  await ended.promise;
});

test("an error delta with a transient status is retried, and a throw is not", async () => {
  const attempts = [() => [{ type: "error", message: "busy", status: 503 }], () => ["ok"], () => assert.fail("down")];
  const session = new Session({ model: () => attempts.shift()(), retry: { baseDelayMs: 1 } });
  assert.equal((await session.prompt("go")).text, "ok");
  await assert.rejects(session.prompt("go"), { code: "provider", message: "down" });
});

test("a delta of the wrong shape fails the prompt", async () => {
  const session = new Session({ model: () => [{ type: "txet" }] });
  await assert.rejects(session.prompt("go"), { code: "provider", message: /txet/ });
});

test("a generator is held back while a listener is behind, and no delta is lost", async () => {
  const [piece, total] = ["x".repeat(1000), 10_000];
  let [yielded, seen, lead] = [0, 0, 0];
  const session = new Session({
    *model() {
      for (; yielded < total; yielded++) yield piece;
    },
  });
  const slowly = async (event) => {
    if (textDelta(event)) lead = Math.max(lead, yielded - ++seen);
  };
  session.subscribe(slowly, { wait: true });
  await session.prompt("go");
  assert.equal(seen, total);
  assert.ok(lead < total / 2, `it was ${lead} deltas ahead`);
});

test("a name brings what models() lists", async () => {
  const { provider, id, contextWindow, cost } = models().find(({ name }) => name === "openai/gpt-6.2-sol");
  const session = new Session({ model: { provider, id, apiKey: "unused" } });
  assert.deepEqual([session.state.model.contextWindow, cost.output], [contextWindow, 10]);
  await session.close();
});
