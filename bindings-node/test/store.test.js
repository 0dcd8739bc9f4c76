// On a folder, or on the server that MIDRUN_POSTGRES names: tests/store/test_node.py starts one.

const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { randomUUID } = require("node:crypto");
const { once } = require("node:events");
const { test } = require("node:test");
const { image, ScriptedModel, SessionStore, Supervisor } = require("midrun");
const { z } = require("zod");
const { call, gate, openStore, results, startNode, storePlace, textOf, userTexts } = require("./support.js");

const onPostgres = { skip: !process.env.MIDRUN_POSTGRES && "only Postgres serves several workers" };
const drop = {
  name: "drop",
  needsApproval: true,
  execute: (_, { sessionId, metadata }) => `${sessionId} of ${metadata.tenant}`,
};

/** Calls the tool that a user's message names, and otherwise repeats the last message. */
function model({ messages, tools }) {
  const [last, text] = [messages.at(-1), textOf(messages.at(-1))];
  return last.role === "user" && tools.some(({ name }) => name === text)
    ? [{ type: "toolCall", name: text }]
    : [`Re: ${text}`];
}

async function until(events, matches) {
  for await (const event of events) if (matches(event)) return event;
  assert.fail("the events ended");
}

test("a session is made by its first write, belongs to its tenant, and is listed and deleted", async (t) => {
  const opened = [];
  const store = await openStore(t, storePlace(), {
    session: async (id, { tenant }) => ({ model, systemPrompt: `${id} ${tenant}` }),
    setup: (session, id) => session.on("before_request", ({ systemPrompt }) => void opened.push([id, systemPrompt])),
  });
  const chat = store.get("../a\0'", { metadata: { tenant: "a" } });
  assert.deepEqual(await store.list(), []);
  assert.equal((await chat.prompt("hi")).text, "Re: hi");
  assert.deepEqual(opened, [[chat.id, `${chat.id} a`]]);
  await store.get("other", { metadata: { tenant: "b" } }).steer("held");
  const intruder = store.get(chat.id, { metadata: { tenant: "b" } });
  for (const attempt of [
    () => intruder.steer("x"),
    () => intruder.snapshot(),
    () => intruder.events().next(),
    () => intruder.delete(),
  ]) {
    await assert.rejects(attempt, { code: "metadata_mismatch" });
  }
  for (const metadata of [{ tenant: undefined }, { tenant: { id: undefined } }]) {
    const unchecked = { code: "invalid_options", message: /metadata.tenant.* is undefined/ };
    assert.throws(() => store.get(chat.id, { metadata }), unchecked);
    await assert.rejects(store.list({ metadata }), unchecked);
    await assert.rejects(store.delete(chat.id, { metadata }), unchecked);
  }
  const listed = await store.list({ metadata: { tenant: "a" } });
  assert.deepEqual(
    listed.map(({ id, metadata, status }) => [id, metadata, status]),
    [[chat.id, { tenant: "a" }, "idle"]],
  );
  assert.deepEqual([await store.delete(chat.id), await store.delete(chat.id)], [true, false]);
});

test("queues are edited in the order of the calls, and a repeated requestId gives the first answer", async (t) => {
  const chat = (await openStore(t, storePlace(), { session: { model } })).get("chat");
  const images = [image([1], "image/png")];
  await Promise.all([
    chat.steer("one", { messageId: "1", images }),
    chat.followUp("two", { messageId: "2" }),
    chat.editQueued("2", "second"),
    chat.moveQueued("2", "steering", 0),
  ]);
  assert.deepEqual((await chat.snapshot()).queue.steering, ["second", "one"]);
  assert.deepEqual((await chat.withdrawQueued("1")).images, images);
  for (const _ of [1, 2]) assert.deepEqual((await chat.clearQueue({ requestId: "r" })).steering, ["second"]);
  await assert.rejects(chat.steer("x", { requestID: "r" }), { code: "invalid_options", message: /requestID/ });
  assert.equal((await chat.request({ type: "get_queue" })).success, true);
});

