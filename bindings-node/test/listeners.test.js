const assert = require("node:assert/strict");
const { test } = require("node:test");
const { setImmediate: nextTurn } = require("node:timers/promises");
const { textDelta } = require("midrun");
const { block, call, isolated, nextEvent, scripted, textOf, userTexts } = require("./support.js");

test("a slow listener has the last event when prompt resolves, and its steer makes the next request", async (t) => {
  const { session, model } = scripted(t, [call("it"), "ok"], { tools: [{ name: "it", execute() {} }] });
  const seen = [];
  session.subscribe((event) => {
    block(3);
    if (event.type === "turn_end" && !seen.includes("turn_end")) session.steer("in time");
    seen.push(event.type);
  });
  await session.prompt("go");
  assert.equal(seen.at(-1), "agent_settled");
  assert.deepEqual(userTexts(model.requests[1]), ["go", "in time"]);
});

test("100,000 deltas arrive whole, in far fewer wakes", async (t) => {
  const text = Array.from({ length: 100_000 }, (_, index) => `${index} `).join("");
  const { session } = scripted(t, [text]);
  let [received, wakes, inBatch] = ["", 0, false];
  session.subscribe((event) => {
    received += textDelta(event);
    if (inBatch) return;
    [inBatch, wakes] = [true, wakes + 1];
    queueMicrotask(() => (inBatch = false));
  });
  await session.prompt("go");
  assert.ok(received === text);
  assert.ok(wakes < 25_000, `${wakes} wakes`);
});

test("behind a slow listener the stream waits, timers run, and steer and abort work", async (t) => {
  const { session } = scripted(t, ["word ".repeat(200_000)]);
  let deltas = 0;
  session.subscribe((event) => {
    if (!textDelta(event)) return;
    if (deltas === 0) {
      block(200);
      session.steer("kept");
      setTimeout(() => session.abort({ queued: "keep" }));
    }
    if (++deltas % 100 === 0) block(1);
  });
  assert.equal((await session.prompt("go")).stopReason, "aborted");
  assert.ok(deltas < 100_000, `${deltas} deltas`);
  assert.deepEqual(session.queue.steering, ["kept"]);
});

test("a listener that throws or rejects is a warning, and harms nothing", async () => {
  const { status, stdout, stderr } = await isolated(async ({ ScriptedModel, Session }) => {
    const session = new Session({ model: new ScriptedModel(["ok"]) });
    const fail = (message) => (event) => {
      if (event.type === "agent_start") throw new Error(message);
    };
    session.subscribe(fail("thrown"));
    session.subscribe(async (event) => fail("rejected")(event));
    session.subscribe(fail("awaited"), { wait: true });
    session.subscribe((event) => event.type === "agent_start" && console.log("others"));
    console.log((await session.prompt("go")).text);
  });
  assert.deepEqual([status, stdout], [0, "others\nok\n"]);
  for (const message of ["thrown", "rejected", "awaited"]) assert.match(stderr, RegExp(`MidrunWarning: .*${message}`));
});

test("an awaited listener holds the loop", async (t) => {
  const { session, model } = scripted(t, [call("it"), "ok"], { tools: [{ name: "it", execute() {} }] });
  const requests = [];
  const listener = async (event) => {
    await nextTurn();
    if (event.type === "turn_end") requests.push(model.requests.length);
  };
  session.subscribe(listener, { wait: true });
  await session.prompt("go");
  assert.deepEqual(requests, [1, 2]);
});

test("unsubscribing takes effect within a batch, and twice is fine", async (t) => {
  const { session } = scripted(t, ["a b c"]);
  const seen = [];
  const unsubscribe = session.subscribe((event) => {
    seen.push(event.type);
    unsubscribe();
  });
  await session.prompt("go");
  unsubscribe();
  assert.deepEqual(seen, ["agent_start"]);
});

test("a snapshot lets a listener join in mid-reply", async (t) => {
  const { session } = scripted(t, [{ text: "so far", hang: true }]);
  await Promise.all([nextEvent(session, (event) => textDelta(event) === "far"), session.submit("go")]);
  const first = await new Promise((resolve) => session.subscribe(resolve, { snapshot: true }));
  assert.deepEqual([first.type, textOf(first.partial)], ["snapshot", "so far"]);
});

test("events() subscribes at the call, and ends with the session", async (t) => {
  const { session } = scripted(t, ["a b", { text: "c d", paceMs: 2 }]);
  const events = session.events();
  await session.prompt("go");
  session.prompt("again").then(() => session.close());
  let text = "";
  for await (const event of events) text += textDelta(event);
  assert.equal(text, "a bc d");
});

test("events() serves concurrent reads in order, and return() ends a pending one", async (t) => {
  const { session } = scripted(t, ["ok"]);
  const [events, idle] = [session.events(), session.events()];
  const pending = idle.next();
  await idle.return();
  assert.equal((await pending).done, true);
  const reads = [events.next(), events.next()];
  await session.prompt("go");
  assert.deepEqual(
    (await Promise.all(reads)).map(({ value }) => value.type),
    ["agent_start", "turn_start"],
  );
});

test("a reader of events() that falls too far behind is told so", async (t) => {
  const { session } = scripted(t, ["word ".repeat(1000)], { limits: { eventBufferBytes: 2000 } });
  const events = session.events();
  await session.prompt("go");
  await assert.rejects(
    async () => {
      for await (const _ of events);
    },
    { code: "lagged" },
  );
});
