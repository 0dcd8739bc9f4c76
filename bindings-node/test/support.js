const { spawn } = require("node:child_process");
const { randomBytes } = require("node:crypto");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const { ScriptedModel, Session, SessionStore } = require("midrun");

const root = path.join(__dirname, "../..");

/** A session on a script, closed after the test. */
function scripted(t, replies, options = {}) {
  const model = new ScriptedModel(replies);
  const session = new Session({ model, ...options });
  t.after(() => session.close());
  return { model, session };
}

const call = (name, args = {}) => ({ toolCalls: [{ name, arguments: args }] });
const textOf = (message) => message.content.map((block) => block.text ?? "").join("");
const withRole = (messages, role) => messages.filter((message) => message.role === role);
const userTexts = ({ messages }) => withRole(messages, "user").map(textOf);
const results = ({ messages }) => withRole(messages, "toolResult");

function deferred() {
  const parts = {};
  parts.promise = new Promise((resolve) => Object.assign(parts, { resolve }));
  return parts;
}

/** A tool that waits until it is released or cancelled. `started` gives its context. */
function gate(name = "wait") {
  const [started, released] = [deferred(), deferred()];
  const execute = (_, context) => {
    started.resolve(context);
    return Promise.race([released.promise, once(context.signal, "abort")]);
  };
  return { tool: { name, execute }, started: started.promise, release: released.resolve };
}

function nextEvent(source, matches) {
  return new Promise((resolve) => {
    const unsubscribe = source.subscribe((event) => {
      if (typeof matches === "string" ? event.type !== matches : !matches(event)) return;
      unsubscribe();
      resolve(event);
    });
  });
}

const block = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);

function tempDir(t) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), "midrun-"));
  t.after(() => fs.rmSync(dir, { recursive: true, force: true }));
  return dir;
}

/** Where an empty store is: in a schema on the server that MIDRUN_POSTGRES names, or else in a folder. */
function storePlace() {
  const [name, location] = [`store_${randomBytes(8).toString("hex")}`, process.env.MIDRUN_POSTGRES];
  if (location) return { location, schema: name };
  const folder = path.join(os.tmpdir(), `midrun-${name}`);
  // Not after the test, whose stores are closed later than that.
  process.setMaxListeners(0).once("exit", () => fs.rmSync(folder, { recursive: true, force: true }));
  return { location: folder };
}

/** A store that is closed after the test. */
async function openStore(t, { location, ...place }, options) {
  const store = await SessionStore.open(location, { drainMs: 0, ...place, ...options });
  t.after(() => store.close());
  return store;
}

/** Starts Node in the checkout, with no model in its environment. `ended` gives its status and output. */
function startNode(args, env = {}) {
  const options = { cwd: root, env: { ...process.env, MIDRUN_MODEL: undefined, ...env } };
  const child = spawn(process.execPath, args, { ...options, timeout: 120_000, killSignal: "SIGKILL" });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (text) => (output[name] += text));
  return { child, ended: once(child, "close").then(([code, signal]) => ({ status: code ?? signal, ...output })) };
}

/** Runs the function in a process of its own, where it is given the package. */
const isolated = (program, flags = []) => startNode([...flags, "-e", `(${program})(require("midrun"))`]).ended;

/** A loopback server, and the endpoint that leads to it. */
async function serve(t, listener) {
  const server = http.createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const baseUrl = `http://127.0.0.1:${server.address().port}/v1`;
  return { server, model: { api: "openai-completions", baseUrl, id: "mock", apiKey: "test-key" } };
}

module.exports = {
  block,
  call,
  deferred,
  gate,
  isolated,
  nextEvent,
  openStore,
  results,
  root,
  scripted,
  serve,
  startNode,
  storePlace,
  tempDir,
  textOf,
  userTexts,
};