test("a waiting call outlives its worker, and its tool knows the session but not the caller", async (t) => {
  const [place, caller] = [storePlace(), new AsyncLocalStorage()];
  const tools = [{ ...drop, execute: (...parts) => `${drop.execute(...parts)} for ${caller.getStore()}` }];
  const first = await openStore(t, place, { session: { model, tools } });
  const { pendingCalls } = await first.get("chat", { metadata: { tenant: "a" } }).prompt("drop");
  await first.close();
  await assert.rejects(first.get("chat").steer("late"), { code: "closed" });
  const outcome = await caller.run("caller", async () => {
    const second = await openStore(t, place, { session: { model, tools } });
    return second.get("chat").resolveCall(pendingCalls[0].toolCallId, { approve: true });
  });
  assert.equal(outcome.text, "Re: chat of a for undefined");
});

test("a signal ends a wait or a stream, and leaves the run alone", async (t) => {
  const { tool, started, release } = gate();
  const chat = (await openStore(t, storePlace(), { session: { model, tools: [tool] } })).get("chat");
  const request = new AbortController();
  const events = chat.events({ signal: request.signal });
  assert.equal((await events.next()).value.type, "snapshot");
  const run = chat.prompt("wait", { signal: request.signal });
  const { signal } = await started;
  request.abort();
  await assert.rejects(run, { code: "aborted" });
  assert.deepEqual([(await events.next()).done, signal.aborted], [true, false]);
  release("finished");
  await chat.settled();
  assert.equal(textOf((await chat.snapshot()).messages.at(-1)), "Re: finished");
});

test("a prompt's output is transformed, or fails with the outcome", async (t) => {
  const replies = [3, 13].map((count) => call("final_result", { count }));
  const chat = (await openStore(t, storePlace(), { session: { model: new ScriptedModel(replies) } })).get("chat");
  const output = z.object({
    count: z
      .number()
      .refine((count) => count !== 13, "unlucky")
      .transform(BigInt),
  });
  assert.deepEqual((await chat.prompt("go", { output })).output, { count: 3n });
  const error = await chat.prompt("go", { output }).catch((error) => error);
  assert.deepEqual([error.code, error.outcome.output], ["invalid_output", { count: 13 }]);
});

test("a stored session is rewound, forked and given settings", async (t) => {
  const scripted = new ScriptedModel(["a", "b", "c"]);
  const store = await openStore(t, storePlace(), { session: { model: scripted, tools: [drop] } });
  const chat = store.get("chat", { metadata: { tenant: "a" } });
  await chat.prompt("one");
  await chat.prompt("two", { messageId: "2" });
  const fork = await chat.fork("copy");
  assert.equal((await chat.rewind("2")).text, "two");
  await Promise.all([chat.setSystemPrompt("new"), chat.removeTool("drop"), chat.setBudget({ tokens: 1000 })]);
  await chat.prompt("other");
  assert.deepEqual([scripted.requests[2].systemPrompt, scripted.requests[2].tools], ["new", []]);
  assert.deepEqual(
    [userTexts(await chat.snapshot()), userTexts(await fork.snapshot())],
    [
      ["one", "other"],
      ["one", "two"],
    ],
  );
});

test("options that cannot be had fail the call, and never fall back to the defaults", async (t) => {
  const cause = new Error("No such tenant");
  const sources = { throws: () => Promise.reject(cause), forgets() {}, misspells: () => ({ model, tols: [] }) };
  const store = await openStore(t, storePlace(), { session: (id) => sources[id]() });
  await assert.rejects(store.get("throws").prompt("go"), { code: "handler_failed", cause });
  await assert.rejects(store.get("forgets").prompt("go"), { code: "handler_failed", message: /must be an object/ });
  await assert.rejects(store.get("misspells").prompt("go"), { message: /tols/ });
  for (const options of [{ leasMs: 1 }, { setup() {} }, { session: "openai/x" }]) {
    await assert.rejects(openStore(t, storePlace(), options), { code: "invalid_options" });
  }
});

