const assert = require("node:assert/strict");
const { test } = require("node:test");
const { isolated } = require("./support.js");

const STRESS = Boolean(process.env.MIDRUN_STRESS);

async function assertPrints(expected, program, flags) {
  assert.deepEqual(await isolated(program, flags), { status: 0, stdout: expected, stderr: "" });
}

test("idle sessions and supervisors do not keep the process alive", () =>
  assertPrints("ok\nok\n", async ({ ScriptedModel, Session, Supervisor }) => {
    const model = new ScriptedModel(["ok", "ok"]);
    globalThis.session = new Session({ model });
    session.subscribe(() => {});
    console.log((await session.prompt("go")).text);
    session.steer("held");
    session.events().next();
    globalThis.supervisor = new Supervisor({ model, agents: { a: {} } });
    console.log((await supervisor.spawn("a", "go").result()).result);
  }));

test("work that nobody holds or awaits keeps the process alive, and survives a collection", () =>
  assertPrints(
    "session\nparent\n",
    ({ ScriptedModel, Session, Supervisor, textDelta }) => {
      setInterval(gc, 10).unref();
      const print = (event) => textDelta(event) && console.log(textDelta(event));
      const delegate = () => {
        const model = new ScriptedModel([{ text: "child", delayMs: 100 }]);
        const spawn = { name: "Agent", arguments: { subagent_type: "a", prompt: "go", run_in_background: true } };
        const parent = new Session({
          model: new ScriptedModel([{ toolCalls: [spawn] }, { thinking: "waiting" }, "parent"]),
          supervisor: new Supervisor({ model, agents: { a: {} } }),
        });
        parent.subscribe(print);
        parent.submit("go");
      };
      const session = new Session({ model: new ScriptedModel([{ text: "session", delayMs: 100 }]) });
      session.subscribe((event) => (event.type === "agent_settled" ? delegate() : print(event)));
      session.submit("go");
    },
    ["--expose-gc"],
  ));

test("the process exits cleanly in mid-stream", async () => {
  for (let round = 0; round < (STRESS ? 200 : 5); round++) {
    await assertPrints("", ({ ScriptedModel, Session, textDelta }) => {
      let deltasLeft = 1 + Math.floor(Math.random() * 3000);
      for (let count = 0; count < 4; count++) {
        const session = new Session({ model: new ScriptedModel(["word ".repeat(20_000)]) });
        session.subscribe((event) => textDelta(event) && --deltasLeft === 0 && process.exit(0));
        session.prompt("go").then(() => console.log("finished"));
      }
    });
  }
});

test("workers are terminated in mid-stream, which frees their files, and the main thread goes on", () =>
  assertPrints("ok\n", async ({ ScriptedModel, Session }) => {
    const { once } = require("node:events");
    const fs = require("node:fs");
    const { Worker } = require("node:worker_threads");
    const stream = ({ ScriptedModel, Session, textDelta }, { parentPort, workerData }) => {
      const model = new ScriptedModel([{ text: "word ".repeat(2000), hang: true }]);
      const session = new Session({ model, sessionFile: workerData });
      session.subscribe((event) => textDelta(event) && parentPort.postMessage(null));
      session.submit("go");
    };
    const source = `(${stream})(require(process.cwd()), require("node:worker_threads"))`;
    const dir = fs.mkdtempSync(`${require("node:os").tmpdir()}/midrun-`);
    for (let round = 0; round < (process.env.MIDRUN_STRESS ? 100 : 10); round++) {
      const worker = new Worker(source, { eval: true, workerData: `${dir}/${round}.jsonl` });
      await once(worker, "message");
      await worker.terminate();
    }
    const session = new Session({ model: new ScriptedModel(["ok"]), sessionFile: `${dir}/0.jsonl` });
    console.log((await session.prompt("go")).text);
    fs.rmSync(dir, { recursive: true });
  }));

test("a worker runs a session to its end, and then exits", () =>
  assertPrints("ok\n", () => {
    const { Worker } = require("node:worker_threads");
    const run = async ({ ScriptedModel, Session }) => {
      console.log((await new Session({ model: new ScriptedModel([{ text: "ok", delayMs: 50 }]) }).prompt("go")).text);
    };
    new Worker(`(${run})(require(process.cwd()))`, { eval: true });
  }));

test("a session that only its own functions hold is collected", () =>
  assertPrints(
    "collected\n",
    async ({ ScriptedModel, Session, Supervisor }) => {
      const { setTimeout: sleep } = require("node:timers/promises");
      globalThis.supervisor = new Supervisor({ model: new ScriptedModel([]), agents: { a: {} } });
      async function use(options) {
        const model = new ScriptedModel([{ toolCalls: [{ name: "it", arguments: {} }] }, "ok"]);
        const execute = async () => session.state.sessionId;
        const session = new Session({ model, tools: [{ name: "it", execute }], ...options });
        session.subscribe(() => session.queue);
        await session.prompt("go");
        if (options) await session.close();
        return new WeakRef(session);
      }
      const sessions = [await use(), await use({ supervisor })];
      while (sessions.some((session) => session.deref())) await sleep(1).then(() => gc());
      console.log("collected");
    },
    ["--expose-gc"],
  ));

test("an agent is evicted once its handle is collected, and its session goes too", () =>
  assertPrints(
    "1\nevicted\n",
    async ({ ScriptedModel, Supervisor }) => {
      const { setTimeout: sleep } = require("node:timers/promises");
      let child;
      const setup = (session) => {
        child = new WeakRef(session);
        session.subscribe(() => session.queue);
      };
      const supervisor = new Supervisor({ model: new ScriptedModel(["ok"]), agents: { a: {} }, retainMs: 0, setup });
      supervisor.subscribe(({ type }) => type === "evicted" && console.log(type));
      globalThis.agent = supervisor.spawn("a", "go");
      await agent.result();
      await sleep(10).then(() => gc());
      console.log(supervisor.records.length);
      delete globalThis.agent;
      while (supervisor.records.length > 0 || child.deref()) await sleep(1).then(() => gc());
    },
    ["--expose-gc"],
  ));

test(
  "importing starts no thread, and sessions take no thread or descriptor",
  { skip: process.platform !== "linux" },
  () =>
    assertPrints("false\ntrue\n", async ({ ScriptedModel, Session }) => {
      const fs = require("node:fs");
      // Otherwise the runs would be spread over a thread for each core.
      process.env.MIDRUN_THREADS = "1";
      const threads = () =>
        fs.readdirSync("/proc/self/task").map((id) => fs.readFileSync(`/proc/self/task/${id}/comm`));
      const counts = () => `${threads().length} ${fs.readdirSync("/proc/self/fd").length}`;
      const started = threads().join().includes("midrun");
      const model = new ScriptedModel(Array(201).fill("ok"));
      await new Session({ model }).prompt("go");
      const before = counts();
      globalThis.sessions = Array.from({ length: 200 }, () => new Session({ model }));
      await Promise.all(sessions.map((session) => session.prompt("go")));
      const unchanged = counts() === before;
      console.log(`${started}\n${unchanged}`);
    }),
);

test("a fork that nobody holds finishes its work", () =>
  assertPrints(
    "ran\n",
    ({ ScriptedModel, Session }) => {
      setInterval(gc, 10).unref();
      const model = new ScriptedModel([{ toolCalls: [{ name: "it" }], delayMs: 100 }, "ok"]);
      globalThis.session = new Session({ model, tools: [{ name: "it", execute: () => console.log("ran") }] });
      session.fork().submit("go");
    },
    ["--expose-gc"],
  ));
