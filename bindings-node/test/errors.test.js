const assert = require("node:assert/strict");
const { once } = require("node:events");
const path = require("node:path");
const { test } = require("node:test");
const { pathToFileURL } = require("node:url");
const { MidrunError, ScriptedModel, Session, Supervisor } = require("midrun");
const { isolated, scripted, serve, tempDir } = require("./support.js");

test("bad options name their cause", (t) => {
  for (const [options, message] of [
    [{ systemPromt: "x" }, /systemPromt/],
    [{ systemPrompt: () => "x" }, /systemPrompt/],
    [{ retry: { maxRetries: -1 } }, /retry\.maxRetries/],
    [{ tools: [{ name: "it" }] }, /"it": execute/],
    [{ tools: [{ name: "two words", execute() {} }] }, /two words/],
    [{ tools: {} }, /tools/],
    [{ tools: [null] }, /a tool must be an object/],
    [{ supervisor: {} }, /Supervisor/],
    [{ retry: { maxRetries: () => 1 } }, /retry\.maxRetries cannot be a function/],
    [{ retry: new Map([["maxRetires", 1]]) }, /maxRetires/],
    [{ maxTurns: Number.NaN }, /maxTurns cannot be NaN/],
    [{ systemPrompt: Promise.resolve("x") }, /systemPrompt cannot be a Promise/],
    [{ mcpServers: { a: { url: "http://127.0.0.1:9", headers: { key: () => "x" } } } }, /a\.headers\.key/],
    [{ model: { stream() {}, contextWindw: 9 } }, /contextWindw/],
    [{ model: { doStream() {} } }, /fromLanguageModel/],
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
  await assert.rejects(session.prompt("go", { outputRetries: 1 }), { message: /needs an output/ });
  await assert.rejects(session.resume({ singal: null }), { code: "invalid_options", message: /singal/ });
  await assert.rejects(session.abort("keep"), { code: "invalid_options" });
  assert.throws(() => session.steer(42), { code: "invalid_input", message: /string/ });
  assert.throws(() => session.steer(42n), { code: "invalid_input", message: /string/ });
  assert.throws(() => session.on("turn_ended", () => {}), { code: "invalid_input", message: /turn_ended/ });
  assert.throws(() => session.subscribe(function* () {}), { code: "invalid_options", message: /generator/ });
  assert.throws(() => session.subscribe(), { code: "invalid_options", message: /listener/ });
  assert.deepEqual([session.messages, session.queue.steering], [[], []]);
});

test("options may come from a class's getters, a Map or a file URL", (t) => {
  const sessionFile = path.join(tempDir(t), "a b.jsonl");
  class Options {
    model = new ScriptedModel([]);
    get sessionFile() {
      return pathToFileURL(sessionFile);
    }
    get compaction() {
      return new Map([["enabled", false]]);
    }
  }
  const session = new Session(new Options());
  t.after(() => session.close());
  assert.deepEqual([session.state.sessionFile, session.state.autoCompactionEnabled], [sessionFile, false]);
});

test("what a model function or an input handler throws is the error's cause", async () => {
  const cause = new RangeError("The gateway is down");
  const thrower = () => {
    throw cause;
  };
  const replies = [thrower, () => [{ type: "error", message: "no", status: 401, cause }], () => [{ type: "txet" }]];
  const session = new Session({ model: () => replies.shift()() });
  await assert.rejects(session.prompt("go"), { code: "provider", cause });
  await assert.rejects(session.prompt("go"), { code: "authentication", cause });
  await assert.rejects(session.prompt("go"), (error) => !("cause" in error));
  session.on("input", thrower);
  assert.throws(() => session.steer("go"), { code: "handler_failed", cause });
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
    console.log(new Bridge().call(ROOT, '{"type": "panic"}').error.code);
    const session = new Session({ model: new ScriptedModel([{ panic: true }, "alive"]) });
    await session.prompt("go").catch((error) => console.log(error.code));
    console.log((await session.prompt("again")).text);
  });
  assert.deepEqual([status, stdout], [0, "internal\ninternal\nalive\n"]);
});
