const assert = require("node:assert/strict");
const { test } = require("node:test");
const { document, image, ScriptedModel } = require("midrun");
const { call, results, scripted, textOf, userTexts } = require("./support.js");

const tools = ["read", "write"].map((name) => ({ name, execute: () => name }));
const offered = (request) => request.tools.map(({ name }) => name);

test("before_request and context shape one request, and leave the session as it is", async (t) => {
  const { session, model } = scripted(t, [call("read"), "ok"], { tools, systemPrompt: "base" });
  const shape = { systemPrompt: "first", tools: ["read"], toolChoice: { name: "read" } };
  session.on("before_request", () => (session.messages.length === 1 ? shape : undefined));
  session.on("context", async ({ messages }) => ({ messages: messages.slice(0, 1) }));
  await session.prompt("go");
  const seen = model.requests.map((request) => [request.systemPrompt, offered(request), request.toolChoice]);
  assert.deepEqual(seen, [Object.values(shape), ["base", ["read", "write"], "auto"]]);
  assert.deepEqual([model.requests[1].messages.length, session.messages.length], [1, 4]);
});

test("before_request may answer with any kind of model", async (t) => {
  const { session } = scripted(t, ["own"]);
  const models = [new ScriptedModel(["script"]), () => ["function"], undefined];
  session.on("before_request", () => ({ model: models.shift() }));
  for (const text of ["script", "function", "own"]) assert.equal((await session.prompt("go")).text, text);
});

test("a throw or a lost answer of a shaping handler fails the run, and nothing is sent", async (t) => {
  const cause = new Error("No policy");
  for (const [hook, handler, expected] of [
    ["before_request", () => Promise.reject(cause), { cause }],
    ["context", () => Promise.reject(cause), { cause }],
    ["before_request", () => ({ systemPrompt: () => "x" }), { message: /systemPrompt cannot be a function/ }],
  ]) {
    const { session, model } = scripted(t, ["ok"]);
    session.on(hook, handler);
    await assert.rejects(session.prompt("go"), { code: "handler_failed", ...expected });
    assert.deepEqual(model.requests, []);
  }
});

test("the system prompt and the tools can be changed, and a result can end the work", async (t) => {
  const finish = { name: "finish", execute: () => ({ content: "Handed over", terminate: true }) };
  const { session, model } = scripted(t, [call("finish")], { tools: [...tools, finish] });
  session.setSystemPrompt("new");
  session.removeTool("write");
  assert.throws(() => session.removeTool("write"), { name: "MidrunError", message: /write/ });
  assert.equal(textOf(results(await session.prompt("go"))[0]), "Handed over");
  assert.deepEqual(
    model.requests.map((sent) => [sent.systemPrompt, offered(sent)]),
    [["new", ["read", "finish"]]],
  );
});

test("a withdrawn or rewound message comes back with its attachments, and can be sent again", async (t) => {
  const attached = { images: [image([1], "image/png")], documents: [document([2], "application/pdf", "a.pdf")] };
  const { session } = scripted(t, ["first", "second"]);
  session.steer("look", { ...attached, messageId: "queued" });
  const withdrawn = session.withdrawQueued("queued");
  assert.deepEqual([`${withdrawn}`, withdrawn.images, withdrawn.documents], ["look", ...Object.values(attached)]);
  await session.prompt(withdrawn, { images: withdrawn.images, documents: withdrawn.documents, messageId: "sent" });
  const { text, ...again } = session.rewind("sent");
  assert.deepEqual([text, again, session.messages], ["look", attached, []]);
  assert.equal((await session.prompt(text, again)).text, "second");
});

test("a fork inherits tools and handlers, takes options of its own and outlives the original", async (t) => {
  const { session } = scripted(t, ["one", "two"], { tools });
  const removeGate = session.on("tool_call", ({ toolName }) => ({ block: toolName === "write", reason: "no" }));
  const { messages } = await session.prompt("first");
  await session.prompt("second");
  const model = new ScriptedModel([call("read"), call("write"), "ok"]);
  const fork = session.fork({ messageId: messages.at(-1).id, model });
  removeGate();
  await session.close();
  await fork.prompt("other");
  assert.deepEqual(
    [userTexts(fork), results(fork).map(textOf)],
    [
      ["first", "other"],
      ["read", "no"],
    ],
  );
  await fork.close();
});

test("a spent budget fails the run, until it is raised", async (t) => {
  const replies = [{ ...call("read"), usage: { input: 90, output: 20 } }, "ok"];
  const { session } = scripted(t, replies, { tools, budget: { tokens: 100 } });
  await assert.rejects(session.prompt("go"), { code: "budget_exceeded" });
  session.setBudget({ tokens: 1000 });
  assert.deepEqual([(await session.resume()).text, session.usage.children.totalTokens], ["ok", 0]);
});

test("a function may be a fallback model", async (t) => {
  const options = { retry: { maxRetries: 0 }, fallbackModels: [() => ["spare"]] };
  const { session } = scripted(t, [{ error: "down", status: 503 }, "first"], options);
  for (const text of ["spare", "first"]) assert.equal((await session.prompt("go")).text, text);
});