test("a stored session's input handlers, commands and children work", async (t) => {
  const supervisor = new Supervisor({ model: () => ["Indexed"], agents: { dba: {} } });
  t.after(() => supervisor.close());
  const replies = [call("Agent", { subagent_type: "dba", prompt: "go" }), "ok"];
  const store = await openStore(t, storePlace(), {
    session: { model: new ScriptedModel(replies), supervisor },
    setup(session) {
      session.on("input", ({ text }) => ({ action: "transform", text: text.toUpperCase() }));
      session.registerCommand("noop", () => {});
    },
  });
  assert.equal(await store.get("chat").submit("/noop"), "handled");
  const outcome = await store.get("chat").prompt("go");
  assert.deepEqual(userTexts(outcome), ["GO"]);
  assert.match(textOf(results(outcome)[0]), /Indexed/);
});

test("a run goes on after its process is killed", async (t) => {
  const place = storePlace();
  const work = ({ SessionStore }, { location, ...options }) => {
    const tools = [{ name: "wait", execute: () => process.kill(process.pid, "SIGKILL") }];
    const session = { model: () => [{ type: "toolCall", name: "wait" }], tools };
    new SessionStore(location, { ...options, session, leaseMs: 500 }).get("chat").submit("go");
  };
  assert.equal(
    (await startNode(["-e", `(${work})(require("midrun"), ${JSON.stringify(place)})`]).ended).status,
    "SIGKILL",
  );
  const chat = (await openStore(t, place, { session: { model }, leaseMs: 500 })).get("chat");
  await chat.settled();
  assert.deepEqual(
    (await chat.snapshot()).messages.map(({ role }) => role),
    ["user", "assistant", "toolResult", "assistant"],
  );
});

test("a client in no worker's process steers a run, and watches it", onPostgres, async (t) => {
  const [place, { tool, started, release }] = [storePlace(), gate()];
  await openStore(t, place, { session: { model, tools: [tool] } });
  const chat = (await openStore(t, place)).get(randomUUID());
  const events = chat.events();
  const run = chat.prompt("wait");
  await started;
  await chat.steer("hurry", { now: true });
  await until(events, (event) => event.assistantMessageEvent?.delta === "Re: hurry");
  release("late");
  assert.match((await run).text, /late/);
});

test("a second process cannot open a folder, and a wrong password is in no error", async (t) => {
  const place = storePlace();
  if (!process.env.MIDRUN_POSTGRES) {
    await openStore(t, place);
    return assert.throws(() => new SessionStore(place.location), { code: "file_in_use" });
  }
  const location = Object.assign(new URL(place.location), { password: "made-up" });
  await assert.rejects(
    SessionStore.open(location),
    (error) => error.code === "store" && !error.message.includes("made-up"),
  );
});

test("the example server takes a message and an approval, keeps tenants apart and ends on SIGTERM", async (t) => {
  const { child, ended } = startNode(["examples/node/server.mjs", storePlace().location], { PORT: "0" });
  t.after(() => child.kill("SIGKILL"));
  const url = `${(await once(child.stdout, "data"))[0].trim()}/chats/${randomUUID()}`;
  const ask = (route, body, tenant = "a") =>
    fetch(`${url}/${route}`, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers: { "x-tenant": tenant },
    });
  const stream = (await ask("events")).body.pipeThrough(new TextDecoderStream());
  assert.equal(await (await ask("messages", { text: "go" })).json(), "started");
  let seen = "";
  for await (const text of stream) {
    seen += text;
    if (seen.includes("agent_settled")) break;
  }
  assert.equal((await ask("events", undefined, "b")).status, 404);
  const [, toolCallId] = seen.match(/"toolCallId":"(.*?)"/);
  assert.equal(await (await ask("answers", { toolCallId, approve: true })).json(), "Done.");
  child.kill("SIGTERM");
  assert.deepEqual([(await ended).status, (await ended).stderr], [0, ""]);
});
