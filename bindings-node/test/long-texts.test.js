const assert = require("node:assert/strict");
const { test } = require("node:test");
const { call, results, scripted, textOf, userTexts } = require("./support.js");

/** They differ only in the middle. */
const long = (middle) => `${'é"\n🙂'.repeat(600)}${middle}${"\\ ".repeat(600)}`;

test("long texts cross whole, in every event and outcome, and in prompt after prompt", async (t) => {
  const it = { name: "it", execute: ({ text }) => `${text}!` };
  const replies = [1, 2].flatMap((round) => [call("it", { text: long(`call ${round}`) }), long(`reply ${round}`)]);
  const { session, model } = scripted(t, replies, { tools: [it], messages: [{ role: "user", content: long("old") }] });
  const events = [];
  session.subscribe((event) => events.push(event));
  for (const round of [1, 2]) {
    events.length = 0;
    const outcome = await session.prompt(long(`prompt ${round}`));
    const texts = [long(`prompt ${round}`), "", `${long(`call ${round}`)}!`, long(`reply ${round}`)];
    const ofType = (wanted) => events.filter(({ type }) => type === wanted);
    assert.deepEqual(outcome.messages.map(textOf), texts);
    assert.equal(outcome.text, texts[3]);
    assert.deepEqual(ofType("agent_end")[0].messages, outcome.messages);
    assert.deepEqual(
      ofType("message_end").map(({ message }) => message),
      outcome.messages,
    );
    assert.equal(textOf(ofType("tool_execution_end")[0].result), texts[2]);
  }
  assert.deepEqual(userTexts(model.requests.at(-1)), ["old", "prompt 1", "prompt 2"].map(long));
  assert.deepEqual(userTexts(session), ["old", "prompt 1", "prompt 2"].map(long));
});

test("huge texts cross whole, and come back changed where the core changed them", async (t) => {
  const huge = (middle) => `${"é€🙂 ".repeat(500_000)}${middle}${"x".repeat(2_000_000)}`;
  const it = { name: "it", execute: () => huge("\ud800") };
  const { session } = scripted(t, [call("it"), "ok", "ok"], { tools: [it] });
  session.subscribe(() => {});
  const texts = async (prompt) => (await session.prompt(prompt)).messages.map(textOf);
  assert.deepEqual(await texts(huge("first")), [huge("first"), "", huge("\ufffd"), "ok"]);
  session.on("input", ({ text }) => ({ action: "transform", text: text.replace("secret", "hidden") }));
  assert.deepEqual(await texts(huge("secret")), [huge("hidden"), "ok"]);
});

test("a long text keeps its place under any key, and the caller's object is left alone", async (t) => {
  const { session } = scripted(t, [call("ask"), "ok"], { tools: [{ name: "ask", external: true }] });
  const [{ toolCallId }] = (await session.prompt("go")).pendingCalls;
  const details = JSON.parse(
    JSON.stringify({ "a/b": long(1), "~1": [0, long(2)], "": long(3), ["__proto__"]: long(4) }),
  );
  const before = JSON.stringify(details);
  const outcome = await session.resolveCall(toolCallId, { result: { content: [], details } });
  assert.equal(JSON.stringify(results(outcome)[0].details), before);
  assert.equal(JSON.stringify(details), before);
});

test("a text cannot pass for the mark of another", async (t) => {
  const it = { name: "it", execute: () => "\udc001" };
  const { session } = scripted(t, [call("it"), "ok"], { tools: [it] });
  session.subscribe(() => {});
  const outcome = await session.prompt(`\udc00${long("")}\ud800`);
  assert.deepEqual(outcome.messages.map(textOf), [`\ufffd${long("")}\ufffd`, "", "\ufffd1", "ok"]);
});

test("a listener that changes an event changes no other", async (t) => {
  const { session } = scripted(t, ["ok"]);
  session.subscribe((event) => event.type === "message_end" && event.message.content.fill(null));
  assert.deepEqual(userTexts(await session.prompt(long(""))), [long("")]);
});

test("options that contain themselves many times over are refused", (t) => {
  const details = { text: long("") };
  for (let at = 0; at < 50; at++) details[at] = details;
  assert.throws(() => scripted(t, [], { messages: [details] }), {
    code: "invalid_options",
    message: /contains itself/,
  });
});
