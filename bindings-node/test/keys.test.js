const assert = require("node:assert/strict");
const { AsyncLocalStorage } = require("node:async_hooks");
const { execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const https = require("node:https");
const path = require("node:path");
const { test } = require("node:test");
const { Session } = require("midrun");
const { serve, startNode, tempDir } = require("./support.js");

/** Answers "Hello", and notes each request's key. */
const greeter = (keys) => (request, response) => {
  keys.push(request.headers.authorization);
  const chunk = { choices: [{ index: 0, delta: { content: "Hello" }, finish_reason: "stop" }] };
  response.writeHead(200, { "content-type": "text/event-stream" });
  request.resume().on("end", () => response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`));
};

async function provider(t) {
  const keys = [];
  const { model } = await serve(t, greeter(keys));
  return { keys, model, operator: { OPENAI_BASE_URL: model.baseUrl, OPENAI_API_KEY: "operator" } };
}

test("apiKey and headers may be functions, which are asked for each request in its caller's context", async (t) => {
  const { keys, model } = await provider(t);
  const tenant = new AsyncLocalStorage();
  const headers = () => new Headers({ authorization: `Token ${tenant.getStore()}` });
  for (const source of [{ apiKey: async () => tenant.getStore() }, { headers }]) {
    const session = new Session({ model: { ...model, ...source } });
    for (const name of ["a", "b"]) await tenant.run(name, () => session.prompt("go"));
  }
  assert.deepEqual(keys, ["Bearer a", "Bearer b", "Token a", "Token b"]);
});

test("a key function that throws or gives nothing sends no request", async (t) => {
  const { keys, model } = await provider(t);
  const cause = new Error("The vault is sealed");
  const ask = (apiKey) => new Session({ model: { ...model, apiKey }, retry: { enabled: false } }).prompt("go");
  await assert.rejects(
    ask(() => Promise.reject(cause)),
    { cause },
  );
  await assert.rejects(
    ask(() => undefined),
    { name: "MidrunError" },
  );
  assert.deepEqual(keys, []);
});

test("headers may be a Headers or a Map, and an endpoint a class with getters", async (t) => {
  const { keys, model } = await provider(t);
  const { apiKey: _, ...keyless } = model;
  class Tenant {
    get apiKey() {
      return "getter";
    }
  }
  for (const endpoint of [
    { ...model, headers: new Headers({ authorization: "headers" }) },
    { ...model, headers: new Map([["authorization", "map"]]) },
    Object.assign(new Tenant(), keyless),
  ]) {
    await new Session({ model: endpoint }).prompt("go");
  }
  assert.deepEqual(keys, ["headers", "map", "Bearer getter"]);
});

test("a worker's sessions and agents read its own process.env", async (t) => {
  const { keys, operator } = await provider(t);
  const work = async ({ ScriptedModel, Session, Supervisor }) => {
    Object.assign(process.env, { OPENAI_API_KEY: "tenant", MIDRUN_MODEL: "openai/m" });
    await new Session().prompt("go");
    const session = new Session({ model: new ScriptedModel([]) });
    session.setModel("openai/m");
    await session.prompt("go");
    await new Supervisor({ agents: { a: { model: "openai/m" } } }).spawn("a", "go").result();
    delete process.env.OPENAI_API_KEY;
    await (async () => new Session().prompt("go"))().catch(() => {});
  };
  const source = JSON.stringify(`(${work})(require(process.cwd()))`);
  const { status, stderr } = await startNode(["-e", `new worker_threads.Worker(${source}, {eval: true})`], operator)
    .ended;
  assert.deepEqual([status, stderr], [0, ""]);
  assert.deepEqual(keys.filter(Boolean), Array(3).fill("Bearer tenant"));
});

test("NODE_EXTRA_CA_CERTS is trusted", async (t) => {
  const cwd = tempDir(t);
  const issue = (name, ...more) => {
    const args = `req -x509 -days 2 -subj /CN=${name} -out ${name}.pem -keyout ${name}.key -nodes -newkey ec`;
    execFileSync("openssl", [...args.split(" "), "-pkeyopt", "ec_paramgen_curve:P-256", ...more], {
      cwd,
      stdio: "pipe",
    });
    return {
      key: fs.readFileSync(path.join(cwd, `${name}.key`)),
      cert: fs.readFileSync(path.join(cwd, `${name}.pem`)),
    };
  };
  issue("ca");
  const extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"];
  const server = https.createServer(issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", ...extensions), greeter([]));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const ask = ({ Session }) =>
    new Session({ model: "openai/m", retry: { enabled: false } })
      .prompt("go")
      .then(
        ({ text }) => text,
        ({ code }) => code,
      )
      .then(console.log);
  const env = { OPENAI_BASE_URL: `https://127.0.0.1:${server.address().port}/v1`, OPENAI_API_KEY: "key" };
  const printed = async (more) =>
    (await startNode(["-e", `(${ask})(require("midrun"))`], { ...env, ...more }).ended).stdout;
  assert.equal(await printed({}), "connection\n");
  assert.equal(await printed({ NODE_EXTRA_CA_CERTS: path.join(cwd, "ca.pem") }), "Hello\n");
});
