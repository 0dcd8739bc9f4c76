// Runs against the server that `serve` starts:  MIDRUN_REAL_URL=http://127.0.0.1:PORT node --test node.test.js

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { Session, textDelta } = require("midrun");

const url = process.env.MIDRUN_REAL_URL;
assert.ok(url, "set MIDRUN_REAL_URL to the root URL of the server");

const parameters = {
  type: "object",
  properties: { a: { type: "integer" }, b: { type: "integer" } },
  required: ["a", "b"],
};

for (const [api, baseUrl] of [
  ["openai-completions", `${url}/v1`],
  ["anthropic-messages", url],
  ["openai-responses", `${url}/v1`],
]) {
  const model = { api, baseUrl, id: "smol", temperature: 0, maxTokens: 100 };

  test(`${api}: completes a call, and delivers a steer sent during it`, async (t) => {
    const calls = [];
    function execute({ a, b }) {
      if (calls.push([a, b]) === 1) session.steer("Add 5 and 6.");
      return a + b;
    }
    const tools = [{ name: "add", description: "Add two numbers.", parameters, execute }];
    const session = new Session({ model, tools, maxTurns: 6 });
    t.after(() => session.close());
    const { messages, text } = await session.prompt("Add 12 and 30.");
    assert.deepEqual(calls, [
      [12, 30],
      [5, 6],
    ]);
    assert.deepEqual(
      messages.slice(2, 4).map(({ role, content }) => `${role}: ${content[0].text}`),
      ["toolResult: 42", "user: Add 5 and 6."],
    );
    assert.match(text, /11/);
  });

  test(`${api}: aborts a reply in mid-stream`, async (t) => {
    const session = new Session({ model });
    t.after(() => session.close());
    session.subscribe((event) => textDelta(event) && session.abort());
    const { stopReason, messages } = await session.prompt("Write a long story about a lighthouse.");
    assert.deepEqual([stopReason, messages.at(-1).stopReason], ["aborted", "aborted"]);
    assert.notEqual(messages.at(-1).content[0].text, "");
  });
}
