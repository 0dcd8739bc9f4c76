const assert = require("node:assert/strict");
const { once } = require("node:events");
const { test } = require("node:test");
const { MidrunError, ScriptedModel, Session, Supervisor } = require("midrun");
const { isolated, scripted, serve } = require("./support.js");

test("bad options name their cause", (t) => {
  for (const [options, message] of [
    [{ systemPromt: "x" }, /systemPromt/],
    [{ systemPrompt: () => "x" }, /systemPrompt/],
    [{ retry: { maxRetries: -1 } }, /retry\.maxRetries/],
    [{ tools: [{ name: "it" }] }, /"it": execute/],
    [{ tools: [{ name: "two words", execute() {} }] }, /two words/],
    [{ tools: {} }, /tools/],
    [{ supervisor: {} }, /Supervisor/],
  ]) {
    assert.throws(() => scripted(t, [], options), { name: "MidrunError", code: "invalid_options", message });
  }
  assert.throws(() => new Session("openai/gpt-5"), { code: "invalid_options", message: /object/ });
  assert.throws(() => new ScriptedModel([{ txet: "x" }]), { code: "invalid_options", message: /txet/ });
  assert.throws(() => new Supervisor({ agents: { a: null } }), { code: "invalid_options", message: /agents\.a/ });
});

test("bad arguments name their cause, and change nothing", async (t) => {
  const { session } = scripted(t, []);
  await assert.rejects(session.prompt("  "), { code: "invalid_input" });
  await assert.rejects(session.prompt("go", { singal: null }), { code: "invalid_options", message: /singal/ });
  await assert.rejects(session.prompt("go", { signal: new AbortController() }), { message: /AbortSignal/ });
  await assert.rejects(session.abort("keep"), { code: "invalid_options" });
  assert.throws(() => session.steer(42), { code: "invalid_input", message: /string/ });
  assert.throws(() => session.steer(42n), { code: "invalid_input", message: /BigInt/ });
  assert.throws(() => session.on("turn_ended", () => {}), { code: "invalid_input", message: /turn_ended/ });
  assert.throws(() => session.subscribe(), { code: "invalid_options", message: /listener/ });
  assert.deepEqual([session.messages, session.queue.steering], [[], []]);
});

test("an unknown provider and a missing key are refused at once", () => {
  delete process.env.ANTHROPIC_API_KEY;
  assert.throws(() => new Session({ model: "nowhere/x" }), { code: "unknown_provider", message: /nowhere/ });
  assert.throws(() => new Session({ model: "anthropic/x" }), { code: "missing_key", message: /ANTHROPIC_API_KEY/ });
});

test("a refused connection says so", async (t) => {
  const { server, model } = await serve(t);
  await once(server.close(), "close");
  const session = new Session({ model, retry: { maxRetries: 0 } });
  await assert.rejects(session.prompt("go"), { code: "connection", message: /refused/i });
});

test("an HTML error page gives its status", async (t) => {
  const { model } = await serve(t, (_, response) => {
    response.writeHead(502, { "content-type": "text/html" }).end("<html><title>Bad Gateway</title></html>");
  });
  const session = new Session({ model, retry: { maxRetries: 0 } });
  await assert.rejects(session.prompt("go"), { code: "provider", message: /502.*Bad Gateway/ });
});

test("a failure carries the partial outcome", async (t) => {
  const { session } = scripted(t, [{ text: "so far", error: "bad key", status: 401 }]);
  const error = await session.prompt("go").catch((error) => error);
  assert.ok(error instanceof MidrunError);
  assert.deepEqual([error.code, error.outcome.text, error.outcome.stopReason], ["authentication", "so far", "error"]);
});

test("a panic in a call or in the driver is an error, and the session lives on", async () => {
  const { status, stdout } = await isolated(async ({ ScriptedModel, Session }) => {
    const { Bridge, ROOT } = require("./bindings-node/lib/bridge.js");
    try {
      new Bridge().call(ROOT, '{"type": "panic"}');
    } catch (error) {
      console.log(error.code);
    }
    const session = new Session({ model: new ScriptedModel([{ panic: true }, "alive"]) });
    await session.prompt("go").catch((error) => console.log(error.code));
    console.log((await session.prompt("again")).text);
  });
  assert.deepEqual([status, stdout], [0, "internal\ninternal\nalive\n"]);
});
