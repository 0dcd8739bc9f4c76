// How midrun's costs grow, from Node:  node --expose-gc scale.js URL OTHER_URL JOB
const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { setImmediate: nextTurn, setTimeout: sleep } = require("node:timers/promises");
const { ScriptedModel, Session, textDelta } = require("midrun");
const { history, LARGE, typedTools } = require("./workload.js");

const [baseUrl, otherUrl, job] = process.argv.slice(2);
const model = { api: "openai-completions", baseUrl, id: "scripted", apiKey: "key" };
const tools = typedTools();

const status = (field) => Number.parseInt(fs.readFileSync("/proc/self/status", "utf8").split(`${field}:`)[1], 10);
const cpuMs = () => (process.cpuUsage().user + process.cpuUsage().system) / 1e3;

async function footprint() {
  for (let round = 0; round < 2; round++) {
    globalThis.gc();
    await nextTurn();
  }
  return [status("VmRSS"), status("Threads"), fs.readdirSync("/proc/self/fd").length];
}

function openSession(listener = () => {}, options = { model }) {
  const session = new Session({ tools, ...options });
  session.subscribe(listener);
  return session;
}

async function idle() {
  await openSession().prompt("turns 1");
  const before = await footprint();
  const sessions = Array.from({ length: 10_000 }, () => openSession());
  for (const session of sessions) await session.prompt("hello");
  const [kib, threads, descriptors] = (await footprint()).map((late, at) => late - before[at]);
  return { idle_kib: kib / sessions.length, idle_threads: threads, idle_descriptors: descriptors };
}

async function streaming() {
  async function converse(_, number) {
    let deltas = 0;
    const session = openSession((event) => {
      if (textDelta(event) === "tok " && ++deltas === 1) session.steer(`steer ${number}`);
    });
    const { messages } = await session.prompt("paced 100");
    await session.close();
    const sent = messages.filter(({ role }) => role === "user").map(({ content }) => content[0].text);
    return deltas !== 100 || sent.join() !== `paced 100,steer ${number}`;
  }
  const began = cpuMs();
  const faults = (await Promise.all(Array.from({ length: 1000 }, converse))).filter(Boolean).length;
  return { streaming_faults: faults, streaming_cpu_s: (cpuMs() - began) / 1e3 };
}

/** As the crowd among the peers, but each session is read from `events()`. */
async function pulled() {
  async function converse() {
    const session = new Session({ model, tools });
    const events = session.events();
    let deltas = 0;
    session.submit("crowd 100");
    for await (const event of events) {
      if (textDelta(event) === "tok ") deltas += 1;
      if (event.type === "agent_settled") break;
    }
    await session.close();
    assert.equal(deltas, 100);
  }
  await openSession().prompt("burst 2000");
  const began = cpuMs();
  await Promise.all(Array.from({ length: 200 }, converse));
  return { pulled_us: ((cpuMs() - began) * 1e3) / 20_000 };
}

async function churn() {
  const resident = [];
  for (const count of [20_000, 80_000]) {
    for (let number = 0; number < count; number++) {
      const session = openSession(undefined, { model: new ScriptedModel(["hello"]) });
      await session.prompt("hello");
      await session.close();
    }
    resident.push((await footprint())[0] / 1024);
  }
  return { churn_early_mib: resident[0], churn_late_mib: resident[1] };
}

async function growth() {
  async function queue(length, session) {
    for (let number = 1; number < length; number++) session.steer(`message ${number}`);
    await session.settled();
    const began = cpuMs();
    for (let number = 0; number < 200; number++) {
      session.steer("one more", { messageId: String(number) });
      session.withdrawQueued(String(number));
    }
    await session.settled();
    return ((cpuMs() - began) / 400) * 1e3;
  }
  async function prompt(text) {
    const began = cpuMs();
    await openSession().prompt(text);
    return cpuMs() - began;
  }
  await prompt("burst 2000");
  await queue(100, openSession());
  return {
    queue_us: [await queue(100, new Session({ model })), await queue(1000, new Session({ model }))],
    watched_queue_us: [await queue(100, openSession()), await queue(1000, openSession())],
    message_ms: [await prompt("x".repeat(3 * 2 ** 20)), await prompt("x".repeat(30 * 2 ** 20))],
    reply_ms: [await prompt("burst 20000"), await prompt("burst 200000")],
  };
}

/** One run of 10,000 turns, which is compacted as it goes. */
async function marathon() {
  let turns = 0;
  const resident = [];
  function* stream(request) {
    const isTurn = request.tools.length > 0;
    if (isTurn && [2000, 10_000].includes(++turns)) resident.push(status("VmRSS") / 1024);
    if (!isTurn || turns === 10_000) yield "done";
    else yield { type: "toolCall", name: "lookup_0", arguments: { name: "large", filter: { tags: [] } } };
  }
  await openSession(undefined, { model: { stream, id: "own", contextWindow: 32_000 } }).prompt("go");
  return { marathon_mib: resident };
}

/** How long each heavy job takes, and the longest that another session's deltas, 1 ms apart, stall meanwhile. */
async function isolation() {
  const heard = [];
  // A server of its own, since one that reads 30 MiB stalls by itself.
  const elsewhere = { model: { ...model, baseUrl: otherUrl } };
  const bystander = openSession((event) => textDelta(event) && heard.push(performance.now()), elsewhere);
  bystander.submit("paced 1000000");
  async function stall(job) {
    heard.length = 0;
    while (heard.length < 50) await sleep(10);
    const began = performance.now();
    await job();
    const ended = performance.now();
    while (heard.at(-1) < ended) await sleep(10);
    return [
      ended - began,
      Math.max(...heard.map((late, at) => (late > began && heard[at - 1] < ended ? late - heard[at - 1] : 0))),
    ];
  }
  const text = Buffer.from(LARGE.repeat((30 * 2 ** 20) / Buffer.byteLength(LARGE))).toString();
  const plain = Buffer.from(text.replace(/[üö]/g, "?")).toString();
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "midrun-"));
  const sessionFile = path.join(folder, "session.jsonl");
  const long = openSession(undefined, { model, messages: history(15_000, 2048), sessionFile });
  const figures = { message_stall_ms: await stall(() => openSession().prompt(text)) };
  figures.ascii_stall_ms = await stall(() => openSession().prompt(plain));
  figures.compaction_stall_ms = await stall(() => long.compact());
  await long.close();
  await bystander.abort();
  fs.rmSync(folder, { recursive: true });
  return figures;
}

({ idle, streaming, pulled, churn, growth, marathon, isolation })
  [job]()
  .then((figures) => console.log(JSON.stringify(figures)));
