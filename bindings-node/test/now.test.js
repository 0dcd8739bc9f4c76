const assert = require("node:assert/strict");
const { test } = require("node:test");
const { textDelta } = require("midrun");
const { call, gate, nextEvent, results, scripted, textOf, userTexts } = require("./support.js");

const replyOf = (text) => (event) => event.type === "message_end" && textOf(event.message) === text;

test("a steer that cannot wait cuts the reply, and the prompt goes on", async (t) => {
  const { session } = scripted(t, [{ text: "Dropping", hang: true }, "Kept."]);
  const begun = nextEvent(session, textDelta);
  const run = session.prompt("go");
  await begun;
  session.steer("No", { now: true });
  const outcome = await run;
  assert.deepEqual([outcome.text, outcome.stopReason, userTexts(outcome)], ["Kept.", "stop", ["go", "No"]]);
});

for (const [way, hurry] of Object.entries({
  submit: (session) => session.submit("No", "now"),
  moveQueued(session) {
    session.followUp("No", { messageId: "m" });
    session.moveQueued("m", "now");
  },
})) {
  test(`${way} is heard while a tool runs, whose result enters later`, async (t) => {
    const { tool, started, release } = gate();
    const { session, model } = scripted(t, [call("wait"), "Heard.", "Seen."], { tools: [tool] });
    const run = session.prompt("go");
    const { signal } = await started;
    const heard = nextEvent(session, replyOf("Heard."));
    hurry(session);
    await heard;
    assert.deepEqual([signal.aborted, session.snapshot().runningTools[0].detached], [false, true]);
    release("forty-two");
    assert.equal((await run).text, "Seen.");
    assert.match(textOf(model.requests[2].messages.at(-1)), /forty-two/);
  });
}

test("onSteer and stopCall cancel a call, and what it then returns is kept", async (t) => {
  for (const stop of [(session) => session.steer("No", { now: true }), (session) => session.stopCall("call_1")]) {
    const { tool, started } = gate();
    const execute = (...parts) => tool.execute(...parts).then(() => "charged, then stopped");
    const { session } = scripted(t, [call("wait"), "ok"], { tools: [{ ...tool, execute, onSteer: "cancel" }] });
    const run = session.prompt("go");
    await started;
    stop(session);
    assert.match(textOf(results(await run)[0]), /charged, then stopped/);
  }
});

test("only a steer takes `now`, and only a call that runs can be stopped", (t) => {
  const { session } = scripted(t, []);
  assert.throws(() => session.followUp("x", { now: true }), { code: "invalid_options", message: /now/ });
  assert.throws(() => session.stopCall("call_1"), { code: "not_running" });
});
