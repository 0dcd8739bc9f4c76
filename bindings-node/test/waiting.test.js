const assert = require("node:assert/strict");
const path = require("node:path");
const { test } = require("node:test");
const { z } = require("zod");
const { call, results, scripted, tempDir, textOf, userTexts } = require("./support.js");

/** A tool that needs approval, and the tables that it has dropped. */
function dropper(fields = {}) {
  const dropped = [];
  const parameters = z.object({ table: z.string().trim().toLowerCase() });
  const execute = ({ table }) => void dropped.push(table);
  return { dropped, tools: [{ name: "drop", parameters, needsApproval: true, execute, ...fields }] };
}

test("a call waits with the values that the tool would get, and its first answer wins", async (t) => {
  const { dropped, tools } = dropper();
  const { session } = scripted(t, [call("drop", { table: " Users " }), "Done."], { tools });
  const { stopReason, pendingCalls } = await session.prompt("go");
  const pending = { toolCallId: "call_1", toolName: "drop", input: { table: "users" }, kind: "approval" };
  assert.deepEqual([stopReason, pendingCalls, session.pendingCalls, dropped], ["waiting", [pending], [pending], []]);
  for (const answer of [true, { approved: true }, { result: "x" }, { approve: () => true }]) {
    await assert.rejects(session.resolveCall("call_1", answer), { code: "invalid_input" });
  }
  const approved = session.resolveCall("call_1", { approve: true, input: { table: "Orders" } });
  await assert.rejects(session.resolveCall("call_1", { approve: false }), { code: "not_waiting" });
  assert.deepEqual([(await approved).text, dropped], ["Done.", ["orders"]]);
});

test("needsApproval gets the transformed arguments, and blocks if it gives no boolean", async (t) => {
  const parameters = z.object({ table: z.string().transform((name) => new Set([name])) });
  for (const [needsApproval, expected] of [
    [async ({ table }) => table.has("users"), ["waiting", 0]],
    [({ table }) => table.has("orders"), ["stop", 1]],
    [() => undefined, ["stop", 0]],
    [() => assert.fail("no policy"), ["stop", 0]],
  ]) {
    const { dropped, tools } = dropper({ parameters, needsApproval });
    const { session } = scripted(t, [call("drop", { table: "users" }), "ok"], { tools });
    assert.deepEqual([(await session.prompt("go")).stopReason, dropped.length], expected);
  }
});

test("an external call takes a result, none or an error", async (t) => {
  const replies = [call("ask"), call("ask"), call("ask"), "ok"];
  const { session } = scripted(t, replies, { tools: [{ name: "ask", external: true }] });
  await session.prompt("go");
  for (const answer of [{ result: new Set([1]) }, { result: undefined }, { error: new Error("gone") }]) {
    await session.resolveCall(session.pendingCalls[0].toolCallId, answer);
  }
  const seen = results(session).map((result) => [textOf(result), result.isError]);
  assert.deepEqual(seen, [
    ["[1]", false],
    ["", false],
    ["gone", true],
  ]);
});

test("a deferred call survives a restart", async (t) => {
  const { dropped, tools } = dropper({ needsApproval: false });
  const options = { tools, sessionFile: path.join(tempDir(t), "session.jsonl") };
  const first = scripted(t, [call("drop", { table: "a" })], options).session;
  first.on("tool_call", () => ({ defer: true }));
  await first.prompt("go");
  await first.close();
  const { session } = scripted(t, ["Done."], options);
  assert.equal((await session.resolveCall(session.pendingCalls[0].toolCallId, { approve: true })).text, "Done.");
  assert.deepEqual(dropped, ["a"]);
});

test("a prompt refuses the calls that wait, unless it is to be held", async (t) => {
  for (const whenWaiting of ["deny", "hold"]) {
    const { dropped, tools } = dropper();
    const { session } = scripted(t, [call("drop", { table: "a" }), "ok"], { tools, whenWaiting });
    await session.prompt("go");
    session.submit("instead");
    if (whenWaiting === "hold") session.resolveCall("call_1", { approve: true });
    await session.settled();
    assert.deepEqual([dropped.length, userTexts(session)], [whenWaiting === "hold" ? 1 : 0, ["go", "instead"]]);
  }
});

test("a prompt's output is transformed after an approval, and after resume()", async (t) => {
  const output = z.object({ day: z.string().transform((text) => new Date(text)) });
  const answer = call("final_result", { day: "1970-01-01" });
  const replies = [call("drop", { table: "a" }), answer, { error: "no", status: 401 }, answer];
  const { session } = scripted(t, replies, { tools: dropper().tools });
  await session.prompt("go", { output });
  assert.deepEqual((await session.resolveCall("call_1", { approve: true })).output, { day: new Date(0) });
  await assert.rejects(session.prompt("again", { output }), { code: "authentication" });
  assert.deepEqual((await session.resume()).output, { day: new Date(0) });
});

test("an approved call runs with the default that was approved", async (t) => {
  let serial = 0;
  const parameters = z.object({ serial: z.int().default(() => ++serial) });
  const it = { name: "it", parameters, needsApproval: true, execute: (input) => input };
  const { session } = scripted(t, [call("it"), "ok"], { tools: [it] });
  const [{ toolCallId, input }] = (await session.prompt("go")).pendingCalls;
  assert.deepEqual(input, { serial });
  const [result] = results(await session.resolveCall(toolCallId, { approve: true }));
  assert.deepEqual(JSON.parse(textOf(result)), input);
});
