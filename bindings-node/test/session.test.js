const assert = require("node:assert/strict");
const { getEventListeners } = require("node:events");
const path = require("node:path");
const { test } = require("node:test");
const { image, ScriptedModel, Session } = require("midrun");
const { call, gate, nextEvent, scripted, tempDir, textOf, userTexts } = require("./support.js");

test("a steer lands after the tool batch, and a follow-up after the answer", async (t) => {
  const { tool, started, release } = gate();
  const { session, model } = scripted(t, [call("wait"), "steered", "followed"], { tools: [tool] });
  const run = session.prompt("go");
  assert.equal(session.state.isStreaming, true);
  await started;
  assert.equal(session.followUp("later"), "queued");
  assert.equal(session.submit("now", "steer"), "queued");
  assert.throws(() => session.submit("neither"), { code: "busy" });
  release("done");
  const outcome = await run;
  assert.deepEqual([outcome.disposition, outcome.text, outcome.stopReason], ["started", "followed", "stop"]);
  assert.deepEqual(model.requests.map(userTexts), [["go"], ["go", "now"], ["go", "now", "later"]]);
  assert.equal(session.lastAssistantText, "followed");
});

test("queued messages are edited, moved and withdrawn by id, and a resend is harmless", async (t) => {
  const { session } = scripted(t, ["ok"]);
  for (const id of ["a", "b", "c", "a"]) session.followUp(id, { messageId: id });
  session.editQueued("b", "B");
  session.moveQueued("b", "steering");
  session.moveQueued("c", "steering", 0);
  assert.equal(session.withdrawQueued("a"), "a");
  assert.deepEqual(session.queue, { steering: ["c", "B"], followUp: [], steeringIds: ["c", "b"], followUpIds: [] });
  session.setSteeringMode("all");
  assert.equal((await session.resume()).text, "ok");
  assert.deepEqual(
    session.messages.slice(0, 2).map((message) => message.id),
    ["c", "b"],
  );
  assert.throws(() => session.withdrawQueued("b"), { code: "not_queued" });
});

test("interrupt hands the queues back, and a prompt may follow at once", async (t) => {
  const { session } = scripted(t, [{ text: "slow", hang: true }, "fresh"]);
  const picture = image(Buffer.from("png"), "image/png");
  const streaming = nextEvent(session, "message_update");
  const first = session.prompt("go");
  await streaming;
  session.steer("look", { images: [picture] });
  assert.deepEqual(session.interrupt(), { steering: ["look"], followUp: [], images: [picture] });
  const second = session.prompt("again");
  assert.equal((await first).stopReason, "aborted");
  assert.equal((await second).text, "fresh");
});

test("a signal aborts its run and keeps the queues", async (t) => {
  const { tool, started } = gate();
  const { session } = scripted(t, [call("wait")], { tools: [tool] });
  const controller = new AbortController();
  const run = session.prompt("go", { signal: controller.signal });
  const { signal } = await started;
  session.steer("kept");
  controller.abort();
  assert.equal((await run).stopReason, "aborted");
  assert.equal(signal.aborted, true);
  assert.deepEqual(session.clearQueue(), { steering: ["kept"], followUp: [] });
});

test("a signal only withdraws a queued prompt, and only stops a wait for the settlement", async (t) => {
  const { session } = scripted(t, [{ hang: true }]);
  const controller = new AbortController();
  const { signal } = controller;
  session.submit("go");
  const queued = session.prompt("later", { streamingBehavior: "followUp", signal });
  const waiting = assert.rejects(session.settled({ signal }), { code: "aborted" });
  controller.abort();
  assert.equal((await queued).delivered, false);
  await waiting;
  assert.deepEqual([session.state.isStreaming, session.queue.followUp], [true, []]);
});

test("a signal that has already aborted sends nothing", async (t) => {
  const { session } = scripted(t, []);
  await assert.rejects(session.prompt("go", { signal: AbortSignal.abort("why") }), { code: "aborted", cause: "why" });
  assert.deepEqual(session.messages, []);
});

test("prompts leave no listener on a shared signal", async (t) => {
  const { session } = scripted(t, Array(100).fill("ok"));
  const { signal } = new AbortController();
  for (let count = 0; count < 100; count++) await session.prompt("go", { signal });
  await assert.rejects(session.prompt("past the script", { signal }));
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("history is compacted, and usage survives", async (t) => {
  const messages = ["user", "assistant", "user", "assistant"].map((role) => ({ role, content: "word ".repeat(200) }));
  const replies = [{ text: "the gist", usage: { input: 7, output: 2 } }, "ok"];
  const { session, model } = scripted(t, replies, { messages, compaction: { keepRecentTokens: 400 } });
  assert.match((await session.compact("Keep the names")).summary, /the gist/);
  assert.match(JSON.stringify(model.requests[0]), /Keep the names/);
  assert.equal(session.messages[0].role, "compactionSummary");
  assert.deepEqual([session.usage.input, session.stats.tokens.output], [7, 2]);
});

test("a session file has one writer, and restores the transcript and the queue", async (t) => {
  const sessionFile = path.join(tempDir(t), "chat.jsonl");
  const { session } = scripted(t, ["ok"], { sessionFile });
  await session.prompt("go");
  session.steer("waiting");
  assert.throws(() => scripted(t, [], { sessionFile }), { code: "file_in_use" });
  await session.close();
  const reopened = scripted(t, [], { sessionFile }).session;
  assert.deepEqual([reopened.messages.map(textOf), reopened.queue.steering], [["go", "ok"], ["waiting"]]);
});

test("the model and the thinking level change, and a new conversation starts empty", async (t) => {
  const { session } = scripted(t, []);
  const other = new ScriptedModel(["other"], { contextWindow: 9000 });
  assert.equal(session.setModel(other).contextWindow, 9000);
  session.setThinkingLevel("high");
  await session.prompt("go");
  assert.equal(other.requests[0].thinkingLevel, "high");
  session.followUp("left");
  assert.deepEqual(await session.newSession(), { steering: [], followUp: ["left"] });
  assert.deepEqual(session.messages, []);
});

test("request answers protocol commands, refusals included", async (t) => {
  const { session } = scripted(t, []);
  assert.deepEqual(await session.request({ id: 7, type: "steer", message: "hi" }), {
    id: 7,
    type: "response",
    command: "steer",
    success: true,
    data: { disposition: "queued" },
  });
  assert.equal((await session.request({ type: "subscribe", callback: 1 })).code, "unknown_command");
  assert.equal((await session.request(null)).code, "invalid_input");
});

test("a disposed session is closed, and stays readable", async () => {
  const session = new Session({ model: new ScriptedModel(["ok"]) });
  await session.prompt("go");
  await session[Symbol.asyncDispose ?? Symbol.for("Symbol.asyncDispose")]();
  assert.deepEqual(await session.close(), { unfinishedHandlers: 0 });
  assert.throws(() => session.steer("late"), { code: "closed" });
  assert.equal(session.messages.length, 2);
});
